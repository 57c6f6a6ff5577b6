"""The engines under load. The programs are in `loads.py`."""

import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the programs fork, and read /proc")

ENGINES = ["ThreadedEnginePerDevice", "NaiveEngine"]
ON_BOTH_BY_DEFAULT = ["aliased_views", "ctrl_c_in_a_wait", "exit_with_work_in_flight"]
LOADS = [
    *ON_BOTH_BY_DEFAULT,
    "threads_on_one_block",
    "fork_and_spawn",
    "ctrl_c_at_any_moment",
    "failed_allocations",
    "memory_over_many_steps",
    "memory_over_many_shapes",
    "memory_without_a_wait",
    "long_tape",
]


@pytest.fixture
def run_load(run_python, seed):
    def run(name, engine, scale):
        program = f"""
            import sys
            sys.path.insert(0, {str(Path(__file__).parent)!r})
            import loads
            loads.run({name!r}, {seed}, {scale})
        """
        assert run_python(program, MXNET_ENGINE_TYPE=engine, OMP_NUM_THREADS="2") == "passed"

    return run


@pytest.mark.parametrize(
    ("name", "engine"), [*((name, ENGINES[0]) for name in LOADS), *((name, ENGINES[1]) for name in ON_BOTH_BY_DEFAULT)]
)
def test_load(run_load, name, engine):
    run_load(name, engine, scale=1)


@pytest.mark.full
@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", [*LOADS, "arrays_past_int32"])
def test_heavy_load(run_load, name, engine):
    run_load(name, engine, scale=4)
