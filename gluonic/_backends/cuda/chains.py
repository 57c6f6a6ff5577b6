"""CUDA source for a chain of scalar functions. Sizes and strides are arguments, so one kernel serves all shapes."""

import functools
import re
from collections.abc import Sequence
from typing import NamedTuple

from gluonic._backends.cuda.arguments import c_type
from gluonic._backends.cuda.compiling import digest
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._primitives import Shape
from gluonic._primitives.pointwise import Step
from gluonic._primitives.scalar_table import FUNCTIONS

_VECTOR_BYTES, _MOST_LANES = 16, 4


class Program(NamedTuple):
    inputs: tuple[DType, ...]
    steps: tuple[Step, ...]
    outputs: tuple[int, ...]


def merged_axes(shape: Shape, strides: Sequence[Shape]) -> tuple[Shape, list[Shape]]:
    """Drop the axes of length 1, and join neighbours that every operand steps through evenly. One axis remains."""
    axes: list[tuple[int, tuple[int, ...]]] = []
    for size, steps in zip(shape, zip(*strides, strict=True), strict=True):
        if size == 1:
            continue
        if axes and all(outer == size * step for outer, step in zip(axes[-1][1], steps, strict=True)):
            size *= axes.pop()[0]
        axes.append((size, steps))
    sizes, by_axis = zip(*axes or [(1, (0,) * len(strides))], strict=True)
    return sizes, list(zip(*by_axis, strict=True))


def vector_width(sizes: Shape, strides: Sequence[Shape], views: Sequence[View]) -> int:
    """Return how many neighbours along the last axis a thread takes. The kernel checks the addresses' alignment."""
    width = min(_VECTOR_BYTES // max(view.dtype.itemsize for view in views), _MOST_LANES)
    suits = all(last == 0 or (last == 1 and all(step % width == 0 for step in outer)) for *outer, last in strides)
    return width if suits and sizes[-1] % width == 0 and sizes[-1] >= 32 else 1


@functools.cache
def scalar_function(name: str, dtype: DType) -> str:
    """Return the table's function as CUDA, in a working dtype."""
    record = FUNCTIONS[name]
    formula = record.float_formula if dtypes.is_float(dtype) else record.integer_formula
    assert formula is not None
    if dtype == dtypes.float32:
        formula = re.sub(r"\b(\w+)\(", r"\1f(", formula)
    statements, _, expression = formula.rpartition(";")
    kind = c_type(dtype)
    parameters = ", ".join(f"{kind} {letter}" for letter in "xyz"[: record.arity])
    return f"DEVICE {kind} {name}_{kind}({parameters}) {{ using T = {kind}; {statements}; return (T)({expression}); }}"


@functools.lru_cache(maxsize=4096)
def source(program: Program) -> tuple[str, tuple[str, ...]]:
    """Return the name of the chain's device function, and its definition after those that it calls."""
    types, functions, lines = list(program.inputs), [], []
    for name, dtype, arguments in program.steps:
        values = [f"v{number}" for number in arguments]
        if name == "cast":
            value = values[0]
        elif name == "where":
            value = "widen({}) ? {} : {}".format(*values)
        else:  # narrow dtypes round or wrap after every step
            working = dtypes.working(types[arguments[0]])
            functions.append(scalar_function(name, working))
            value = f"{name}_{c_type(working)}({', '.join(f'widen({value})' for value in values)})"
        lines.append(f"auto v{len(types)} = convert<{c_type(dtype)}>({value});")
        types.append(dtype)

    ins, outs = range(len(program.inputs)), range(len(program.outputs))
    operands = [
        *(f"Strided<const {c_type(dtype)}, Rank> in{i}" for i, dtype in enumerate(program.inputs)),
        *(f"Strided<{c_type(types[number])}, Rank> out{j}" for j, number in enumerate(program.outputs)),
    ]
    names = [*(f"in{i}" for i in ins), *(f"out{j}" for j in outs)]
    body = [
        f"({', '.join(['Tuple<Rank> sizes', *operands])}) {{",
        "    each_place<Width>(sizes, [&](auto place) {",
        *(f"        auto x{i} = in{i}.load(place);" for i in ins),
        *(f"        auto y{j} = out{j}.blank(place);" for j in outs),
        "        UNROLL for (int lane = 0; lane < place.width; lane++) {",
        *(f"            auto v{i} = x{i}.at[lane];" for i in ins),
        *(f"            {line}" for line in lines),
        *(f"            y{j}.at[lane] = v{number};" for j, number in enumerate(program.outputs)),
        "        }",
        *(f"        out{j}.store(place, y{j});" for j in outs),
        f"    }}, {', '.join(names)});",
        "}",
    ]
    name = f"chain_{digest(*body)[:12]}"
    return name, (*dict.fromkeys(functions), f"template <int Rank, int Width>\nDEVICE void {name}" + "\n".join(body))
