"""What export and import share."""

import contextlib
import importlib.util
import itertools
from collections.abc import Iterator, Mapping

from gluonic import autograd
from gluonic._base.errors import MXNetError
from gluonic._operators import casting


def require_onnx(caller: str) -> None:
    if importlib.util.find_spec("onnx") is None:
        raise ImportError(f"{caller} needs the package onnx: run `pip install onnx`.")


@contextlib.contextmanager
def predicting() -> Iterator[None]:
    with autograd.pause(train_mode=False), casting.using(None):
        yield


class Names(set[str]):
    """The names that are taken."""

    def fresh(self, hint: str) -> str:
        candidates = itertools.chain([hint], (f"{hint}_{number}" for number in itertools.count(1)))
        self.add(name := next(name for name in candidates if name not in self))
        return name


def raise_faults(heading: str, faults: Mapping[tuple[str, str], list[str]]) -> None:
    """List all that stands in the way at once: each operator with a reason, and the names of its nodes."""
    lines = [
        f"{kind} ({names[0]!r}{f' and {len(names) - 1} more' if names[1:] else ''}): {reason}."
        for (kind, reason), names in faults.items()
    ]
    if lines:
        raise MXNetError("\n  ".join([heading, *lines]))
