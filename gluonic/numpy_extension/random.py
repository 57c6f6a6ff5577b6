"""Samplers beyond NumPy's interface, and seeding."""

from gluonic import random as _random
from gluonic._base.context import Context
from gluonic.numpy_extension._random import *  # noqa: F403


def seed(seed: int, ctx: Context | str = "all", *, device: Context | str = "all") -> None:
    """Seed the random numbers. All CPU contexts share one generator. Without a seed, every run differs."""
    _random.seed(seed, ctx, device=device)
