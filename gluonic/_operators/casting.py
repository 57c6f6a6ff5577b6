"""The rule of mixed precision: which dtype each input of an operator is cast to."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Literal, NamedTuple, TypeAlias

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._ext import modes
from gluonic._operators.attributes import as_text

if TYPE_CHECKING:
    from gluonic._operators.registry import Attributes, Operator

# What an operator declares:
#   low      a layer that gains from half precision
#   float32  it would overflow, or lose too many digits
#   exact    float32 whatever the user's lists say, as it computes indices or coordinates
#   widest   its inputs must have one dtype
#   any      it takes what comes
Precision: TypeAlias = Literal["low", "float32", "exact", "widest", "any"]

# Inputs that hold whole numbers or positions, which half precision would round.
EXACT_INPUTS = frozenset(
    (
        "condition",
        "dilation",
        "ind",
        "index",
        "index_vector",
        "indices",
        "label",
        "length",
        "sequence_length",
        "valid_length",
    )
)


class Policy(NamedTuple):
    """A half dtype, and operators by their first names. A condition is an operator, an attribute and its text."""

    dtype: DType
    low: frozenset[str]
    float32: frozenset[str]
    widest: frozenset[str]
    float32_if: frozenset[tuple[str, str, str]]

    def needs_float32(self, operator: Operator, attrs: Attributes) -> bool:
        conditions = ((key, text) for name, key, text in self.float32_if if name == operator.name)
        is_listed = operator.precision == "exact" or operator.name in self.float32
        return is_listed or any(as_text(attrs[key]) == text for key, text in conditions)

    def follows_data(self, operator: Operator, attrs: Attributes) -> bool:
        """Whether this is a low-precision layer that the lists leave out. It runs in the dtype of its first input."""
        is_listed = operator.name in self.low or operator.name in self.widest or self.needs_float32(operator, attrs)
        return operator.precision == "low" and not is_listed

    def input_dtypes(self, operator: Operator, attrs: Attributes, given: Sequence[DType]) -> list[DType]:
        """Return what the inputs that are present become. Only half precision and float32 are ever exchanged."""
        names = dict(enumerate(operator.used_inputs(attrs)))
        floats = [at for at, dtype in enumerate(given) if dtype == dtypes.float32 or dtypes.is_half(dtype)]
        floats = [at for at in floats if names.get(at) not in operator.state]
        if self.needs_float32(operator, attrs):
            return [dtypes.float32 if at in floats else dtype for at, dtype in enumerate(given)]
        floats = [at for at in floats if names.get(at) not in operator.exact_inputs]
        if not floats or dtypes.float64 in given:
            return list(given)
        if operator.name in self.low:
            target = self.dtype
        elif operator.name in self.widest:
            target = dtypes.promote(*(given[at] for at in floats))
        elif self.follows_data(operator, attrs):
            target = given[floats[0]]
        else:
            return list(given)
        chosen = floats[:1] if operator.state else floats  # parameters keep the dtype of the statistics beside them
        return [target if at in chosen else dtype for at, dtype in enumerate(given)]


@contextlib.contextmanager
def using(policy: Policy | None) -> Iterator[None]:
    """Make a policy this thread's, or with None, suspend mixed precision."""
    previous = modes.set_casting_policy(policy)
    try:
        yield
    finally:
        modes.set_casting_policy(previous)
