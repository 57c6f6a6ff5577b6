"""Every program in `examples/` runs to its end. Each asserts that it has learnt something."""

from pathlib import Path

import pytest

EXAMPLES = sorted((Path(__file__).parents[1] / "examples").glob("*.py"))


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.name)
def test_example(path, run_python):
    assert run_python(f"import runpy; runpy.run_path({str(path)!r}, run_name='__main__')", PYTHONWARNINGS="error")
