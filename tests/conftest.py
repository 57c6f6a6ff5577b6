import os
import random
import shutil
import subprocess
import sys
import textwrap
import zlib
from pathlib import Path

import hypothesis
import numpy as np
import pytest

import gluonic as mx

SEED = pytest.StashKey[int]()


def setting(name, lowest=0):
    text = os.environ.get(name, "").strip()
    if text and not (text.isdecimal() and lowest <= int(text) < 2**32):
        raise pytest.UsageError(f"{name} is {text!r}: give an integer from {lowest} to {2**32 - 1}.")
    return int(text) if text else None


def pytest_configure():
    setting("MXNET_TEST_SEED"), setting("MXNET_MODULE_SEED"), setting("MXNET_TEST_COUNT", 1)


def pytest_generate_tests(metafunc):
    if (count := setting("MXNET_TEST_COUNT") or 1) > 1:
        metafunc.parametrize("seed", range(count), indirect=True, ids="run{}".format)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.failed and SEED in item.stash:
        advice = f"MXNET_TEST_SEED={item.stash[SEED]} repeats this failure."
        if hasattr(report.longrepr, "addsection"):  # unlike captured output, this is shown under -s too
            report.longrepr.addsection("seed", advice)
        else:
            report.sections.append(("seed", advice))
    return report


@pytest.fixture
def seed(request):
    """The test's seed: MXNET_TEST_SEED, or one that follows from MXNET_MODULE_SEED, the test and the run, or 0."""
    chosen, module_seed = setting("MXNET_TEST_SEED"), setting("MXNET_MODULE_SEED")
    if chosen is None:
        is_varied = module_seed is not None or getattr(request, "param", 0)
        chosen = zlib.crc32(f"{module_seed} {request.node.nodeid}".encode()) if is_varied else 0
    request.node.stash[SEED] = chosen
    if hypothesis.is_hypothesis_test(request.function):
        hypothesis.seed(chosen)(request.function)
    return chosen


@pytest.fixture(autouse=True)
def fresh_state(seed):
    """Seed every test and restart the automatic names. Keep its switches and failures from reaching the next."""
    random.seed(seed)
    np.random.seed(seed)
    mx.random.seed(seed)
    with mx.name.NameManager():
        yield
    mx.set_api(1)
    mx.waitall()


@pytest.fixture
def run_python(tmp_path):
    """Run a program in a new interpreter, with extra environment variables, and return what it prints."""

    def run(program, *, check=True, **variables):
        location = str(Path(mx.__file__).parents[1])
        result = subprocess.run(
            [sys.executable, "-c", textwrap.dedent(program)],
            env={**os.environ, "PYTHONPATH": location, **variables},
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert (result.returncode == 0) == check, result.stderr
        return result.stdout.strip() if check else result.stderr

    return run


@pytest.fixture
def launch(tmp_path, request):
    """Run Python under a real mpiexec, on a program's text or on arguments."""
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if mpiexec is None:
        pytest.skip("needs the `mpi` extra")

    def run(ranks, program, **variables):
        start = "import os, sys, time, gluonic as mx, gluonic.horovod as hvd\nfrom gluonic import nd\n"
        arguments = ["-c", start + textwrap.dedent(program)] if isinstance(program, str) else program
        paths = os.pathsep.join(map(str, [Path(mx.__file__).parents[1], request.path.parent]))
        return subprocess.run(
            [mpiexec, "-n", str(ranks), sys.executable, *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": paths, **variables},
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )

    return run
