"""Every program in `examples/` runs to its end. Each asserts what it has learnt or loaded."""

from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))
DOWNLOADING = {"pretrained_resnet.py"}


@pytest.mark.parametrize(
    "path", [pytest.param(x, id=x.name, marks=[pytest.mark.full] * (x.name in DOWNLOADING)) for x in EXAMPLES]
)
def test_example(path, run_python):
    assert run_python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')", PYTHONWARNINGS="error")
