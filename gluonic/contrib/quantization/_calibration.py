"""Collectors, which watch the inputs of layers and choose the range that 8 bits should cover."""

from collections.abc import Collection
from typing import Any, TypeAlias

import numpy as np

from gluonic import ndarray as nd
from gluonic._base.errors import MXNetValueError

Ranges: TypeAlias = dict[str, tuple[float, float]]
Histogram: TypeAlias = tuple[np.ndarray, np.ndarray, float, float, float]  # counts, edges, least, greatest, reach
_BINS, _MOST_BINS = 8001, 32001


class CalibrationCollector:
    """A subclass's `collect` is shown arrays, and sets `min_max_dict[name]` for each name in `include_layers`."""

    def __init__(self) -> None:
        self.include_layers: Collection[str] | None = None
        self.min_max_dict: Ranges = {}

    def collect(self, name: str, op_name: str, arr: Any) -> None:
        """Take note of an array that the operator `op_name` reads."""
        raise NotImplementedError

    def post_collect(self) -> Ranges:
        """Return the range of each name, once all data has been seen."""
        return self.min_max_dict


class MinMaxCollector(CalibrationCollector):
    """`collect` serves as an executor's monitor, and as a block's hook."""

    def collect(self, name: str | bytes, *seen: Any) -> None:
        name = name.decode() if isinstance(name, bytes) else name
        if name not in (self.include_layers or ()) or not seen[-1].size:
            return
        values = seen[-1].asnumpy()
        low, high = float(values.min()), float(values.max())
        if not np.isfinite([low, high]).all():
            raise MXNetValueError(f"Calibration found NaN or infinity in {name}: mend the data, or exclude the layer.")
        earlier = self.min_max_dict.get(name, (low, high))
        self.min_max_dict[name] = min(earlier[0], low), max(earlier[1], high)
        self._count(name, values, low, high)

    def _count(self, name: str, values: np.ndarray, low: float, high: float) -> None:
        pass


class EntropyCollector(MinMaxCollector):
    """Clips rare large values where that leaves the rest more faithful."""

    def __init__(self, quantized_dtype: str) -> None:
        super().__init__()
        self._may_be_unsigned = quantized_dtype != "int8"
        self.hist_dict: dict[str, Histogram] = {}

    def _count(self, name: str, values: np.ndarray, low: float, high: float) -> None:
        # Zero loses nothing in any range, and the half of a ReLU's results that it is would drown the others.
        values, reach = values[values != 0], max(-low, high)
        if name in self.hist_dict:
            self.hist_dict[name] = combine_histogram(self.hist_dict[name], values, low, high, reach)
        elif values.size:
            self.hist_dict[name] = *np.histogram(values, _BINS, (-reach, reach)), low, high, reach

    def post_collect(self) -> Ranges:
        ranges = dict(self.min_max_dict)
        for name, (counts, edges, *_) in self.hist_dict.items():
            low, high = ranges[name]
            levels = 511 if low >= 0 and self._may_be_unsigned else 255
            if counts.sum() >= _BINS:  # fewer values cannot tell outliers from the rest
                best, _ = nd.contrib.calibrate_entropy(nd.array(counts), nd.array(edges), num_quantized_bins=levels)
                ranges[name] = max(low, -best.asscalar()), min(high, best.asscalar())
        return ranges


def combine_histogram(old_hist: Histogram, arr: np.ndarray, new_min: float, new_max: float, new_th: float) -> Histogram:
    """Add values, which reach to `new_th`, to a histogram centred on zero. It gains bins at both ends as needed."""
    counts, _, low, high, reach = old_hist
    while new_th > reach * _MOST_BINS / len(counts) and len(counts) > 1:  # merge by threes, which keeps the centre
        margin = next(margin for margin in range(3) if (len(counts) + 2 * margin) % 3 == 0)
        counts, reach = np.pad(counts, margin).reshape(-1, 3).sum(1), reach * (1 + 2 * margin / len(counts))
    reach = max(reach, new_th * len(counts) / _MOST_BINS)
    width = 2 * reach / len(counts)
    margin = int((new_th - reach) // width) + 1 if new_th > reach else 0
    reach += margin * width
    more, edges = np.histogram(arr, len(counts) + 2 * margin, (-reach, reach))
    return np.pad(counts, margin) + more, edges, min(low, new_min), max(high, new_max), reach
