"""Running jobs in a process of their own, on gluonic or on a real MXNet."""

import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import gluonic

HERE = Path(__file__).parent
MODULES = "ssd", "cv_zoo", "cv_detection", "nlp", "ts", "d2l_book"
BEYOND_MXNET = (
    "tutorial-*16",  # it has AMP for GPUs only
    "overfit-*16",
    "*dcnv2*",  # and modulated deformable convolution
    "hybridized_beam_search",  # it fails to infer the types
)


def _run(python, arguments, **variables):
    with tempfile.TemporaryDirectory() as folder:
        command = [python, "-W", "ignore", "-m", "jobs", *arguments]
        finished = subprocess.run(command, cwd=folder, env=os.environ | variables, capture_output=True, text=True)
        if finished.returncode:
            raise RuntimeError(f"{' '.join(command)} ended with {finished.returncode}:\n{finished.stderr[-3000:]}")
        paths = sorted(Path(folder).glob("*.pickle"))
        return {path.stem: pickle.loads(path.read_bytes()) for path in paths}


def on_gluonic(module, patterns):
    """Return, by job, its `error`, or the arrays of its `steps` and the `seconds` at which they ended."""
    location = Path(gluonic.__file__).parents[1]
    return _run(sys.executable, [module, *patterns], PYTHONPATH=f"{HERE}{os.pathsep}{location}")


def on_mxnet(python, module, patterns):
    """As `on_gluonic`. A job that fails one of MXNet's checks on oneDNN runs again without that library."""
    results = _run(python, [module, *patterns, "--skip", *BEYOND_MXNET], PYTHONPATH=str(HERE))
    if failed := [name for name, result in results.items() if result["error"]]:
        results |= _run(python, [module, *failed], PYTHONPATH=str(HERE), MXNET_MKLDNN_ENABLED="0")
    return results
