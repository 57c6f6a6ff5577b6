"""Generate scalar_loops.h: a loop for each scalar function and each cast, in the dtypes that need one."""

import re
import runpy
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

FUNCTIONS = runpy.run_path(str(Path(__file__).parents[2] / "_primitives" / "scalar_table.py"))["FUNCTIONS"]

# How each dtype is stored, in the order of `dtypes.ALL`.
C_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "uint16_t",
    "uint8": "uint8_t",
    "int32": "int32_t",
    "int8": "int8_t",
    "int64": "int64_t",
    "bool": "uint8_t",
    "int16": "int16_t",
    "uint16": "uint16_t",
    "uint32": "uint32_t",
    "uint64": "uint64_t",
    "bfloat16": "uint16_t",
}
CODES = {dtype: code for code, dtype in enumerate(C_TYPES)}
HALVES = ("float16", "bfloat16")
FLOATS = ("float32", "float64")
WORKING = (*FLOATS, "int64", "uint64")
OWN_MATH = re.findall(r"INLINE float (\w+)_float32\(", Path(__file__).with_name("float_math.h").read_text())
GUARDS = {"tan": "!(fabsf(x) > MAX_ANGLE)", "fmod": "has_short_quotient(x, y)"}  # where ours may be called
HANDWRITTEN = re.findall(r"\bloop_\w+", Path(__file__).with_name("elementwise.c").read_text())


class Loop(NamedTuple):
    place: str  # in the table
    name: str
    source: str
    tuned: bool  # worth building for every instruction set


def loop_source(name: str, result: str, arguments: list[str], formula: str) -> str:
    reads = " ".join(f"READ({C_TYPES[dtype]}, {letter});" for dtype, letter in zip(arguments, "xyz", strict=False))

    def body(formula: str) -> str:
        statements, _, expression = formula.rpartition(";")
        return f"{reads} {statements}; WRITE({C_TYPES[result]}, {expression});"

    for function, guard in GUARDS.items():
        if (in_libm := re.sub(rf"\b{function}_float32", f"{function}f", formula)) != formula:
            return f"GUARDED_LOOP({name}, ({{{reads} {guard};}}), ({{{body(formula)}}}), ({{{body(in_libm)}}}))"
    return f"LOOP({name}, {C_TYPES[arguments[-1]]}, {body(formula)})"


def in_float32(formula: str) -> str:
    """Point the calls of a formula at our own vectorized functions, or else at libm's single-precision ones."""
    return re.sub(r"\b(\w+)\(", lambda call: call[1] + ("_float32(" if call[1] in OWN_MATH else "f("), formula)


def formulas(function: Any) -> dict[str, str]:
    found = {}
    if function.float_formula:
        found = {"float32": in_float32(function.float_formula), "float64": function.float_formula}
    if function.integers:
        found["int64"] = found["uint64"] = function.integer_formula
    # Indices, pixels and masks are common, and widening them would cost more than a cheap function does.
    if function.integers and function.cost < 0.1:
        found["int32"] = found["uint8"] = function.integer_formula
    if function.name.startswith("logical_"):
        found["bool"] = function.integer_formula
    return found


def function_loops() -> Iterator[Loop]:
    for number, function in enumerate(FUNCTIONS.values()):
        for dtype, formula in formulas(function).items():
            name = f"loop_{function.name}_{dtype}"
            arguments = ["bool" if function.name == "where" else dtype] + [dtype] * (function.arity - 1)
            source = loop_source(name, "bool" if function.predicate else dtype, arguments, formula)
            yield Loop(f".functions[{number}][{CODES[dtype]}]", name, source, dtype == "float32")


def cast_formula(source: str, target: str) -> str:
    if source in HALVES:
        return f"float_from_{source}(x)"
    if target in HALVES:
        return f"{target}_from_float({'x' if source == 'float32' else f'odd_float_from_{source}(x)'})"
    if "bool" in (source, target):
        return "x != 0"
    if source in FLOATS and target not in FLOATS:
        through = {"uint64": "UINT64", "int64": "INT64", "uint32": "INT64"}.get(target, "INT32")
        return f"TRUNCATE_TO_{through}(x)"
    return "x"


def cast_loops() -> Iterator[Loop]:
    """Working dtypes convert to any other. The rest convert to float32 and, if integers, to int64: exactly enough."""
    for source in C_TYPES:
        for target in C_TYPES if source in WORKING else ("float32",) if source in HALVES else ("float32", "int64"):
            if target != source:
                name = f"loop_{source}_to_{target}"
                text = loop_source(name, target, [source], cast_formula(source, target))
                yield Loop(f".casts[{CODES[source]}][{CODES[target]}]", name, text, "float32" in (source, target))


def section(macro: str, loops: list[Loop], *entries: str) -> str:
    """The loops' sources, and a macro that enters them in the table."""
    entries += tuple(f"{loop.place} = {loop.name}," for loop in loops)
    sources = [loop.source for loop in loops if loop.name not in HANDWRITTEN]
    return "\n".join(sources) + f"\n#define {macro} " + " \\\n".join(entries)


def render() -> str:
    loops = [*function_loops(), *cast_loops()]
    records = [
        f'.records[{number}] = {{"{function.name}", {function.arity}, {function.predicate:d}, {function.cost}}},'
        for number, function in enumerate(FUNCTIONS.values())
    ]
    return f"""/* Generated by scalar_loops_h.py. */
{section("TUNED_ENTRIES", [loop for loop in loops if loop.tuned])}
#if defined(ISA_BASELINE)
{section("BASELINE_ENTRIES", [loop for loop in loops if not loop.tuned], *records)}
#else
#define BASELINE_ENTRIES
#endif
"""
