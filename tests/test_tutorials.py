"""The code blocks of the README and of each tutorial run in order, in a new interpreter."""

import importlib.util
import re
import shlex
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs" / "tutorials").glob("*.md"))]
SEEDED = "import random, numpy, gluonic\nfor module in random, numpy.random, gluonic.random:\n    module.seed({})\n"
SET_UP_BY_TOX = ("pip install ", "tox ")  # what runs this test has done these


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def as_python(language, code):
    if language == "python":
        return code
    assert language == "sh", f"a block of {language or 'no language'} cannot be run"
    commands = [part.strip() for line in code.splitlines() for part in line.partition("#")[0].split("&&")]
    lines = ["import gluonic.__main__"]
    for name, *arguments in (shlex.split(each) for each in commands if each and not each.startswith(SET_UP_BY_TOX)):
        assert name == "gluonic", f"{name} cannot be run"
        lines.append(f"assert gluonic.__main__.main({arguments!r}) == 0")
    return "\n".join(lines)


def program(page, seed, *, with_gluoncv):
    codes = [as_python(*block) for block in blocks(page)]
    assert codes
    return "\n".join([SEEDED.format(seed), *(code for code in codes if with_gluoncv or "import gluoncv" not in code)])


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_page(page, seed, run_python):
    run_python(program(page, seed, with_gluoncv=False), PYTHONWARNINGS="error")


@pytest.mark.full
@pytest.mark.skipif(not importlib.util.find_spec("gluoncv"), reason="GluonCV is not installed")
def test_ssd_page_with_gluoncv(seed, run_python):
    run_python(program(ROOT / "docs" / "tutorials" / "amp-ssd.md", seed, with_gluoncv=True))
