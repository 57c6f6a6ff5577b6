"""Records of the sums that skip NaN or run along an axis, of moments, and of the operators for mixed precision."""

import functools

import numpy as np
from record import Case, ints, record
from records_tensor import AXES, BAD_AXIS, in_nd

WITH_NAN = [*AXES, Case((2, 3, 2), axis=1, exclude=True), Case(ints([2, np.nan], [np.nan, np.nan]), axis=1)]
record("nansum", in_nd(np.nansum), WITH_NAN, BAD_AXIS)
record("nanprod", in_nd(np.nanprod), WITH_NAN, BAD_AXIS, domain=(0.5, 1.5))
record(
    "_square_sum",
    in_nd(lambda x, *axes, **how: np.sum(x * x, *axes, **how)),
    [*AXES, Case((3, 4), axis=1)],
    BAD_AXIS,
    integers=True,
)
record(
    "moments",
    lambda x, axes=None, keepdims=False: [in_nd(moment)(x, axes, keepdims) for moment in (np.mean, np.var)],
    [Case((3, 4)), Case((2, 3, 4), axes=(0, 2)), Case((3, 4), axes=1, keepdims=True)],
    [Case((2,), axes=1).raising("out of range")],
)
record(
    "_np_cumsum",
    np.cumsum,
    [Case((3, 4)), Case((2, 3, 4), axis=1), Case((3, 4), axis=-1), Case((0, 2), axis=0), Case(())],
    BAD_AXIS,
    integers=True,
)
record("argmax_channel", lambda x: x.argmax(1), [Case((3, 4)), Case((2, 3, 4))], integers=True)
record(
    "khatri_rao",
    lambda *matrices: (
        np.array([functools.reduce(np.kron, each) for each in zip(*(m.T for m in matrices), strict=True)]).T
    ),
    [Case((2, 3), (3, 3), (2, 3)), Case((2, 2))],
    [Case((2, 3), (2, 2)).raising("equally many columns")],
    integers=True,
)

record("amp_cast", lambda x, dtype: x, [Case((3, 2), dtype="float64")], dtype=lambda _: np.dtype(np.float64))
record(
    "amp_multicast",
    lambda *arrays, **attrs: list(arrays),
    [Case((3, 2), (2,), num_outputs=2), Case((2,), np.array([1, 2]), num_outputs=2, cast_narrow=True)],
    [Case((2,), num_outputs=2).raising("num_outputs is 2")],
)
for name, cases in (
    ("all_finite", [Case((2, 3)), Case(ints(1, np.inf)), Case(ints(np.nan)), Case((0,))]),
    ("multi_all_finite", [Case((2, 3), (2,), num_arrays=2), Case((2,), ints(1, -np.inf), num_arrays=2)]),
):
    record(
        name,
        lambda *arrays, **attrs: np.array([all(np.isfinite(array).all() for array in arrays)]),
        cases,
        [Case((2,), init_output=False).raising("out=")],
        dtype=lambda _: np.dtype(np.float32),
    )
