"""Records of `np`'s products, sets, linear algebra and samplers.

What needs a special matrix has its gradients checked in `tests/np/test_linalg_gradients.py`.
"""

import numpy as np
from record import Case, ints, record
from records_numpy_arranging import whole
from records_random import follows
from scipy import stats


def gives(dtype):
    return {"dtype": lambda _: np.dtype(dtype), "differentiable": False}


record(
    "_npi_tensordot",
    lambda a, b, a_axes_summed, b_axes_summed: np.tensordot(a, b, (a_axes_summed, b_axes_summed)),
    [Case((2, 3, 4), (4, 2, 2), a_axes_summed=(-1, 0), b_axes_summed=(0, 2))],
    [Case((2, 3), (2, 3), a_axes_summed=0, b_axes_summed=1).raising("same sizes")],
    integers=True,
)
record("_npi_tensordot_int_axes", np.tensordot, [Case((2, 3), (2, 3), axes=n) for n in (0, 2)], integers=True)
record("_npi_kron", np.kron, [Case((2, 3), (2,)), Case((), (2, 2))], integers=True)
record(
    "_npi_cross",
    lambda a, b, **axes: np.cross(a, b, **axes),
    [Case((2, 3), (3,)), Case((3, 2), (1, 3), axisa=0, axisc=0)],
    [Case((4,), (3,)).raising("2 or 3")],
)
record(
    "_npi_einsum",
    lambda *operands, subscripts: np.einsum(subscripts, *operands),
    [
        Case((2, 3), (3, 4), (4, 2), subscripts="ij,jk,kl"),
        Case((2, 1, 2, 3), (2, 3, 2), subscripts="...ij, ...jk -> ...ki"),
        Case((3, 2, 3), (1, 2), subscripts="iji,ij->i"),
        Case((2,), (), (3,), subscripts="a,,B"),
        Case((2, 0), (0,), subscripts="ij,j"),
    ],
    [
        Case((2, 3), (2, 3), subscripts="ij,jk").raising("sizes 3 and 2"),
        Case((2, 3), subscripts="i").raising("do not fit"),
        Case((2,), subscripts="i->j").raising("in an operand"),
        Case((2,), subscripts="i$").raising("cannot read"),
    ],
    integers=True,
)

record("_npi_diff", np.diff, [Case((2, 4), n=2), Case((3, 2), n=5, axis=0)], [Case((2,), n=-1).raising("negative")])
record(
    "_npi_ediff1d",
    lambda x, end, to_end_arr_given, to_begin_scalar: np.ediff1d(x, end, to_begin_scalar),
    [Case((2, 2), (2,), to_end_arr_given=True, to_begin_scalar=3)],
)
record("_npi_polyval", np.polyval, [Case((4,), (2, 3)), Case((1,), (2,))], integers=True)
record(
    "_npi_interp",
    lambda xp, fp, x, **options: np.interp(x, xp, fp, **options),
    [Case(ints(-1, 0, 0.5, 1.5), (4,), (2, 4), left=7), Case(ints(3, 0.5, 1.5), (3,), (6,), period=2)],
    [Case(ints(0, 1), (3,), (2,)).raising("fp has shape")],
    dtype=lambda _: np.dtype(np.float64),
)
record("_npx_nonzero", np.argwhere, [Case(ints([0, 2], [np.nan, 0])), Case(ints(0, 0))], **gives(np.int64))
record(
    "_npi_unravel_index",
    lambda x, shape: np.array(np.unravel_index(x.astype(int), shape)),
    [Case(whole(0, 5, 11), shape=(3, 4))],
    **gives(np.int64),
)
EVERYTHING = {"return_index": True, "return_inverse": True, "return_counts": True}
record(
    "_npi_unique",
    lambda x, **options: [
        part.ravel() if index else part for index, part in enumerate(np.unique(x, **options | EVERYTHING))
    ],
    [
        Case(ints(3, 1, np.nan, 3, np.nan, 0), **EVERYTHING),
        Case(ints([1, 0, 1, 0], [2, 5, 2, 3]), axis=1, **EVERYTHING),
        Case(ints(), **EVERYTHING),
    ],
)
record(
    "_npi_bincount",
    lambda x, weights, has_weights, minlength=0: np.bincount(x.astype(int), weights, minlength),
    [Case(whole(1, 3, 1), (3,), has_weights=True), Case(whole(0), (1,), has_weights=True, minlength=3)],
    [Case(whole(1, -1)).raising("negative")],
)

REGULAR = np.array([[4, 1, 0], [1, 3, 1], [0, 1, 5]], np.float32)
SKEW = np.array([[4, 1, 2], [0, 3, 1], [0, 0.5, 6]], np.float32)
NOT_SQUARE = [Case((2, 3)).raising("square"), Case((2,)).raising("matrices")]
record("_npi_inv", np.linalg.inv, [Case((2, 2)), Case((0, 2, 2))], NOT_SQUARE)
record("_npi_det", np.linalg.det, [Case((3, 3)), Case((2, 2, 2))], NOT_SQUARE)
record("_npi_slogdet", lambda a: list(np.linalg.slogdet(a)), [Case((2, 2))], NOT_SQUARE)
record(
    "_npi_solve",
    np.linalg.solve,
    [Case((2, 2), (2,)), Case((2, 2), (3, 2, 1))],
    [Case((2, 2), (3,)).raising("a row for each")],
)
record("_npi_tensorinv", np.linalg.tensorinv, [Case((1, 2, 2))], [Case((2, 2), ind=0).raising("positive")])
record(
    "_npi_tensorsolve",
    lambda a, b, a_axes: np.linalg.tensorsolve(a, b, a_axes),
    [Case((1, 2, 2), (2,), a_axes=(0,))],
    [Case((2, 3), (2,)).raising("unknowns")],
)
record("_npi_cholesky", np.linalg.cholesky, [Case(REGULAR)], NOT_SQUARE)
record("_npi_qr", lambda a: list(np.linalg.qr(a)), [Case((3, 2)), Case((2, 2, 3))])
record("_npi_svd", lambda a: list(np.linalg.svd(a, full_matrices=False)), [Case((3, 2)), Case((2, 3)), Case((2, 2))])
record("_npi_eig", lambda a: [part.real for part in np.linalg.eig(a)], [Case(SKEW)], NOT_SQUARE)
record("_npi_eigvals", lambda a: np.linalg.eigvals(a).real, [Case(SKEW)])
record("_npi_eigvalsh", np.linalg.eigvalsh, [Case(SKEW), Case(SKEW, UPLO="U")], NOT_SQUARE)


def eigenpairs(a, UPLO="L"):
    values, vectors = np.linalg.eigh(a, UPLO)
    return values, vectors * np.sign(vectors[abs(vectors).argmax(0), range(len(a))])


record("_npi_eigh", eigenpairs, [Case(SKEW), Case(SKEW, UPLO="U")])
record("_npi_pinv", np.linalg.pinv, [Case((2, 3, 2), ints(1e-6, 1e-7))])
record("_npi_pinv_scalar_rcond", np.linalg.pinv, [Case((2, 3)), Case((3, 2), rcond=1e-6)])
record("_npi_matrix_rank", np.linalg.matrix_rank, [Case(REGULAR, ints(1, 4, 9))], **gives(np.int64))
record(
    "_npi_matrix_rank_none_tol",
    lambda a, **epsilon: np.linalg.matrix_rank(a),
    [Case(ints([1, 2], [2, 4]), finfoEps32=2**-23), Case(ints(0, 1))],
    **gives(np.int64),
)
record(
    "_npi_lstsq",
    lambda a, b: np.linalg.lstsq(a, b, -1),
    [Case((4, 2), (4,)), Case((2, 3), (2, 2))],
    [Case((4, 2), (3,)).raising("as many rows")],
)


def norm(x, ord=2, flag=-1, **options):
    return np.linalg.norm(x, {-2: None, -1: ord, 1: "fro", 2: "nuc"}[flag], **options)


record(
    "_npi_norm",
    norm,
    [
        Case((2, 2, 2), flag=-2),
        *(Case((2, 3), ord=order, axis=1) for order in (0, 1, 3, -1, -np.inf)),
        *(Case((2, 2, 3), ord=order, axis=(2, 0), keepdims=True) for order in (1, -2, np.inf)),
        *(Case((2, 3), flag=flag) for flag in (1, 2)),
    ],
    [Case((2, 2), ord=3).raising("order 3"), Case((2, 2, 2)).raising("one axis or two")],
)

LAWS = {  # the parameters, and the distribution that they give
    "uniform_n": ({"low": 1, "high": 4}, stats.uniform(1, 3)),
    "normal_n": ({"loc": 3, "scale": 2}, stats.norm(3, 2)),
    "logistic": ({"loc": 3, "scale": 2}, stats.logistic(3, 2)),
    "gumbel": ({"loc": 3, "scale": 2}, stats.gumbel_r(3, 2)),
    "laplace": ({"loc": 3, "scale": 2}, stats.laplace(3, 2)),
    "exponential": ({"scale": 2}, stats.expon(0, 2)),
    "rayleigh": ({"scale": 2}, stats.rayleigh(0, 2)),
    "weibull": ({"a": 2}, stats.weibull_min(2)),
    "pareto": ({"a": 12}, stats.lomax(12)),
    "powerd": ({"a": 3}, stats.powerlaw(3)),
    "gamma": ({"shape": 9, "scale": 0.5}, stats.gamma(9, 0, 0.5)),
    "bernoulli": ({"prob": 0.25, "logit": None, "is_logit": False}, stats.bernoulli(0.25)),
}
for name, (numbers, law) in LAWS.items():
    first = next(iter(numbers))
    array = np.array([numbers[first]] * (1 if name.endswith("_n") else 100), np.float32)
    cases = [Case(array, **numbers | {first: None}, size=(100, 100)), Case(**numbers, size=10000)]
    record(f"_npi_{name}", None, cases[::-1], [Case(**numbers, size=-1).raising("negative")], check=follows(law))

CLASSES = stats.rv_discrete(values=([0, 2], [0.25, 0.75]))
record(
    "_npi_choice",
    None,
    [Case(ints(0.25, 0, 0.75), a=3, size=10000, weighted=True)],
    [Case(a=3, size=4, replace=False).raising("cannot draw 4")],
    check=follows(CLASSES),
)
record(
    "_npi_multinomial",
    None,
    [Case(n=20, pvals=(0.5, 0), size=5000)],
    [Case((2, 2), n=1).raising("vector")],
    check=follows(stats.binom(20, 0.5)),
)
