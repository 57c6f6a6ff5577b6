import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import gluonic

PREAMBLE = "import os, sys, time, gluonic as mx, gluonic.horovod as hvd\nfrom gluonic import nd\n"


@pytest.fixture
def launch(tmp_path):
    """Run Python under a real mpiexec, on a program's text or on arguments."""
    mpiexec = shutil.which("mpiexec", path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]))
    if mpiexec is None:
        pytest.skip("needs the `mpi` extra")

    def run(ranks, program, *, options=(), **variables):
        arguments = ["-c", PREAMBLE + textwrap.dedent(program)] if isinstance(program, str) else program
        paths = os.pathsep.join(map(str, [Path(gluonic.__file__).parents[1], Path(__file__).parent]))
        return subprocess.run(
            [mpiexec, *options, "-n", str(ranks), sys.executable, *map(str, arguments)],
            env={**os.environ, "PYTHONPATH": paths, **variables},
            cwd=tmp_path,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=240,
        )

    return run
