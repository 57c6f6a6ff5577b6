import hashlib
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

from gluonic._ext import team
from gluonic._ext.kernels import convolution, winograd


class Geometry(NamedTuple):
    batch: int
    in_channels: int
    out_channels: int
    groups: int
    in_size: tuple
    out_size: tuple
    kernel: tuple
    stride: tuple
    pad: tuple
    dilation: tuple


def layer(batch, inputs, outputs, size, kernel, stride=1, pad=0, dilation=1, groups=1):
    def triple(value, lead):
        values = (value,) * len(size) if isinstance(value, int) else tuple(value)
        return (lead,) * (3 - len(size)) + values

    axes = triple(size, 1), triple(kernel, 1), triple(stride, 1), triple(pad, 0), triple(dilation, 1)
    out_size = tuple(max((n + 2 * p - (k - 1) * d - 1) // s + 1, 0) for n, k, s, p, d in zip(*axes, strict=True))
    return Geometry(batch, inputs, outputs, groups, axes[0], out_size, *axes[1:])


DIRECT = {
    "one channel": layer(9, 1, 32, (28, 28), 3, pad=1),
    "stem": layer(2, 3, 20, (45, 50), 7, stride=2, pad=3),
    "pointwise": layer(2, 37, 50, (9, 7), 1),
    "wide pointwise": layer(2, 200, 150, (9, 7), 1),
    "strided pointwise": layer(3, 410, 21, (9, 8), 1, stride=2),
    "padded pointwise": layer(1, 4, 5, (3, 3), 1, pad=1),
    "strided": layer(2, 70, 270, (13, 12), 3, stride=2, pad=1),
    "dilated": layer(2, 5, 9, (20, 20), 3, pad=8, dilation=9),
    "grouped": layer(2, 12, 18, (10, 9), (2, 3), pad=(1, 0), groups=3),
    "depthwise": layer(2, 96, 96, (30, 31), 3, pad=1, groups=96),
    "strided depthwise": layer(3, 21, 21, (29, 26), 3, stride=2, pad=1, groups=21),
    "padded depthwise": layer(2, 17, 17, (3, 2), 3, pad=(5, 3), groups=17),
    "odd depthwise": layer(3, 75, 75, (11, 9), 5, stride=2, pad=2, groups=75),
    "depth multiplier": layer(2, 4, 8, (7, 7), 3, groups=4),
    "long row": layer(2, 3, 4, (2500,), 9, stride=2, pad=4),
    "volume": layer(2, 4, 6, (7, 8, 9), (3, 2, 3), stride=(2, 1, 3), pad=1, dilation=(2, 2, 1)),
    "trailing padding": layer(2, 3, 4, (6, 6), 3, stride=2)._replace(out_size=(1, 4, 3)),
    "no batch": layer(0, 3, 4, (5, 5), 3),
    "no inputs": layer(2, 0, 4, (5, 5), 3),
    "no outputs": layer(2, 3, 0, (5, 5), 3),
    "no output pixels": layer(2, 3, 4, (2, 5), 3),
    "only padding": layer(2, 3, 4, (0, 5), 3, pad=2),
}
WINOGRAD = {
    "shared weights": layer(24, 32, 64, (14, 14), 3, pad=1),
    "shared weights, odd channels": layer(7, 21, 83, (17, 19), 3, pad=(0, 1)),
    "shared inputs": layer(2, 150, 140, (7, 7), 3, pad=1),
    "shared inputs, in rounds": layer(3, 200, 180, (28, 27), 3, pad=1),
    "only threes": layer(3, 16, 17, (6, 3), 3, pad=1),
    "only fours": layer(2, 17, 16, (4, 8), 3, pad=1),
    "wide padding": layer(2, 16, 16, (6, 7), 3, pad=(8, 2)),
}


def operands(geometry, dtype):
    g, rng = geometry, np.random.default_rng(0)
    shapes = [
        (g.batch, *g.in_size, g.in_channels),
        (g.out_channels, g.in_channels // g.groups, *g.kernel),
        (g.batch, *g.out_size, g.out_channels),
    ]
    return [rng.standard_normal(shape).astype(dtype) for shape in shapes]


def reference(geometry, x, w, dy):
    """Return y, dx and dw in float64, tap by tap."""
    g = geometry
    x, w, dy = (array.astype(np.float64) for array in (x, w, dy))
    y, dx, dw = np.zeros(dy.shape), np.zeros(x.shape), np.zeros(w.shape)
    inputs, outputs = g.in_channels // g.groups, g.out_channels // g.groups

    def by_group(pixels, channels):
        return pixels.reshape(np.prod(pixels.shape[:4]), g.groups, channels).transpose(1, 0, 2)

    for tap in np.ndindex(*g.kernel):
        axes = zip(g.out_size, g.stride, tap, g.dilation, g.pad, strict=True)
        under = [np.arange(n) * s + t * d - p for n, s, t, d, p in axes]
        inside = [(positions >= 0) & (positions < n) for positions, n in zip(under, g.in_size, strict=True)]
        source = (slice(None), *np.ix_(*(positions[mask] for positions, mask in zip(under, inside, strict=True))))
        target = (slice(None), *np.ix_(*inside))
        weights = w[(..., *tap)].reshape(g.groups, outputs, inputs)
        values, gradients = by_group(x[source], inputs), by_group(dy[target], outputs)
        y[target] += (values @ weights.transpose(0, 2, 1)).transpose(1, 0, 2).reshape(y[target].shape)
        dx[source] += (gradients @ weights).transpose(1, 0, 2).reshape(dx[source].shape)
        dw[(..., *tap)] = (gradients.transpose(0, 2, 1) @ values).reshape(w.shape[:2])
    return y, dx, dw


def run(launch, *inputs, like):
    guarded = np.full(like.size + 2, np.nan, like.dtype)
    launch.run(*inputs, guarded[1:-1])
    assert np.isnan(guarded[[0, -1]]).all()
    return guarded[1:-1].reshape(like.shape)


def all_passes(geometry, x, w, dy):
    return (
        run(next(convolution.forward(x.dtype, geometry)), x, w, like=dy),
        run(next(convolution.data_gradient(x.dtype, geometry)), dy, w, like=x),
        run(next(convolution.weight_gradient(x.dtype, geometry)), x, dy, like=w),
    )


def assert_matches_reference(geometry, dtype, tolerance):
    arrays = operands(geometry, dtype)
    results = zip(["y", "dx", "dw"], all_passes(geometry, *arrays), reference(geometry, *arrays), strict=True)
    for name, result, expected in results:
        scale = max(np.abs(expected).max(initial=0), 1)
        np.testing.assert_allclose(result, expected, rtol=0, atol=tolerance * scale, err_msg=f"{name} of {geometry}")


PRECISIONS = pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-6), (np.float64, 1e-14)])


@PRECISIONS
@pytest.mark.parametrize("name", DIRECT)
def test_direct_passes(name, dtype, tolerance):
    assert_matches_reference(DIRECT[name], dtype, tolerance)


@PRECISIONS
def test_random_geometries(dtype, tolerance):
    rng = np.random.default_rng(1)
    for _ in range(120):
        rank, groups = rng.integers(1, 4), int(rng.choice([1, 1, 2, 5]))
        inputs, outputs = (groups * int(count) for count in rng.choice([1, 1, 2, 9], 2))
        axes = [rng.integers(low, high, rank).tolist() for low, high in [(1, 12), (1, 4), (1, 5), (0, 4), (1, 5)]]
        assert_matches_reference(layer(2, inputs, outputs, *axes, groups=groups), dtype, tolerance)


@pytest.mark.parametrize("name", WINOGRAD)
def test_winograd_passes(name):
    assert winograd.suits(WINOGRAD[name])
    assert_matches_reference(WINOGRAD[name], np.float32, 5e-6)


def test_every_image_size_with_3x3_filters():
    for size in range(1, 18):
        assert_matches_reference(layer(4, 16, 16, (size, 18 - size), 3, pad=1), np.float32, 5e-6)
        for stride in (1, 2):
            assert_matches_reference(layer(2, 16, 16, (size, 18 - size), 3, stride, 1, groups=16), np.float32, 2e-6)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("name", ["one channel", "strided", "depthwise", "shared weights", "shared inputs"])
def test_nan_and_infinity_survive_a_zero_factor(name, value):
    geometry = (DIRECT | WINOGRAD)[name]
    x, w, dy = (np.zeros_like(array) for array in operands(geometry, np.float32))
    x[0, 0, 3, 3, 0] = dy[0, 0, 2, 2, 0] = value
    with np.errstate(invalid="ignore"):
        expectations = reference(geometry, x, w, dy)
    results = all_passes(geometry, x, w, dy)
    for result, expected in zip(results, expectations, strict=True):
        assert np.isnan(expected).any()
        assert np.isnan(result[np.isnan(expected)]).all()
    assert not results[0][1:].any() and not results[1][1:].any()  # the other images are untouched


def test_a_filter_larger_than_the_scratch_memory():
    geometry = layer(1, 1, 1, (300_002,), 300_000)
    x, w, dy = (np.rint(array) for array in operands(geometry, np.float32))  # sums of small integers are exact
    y = run(next(convolution.forward(x.dtype, geometry)), x, w, like=dy)
    dw = run(next(convolution.weight_gradient(x.dtype, geometry)), x, dy, like=w)
    np.testing.assert_array_equal(y.ravel(), np.correlate(x.ravel(), w.ravel()))
    np.testing.assert_array_equal(dw.ravel(), np.correlate(x.ravel(), dy.ravel()))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", DIRECT | WINOGRAD)
def test_bias_and_relu_equal_the_separate_steps(name, dtype):
    geometry = (DIRECT | WINOGRAD)[name]
    x, w, dy = operands(geometry, dtype)
    bias = np.linspace(-1, 1, geometry.out_channels, dtype=dtype)
    bias[1::7] = np.nan
    plain = run(next(convolution.forward(dtype, geometry)), x, w, like=dy)
    for has_bias, relu in [(True, False), (False, True), (True, True)]:
        launch = next(convolution.forward(dtype, geometry, bias=has_bias, relu=relu))
        expected = plain + bias if has_bias else plain
        result = run(launch, x, w, *[bias] * has_bias, like=dy)
        np.testing.assert_array_equal(result, np.maximum(expected, 0) if relu else expected)


def digest_of_every_pass():
    digest = hashlib.sha256()
    for geometry in (DIRECT | WINOGRAD).values():
        for result in all_passes(geometry, *operands(geometry, np.float32)):
            digest.update(result.tobytes())
    return digest.hexdigest()


def test_results_do_not_depend_on_the_thread_count():
    script = f"import runpy; print(runpy.run_path({__file__!r})['digest_of_every_pass']())"
    environment = os.environ | {"OMP_NUM_THREADS": "5" if team.has_openmp() else "1"}
    root = Path(team.__file__).parents[2]
    printed = subprocess.check_output([sys.executable, "-c", script], env=environment, cwd=root, text=True)
    assert printed.strip() == digest_of_every_pass()


def test_bad_arguments_raise():
    good = layer(1, 4, 4, (5, 5), 3)
    with pytest.raises(TypeError, match="int64"):
        next(convolution.forward(np.dtype(np.int64), good))
    faults = {"divide": {"groups": 3}, "positive": {"stride": (1, 0, 1)}, "negative": {"batch": -1}}
    for message, change in faults.items():
        with pytest.raises(ValueError, match=message):
            next(convolution.data_gradient(np.dtype(np.float32), good._replace(**change)))
