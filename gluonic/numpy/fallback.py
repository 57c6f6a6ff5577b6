"""The functions that MXNet hands to NumPy, and so do we. They have no gradient, and cannot be hybridized."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as onp

from gluonic._operators.registry import PUBLIC, load_numpy_operators
from gluonic.numpy._protocols import on_host

_NAMES = """
    apply_along_axis apply_over_axes argpartition array_equal array_equiv choose compress corrcoef correlate
    cov digitize extract frexp heaviside histogram2d histogram_bin_edges histogramdd i0 in1d intersect1d isin ix_
    lexsort min_scalar_type modf nanargmax nanargmin nanmax nanmedian nanmin nanpercentile nanquantile nanstd
    nanvar packbits partition piecewise pmt poly polyadd polydiv polyfit polyint polymul polysub roots searchsorted
    select setdiff1d setxor1d spacing trapz trim_zeros union1d unpackbits unwrap
    vander
""".split()  # noqa: SIM905


def _in1d(ar1: Any, ar2: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    return onp.isin(onp.ravel(ar1), ar2, assume_unique, invert)


def _pmt(rate: Any, nper: Any, pv: Any, fv: Any = 0, when: str | int = "end") -> Any:
    """Return the payment in each of `nper` periods that takes a loan from `pv` to `-fv`."""
    if when not in ("end", "begin", 0, 1):
        raise ValueError(f"pmt: when is {when!r}: use 'begin' or 'end'.")
    rate, nper = onp.asarray(rate, float), onp.asarray(nper)
    growth = (1 + rate) ** nper
    annuity = onp.where(rate == 0, nper, (growth - 1) / onp.where(rate == 0, 1, rate))
    return -(onp.asarray(fv) + onp.asarray(pv) * growth) / (annuity * (1 + rate * (when in ("begin", 1))))


# What newer versions of NumPy have renamed or removed.
_STAND_INS: dict[str, Callable[..., Any]] = {
    "in1d": _in1d,
    "pmt": _pmt,
    "trapz": vars(onp).get("trapezoid") or vars(onp)["trapz"],
}


def _fallback(name: str) -> Callable[..., Any]:
    original = _STAND_INS.get(name) or getattr(onp, name)

    def function(*args: Any, **kwargs: Any) -> Any:
        return on_host(f"np.{name}", original, args, kwargs)

    if inspect.isfunction(inspect.unwrap(original)):  # NumPy's compiled functions may have no signature
        vars(function)["__wrapped__"] = original
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"Run NumPy's `{name}` on copies. It has no gradient, and cannot be hybridized."
    return function


load_numpy_operators()
__all__ = [name for name in _NAMES if name not in PUBLIC["np"]]
globals().update({name: _fallback(name) for name in __all__})
