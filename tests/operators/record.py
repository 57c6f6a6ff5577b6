"""The form of an operator's test record. `test_operators.py` derives every check from it."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

RECORDS = {}


class Case:
    """One call. An input is a shape, for random values, or a NumPy array that is used as it is and has no gradient."""

    def __init__(self, *inputs, training=False, **attrs):
        self.inputs, self.attrs, self.training = inputs, attrs, training

    def raising(self, message):
        self.message = message
        return self

    def draw(self, domain, seed=0):
        """Return float64 inputs, all distinct, so that no maximum is tied and no kink is near."""
        rng = np.random.default_rng(seed)
        low, high = domain
        arrays = []
        for given in self.inputs:
            if isinstance(given, np.ndarray):
                arrays.append(given)
                continue
            size = int(np.prod(given))
            grid = (rng.permutation(size) + rng.uniform(0.2, 0.8, size)) / max(size, 1)
            arrays.append((low + (high - low) * grid).reshape(given))
        return arrays


@dataclass
class Record:
    """`reference(*inputs, **attrs)` computes with NumPy. A random operator has `check(result, *inputs)`."""

    name: str
    reference: Callable | None
    cases: list[Case]
    bad: list[Case] = field(default_factory=list)
    domain: tuple[float, float] = (-2, 2)
    differentiable: bool = True
    integers: bool = False  # whether integer inputs give the reference's result, truncated to their dtype
    dtype: Callable | None = None  # from the input's dtype to the result's, where they differ
    check: Callable | None = None
    states: tuple[int, ...] = ()  # inputs that the call updates. The reference returns their new values last
    gradient: Callable | None = None  # `(head, *inputs, **attrs)` gives the first input's, where it is no derivative


def record(names, reference, cases, bad=(), **options):
    for name in names.split():
        assert name not in RECORDS, name
        RECORDS[name] = Record(name, reference, list(cases), list(bad), **options)


def ints(*values):
    return np.array(values, np.float32)  # as in MXNet programs, indices are floats
