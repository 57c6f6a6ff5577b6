"""Each public function of `np` is tested: by a table of names, a call in this folder, or its operator's record."""

import ast
from pathlib import Path

import pytest
from test_random import LAWS
from test_reductions import REDUCTIONS
from test_ufuncs import BINARY, UNARY

from gluonic import np
from gluonic._operators.registry import OPERATORS


def named_in_tests():
    sources = (ast.parse(path.read_text()) for path in Path(__file__).parent.glob("test_*.py"))
    return {ast.unparse(node) for source in sources for node in ast.walk(source) if isinstance(node, ast.Attribute)}


@pytest.mark.parametrize(("prefix", "module"), [("np", np), ("np.linalg", np.linalg), ("np.random", np.random)])
def test_every_function_is_covered(prefix, module):
    public = {name: item for name, item in vars(module).items() if callable(item) and not name.startswith("_")}
    functions = {name: item for name, item in public.items() if not isinstance(item, type)}
    tabled = {np: {*UNARY, *BINARY, *REDUCTIONS, *np.fallback.__all__}, np.random: LAWS}.get(module, ())
    named = named_in_tests()
    covered = [  # `test_operators.py` sees to it that each operator has a record
        function
        for name, function in functions.items()
        if name in tabled or f"{prefix}.{name}" in named or {f"_npi_{name}", f"_np_{name}"} & OPERATORS.keys()
    ]
    missing = [name for name, function in functions.items() if function not in covered]  # synonyms are equal
    assert not missing, " ".join(missing)
