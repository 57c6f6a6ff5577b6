"""Records of `linalg`. What needs a symmetric or a regular matrix has its gradients checked in `test_linalg.py`."""

import numpy as np
from record import Case, record


def swapped(x, is_wanted=True):
    return x.swapaxes(-1, -2) if is_wanted else x


def gemm(a, b, c=0, transpose_a=False, transpose_b=False, alpha=1, beta=1, axis=-2):
    a, b = np.moveaxis(a, axis, -2), np.moveaxis(b, axis, -2)
    return alpha * np.moveaxis(swapped(a, transpose_a) @ swapped(b, transpose_b), -2, axis) + beta * c


def with_triangle(change):
    def reference(a, b, transpose=False, rightside=False, lower=True, alpha=1):
        a = change(swapped(np.tril(a) if lower else np.triu(a), transpose))
        return alpha * (b @ a if rightside else a @ b)

    return reference


BOTH = {"transpose_a": True, "transpose_b": True, "alpha": 0.5}
record(
    "_linalg_gemm",
    gemm,
    [Case((2, 3), (3, 4), (2, 4)), Case((3, 2, 2), (4, 2, 3), (2, 2, 4), beta=-2, axis=0, **BOTH)],
    [Case((2, 3), (3, 4), (2, 3)).raising(r"C has shape \(2, 3\)")],
)
record(
    "_linalg_gemm2",
    gemm,
    [Case((2, 2, 2, 3), (2, 2, 3, 1)), Case((3, 2), (4, 3), **BOTH), Case((2, 0), (0, 2))],
    [
        Case((2, 3), (2, 3)).raising("one size"),
        Case((2, 2, 2), (1, 2, 2)).raising("equally many"),
        Case((2,), (2,)).raising("matrices"),
    ],
)
record(
    "_linalg_syrk",
    lambda a, transpose=False, alpha=1: gemm(a, a, 0, transpose, not transpose, alpha),
    [Case((2, 3)), Case((2, 2, 3), transpose=True, alpha=2)],
)
SIDES = [
    Case((3, 3), (3, 2)),
    Case((2, 2, 2), (2, 3, 2), rightside=True, alpha=0.5),
    Case((3, 3), (3, 1), transpose=True),
    Case((2, 2), (1, 2), transpose=True, rightside=True, lower=False),
]
NOT_SQUARE = [Case((2, 3)).raising("square"), Case((3,)).raising("matrices")]
MISFIT = [Case((3, 3), (2, 3)).raising("from the left")]
record("_linalg_trmm", with_triangle(lambda a: a), SIDES, MISFIT)
record("_linalg_trsm", with_triangle(np.linalg.inv), SIDES, MISFIT, domain=(1, 2))

SQUARE = [Case((3, 3)), Case((2, 1, 2, 2)), Case((0, 2, 2))]
record("_linalg_potri", lambda a: np.linalg.inv(np.tril(a) @ swapped(np.tril(a))), SQUARE, NOT_SQUARE, domain=(1, 2))
record("_linalg_inverse", np.linalg.inv, SQUARE, NOT_SQUARE)
record("_linalg_det", lambda a: np.atleast_1d(np.linalg.det(a)), SQUARE, NOT_SQUARE)
record("_linalg_slogdet", lambda a: [*map(np.atleast_1d, np.linalg.slogdet(a))], SQUARE, NOT_SQUARE)
record(
    "_linalg_sumlogdiag",
    lambda a: np.atleast_1d(np.log(a.diagonal(0, -2, -1)).sum(-1)),
    SQUARE,
    NOT_SQUARE,
    domain=(1, 3),
)
record(
    "_linalg_gelqf",
    lambda a: [swapped(factor) for factor in np.linalg.qr(swapped(a))],
    [Case((2, 3)), Case((2, 3, 3))],
    [Case((3, 2)).raising("no more rows")],
)

POSITIVE_DEFINITE = np.array(
    [[[4, 1, -1], [1, 3, 0.5], [-1, 0.5, 2]], [[1, 0.2, 0], [0.2, 2, 1], [0, 1, 5]]], np.float32
)


def syevd(a):
    values, vectors = np.linalg.eigh(a)
    return [swapped(vectors * np.sign(vectors.max(-2) + vectors.min(-2))[..., None, :]), values]


record(
    "_linalg_potrf",
    lambda a, lower=True: swapped(np.linalg.cholesky(a), not lower),
    [Case(POSITIVE_DEFINITE), Case(POSITIVE_DEFINITE[0], lower=False)],
    NOT_SQUARE,
)
record("_linalg_syevd", syevd, [Case(POSITIVE_DEFINITE)], NOT_SQUARE)


def triangle(size, offset=0, lower=True):
    return (..., *np.tril_indices(size, -abs(offset))[:: 1 if offset < 0 or (lower and offset == 0) else -1])


def maketrian(a, offset=0, lower=True):
    size = int((2 * a.shape[-1]) ** 0.5) + abs(offset)
    matrices = np.zeros((*a.shape[:-1], size, size))
    matrices[triangle(size, offset, lower)] = a
    return matrices


OUTSIDE = [Case((2, 2), offset=2).raising("outside"), Case((2, 3)).raising("square")]
PARTS = [Case((3, 3)), Case((2, 3, 3), offset=1), Case((4, 4), offset=-2)]
record("_linalg_extractdiag", lambda a, offset=0: a.diagonal(offset, -2, -1), PARTS, OUTSIDE, integers=True)
record(
    "_linalg_extracttrian",
    lambda a, **which: a[triangle(a.shape[-1], **which)],
    [*PARTS, Case((3, 3), lower=False), Case((8, 8))],
    OUTSIDE,
    integers=True,
)
record(
    "_linalg_makediag",
    lambda a, offset=0: np.apply_along_axis(np.diag, -1, a, offset),
    [Case((3,)), Case((2, 2), offset=-1)],
    integers=True,
)
record(
    "_linalg_maketrian",
    maketrian,
    [Case((6,)), Case((2, 3), offset=1), Case((3,), offset=-2), Case((3,), lower=False)],
    [Case((4,)).raising("fill no triangle")],
    integers=True,
)
