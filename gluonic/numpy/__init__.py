"""`np`: NumPy's interface, with gradients."""

from math import e, inf, nan, pi

from numpy import (
    bool_,
    dtype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    newaxis,
    uint8,
    uint16,
    uint32,
    uint64,
)

from gluonic.numpy import random
from gluonic.numpy._op import *  # noqa: F403
from gluonic.numpy.multiarray import array, asarray, empty, ndarray

bool = bool_
