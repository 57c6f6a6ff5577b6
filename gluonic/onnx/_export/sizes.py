"""Dynamic axes. A graph is converted at several sizes, the *probes*, and the results are compared.

Each operator must give the same steps at every probe. A number that differs is matched with a formula in the sizes of
the operator's operands, which the model then computes as it runs. The last probe is the user's own shape. It may be
special, as a batch of 1 is, so it only has a say where it gives the same steps as the others.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from fractions import Fraction
from typing import NamedTuple, TypeAlias

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._formats.reader import HostArray
from gluonic._primitives import Shape, Value
from gluonic.onnx._export.fragment import Described, Fragment, Operand, Step, Unconvertible, integers

Axis: TypeAlias = tuple[str, int]  # a tensor's name, and one of its axes
Shapes: TypeAlias = dict[str, Shape]
Series: TypeAlias = tuple[int, ...]  # a number at each probe

_PROBES = 5  # a formula has at most three unknowns, so two probes are left to check it
STATIC = "it cannot follow the dynamic axes: export it with fixed shapes"


class Tensor(NamedTuple):
    name: str
    types: Sequence[Value]  # at each probe

    def described(self, size_names: Mapping[Series, str]) -> Described:
        series = zip(*(value.shape for value in self.types), strict=True)
        return self.name, self.types[0].dtype, [x[0] if len(set(x)) == 1 else size_names.get(x) for x in series]


def _resized(shapes: Shapes, sizes: Mapping[Axis, int]) -> Shapes:
    return {name: tuple(sizes.get((name, i), size) for i, size in enumerate(shape)) for name, shape in shapes.items()}


def _candidates(size: int, seed: int) -> Iterator[int]:
    """Offer sizes far apart, with every remainder by 2 to 5. Then near ones and multiples, for a choosy model."""
    draw = np.random.RandomState(seed)
    steps, remainders = (draw.permutation(_PROBES).tolist() for _ in range(2))
    for step, remainder in zip(steps, remainders, strict=True):
        yield 60 * (size * (step + 1) // 120 + step + 1 + int(draw.randint(2))) + remainder
    yield from (size - 1 - draw.permutation(max(size // 2 - 1, 0))[: 2 * _PROBES]).tolist()
    yield from (size + 1 + draw.permutation(2 * _PROBES)).tolist()
    yield from (size * (2 + draw.permutation(2 * _PROBES))).tolist()


def probe_shapes(
    shapes: Shapes, dynamic: Mapping[Axis, str | None], check: Callable[[Shapes], object]
) -> tuple[list[Shapes], list[list[Axis]]]:
    """Return the inputs' shapes at each probe, and the dynamic axes in groups that have one size.

    Axes of one name are a group. Unnamed ones of one size are too, unless `check` lets them differ.
    """
    failures: list[MXNetError] = []

    def sizes_for(group: Sequence[Axis], count: int, seed: int = 0) -> list[int]:
        def fits(size: int) -> bool:
            try:
                check(_resized(shapes, dict.fromkeys(group, size)))
            except MXNetError as error:
                failures.append(error)
                return False
            return True

        name, axis = group[0]
        return list(itertools.islice(filter(fits, dict.fromkeys(_candidates(shapes[name][axis], seed))), count))

    def grouped(axes: Sequence[Axis], key: Callable[[Axis], Hashable]) -> list[list[Axis]]:
        return [[axis for axis in axes if key(axis) == value] for value in dict.fromkeys(map(key, axes))]

    def parted(group: list[Axis], key: Callable[[Axis], Hashable]) -> list[list[Axis]]:
        parts = grouped(group, key)
        if len(parts) == 1 or dynamic[group[0]]:
            return [group]
        free = [part for part in parts if sizes_for(part, 1)]
        tied = [axis for part in parts if part not in free for axis in part]
        return [*free, tied] if tied else free

    groups = grouped(list(dynamic), lambda axis: dynamic[axis] or shapes[axis[0]][axis[1]])
    for key in (lambda axis: axis[1]), (lambda axis: axis):
        groups = [part for group in groups for part in parted(group, key)]
    series: dict[Axis, list[int]] = {}
    for seed, group in enumerate(groups):
        if len(sizes := sizes_for(group, _PROBES, seed)) < _PROBES:
            axes = " and ".join(f"axis {axis} of {name!r}" for name, axis in group)
            raise MXNetError(f"{axes} cannot be dynamic, since the model takes no other sizes there: {failures[-1]}")
        series |= dict.fromkeys(group, sizes)
    probes = [_resized(shapes, {axis: sizes[k] for axis, sizes in series.items()}) for k in range(_PROBES)]
    return [*probes, shapes], groups


def is_regular(types: Sequence[Value]) -> bool:
    """Whether a result has one rank, and a size that is the same at the other probes is so at the user's shape too."""
    series = zip(*(value.shape for value in types), strict=False)
    return len({value.ndim for value in types}) == 1 and all(
        len(set(x)) == 1 or len(set(x[:_PROBES])) > 1 for x in series
    )


def merged(
    fragments: Sequence[Fragment], results: Sequence[object], sources: Sequence[Tensor], prefix: str
) -> Fragment:
    """Return one fragment that serves for all probes. Its formulas are in the sizes of the first sources that do."""
    first = fragments[0]
    forms = [
        (x.steps, names, {k: v.shape for k, v in x.constants.items()})
        for x, names in zip(fragments, results, strict=True)
    ]
    if any(form != forms[0] for form in forms[:_PROBES]):
        raise Unconvertible(STATIC)
    result = _Formulas(prefix, sources)
    new_shapes = {step.inputs[1] for step in first.steps if step.op == "Reshape"}
    ends = {step.inputs[2] for step in first.steps if step.op == "Slice"}
    for name, constant in first.constants.items():
        # These have codes, such as 0 for "as it is", which the user's shape may earn by chance.
        count = len(fragments) if forms[-1] == forms[0] and name not in new_shapes | ends else _PROBES
        versions = [fragment.constants[name] for fragment in fragments[:count]]
        if all(version.tobytes() == constant.tobytes() for version in versions[1:]):
            result.constants[name] = constant
            continue
        table = np.stack(versions).reshape(len(versions), -1)
        varies = (table != table[0]).any(axis=0)
        if name in new_shapes and varies.sum() == 1:
            result.constants[name] = np.where(varies, -1, constant)
        else:
            result.compute(name, table, constant.shape)
    result.steps += first.steps
    return result


def _exact_fit(terms: Sequence[Series], numbers: Series) -> list[Fraction] | None:
    """Return factors for one or two terms, and then an offset, with which they sum to the numbers."""
    *changes, wanted = ([x - series[0] for x in series[1:]] for series in (*terms, numbers))
    (a, *second), factors = changes, None
    for i, j in itertools.combinations(range(len(a)), 2):
        if not second and a[i]:
            factors = [Fraction(wanted[i], a[i])]
        elif second and (determinant := a[i] * (b := second[0])[j] - a[j] * b[i]):
            numerators = wanted[i] * b[j] - wanted[j] * b[i], a[i] * wanted[j] - a[j] * wanted[i]
            factors = [Fraction(numerator, determinant) for numerator in numerators]
    if factors is None:
        return None
    offsets = {
        n - sum(c * x for c, x in zip(factors, row, strict=True)) for n, *row in zip(numbers, *terms, strict=True)
    }
    return [*factors, Fraction(offsets.pop())] if len(offsets) == 1 else None


class _Formulas(Fragment):
    """Computes numbers from the sizes of some tensors."""

    def __init__(self, prefix: str, sources: Sequence[Tensor]) -> None:
        super().__init__(prefix)
        self._axes: dict[Series, Axis] = {}
        for source in sources:
            for axis, sizes in enumerate(zip(*(value.shape for value in source.types), strict=False)):
                if len(set(sizes[:_PROBES])) > 1:
                    self._axes.setdefault(sizes, (source.name, axis))

    def compute(self, name: str, table: HostArray, shape: Shape) -> None:
        """Make a tensor, given a row of its elements for each probe."""
        if table.shape[1] > 64:  # these are data, and not sizes
            raise Unconvertible(STATIC)
        parts = [column[:1] if (column == column[0]).all() else self._number(column) for column in table.T]
        joined = self.node("Concat", *parts, axis=0) if parts[1:] else parts[0]
        whole = joined if len(shape) == 1 else self.node("Reshape", joined, integers(shape))
        self.steps.append(Step("Identity", (whole,), (name,), {}))

    def _products(self, count: int) -> dict[Series, tuple[Series, ...]]:
        found: dict[Series, tuple[Series, ...]] = {}
        for degree in range(1, 5):
            for factors in itertools.combinations_with_replacement(self._axes, degree):
                found.setdefault(tuple(map(math.prod, zip(*factors, strict=True)))[:count], factors)
        return found

    def _product(self, factors: Sequence[Series], scale: int = 1) -> str:
        axes = [self._axes[factor] for factor in factors]
        product, *others = [self.node("Shape", name, start=axis, end=axis + 1) for name, axis in axes]
        return self._folded("Mul", product, *others, integers([scale]) if scale != 1 else None)

    def _folded(self, op: str, result: str, *operands: Operand) -> str:
        for operand in operands:
            result = result if operand is None else self.node(op, result, operand)
        return result

    def _number(self, column: HostArray) -> str:
        products = self._products(len(column))
        if np.isfinite(column).all() and (column == np.round(column)).all():
            simplest = list(products)[:40]
            for terms in itertools.chain(zip(products), itertools.combinations(simplest, 2)):
                if fit := _exact_fit(terms, tuple(map(int, column))):
                    whole = self._sum([products[term] for term in terms], fit)
                    return whole if column.dtype == np.int64 else self.node("Cast", whole, to=column.dtype)
        for (series, factors), exponent in itertools.product(products.items(), (1, -1, 0.5, -0.5)):
            scales = column / np.array(series, np.float64) ** exponent
            if column.dtype.kind == "f" and np.allclose(scales, scales[0], rtol=2e-7, atol=0):
                power = self.node(
                    "Pow",
                    self.node("Cast", self._product(factors), to=scales.dtype),
                    np.array([exponent], scales.dtype),
                )
                return self.node("Cast", self.node("Mul", power, scales[:1]), to=column.dtype)
        raise Unconvertible(STATIC)

    def _sum(self, terms: Sequence[Sequence[Series]], fit: Sequence[Fraction]) -> str:
        divisor = math.lcm(*(number.denominator for number in fit))
        *scales, offset = (int(number * divisor) for number in fit)
        total, *others = [self._product(factors, scale) for factors, scale in zip(terms, scales, strict=True)]
        total = self._folded("Add", total, *others, integers([offset]) if offset else None)
        return total if divisor == 1 else self.node("Div", total, integers([divisor]))
