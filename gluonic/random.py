"""Seeding, and the samplers of `nd.random`."""

import operator
import random
import threading
from typing import Any

import numpy as np

from gluonic._base.context import Context, num_gpus, require_usable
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
# Likewise for augmentation, where MXNet obeyed Python's seed.
_augmenter: random.Random | None = None
_python_seed_seen: object = None
_this_thread = threading.local()


def _fresh_numpy_seed() -> int | None:
    """Return the integer that NumPy's global generator was seeded with, if it has drawn nothing since."""
    state: Any = np.random.get_state(legacy=False)["state"]
    first, second = map(int, state["key"][:2]) if "key" in state else (0, 0)
    return first if second == (1812433253 * (first ^ first >> 30) + 1) % 2**32 else None  # how MT19937 expands a seed


def _fresh_python_seed() -> object:
    """Return the state of Python's global generator, if it has drawn nothing since it was seeded."""
    words = random.getstate()[1]
    return words if words[0] == 1 << 31 and words[-1] == 624 else None  # as seeding leaves MT19937


def seed(seed_state: int, ctx: Context | str = "all", *, device: Context | str = "all") -> None:
    """Seed the random numbers. All devices share one generator. Without a seed, every run differs."""
    global _governs_host, _numpy_seed_seen, _augmenter, _python_seed_seen
    for place in (ctx, device):
        if place != "all" and Context(place).device_type == "gpu" and Context(place).device_id not in range(num_gpus()):
            require_usable(Context(place))  # which raises. A card that exists is left alone
    try:
        generator.seed(operator.index(seed_state) % 2**64)
    except TypeError:
        raise ValueError(f"The seed must be an integer, not {seed_state!r}.") from None
    _governs_host, _numpy_seed_seen = True, _fresh_numpy_seed()
    _augmenter, _python_seed_seen = random.Random(f"gluonic {operator.index(seed_state)}"), _fresh_python_seed()


def host_generator() -> np.random.Generator:
    """Return a generator for shuffles on the host, which follows our seed or NumPy's, whichever was set last."""
    global _governs_host, _numpy_seed_seen
    _governs_host = _governs_host and _fresh_numpy_seed() in (None, _numpy_seed_seen)
    _numpy_seed_seen = None
    entropy = np.random.randint(2**32, size=4, dtype=np.uint32)
    return np.random.default_rng(np.frombuffer(generator.next_state(), np.uint32) if _governs_host else entropy)


def augmentation_generator() -> Any:
    """Return what augmenters draw from, which follows our seed or that of Python's `random`, whichever was set last."""
    global _augmenter, _python_seed_seen
    if own := getattr(_this_thread, "augmenter", None):
        return own
    if _augmenter and (fresh := _fresh_python_seed()):
        _augmenter, _python_seed_seen = _augmenter if fresh == _python_seed_seen else None, None
        random.random()  # or a later seed could not be told from this one
    return _augmenter or random


def seed_augmentation_in_thread(seed_state: int) -> None:
    """Give this thread's augmenters a stream of their own, on which the timing of other threads has no effect."""
    _this_thread.augmenter = random.Random(seed_state)
