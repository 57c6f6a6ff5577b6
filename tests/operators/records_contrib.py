"""The `contrib` operators that belong to no larger family."""

import numpy as np
from record import Case, ints, record


def arange_like(x, start=0, step=1, repeat=1, axis=None):
    shape = x.shape if axis is None else x.shape[axis]
    return (start + np.arange(np.prod(shape)) // repeat * step).reshape(shape)


record(
    "_contrib_arange_like",
    arange_like,
    [Case((2, 3)), Case((2, 5), start=1.5, step=-2, repeat=2, axis=-1)],
    [Case((2,), axis=1).raising("axis 1")],
    differentiable=False,
)
record(
    "_contrib_index_array",
    lambda x, axes=(0, 1, 2): np.stack(np.indices(x.shape)[list(axes)], -1),
    [Case((2, 3, 2)), Case((2, 3, 2), axes=(-1, 0, 0))],
    differentiable=False,
    dtype=lambda dtype: np.int64,
)


def index_copy(old, index, new):
    out = old.copy()
    out[index.astype(int)] = new
    return out


record(
    "_contrib_index_copy",
    index_copy,
    [Case((4, 2), ints(3, 0), (2, 2))],
    [Case((4, 2), ints(3), (2, 2)).raising("new_tensor has shape")],
    integers=True,
)
record("_contrib_quadratic", lambda x, a, b, c: a * x**2 + b * x + c, [Case((2, 3), a=2, b=-1, c=0.5)])
ODD = ints(1, np.nan, np.inf)
record(
    "_contrib_allclose",
    lambda x, y, equal_nan=True, **margins: np.allclose(x, y, equal_nan=equal_nan, **margins),
    [
        Case((2, 3), (2, 3)),
        Case((2, 3), (2, 3), atol=4),
        Case(ODD, ODD),
        Case(ODD, ODD, equal_nan=False),
        Case(ints(1), ints(np.inf)),
    ],
    differentiable=False,
    dtype=lambda dtype: np.uint8,
)
record(
    "_contrib_count_sketch",
    lambda x, h, s, out_dim: (x * s) @ np.eye(out_dim)[h[0].astype(int)],
    [Case((2, 4), ints([2, 0, 2, 1]), ints([1, -1, -1, 1]), out_dim=3)],
)


def waves(size):
    angles = 2 * np.pi * np.outer(range(size), range(size)) / size
    return np.stack([np.cos(angles), -np.sin(angles)], -1).reshape(size, -1)


record("_contrib_fft", lambda x: x @ waves(x.shape[-1]), [Case((2, 5)), Case((1, 2, 1, 4))])
record("_contrib_ifft", lambda x: x @ waves(x.shape[-1] // 2).T, [Case((2, 6))], [Case((2, 3)).raising("pairs")])
