"""The suite's own switches: MXNET_TEST_SEED, MXNET_MODULE_SEED and MXNET_TEST_COUNT."""

import re
import shutil
from pathlib import Path

import pytest

FAILING = """
import random, numpy, gluonic

def test_draws():
    raise ValueError(f"drew {random.random()} {numpy.random.rand()} {gluonic.nd.random.uniform().item()}.")
"""


@pytest.fixture
def run_suite(tmp_path, run_python):
    """Run a test that fails, and return what each run of it drew and the seed that its report gives."""
    shutil.copy(Path(__file__).with_name("conftest.py"), tmp_path)
    (tmp_path / "test_failing.py").write_text(FAILING)

    def run(**variables):
        unset = dict.fromkeys(("MXNET_TEST_SEED", "MXNET_MODULE_SEED", "MXNET_TEST_COUNT"), "")
        report = run_python(
            "import pytest; pytest.main(['-rN'])", **unset | variables, PYTEST_DISABLE_PLUGIN_AUTOLOAD="1"
        )
        return re.findall(r"ValueError: drew (.*)", report), re.findall(r"MXNET_TEST_SEED=(\d+) repeats", report)

    return run


def test_a_failure_names_the_seed_that_repeats_it(run_suite):
    draws, seeds = run_suite(MXNET_TEST_COUNT="3", MXNET_MODULE_SEED="5")
    assert len(set(draws)) == len(set(seeds)) == 3
    assert run_suite(MXNET_TEST_SEED=seeds[1]) == ([draws[1]], [seeds[1]])
    assert set(run_suite(MXNET_TEST_COUNT="2", MXNET_MODULE_SEED="6")[1]).isdisjoint(seeds)
