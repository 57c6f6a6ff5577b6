"""The manual keeps up with the code."""

import re
from pathlib import Path

import gluonic as mx

DOCS = Path(__file__).parents[1] / "docs"
# A quoted name in capitals, given to something that reads the environment.
READ = re.compile(r'(?:environ\.get\(|environ\[|getenv\(|\bchoice\(|\b_count\()"([A-Z_]+)"|"([A-Z_]+)" in os\.environ')


def test_the_api_reference_is_current(run_python):
    program = f"import runpy; print(ascii(runpy.run_path({str(DOCS / 'make_api.py')!r})['render']()))"
    is_current = run_python(program) == ascii((DOCS / "api.md").read_text(encoding="utf-8"))
    assert is_current, "run `python docs/make_api.py`"


def test_every_environment_variable_is_described():
    sources = (path for pattern in ("*.py", "*.pyx") for path in Path(mx.__file__).parent.rglob(pattern))
    read = {"".join(found) for path in sources for found in READ.findall(path.read_text())}
    assert {"GLUONIC_ISA", "OMP_NUM_THREADS", "MXNET_HOME"} <= read
    assert read <= set(re.findall(r"`([A-Z_]+)`", (DOCS / "settings.md").read_text()))
