"""Ways to give a parameter its first values."""

from gluonic.initializer._base import (
    Constant,
    InitDesc,
    Initializer,
    Load,
    Mixed,
    MSRAPrelu,
    Normal,
    One,
    Uniform,
    Xavier,
    Zero,
    alias,
    create,
    register,
)
from gluonic.initializer._structured import Bilinear, FusedRNN, LSTMBias, Orthogonal, RNNFused

__all__ = [name for name, value in globals().items() if callable(value)]
