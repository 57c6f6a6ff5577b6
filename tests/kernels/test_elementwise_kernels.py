import inspect
import itertools
import math

import numpy as np
import pytest
from scipy import special

from gluonic._base import dtypes
from gluonic._base.dtypes import bfloat16, bool_, float16, float32, float64, int64, uint64
from gluonic._base.errors import MXNetError
from gluonic._ext.kernels.elementwise import fused
from gluonic._primitives.scalar_table import FUNCTIONS


@pytest.fixture(autouse=True)
def quiet_numpy():
    with np.errstate(all="ignore"):
        yield


def strides(array):
    return [stride // array.itemsize for stride in array.strides]


def garbage(shape, dtype):
    return np.full((*shape, dtype.itemsize), 0xFF, np.uint8).view(dtype).reshape(shape)


def run(inputs, steps, outputs):
    """`outputs` maps value numbers to arrays, or lists such pairs."""
    outputs = list(outputs.items()) if isinstance(outputs, dict) else outputs
    shape = outputs[0][1].shape
    inputs = [np.broadcast_to(x, shape) for x in inputs]
    launch = fused(shape, [(x.dtype, strides(x)) for x in inputs], steps, [(n, strides(out)) for n, out in outputs])
    launch.run(*inputs, *(out for _, out in outputs))


def apply(name, dtype, *inputs):
    out = garbage(np.broadcast_shapes(*(x.shape for x in inputs)), dtype)
    run(inputs, [(name, dtype, tuple(range(len(inputs))))], {len(inputs): out})
    return out


def assert_same(actual, expected):
    """Equal values, NaN in the same places and zeros of the same sign."""
    assert actual.dtype == expected.dtype
    if dtypes.is_float(actual.dtype):
        actual, expected = actual.astype(float64), expected.astype(float64)
        np.testing.assert_array_equal(np.signbit(actual[actual == 0]), np.signbit(expected[actual == 0]))
    np.testing.assert_array_equal(actual, expected)


def samples(dtype):
    if dtypes.is_float(dtype):
        sizes = [0, 1e-40, 6e-8, 0.1, 0.49999997, 0.5, 1, 1.5, 2, 2.5, 3, 7.25, 100, 8388609, 3e38, np.inf, np.nan]
        return np.array(sizes + [-size for size in sizes]).astype(dtype)
    if dtype == bool_:
        return np.array([False, True])
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.array([n for n in (low, low + 1, -7, -2, -1, 0, 1, 2, 3, 7, 64, high - 1, high) if n >= low], dtype)


def truncated_quotient(x, y):
    return 0 if y == 0 else abs(x) // abs(y) * (1 if (x < 0) == (y < 0) else -1)


INTEGER_REFERENCES = {  # on Python's integers
    "divide": truncated_quotient,
    "floor_divide": lambda x, y: x // y if y else 0,
    "mod": lambda x, y: x % y if y else 0,
    "fmod": lambda x, y: x - truncated_quotient(x, y) * y if y else 0,
    "left_shift": lambda x, y: x << y if 0 <= y < 64 else 0,
    "right_shift": lambda x, y: x >> (y if 0 <= y < 64 else 64),
    "gcd": math.gcd,
    "lcm": math.lcm,
    "power": lambda x, y: pow(x, y, 2**64) if y >= 0 else x ** (y % 2) if abs(x) == 1 else 0,
    "reciprocal": lambda x: truncated_quotient(1, x),
    **dict.fromkeys(("floor", "ceil", "trunc", "round", "round_halves_down", "rint"), lambda x: x),
}


def rint_within(x, low, high):
    x = np.where(np.isnan(x), 0, x)
    x = np.where(x > low, x, low)
    return np.rint(np.where(x < high, x, high))


REFERENCES = {
    "mod": lambda x, y: np.where(y == 0, 0, np.mod(x, y)),
    "fmod": lambda x, y: np.where(y == 0, 0, np.fmod(x, y)),
    "fmax": lambda x, y: np.where(x == y, x, np.fmax(x, y)),
    "fmin": lambda x, y: np.where(x == y, x, np.fmin(x, y)),
    "ldexp": lambda x, y: np.ldexp(x, y.clip(-4096, 4096).astype(int)) * 2 ** np.modf(y.clip(-4096, 4096))[0],
    "maximum": lambda x, y: np.where(x == y, x, np.maximum(x, y)),
    "minimum": lambda x, y: np.where(x == y, x, np.minimum(x, y)),
    "rint_within": rint_within,
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "softplus": lambda x: np.logaddexp(0, x),
    "erf": lambda x: np.vectorize(math.erf, otypes=[x.dtype])(x),
    "gamma": special.gamma,
    "gammaln": lambda x: np.where(np.isinf(x), np.inf, special.gammaln(x)),
    "erfinv": special.erfinv,
    "gelu": lambda x: x * special.ndtr(x),
    "gelu_slope": lambda x: special.ndtr(x) + x * np.exp(-x * x / 2) / math.sqrt(2 * math.pi),
    "relu": lambda x: np.where(x <= 0, 0, x),
    "round_halves_down": lambda x: np.copysign(np.ceil(x.astype(float64) - 0.5), x).astype(x.dtype),
    "relu_gradient": lambda x, y: np.where(y > 0, x, 0),
    "round": lambda x: np.copysign(np.floor(np.abs(x.astype(float64)) + 0.5), x).astype(x.dtype),
}
ULPS = {"exp": 1.5, "expm1": 2.5, "log": 1.5, "log1p": 2, "log2": 2.5, "log10": 2.5, "sin": 2, "cos": 2, "tanh": 3}
ULPS |= {"sigmoid": 3, "softplus": 3, "erf": 2, "power": 1, "ldexp": 3, "erfinv": 1}
ULPS |= dict.fromkeys(("tan", "arcsin", "arccos", "arctan", "arctan2", "cbrt", "hypot"), 2)
ULPS |= dict.fromkeys(("sinh", "cosh", "arcsinh", "arccosh", "arctanh"), 3) | {"gamma": 9, "gammaln": 9}
ABSOLUTE = ("gelu", "gelu_slope")  # whose tails are accurate beside 1, not beside themselves
ULPS["logaddexp"] = 1 / 0.026 / 2  # half a unit of the terms -0.5 and 0.474, which cancel to -0.026


@pytest.mark.parametrize("name", ABSOLUTE)
def test_gelu_has_a_small_absolute_error(name):
    x = np.linspace(-12, 12, 100_001, dtype=float32)
    errors = np.abs(apply(name, float32, x) - REFERENCES[name](x.astype(float64)))
    assert (errors / np.maximum(x, 1)).max() < 2e-7


def reference(name):
    return REFERENCES.get(name) or getattr(np, name)


def assert_within_ulps(name, *inputs):
    actual = apply(name, float32, *inputs)
    exact = reference(name)(*(x.astype(float64) for x in inputs))
    rounded = exact.astype(float32)
    special = ~np.isfinite(rounded) | (exact == 0)
    assert_same(actual[special], rounded[special])
    errors = np.abs(actual - exact)[~special] / np.spacing(np.abs(rounded[~special]))
    assert errors.max() <= ULPS[name]


@pytest.mark.parametrize("name", [name for name in FUNCTIONS if name != "polygamma"])
def test_function_in_every_dtype(name):
    function = FUNCTIONS[name]
    for dtype in dtypes.ALL:
        if not (function.float_formula if dtypes.is_float(dtype) else function.integers):
            continue
        columns = [samples(bool_ if name == "where" else dtype)] + [samples(dtype)] * (function.arity - 1)
        inputs = [grid.ravel() for grid in np.meshgrid(*columns)]
        wide = [x.astype(dtypes.working(dtype)) for x in inputs]
        result = bool_ if function.predicate else dtype
        actual = apply(name, result, *inputs)
        if name in INTEGER_REFERENCES and not dtypes.is_float(dtype):
            exact = map(INTEGER_REFERENCES[name], *(x.tolist() for x in wide))
            assert_same(actual, np.array([n % 2**64 for n in exact], uint64).astype(dtype))
        elif name in ABSOLUTE and dtype in (float32, float64):
            exact = reference(name)(*(x.astype(float64) for x in inputs))
            np.testing.assert_allclose(actual, exact, *[1.7 * np.finfo(dtype).eps] * 2)
        elif name not in (*ULPS, *ABSOLUTE):
            assert_same(actual, reference(name)(*wide).astype(result))
        elif dtype == float32:
            assert_within_ulps(name, *inputs)
        elif dtype == float64:
            np.testing.assert_allclose(actual, reference(name)(*inputs), rtol=1e-14)
        else:
            assert_same(actual, apply(name, float32, *wide).astype(dtype))


@pytest.mark.parametrize("name", [name for name in ULPS if FUNCTIONS[name].arity == 1])
def test_accuracy_over_all_floats(name):
    assert_within_ulps(name, np.arange(0, 2**32, 40009).astype(np.uint32).view(float32))
    assert_within_ulps(name, np.linspace(-110, 95, 50001, dtype=float32))
    assert_within_ulps(name, np.linspace(-2, 5, 50001, dtype=float32))


@pytest.mark.parametrize("name", [name for name in ULPS if FUNCTIONS[name].arity == 1])
def test_a_result_does_not_depend_on_its_place(name):
    x = np.random.default_rng(0).uniform(-5, 5, 67).astype(float32)
    assert_same(apply(name, float32, x), np.array([apply(name, float32, item) for item in x]))


@pytest.mark.parametrize("order", range(5))
def test_polygamma(order):
    def polygamma(x):
        return apply("polygamma", float64, x, np.array(float(order)))

    positive, negative = np.geomspace(1e-6, 1e6, 200), np.linspace(-5.95, -0.05, 60)
    np.testing.assert_allclose(polygamma(positive), special.polygamma(order, positive), rtol=1e-13, atol=1e-14)
    steps = sum((negative + k) ** (-order - 1.0) for k in range(6)) * math.factorial(order) * (-1) ** order
    np.testing.assert_allclose(polygamma(negative), polygamma(negative + 6) - steps, rtol=1e-11, atol=1e-12)
    assert_same(polygamma(np.array([0, -3, np.nan, -np.inf])), np.array([np.inf, np.inf, np.nan, np.nan]))


def test_accuracy_of_power():
    rng = np.random.default_rng(0)
    x = np.arange(0, 2**31, 40009).astype(np.uint32).view(float32)
    assert_within_ulps("power", x, rng.uniform(-1.2, 1.2, x.size).astype(float32))
    x = rng.uniform(-2, 2, 50000).astype(float32)
    assert_within_ulps("power", x, rng.integers(-300, 300, x.size).astype(float32))
    base, exponent = np.meshgrid(np.arange(-15, 16), np.arange(7))
    assert_same(
        apply("power", float32, base.astype(float32), exponent.astype(float32)), (base**exponent).astype(float32)
    )


def test_accuracy_of_functions_of_two_floats():
    rng = np.random.default_rng(0)
    anywhere = rng.integers(2**32, size=(2, 50000), dtype=np.uint32).view(float32)
    for x, y in (anywhere, rng.uniform(-9, 9, (2, 50000)).astype(float32), np.float32([[1e7], [0.1]]) * anywhere % 9e6):
        assert_within_ulps("arctan2", x, y)
        assert_within_ulps("hypot", x, y)
        for name in ("fmod", "mod"):
            assert_same(apply(name, float32, x, y), reference(name)(x, y))


@pytest.mark.parametrize("exponent", [0.5, 1, 2])
def test_shortcuts_of_power_give_the_same_bits(exponent):
    x = np.append(samples(float32), np.random.default_rng(0).uniform(0, 9, 5000).astype(float32))
    mixed = np.tile(np.float32([exponent, 3]), x.size)
    assert_same(apply("power", float32, x, np.float32(exponent)), apply("power", float32, x.repeat(2), mixed)[::2])


def test_logarithms_and_roots_of_powers_are_whole():
    whole = np.arange(11, dtype=float32)
    assert_same(apply("log10", float32, np.float32(10.0 ** np.arange(11))), whole)
    assert_same(apply("cbrt", float32, whole * whole * whole), whole)


def test_a_chain_on_a_stream():
    x = np.arange(2**18 + 77, dtype=float32)
    out = garbage(x.shape, float32)
    run([x, np.float32(3)], [("multiply", float32, (0, 1)), ("negative", float32, (2,))], {3: out})
    assert_same(out, -(x * 3))


def test_derivatives_name_only_known_parameters():
    for function in FUNCTIONS.values():
        for rule in filter(None, function.derivatives):
            assert set(inspect.signature(rule).parameters) <= {"f", "g", "out", *"xyz"[: function.arity]}


@pytest.mark.parametrize("source", dtypes.ALL, ids=str)
def test_casts(source):
    for target in dtypes.ALL:
        x = samples(source)
        actual = apply("cast", target, x)
        if dtypes.is_float(source):
            x = x.astype(float64)
            if target.kind in "iu":
                fits = (x > np.iinfo(target).min - 1.0) & (x < np.iinfo(target).max + 1.0)
                x, actual = x[fits], actual[fits]
        assert_same(actual, x.astype(target))


@pytest.mark.parametrize("half", [dtypes.float16, dtypes.bfloat16], ids=str)
def test_halves_convert_exactly_and_round_once(half):
    every = np.arange(2**16).astype(np.uint16).view(half)
    assert_same(apply("cast", float32, every), every.astype(float32))
    ladder = every[: 2**15][np.isfinite(every[: 2**15].astype(float32))]
    ties = (ladder[:-1].astype(float64) + ladder[1:].astype(float64)) / 2
    even = np.where(np.arange(len(ties)) % 2, ladder[1:], ladder[:-1])
    for wide in (float32, float64):
        x = ties.astype(wide)
        assert_same(apply("cast", half, -x), -even)
        assert_same(apply("cast", half, np.nextafter(x, wide.type(0))), ladder[:-1])
        assert_same(apply("cast", half, np.nextafter(x, wide.type(np.inf))), ladder[1:])


def test_large_integers_round_once():
    for dtype, sign in ((int64, -1), (int64, 1), (uint64, 1)):
        x = np.array([sign * (2**60 + 2**52 + nudge) for nudge in (-1, 0, 1)], dtype)
        assert (apply("cast", bfloat16, x).astype(float64) * sign).tolist() == [2**60, 2**60, 2**60 + 2**53]
        x = np.array([sign * (2**60 + 2**36 + 1)], dtype)
        assert apply("cast", float32, x)[0] * sign == 2**60 + 2**37


def test_narrow_dtypes_round_after_every_step():
    rng = np.random.default_rng(1)
    for dtype in (float16, bfloat16, dtypes.int8):
        x, y = (rng.uniform(-100, 100, 3000).astype(dtype) for _ in range(2))
        out = garbage(x.shape, dtype)
        run([x, y], [("multiply", dtype, (0, 1)), ("add", dtype, (2, 0)), ("maximum", dtype, (3, 1))], {4: out})
        assert_same(out, np.maximum(x * y + x, y))


def random_view(rng, shape, dtype, broadcast):
    """A view with random gaps, directions, order of axes and, if allowed, broadcast axes."""
    if broadcast and rng.random() < 0.5:
        shape = [1 if rng.random() < 0.5 else length for length in shape]
    steps = [int(rng.choice([1, 1, 1, 1, 2, -1])) for _ in shape]
    order = rng.permutation(len(shape)) if rng.random() < 0.2 else np.arange(len(shape))
    base = np.array(rng.integers(-9, 9, [shape[axis] * abs(steps[axis]) for axis in order]), dtype)
    return base, base.transpose(np.argsort(order))[(*(slice(None, None, step) for step in steps), ...)]


SHAPES = [(), (1,), (16,), (0, 5), (64, 10), (3001,), (700, 3), (5, 1, 300), (3, 2100), (9, 33, 7), (2, 3, 4, 5, 70)]


@pytest.mark.parametrize("shape", [*SHAPES, (4001, 33)], ids=str)
def test_strides_and_broadcasting(shape):
    rng = np.random.default_rng(2)
    for dtype, _ in itertools.product((float32, float64, float16, dtypes.int8), range(12 if shape in SHAPES else 2)):
        x, y, z = (random_view(rng, shape, dtype, broadcast=True)[1] for _ in range(3))
        bases, outs = zip(*(random_view(rng, shape, dtype, broadcast=False) for _ in range(4)), strict=True)
        before = [(base.copy(), out.copy()) for base, out in zip(bases, outs, strict=True)]
        steps = [("cast", dtype, (3,)), ("multiply", dtype, (1, 4)), ("add", dtype, (0, 5))]
        steps += [("less", bool_, (6, 2)), ("where", dtype, (7, 6, 2))]
        run([x, y, z, np.array(3.0)], steps, dict(zip((8, 5, 2, 4), outs, strict=True)))
        for out, expected in zip(outs, (np.minimum(x + y * 3, z), y * 3, z, 3), strict=True):
            np.testing.assert_array_equal(out, np.broadcast_to(expected, shape))
        for base, out, (old_base, old_out) in zip(bases, outs, before, strict=True):
            out[...] = old_out
            np.testing.assert_array_equal(base, old_base)  # the gaps are untouched


@pytest.mark.parametrize("itemsize", [1, 2, 4, 8])
def test_copies_keep_bits_and_stay_inside_the_output(itemsize):
    rng = np.random.default_rng(3)
    dtype = {1: bool_, 2: float16, 4: float32, 8: float64}[itemsize]
    for columns, source in itertools.product((1, 2, 3, 10, 33, 70), (np.s_[:], np.s_[:, :1], np.s_[:1], np.s_[:1, :1])):
        x = rng.integers(0, 256, (41, columns * itemsize), np.uint8).view(dtype)[source]
        frame = np.zeros((141, columns), dtype)
        run([x], [], {0: frame[50:91]})
        assert frame[50:91].tobytes() == np.broadcast_to(x, (41, columns)).tobytes()
        assert not any(frame[:50].tobytes() + frame[91:].tobytes())


@pytest.mark.parametrize("view", [np.s_[:], np.s_[:, :7], np.s_[:, ::2], np.s_[:1, :1]])
def test_outputs_may_overwrite_inputs(view):
    x, y = np.random.default_rng(4).normal(size=(2, 90, 101)).astype(float32)
    x, y = x[view], y[view]
    a, b = x.copy(), y.copy()
    run([x, y], [("add", float32, (0, 1)), ("subtract", float32, (0, 1))], {2: x, 3: y})
    assert_same(np.stack([x, y]), np.stack([a + b, a - b]))
    run([x, y], [], {1: x, 0: y})
    assert_same(np.stack([x, y]), np.stack([a - b, a + b]))
    run([x, y], [("square", float32, (0,))], [(2, x), (2, y)])
    assert_same(np.stack([x, y]), np.stack([(a - b) ** 2] * 2))


def test_a_chain_over_many_chunks():
    x, y = np.random.default_rng(6).random((2, 1100, 1001), float32)
    out = garbage(x.shape, float32)
    run([x, y, y[0]], [("add", float32, (0, 1)), ("sqrt", float32, (3,)), ("multiply", float32, (4, 2))], {5: out})
    assert_same(out, np.sqrt(x + y) * y[0])


def test_narrow_integers_are_widened_for_a_wide_result():
    x = np.array([200, 255], dtypes.uint8)
    assert apply("add", int64, x, x).tolist() == [400, 510]


@pytest.mark.parametrize("name", ["sin", "cos"])
def test_angles_near_multiples_of_a_quarter_turn(name):
    x = (np.arange(-6000, 6000) * (np.pi / 2)).astype(float32)
    assert_within_ulps(name, x)
    expected = apply(name, float32, x)
    run([x], [(name, float32, (0,))], {1: x})
    assert_same(x, expected)


def test_the_longest_chain():
    rng = np.random.default_rng(5)
    values = [rng.integers(-99, 99, (2100 if i % 3 else 1, 2), dtypes.int16)[:, 0] for i in range(20)]
    inputs, steps = list(values), []
    for _ in range(64):
        a, b = map(int, rng.integers(0, len(values), 2))
        steps.append(("subtract", dtypes.int16, (a, b)))
        values.append(values[a] - values[b])
    outputs = {number: garbage((2100,), dtypes.int16) for number in range(72, 84)}
    run(inputs, steps, outputs)
    for number, out in outputs.items():
        assert_same(out, np.broadcast_to(values[number], out.shape))


@pytest.mark.parametrize(
    "steps",
    [
        [("exp", int64, (1,))],
        [("add", float32, (0, 1))],
        [("add", float32, (0,))],
        [("abs", float32, (2,))],
        [("abs", float32, (0,))] * 65,
    ],
)
def test_malformed_chains_are_refused(steps):
    with pytest.raises(MXNetError):
        fused((4,), [(float32, (1,)), (int64, (1,))], steps, [(0, (1,))])
