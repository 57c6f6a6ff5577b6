"""`np.einsum`: pairs of operands are contracted by matrix products, in an order that keeps the work small."""

import math
import re
import string
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.binding import Family
from gluonic._operators.helpers import product, promoted, require_count
from gluonic._operators.numpy.calling import require_value
from gluonic._operators.numpy.diagonals import diagonal
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Value

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # in the order of NumPy's integer labels
_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")
_MOST_TO_SEARCH = 5  # operands for which every order is tried


class _Term(NamedTuple):
    """An operand, and a letter for each of its axes."""

    value: Value
    labels: str

    def grouped(self, *groups: Sequence[str]) -> Value:
        """Return the value with one axis for each group of labels."""
        sizes = dict(zip(self.labels, self.value.shape, strict=True))
        moved = self.value.transpose(*(self.labels.index(label) for group in groups for label in group))
        return moved.reshape(*(math.prod(sizes[label] for label in group) for group in groups))

    def summed_to(self, wanted: Collection[str]) -> "_Term":
        axes = tuple(axis for axis, label in enumerate(self.labels) if label not in wanted)
        sizes = (size for axis, size in enumerate(self.value.shape) if axis not in axes)
        return _Term(p.reduce("sum", self.value, axes).reshape(*sizes), "".join(x for x in self.labels if x in wanted))


def _parsed(subscripts: str, operands: Sequence[Value]) -> tuple[list[str], str]:
    """Return the labels of the operands and of the result, with unused letters in place of each ellipsis."""
    text, arrow, result = subscripts.replace(" ", "").partition("->")
    terms = text.split(",")
    require_value(all(map(_TERM.fullmatch, (*terms, result))), f"cannot read the subscripts {subscripts!r}.")
    require_value(len(terms) == len(operands), f"{subscripts!r} is for {len(terms)} operands, not {len(operands)}.")
    spare, labels, widest = [letter for letter in _LETTERS if letter not in subscripts], [], ""
    for term, operand in zip(terms, operands, strict=True):
        hidden = operand.ndim - len(term.replace("...", ""))
        fits = 0 <= hidden <= len(spare) if "..." in term else hidden == 0
        require_value(fits, f"the subscripts {term!r} do not fit an operand of shape {operand.shape}.")
        filling = "".join(reversed(spare[:hidden]))
        labels.append(term.replace("...", filling))
        widest = max(widest, filling, key=len)
    if not arrow:
        result = "..." + "".join(sorted(x for x, count in Counter(text).items() if count == 1 and x.isalpha()))
    require_value("..." in result or not widest, f"the result of {subscripts!r} needs an ellipsis too.")
    result = result.replace("...", widest)
    require_value(
        len(set(result)) == len(result) and set(result) <= set("".join(labels)),
        f"each letter of the result of {subscripts!r} must occur there once, and in an operand.",
    )
    return labels, result


def _without_repeats(value: Value, labels: str) -> _Term:
    for label in dict.fromkeys(labels):
        while labels.count(label) > 1:
            first, last = labels.index(label), labels.rindex(label)
            require_value(value.shape[first] == value.shape[last], f"axes {label!r} of {value.shape} differ in size.")
            value = diagonal(value, axis1=first, axis2=last)
            labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return _Term(value, labels)


def _sizes(terms: Sequence[_Term]) -> dict[str, int]:
    sizes: dict[str, int] = {}
    for value, labels in terms:
        for label, size in zip(labels, value.shape, strict=True):
            known = sizes.get(label, 1)
            require_value(known == size or 1 in (known, size), f"the axes {label!r} have sizes {known} and {size}.")
            sizes[label] = size if known == 1 else known
    return sizes


def _order(terms: Sequence[_Term], result: str) -> list[Any]:
    """Return which of the remaining terms each step takes. Its product goes to the end of the list."""
    if len(terms) < 3:
        return [range(len(terms))]
    equation = f"{','.join(term.labels for term in terms)}->{result}"
    stand_ins = (np.broadcast_to(0, tuple(size or 1 for size in term.value.shape)) for term in terms)
    search: Any = ("optimal" if len(terms) <= _MOST_TO_SEARCH else "greedy", 2**62)  # and no limit on memory
    return np.einsum_path(equation, *stand_ins, optimize=search)[0][1:]


def _product(a: _Term, b: _Term, wanted: set[str], sizes: dict[str, int]) -> _Term:
    a, b = a.summed_to(wanted | set(b.labels)), b.summed_to(wanted | set(a.labels))
    shared = [label for label in a.labels if label in b.labels]
    batch, summed = [x for x in shared if x in wanted], [x for x in shared if x not in wanted]
    rows, columns = ([label for label in term.labels if label not in shared] for term in (a, b))
    left, right = a.grouped(batch, rows, summed), b.grouped(batch, summed, columns)
    if not summed:
        value = left * right
    elif batch and not (rows or columns):  # many dot products, each too small for a matrix kernel
        value = p.reduce("sum", left * right.T, (2,))
    else:
        value = product(left, right)
    labels = "".join(batch + rows + columns)
    return _Term(value.reshape(*map(sizes.__getitem__, labels)), labels)


@operator("_npi_einsum", precision="widest")
def einstein_sum(*data: Value, subscripts: str = "", optimize: int = 0, num_args: int | None = None) -> Value:
    """Sum products of the operands over the axes that the subscripts say. The order is always optimized."""
    require_count("num_args", num_args, data)
    operands = promoted(*data)
    dtype = operands[0].dtype
    labels, result = _parsed(subscripts, operands)
    terms = [_without_repeats(x.astype(dtypes.working(dtype)), own) for x, own in zip(operands, labels, strict=True)]
    sizes = _sizes(terms)
    terms = [  # an axis that broadcasts is as good as absent
        term.summed_to(
            [label for label, size in zip(term.labels, term.value.shape, strict=True) if size == sizes[label]]
        )
        for term in terms
    ]
    for step in _order(terms, result):
        total, *pending = (terms[index] for index in step)
        terms = [term for index, term in enumerate(terms) if index not in step]
        while pending:
            other = pending.pop(0)
            total = _product(total, other, set(result).union(*(term.labels for term in terms + pending)), sizes)
        terms.append(total)
    return terms[0].summed_to(result).grouped(*result).astype(dtype)


def _spelled(labels: Sequence[Any]) -> str:
    require_value(all(x is ... or 0 <= x < len(_LETTERS) for x in labels), f"einsum: labels {labels} must be below 52.")
    return "".join("..." if label is ... else _LETTERS[label] for label in labels)


@front_end("np.einsum")
def einsum(family: Family, *operands: Any, out: Any = None, dtype: Any = None, optimize: Any = False) -> Any:
    """Sum products by subscripts such as 'ij,jk->ik', or by a list of integer labels after each operand.

    `optimize` is a hint: the order of the contractions is always chosen.
    """
    require_value(len(operands) > 1, "einsum needs subscripts and at least one operand.")
    if isinstance(operands[0], str):
        subscripts, arrays = operands[0], operands[1:]
    else:
        subscripts, arrays = ",".join(map(_spelled, operands[1::2])), operands[:-1:2]
        subscripts += f"->{_spelled(operands[-1])}" if len(operands) % 2 else ""
    converted = [family.convert(x) if dtype is None else family["cast"](family.convert(x), dtype) for x in arrays]
    return family["_npi_einsum"](*converted, subscripts=subscripts, optimize=int(bool(optimize)), out=out)
