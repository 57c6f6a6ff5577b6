"""The ufuncs, reductions, statistics and masks that only `np` has."""

import numpy as np
from record import Case, ints, record
from records_elementwise import POSITIVE, SHAPES, STRETCHED, WITH_SCALAR, to_bool

SPECIAL = np.array([np.nan, np.inf, -np.inf, -0.0, 0.0, 1.5])
WHOLE = np.array([[12, -18, 0], [7, 1, 36]], np.int32)
COUNTS = np.array([0, 3, 6], np.int32)
MASK = np.array([[True, False, True], [False, False, True]])


def to_int32(dtype):
    return np.dtype(np.int32)


def with_scalars(name, reference, commutes=False, **options):
    record(f"_npi_{name}", reference, STRETCHED, [Case((2, 3), (4, 3)).raising("broadcast")], **options)
    record(f"_npi_{name}_scalar", lambda x, scalar: reference(x, scalar), WITH_SCALAR, **options)
    if not commutes:
        record(f"_npi_r{name}_scalar", lambda x, scalar: reference(scalar, x), WITH_SCALAR, **options)


with_scalars("arctan2", np.arctan2)
with_scalars("copysign", np.copysign)
with_scalars("fmod", np.fmod, integers=True, domain=POSITIVE)
with_scalars("ldexp", lambda x, y: x * 2.0**y)
with_scalars("fmax", np.fmax, commutes=True, integers=True)
with_scalars("fmin", np.fmin, commutes=True, integers=True)
with_scalars("logaddexp", np.logaddexp, commutes=True)


def on_integers(name, ufunc, commutes=True):
    def reference(x, y):
        return ufunc(np.asarray(x).astype(int), np.asarray(y).astype(int))

    floats = [Case((2,), (2,)).raising("not defined for float32")]
    options = {"differentiable": False, "dtype": to_int32}
    record(f"_npi_{name}", reference, [Case(WHOLE, COUNTS)], floats, **options)
    record(f"_npi_{name}_scalar", lambda x, scalar: reference(x, scalar), [Case(WHOLE, scalar=6)], **options)
    if not commutes:
        record(f"_npi_r{name}_scalar", lambda x, scalar: reference(scalar, x), [Case(COUNTS, scalar=-99)], **options)


for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "gcd", "lcm"):
    on_integers(name, getattr(np, name))
on_integers("bitwise_left_shift", np.left_shift, commutes=False)
on_integers("bitwise_right_shift", np.right_shift, commutes=False)
record(
    "_npi_bitwise_not",
    lambda x: -1 - x,
    [Case(WHOLE)],
    [Case((2,)).raising("only integers and bools")],
    differentiable=False,
    dtype=to_int32,
)
for name in ("isposinf", "isneginf", "signbit"):
    record(f"_npi_{name}", getattr(np, name), [*SHAPES, Case(SPECIAL)], integers=True, dtype=to_bool)
record(
    "_npi_around",
    np.around,
    [*SHAPES, Case((9,), decimals=1), Case((9,), decimals=-1)],
    [Case((2,), decimals=0.5).raising("decimals must be an integer")],
    domain=(-30, 30),
    integers=True,
)
record("_npi_nan_to_num", np.nan_to_num, [*SHAPES, Case((3,), nan=1, posinf=2, neginf=3)], integers=True)
record(
    "_npi_isclose",
    np.isclose,
    [
        *STRETCHED,
        Case((9,), (9,), rtol=0.37, atol=0.41),
        Case(SPECIAL, SPECIAL),
        Case(SPECIAL, SPECIAL, equal_nan=True),
    ],
    integers=True,
    dtype=to_bool,
)
CHOICES = [Case(ints(1, 0, 2), (2, 1), scalar=3), Case(np.array(True), (), scalar=1), Case(ints(), (0,), scalar=1)]
record("_npi_where_lscalar", lambda c, x, scalar: np.where(c, scalar, x), CHOICES, integers=True)
record("_npi_where_rscalar", lambda c, y, scalar: np.where(c, y, scalar), CHOICES, integers=True)
record("_npi_where_scalar2", lambda c, x, y: np.where(c, x, y), [Case(MASK, x=1.5, y=-2)], differentiable=False)

OVER_AXES = [Case((3, 4)), Case((2, 3, 4), axis=1), Case((2, 3, 4), axis=(2, 0), keepdims=True), Case(())]
NO_SUCH_AXIS = [Case((2, 3), axis=2).raising("out of range")]
for name in ("all", "any"):
    cases = [*OVER_AXES, Case(MASK, axis=0), Case((0, 2), axis=0), Case(SPECIAL[:3])]
    record(f"_np_{name}", getattr(np, name), cases, NO_SUCH_AXIS, integers=True, dtype=to_bool)
record("_npi_var", np.var, [*OVER_AXES, Case((3, 4), axis=-1, ddof=1)], NO_SUCH_AXIS)
record("_npi_std", np.std, [*OVER_AXES[:-1], Case((3, 4), axis=-1, ddof=1)], NO_SUCH_AXIS)
record(
    "_npi_cumprod",
    np.cumprod,
    [Case((2, 3)), Case((5, 2), axis=0), Case((2, 7), axis=-1), Case(()), Case((2, 0), axis=1)],
    NO_SUCH_AXIS,
)
record(
    "_npi_average",
    lambda a, weights=None, weighted=True, **options: np.average(a, weights=weights, **options),
    [
        Case((3, 4), (3, 4)),
        Case((2, 3, 4), (3,), axis=1, returned=True),
        Case((2, 3, 4), (2, 3, 4), axis=(0, 2), keepdims=True),
        Case((3, 4), axis=0, weighted=False, returned=True),
    ],
    [Case((2, 3), (2,), axis=1).raising(r"weights has shape \(2,\)")],
    domain=POSITIVE,
)


def quantiles(name, whole):
    def reference(a, q=None, q_scalar=None, interpolation="linear", **options):
        return getattr(np, name)(a, q_scalar if q is None else q, method=interpolation, **options)

    several = np.array([0, 0.3, 0.55, 1]) * whole
    cases = [Case((3, 5), q_scalar=0.4 * whole), Case((2, 3, 4), several, axis=(0, 2), keepdims=True)]
    cases += [Case((6, 2), several, axis=0, interpolation=way) for way in ("lower", "higher", "midpoint", "nearest")]
    record(f"_npi_{name}", reference, cases, [Case((4,), (2, 2)).raising("a number or a vector")])


quantiles("percentile", 100)
quantiles("quantile", 1)


def assigned(data, key, value):
    data = data.copy()
    data[key] = value
    return data


def behind(start_axis, mask):
    return (slice(None),) * start_axis + (mask != 0,)


MISFIT = "A mask of shape"
BEHIND_AN_ELLIPSIS = {"form": ("...", "array", (None, None, -1))}
record(
    "_gluonic_mask",
    lambda data, mask, form: data[..., mask != 0, ::-1],
    [Case((2, 3, 2), MASK, **BEHIND_AN_ELLIPSIS), Case((2, 3, 2), MASK[0], **BEHIND_AN_ELLIPSIS)],
    [Case((3, 3, 2), MASK, **BEHIND_AN_ELLIPSIS).raising(MISFIT)],
    integers=True,
)
record(
    "_gluonic_mask_assign",
    lambda data, value, mask, form: assigned(data, (..., mask != 0, slice(None, None, -1)), value),
    [Case((2, 3, 2), (3, 2), MASK, **BEHIND_AN_ELLIPSIS), Case((2, 3, 2), (), MASK[0], **BEHIND_AN_ELLIPSIS)],
    [Case((2, 3, 2), (4, 2), MASK, **BEHIND_AN_ELLIPSIS).raising("broadcast")],
    integers=True,
)
record(
    "_npi_advanced_indexing",
    lambda data, indices: data[indices != 0 if indices.ndim == 2 else indices.astype(int)],
    [Case((2, 3, 2), MASK), Case((4, 2), ints(3, -1, 0))],
    integers=True,
)
record(
    "_npi_advanced_indexing_multiple",
    lambda data, indices: data[tuple(indices.astype(int))],
    [Case((2, 3, 2), ints([1, 0, 1], [2, -1, 2])), Case((2, 3), ints(1, 2))],
    integers=True,
)
record(
    "_npi_boolean_mask_assign_scalar",
    lambda data, mask, value, start_axis: assigned(data, behind(start_axis, mask), value),
    [Case((2, 3, 2), MASK, value=7, start_axis=0), Case((4, 2, 3), MASK, value=2, start_axis=1)],
    [Case((2, 3), MASK, value=7, start_axis=1).raising(MISFIT)],
    integers=True,
)
record(
    "_npi_boolean_mask_assign_tensor",
    lambda data, mask, value, start_axis: assigned(data, behind(start_axis, mask), value),
    [Case((2, 3, 2), MASK, (3, 2), start_axis=0), Case((4, 2, 3), MASK, (4, 1), start_axis=1)],
    [Case((2, 3), MASK, (), start_axis=1).raising(MISFIT)],
    integers=True,
)
record("_npi_share_memory", np.shares_memory, [Case((2,), (3,)), Case((0,), ())], differentiable=False, dtype=to_bool)
