"""Seeding, and the samplers of `nd.random`."""

import operator
from typing import Any

import numpy as np

from gluonic._base.context import Context, require_usable
from gluonic._ext import generator
from gluonic.context import Device
from gluonic.ndarray.random import (
    binomial,
    categorical,
    exponential,
    gamma,
    generalized_negative_binomial,
    multinomial,
    negative_binomial,
    normal,
    poisson,
    randint,
    randn,
    shuffle,
    uniform,
)

__all__ = [
    "Context",
    "Device",
    "binomial",
    "categorical",
    "exponential",
    "gamma",
    "generalized_negative_binomial",
    "multinomial",
    "negative_binomial",
    "normal",
    "poisson",
    "randint",
    "randn",
    "seed",
    "shuffle",
    "uniform",
]

# Our seed governs shuffles on the host from `seed` until the program seeds NumPy, whose seed is all that MXNet obeyed.
_governs_host = False
_numpy_seed_seen: int | None = None


def _fresh_numpy_seed() -> int | None:
    """Return the integer that NumPy's global generator was seeded with, if it has drawn nothing since."""
    state: Any = np.random.get_state(legacy=False)["state"]
    first, second = map(int, state["key"][:2]) if "key" in state else (0, 0)
    return first if second == (1812433253 * (first ^ first >> 30) + 1) % 2**32 else None  # how MT19937 expands a seed


def seed(seed_state: int, ctx: Context | str = "all", *, device: Context | str = "all") -> None:
    """Seed the random numbers. All CPU contexts share one generator. Without a seed, every run differs."""
    global _governs_host, _numpy_seed_seen
    for place in (ctx, device):
        if place != "all":
            require_usable(Context(place))
    try:
        generator.seed(operator.index(seed_state) % 2**64)
    except TypeError:
        raise ValueError(f"The seed must be an integer, not {seed_state!r}.") from None
    _governs_host, _numpy_seed_seen = True, _fresh_numpy_seed()


def host_generator() -> np.random.Generator:
    """Return a generator for shuffles on the host, which follows our seed or NumPy's, whichever was set last."""
    global _governs_host, _numpy_seed_seen
    _governs_host = _governs_host and _fresh_numpy_seed() in (None, _numpy_seed_seen)
    _numpy_seed_seen = None
    entropy = np.random.randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(np.frombuffer(generator.next_state(), np.uint32) if _governs_host else entropy)
