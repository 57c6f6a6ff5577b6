"""Comparing arrays, within tolerances that follow the least precise dtype."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic.ndarray import NDArray

__all__ = [
    "almost_equal",
    "assert_allclose",
    "assert_almost_equal",
    "assert_almost_equal_ignore_nan",
    "assert_almost_equal_with_err",
    "assign_each",
    "assign_each2",
    "checkShapes",
    "collapse_sum_like",
    "compare_ndarray_tuple",
    "default_atols",
    "default_dtype",
    "default_numeric_eps",
    "default_rtols",
    "effective_dtype",
    "get_atol",
    "get_etol",
    "get_rtol",
    "get_tolerance",
    "get_tols",
    "locationError",
    "np_reduce",
    "same",
    "same_array",
]

_EXACT = ("bool", "int8", "uint8", "int16", "uint16", "int32", "uint32", "int64", "uint64")


def _by_dtype(half: float, single: float, double: float) -> dict[np.dtype, float]:
    return {dtypes.float16: half, dtypes.float32: single, dtypes.float64: double}


def default_dtype() -> type:
    """Return the dtype that tests use unless they name one."""
    return np.float32


def default_rtols() -> dict[np.dtype, float]:
    """Return the relative tolerance of each dtype."""
    return {**_by_dtype(1e-2, 1e-4, 1e-5), dtypes.bfloat16: 8e-2, **dict.fromkeys(map(np.dtype, _EXACT), 0)}


def default_atols() -> dict[np.dtype, float]:
    """Return the absolute tolerance of each dtype."""
    return {**_by_dtype(1e-1, 1e-3, 1e-20), dtypes.bfloat16: 1e-1, **dict.fromkeys(map(np.dtype, _EXACT), 0)}


def default_numeric_eps() -> dict[np.dtype, float]:
    """Return each float's step for finite differences. Powers of two add to most inputs without rounding."""
    return _by_dtype(2.0**-6, 2.0**-9, 2.0**-14)


def on_host(data: Any) -> np.ndarray:
    return data.asnumpy() if isinstance(data, NDArray) else np.asarray(data)


def effective_dtype(dat: Any) -> np.dtype:
    """Return the dtype whose precision computations on `dat` have. On a CPU that is its own."""
    return np.dtype(dat.dtype) if hasattr(dat, "dtype") else np.asarray(dat).dtype


def get_tolerance(dat: Any, tol: float | Mapping[Any, float] | None, default_tol: Mapping[Any, float]) -> float:
    """Return `tol` if it is a number, else the entry for `dat`'s dtype in it or in `default_tol`."""
    if tol is not None and not isinstance(tol, Mapping):
        return tol
    table = {np.dtype(dtype): value for dtype, value in {**default_tol, **(tol or {})}.items()}
    return table[effective_dtype(dat)]


def get_tols(x: Any, y: Any, rtol: Any, atol: Any) -> tuple[float, float]:
    """Return the relative and absolute tolerance for two arrays: by default, those of the less precise."""
    return (
        max(get_tolerance(data, rtol, default_rtols()) for data in (x, y)),
        max(get_tolerance(data, atol, default_atols()) for data in (x, y)),
    )


def get_atol(atol: float | None = None, dtype: Any = dtypes.float64) -> float:
    """Return `atol`, or for None the dtype's absolute tolerance."""
    return default_atols()[np.dtype(dtype)] if atol is None else atol


def get_rtol(rtol: float | None = None, dtype: Any = dtypes.float64) -> float:
    """Return `rtol`, or for None the dtype's relative tolerance."""
    return default_rtols()[np.dtype(dtype)] if rtol is None else rtol


def get_etol(etol: float | None = None) -> float:
    """Return the share of elements that may differ: by default, none."""
    return etol or 0


def same(a: Any, b: Any) -> bool:
    """Return whether two arrays have the same shape and elements."""
    return np.array_equal(on_host(a), on_host(b))


def same_array(array1: NDArray, array2: NDArray) -> bool:
    """Return whether two arrays are one piece of memory, by writing to the first and reading the second."""
    if array1.shape != array2.shape:
        return False
    original, follows = array1.copy(), True
    for value in (0, 1):
        array1[...] = value
        follows = follows and bool((array2.asnumpy() == value).all())
    original.copyto(array1)
    return follows


def checkShapes(a: Any, b: Any) -> None:
    """Assert that two arrays have one shape."""
    if a.shape != b.shape:
        raise AssertionError(f"The shapes differ: {a.shape} and {b.shape}.")


def locationError(a: Any, b: Any, index: Any, names: Sequence[str], maxError: bool = False) -> str:
    """Describe the two arrays' elements at an index."""
    kind = "The largest error" if maxError else "An error"
    return f"{kind} is at {tuple(map(int, index))}: {names[0]}={a[index]!s}, {names[1]}={b[index]!s}"


class _Comparison:
    """Which elements of two arrays lie further apart than `atol + rtol * |b|`."""

    def __init__(self, a: Any, b: Any, rtol: Any, atol: Any, equal_nan: bool, use_broadcast: bool = True) -> None:
        a, b = on_host(a), on_host(b)
        if not use_broadcast:
            checkShapes(a, b)
        self.rtol, self.atol = get_tols(a, b, rtol, atol)
        self.a, self.b = np.broadcast_arrays(a, b)
        wide = self.a.astype(float), self.b.astype(float)
        with np.errstate(all="ignore"):
            self.wrong = ~np.isclose(*wide, self.rtol, self.atol, equal_nan)
            self.distance = np.abs(wide[0] - wide[1])
        if self.rtol == self.atol == 0 and a.dtype.kind in "iu" and b.dtype.kind in "iu":
            self.wrong = self.a != self.b  # float64 cannot tell large integers apart

    def require(self, names: Sequence[str], mismatches: Sequence[int], share_allowed: float = 0) -> None:
        count = np.count_nonzero(self.wrong)
        if count <= share_allowed * self.wrong.size:
            return
        places = np.flatnonzero(self.wrong)
        worst = places[np.argsort(-np.nan_to_num(self.distance.ravel()[places], nan=np.inf))[: max(*mismatches, 1)]]
        lines = [
            locationError(self.a, self.b, np.unravel_index(place, self.a.shape), names, maxError=not rank)
            for rank, place in enumerate(worst)
        ]
        heading = f"{count} of {self.wrong.size} elements differ by more than rtol={self.rtol}, atol={self.atol}."
        raise AssertionError("\n".join([heading, *lines]))


def almost_equal(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, equal_nan: bool = False, use_broadcast: bool = True
) -> bool:
    """Return whether `|a - b| <= atol + rtol * |b|` everywhere. Floats of any width default to float64's tolerances."""
    a, b = on_host(a), on_host(b)
    if not {a.dtype.kind, b.dtype.kind} <= set("biu"):
        rtol, atol = get_rtol(rtol), get_atol(atol)
    return not _Comparison(a, b, rtol, atol, equal_nan, use_broadcast).wrong.any()


def assert_almost_equal(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    use_broadcast: bool = True,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Assert `almost_equal`. The message lists the worst elements, as many as the larger of `mismatches`."""
    _Comparison(a, b, rtol, atol, equal_nan, use_broadcast).require(names, mismatches)


def assert_allclose(a: Any, b: Any, rtol: float = 1e-07, atol: float = 0, equal_nan: bool = True) -> None:
    """Assert `almost_equal`, with the defaults of NumPy's function of this name."""
    assert_almost_equal(a, b, rtol, atol, equal_nan=equal_nan)


def assert_almost_equal_with_err(
    a: Any,
    b: Any,
    rtol: Any = None,
    atol: Any = None,
    etol: float | None = None,
    names: Sequence[str] = ("a", "b"),
    equal_nan: bool = False,
    mismatches: Sequence[int] = (10, 10),
) -> None:
    """Assert `almost_equal` of all but the share `etol` of the elements."""
    _Comparison(a, b, rtol, atol, equal_nan).require(names, mismatches, get_etol(etol))


def assert_almost_equal_ignore_nan(
    a: Any, b: Any, rtol: Any = None, atol: Any = None, names: Sequence[str] = ("a", "b")
) -> None:
    """Assert `almost_equal` wherever neither array has NaN."""
    a, b = on_host(a), on_host(b)
    skipped = np.isnan(a) | np.isnan(b)
    a, b = (np.where(skipped, np.zeros_like(data), data) for data in (a, b))
    assert_almost_equal(a, b, rtol, atol, names)


def compare_ndarray_tuple(t1: Any, t2: Any, rtol: Any = None, atol: Any = None) -> None:
    """Assert `almost_equal` through nested tuples of arrays, such as optimizer states. None matches anything."""
    if isinstance(t1, tuple | list) and t2 is not None:
        for first, second in zip(t1, t2, strict=False):
            compare_ndarray_tuple(first, second, rtol, atol)
    elif t1 is not None and t2 is not None:
        assert_almost_equal(t1, t2, rtol, atol)


def np_reduce(dat: np.ndarray, axis: Any, keepdims: bool, numpy_reduce_func: Callable[..., Any]) -> Any:
    """Reduce over several axes, or for None all, with a function that takes only one."""
    axes = sorted({int(each) % dat.ndim for each in (range(dat.ndim) if axis is None else np.atleast_1d(axis))})
    result = dat
    for each in reversed(axes):
        result = numpy_reduce_func(result, axis=each)
    return np.expand_dims(result, tuple(axes)) if keepdims else result


def collapse_sum_like(a: Any, shape: Sequence[int]) -> Any:
    """Sum `a` down to a shape that it could have been broadcast from."""
    if a.size == 0 or 0 in shape:
        return np.zeros(shape, a.dtype)
    padded = (1,) * (a.ndim - len(shape)) + tuple(shape)
    return a.sum(axis=tuple(axis for axis, size in enumerate(padded) if size != a.shape[axis])).reshape(shape)


def _each(function: Callable[..., Any] | None, *arrays: Any) -> np.ndarray:
    hosts = [on_host(array) for array in arrays]
    if function is None:
        return hosts[0].copy()
    checkShapes(hosts[0], hosts[-1])
    results = [function(*items) for items in zip(*(host.flat for host in hosts), strict=True)]
    return np.array(results, float).reshape(hosts[0].shape)


def assign_each(the_input: Any, function: Callable[[Any], Any] | None) -> np.ndarray:
    """Return a function of each element, in float64. None copies."""
    return _each(function, the_input)


def assign_each2(input1: Any, input2: Any, function: Callable[[Any, Any], Any] | None) -> np.ndarray:
    """Return a function of each pair of elements, in float64. None copies the first."""
    return _each(function, input1, input2)
