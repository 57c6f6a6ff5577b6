import math

import numpy as np
from record import Case, ints, record
from scipy import special

SHAPES = [Case((3, 5)), Case((2, 3, 4, 5)), Case((0, 3)), Case(())]
POSITIVE = (0.5, 3)


def to_bool(dtype):
    return np.dtype(bool)


def unary(names, reference, **options):
    record(names, reference, SHAPES, [Case((2,), scale=1).raising("no attribute scale")], **options)


unary("abs _npi_absolute", np.abs, integers=True)
unary("negative _npi_negative", np.negative, integers=True)
unary("sign _npi_sign", np.sign, integers=True)
unary("square _npi_square", np.square, integers=True)
unary("relu", lambda x: np.maximum(x, 0), integers=True)
unary("floor _npi_floor", np.floor, integers=True)
unary("ceil _npi_ceil", np.ceil, integers=True)
unary("trunc fix _npi_trunc _npi_fix", np.trunc, integers=True)
unary("round", lambda x: np.sign(x) * np.floor(np.abs(x) + 0.5), integers=True)
unary("rint _npi_rint", lambda x: np.ceil(x - 0.5), integers=True)
unary("logical_not", np.logical_not, integers=True)
unary("_npi_logical_not", np.logical_not, integers=True, dtype=to_bool)
unary("_npi_isnan", np.isnan, integers=True, dtype=to_bool)
unary("_npi_isinf", np.isinf, integers=True, dtype=to_bool)
unary("_npi_isfinite", np.isfinite, integers=True, dtype=to_bool)
unary("reciprocal _npi_reciprocal", lambda x: 1 / x, domain=POSITIVE)
unary("sqrt", np.sqrt, domain=POSITIVE, integers=True)
unary("_npi_sqrt", np.sqrt, domain=POSITIVE)
unary("rsqrt", lambda x: x**-0.5, domain=POSITIVE)
for name in ("log", "log1p", "log2", "log10"):
    unary(f"{name} _npi_{name}", getattr(np, name), domain=POSITIVE)
for name in ("exp", "expm1", "sin", "cos", "tanh"):
    unary(f"{name} _npi_{name}", getattr(np, name))
unary("sigmoid", lambda x: 1 / (1 + np.exp(-x)))
unary("softsign", lambda x: x / (1 + np.abs(x)))
unary("log_sigmoid", special.log_expit)
unary("mish", lambda x: x * np.tanh(np.logaddexp(0, x)))
unary("erf", np.vectorize(math.erf, otypes=[float]))
for name in ("sinh", "cosh", "arctan", "arcsinh", "radians"):
    unary(f"{name} _npi_{name}", getattr(np, name))
for name in ("tan", "arcsin", "arccos", "arctanh"):
    unary(f"{name} _npi_{name}", getattr(np, name), domain=(-0.9, 0.9))
unary("degrees _npi_degrees", np.degrees, domain=(-0.1, 0.1))
unary("arccosh _npi_arccosh", np.arccosh, domain=(1.2, 4))
unary("cbrt _npi_cbrt", np.cbrt, domain=POSITIVE)
unary("rcbrt", lambda x: 1 / np.cbrt(x), domain=(-3, -0.5))
unary("gamma", special.gamma, domain=POSITIVE)
unary("gammaln", special.gammaln, domain=(-0.9, -0.1))
unary("digamma", special.digamma, domain=POSITIVE)
unary("erfinv", special.erfinv, domain=(-0.9, 0.9))
record(
    "hard_sigmoid",
    lambda x, alpha=0.2, beta=0.5: np.clip(alpha * x + beta, 0, 1),
    [*SHAPES, Case((3, 4), alpha=0.7, beta=0.25)],
)
record(
    "smooth_l1",
    lambda x, scalar: np.where(abs(x) < scalar**-2, (scalar * x) ** 2 / 2, abs(x) - scalar**-2 / 2),
    [Case((3, 4), scalar=1.0), Case((9,), scalar=1.5), Case((0,), scalar=2.0)],
)
record("_identity_with_attr_like_rhs", lambda x, y: x, [Case((2, 3), (2, 3))], [Case((2,), (3,)).raising("one shape")])
unary("_copy", lambda x: x, integers=True)
unary("BlockGrad", lambda x: x, integers=True, differentiable=False)
unary("zeros_like", np.zeros_like, integers=True)
unary("ones_like", np.ones_like, integers=True)

record(
    "Cast",
    lambda x, dtype: x,
    [Case((3, 4), dtype="float64"), Case((0,), dtype=np.float64), Case((), dtype="float64")],
    [Case((2,), dtype="complex64").raising("dtype must be a dtype"), Case((2,)).raising("needs the attribute dtype")],
    integers=True,
    dtype=lambda dtype: np.dtype(np.float64),
)
record(
    "clip",
    lambda x, a_min=None, a_max=None: np.clip(x, a_min, a_max),
    [Case((4, 5), a_min=-1, a_max=1), Case((7,), a_min=0), Case((), a_max=1), Case((0, 2), a_min=0, a_max=1)],
    [Case((2,)).raising("a_min, a_max or both"), Case((2,), a_min="low").raising("a_min must be a number")],
    integers=True,
)

SAME = [Case((3, 4), (3, 4)), Case((2, 3, 4, 2), (2, 3, 4, 2)), Case((0, 2), (0, 2)), Case((), ())]
STRETCHED = [*SAME, Case((2, 3, 4), (3, 1)), Case((1, 4), (5, 1)), Case((), (3,)), Case((2, 3, 2, 2), (3, 1, 1))]
WITH_SCALAR = [Case(shape, scalar=scalar) for shape, scalar in (((3, 4), 2), ((2, 3, 2, 2), 3), ((0,), 2), ((), 1))]


def binary(reference, broadcasting, same_shape, with_scalar, reflected, in_np, np_integers=True, **options):
    mismatch = [Case((2, 3), (4, 3)).raising(r"\(2, 3\).*\(4, 3\)|\(4, 3\).*\(2, 3\)")]
    not_a_number = [Case((2,), scalar="two").raising("scalar must be a number")]
    np_dtype = to_bool if reference(np.ones(1), np.ones(1)).dtype == bool else None
    np_names = [f"_npi_{in_np}", "", f"_npi_{in_np}_scalar", f"_npi_r{in_np}_scalar" if reflected else ""]
    for names, kinds in (
        ([broadcasting, same_shape, with_scalar, reflected if broadcasting else ""], {"integers": True}),
        (np_names, {"integers": np_integers, "dtype": np_dtype}),
    ):
        record(names[0], reference, STRETCHED, mismatch, **kinds, **options)
        record(names[1], reference, SAME, [Case((2, 3), (1, 3)).raising(r"\(1, 3\).*\(2, 3\)")], **kinds, **options)
        record(names[2], lambda x, scalar: reference(x, scalar), WITH_SCALAR, not_a_number, **kinds, **options)
        record(names[3], lambda x, scalar: reference(scalar, x), WITH_SCALAR, not_a_number, **kinds, **options)


binary(np.add, "broadcast_add", "elemwise_add", "_plus_scalar", "", "add")
binary(np.subtract, "broadcast_sub", "elemwise_sub", "_minus_scalar", "_rminus_scalar", "subtract")
binary(np.multiply, "broadcast_mul", "elemwise_mul", "_mul_scalar", "", "multiply")
binary(np.divide, "broadcast_div", "elemwise_div", "_div_scalar", "_rdiv_scalar", "true_divide", False, domain=POSITIVE)
binary(np.floor_divide, "", "", "", "reflected", "floor_divide", domain=POSITIVE)
binary(np.mod, "broadcast_mod", "_mod", "_mod_scalar", "_rmod_scalar", "mod", domain=POSITIVE)
binary(np.power, "broadcast_power", "_power", "_power_scalar", "_rpower_scalar", "power", domain=(0.5, 2))
binary(np.hypot, "broadcast_hypot", "_hypot", "_hypot_scalar", "", "hypot", False)
for name in "maximum minimum equal not_equal less less_equal greater greater_equal".split():  # noqa: SIM905
    nd = name.replace("less", "lesser")
    binary(getattr(np, name), f"broadcast_{nd}", f"_{nd}", f"_{nd}_scalar", "", name)
for name in ("logical_and", "logical_or", "logical_xor"):
    binary(getattr(np, name), f"broadcast_{name}", f"_{name}", f"_{name}_scalar", "", name)

record("_gluonic_after", lambda x, unread: x, [Case((2, 3), (4,)), Case((), ())], integers=True)
record(
    "add_n",
    lambda *arrays: sum(arrays),
    [Case((3, 2), (3, 2), (3, 2)), Case((4,)), Case((0,), (0,)), Case((), ())],
    [Case((2,), (3,)).raising(r"\(3,\).*\(2,\)"), Case((2,), num_args=2).raising("num_args")],
    integers=True,
)
record(
    "where",
    lambda c, x, y: np.where(c.reshape(c.shape + (1,) * (x.ndim - c.ndim)), x, y),
    [Case(ints([1, 0, 2], [0, 0, 1]), (2, 3), (2, 3)), Case(ints(0, 1), (2, 2), (2, 2)), Case(ints(), (0,), (0,))],
    [Case(ints(1, 0, 1), (2, 3), (2, 3)).raising(r"condition has shape \(3,\)")],
    integers=True,
)
record(
    "_npi_where",
    np.where,
    [Case(ints(1, 0, 2), (2, 3), (2, 1)), Case(np.array(True), (), ()), Case(ints(), (0,), ())],
    [Case(ints(1, 0), (3,), (3,)).raising("broadcast")],
    integers=True,
)
