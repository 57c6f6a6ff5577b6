import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx


@pytest.fixture(autouse=True)
def fresh_state():
    """Seed every test and restart the automatic names. Keep its switches and failures from reaching the next."""
    np.random.seed(0)
    mx.random.seed(0)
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
