"""The ufuncs against NumPy's on the converted operands, over random shapes, strides and dtypes."""

import operator

import numpy as onp
import pytest
from drawing import (
    DTYPES,
    FLOATS,
    INTEGERS,
    any_shape,
    assert_matches,
    hybridized,
    in_any_layout,
    pick,
    promoted,
    stretchable_to,
    through_strides,
    values,
)

import gluonic as mx
from gluonic import autograd, nd, np
from gluonic._base.dtypes import bool_, float16, float32, float64, int8, int32, int64, uint8, uint64, working

EXAMPLES = 12
KEEP_DTYPE = "abs absolute fabs negative positive sign square floor ceil trunc fix rint around round round_ copy real"
GIVE_FLOATS = """
    reciprocal sqrt cbrt exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh cosh tanh arcsinh arccosh
    arctanh asin acos atan asinh acosh atanh degrees radians rad2deg deg2rad
"""
PREDICATES = "isnan isinf isfinite isposinf isneginf signbit logical_not"
UNARY = f"{KEEP_DTYPE} {GIVE_FLOATS} {PREDICATES} nan_to_num invert bitwise_not bitwise_invert".split()
ARITHMETIC = "add subtract multiply floor_divide mod remainder fmod power pow maximum minimum fmax fmin"
FRACTIONAL = "divide true_divide hypot arctan2 atan2 copysign logaddexp ldexp"
INTEGRAL = "bitwise_and bitwise_or bitwise_xor left_shift right_shift bitwise_left_shift bitwise_right_shift gcd lcm"
COMPARISONS = "equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor"
BINARY = f"{ARITHMETIC} {FRACTIONAL} {INTEGRAL} {COMPARISONS}".split()
REFERENCES = {
    **{f"a{name}": getattr(onp, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    **dict.fromkeys(("bitwise_invert", "bitwise_not"), onp.invert),
    **dict.fromkeys(("pow", "power"), onp.power),
    **dict.fromkeys(("mod", "remainder"), lambda x, y: onp.where(y == 0, 0, onp.mod(x, y))),
    "fmod": lambda x, y: onp.where(y == 0, 0, onp.fmod(x, y)),
    "rint": lambda x: onp.ceil(x - 0.5),
    "round_": onp.round,
    "fix": onp.trunc,
    "ldexp": lambda x, y: x * 2.0**y,
    "bitwise_left_shift": onp.left_shift,
    "bitwise_right_shift": onp.right_shift,
}


@pytest.fixture(autouse=True)
def quiet_numpy():
    with onp.errstate(all="ignore"):
        yield


def reference(name):
    return REFERENCES.get(name) or getattr(onp, name)


def widened(x):
    return x.astype(float64 if x.dtype in FLOATS else working(x.dtype))


def check_each_way(rng, name, hosts, expected, dtype, scale=0.0):
    plain = getattr(np, name)(*(in_any_layout(rng, host) for host in hosts))
    assert_matches(plain, expected, dtype, 4, scale)
    strided = through_strides(lambda np, *inputs: getattr(np, name)(*inputs), hosts)
    assert strided.asnumpy().tobytes() == plain.asnumpy().tobytes()


@pytest.mark.parametrize("name", UNARY)
def test_unary(name, seed):
    rng = onp.random.default_rng([seed, UNARY.index(name)])
    for _ in range(EXAMPLES):
        is_bitwise = "invert" in name or "bitwise" in name
        x = values(rng, any_shape(rng), pick(rng, INTEGERS if is_bitwise else DTYPES[name == "negative" :]))
        if x.dtype in FLOATS and x.size and name in PREDICATES.split():
            x.flat[0] = pick(rng, [onp.nan, onp.inf, -onp.inf, -0.0])
        dtype = bool_ if name in PREDICATES.split() else x.dtype
        dtype = float32 if name in GIVE_FLOATS.split() and dtype not in FLOATS else dtype
        operand = x if is_bitwise else x.astype(float64)
        expected = onp.asarray(reference(name)(operand))
        check_each_way(rng, name, [x], expected if dtype in FLOATS else expected.astype(int64), dtype)


@pytest.mark.parametrize("name", BINARY)
def test_binary(name, seed):
    rng = onp.random.default_rng([seed, BINARY.index(name)])
    for _ in range(EXAMPLES):
        shape, choices = any_shape(rng), INTEGERS[1:-1] if name in INTEGRAL.split() else DTYPES
        lowest = 0 if "pow" in name or "shift" in name else -9
        x = values(rng, stretchable_to(rng, shape), pick(rng, choices))
        y = values(rng, stretchable_to(rng, shape), pick(rng, choices), lowest)
        dtype = promoted(x.dtype, y.dtype)
        if name in COMPARISONS.split():
            operands, dtype = (x.astype(float64), y.astype(float64)), bool_
        elif name in FRACTIONAL.split() and dtype not in FLOATS:
            operands, dtype = (x.astype(float64), y.astype(float64)), float32
        else:
            operands = widened(x.astype(dtype)), widened(y.astype(dtype))
        check_each_way(rng, name, [x, y], reference(name)(*operands), dtype, scale=name == "logaddexp")


@pytest.mark.parametrize("compare", [operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge])
def test_comparisons_go_by_exact_value(compare):
    signed = [-(2**63), -(2**53) - 1, -2049, -1, 0, 1, 2047, 2**53 + 1, 2**63 - 1]
    unsigned = [0, 1, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1]
    floats = [-onp.inf, -(2.0**63), -(2.0**53), -1 + 2**-53, 0.5, 2.0**53, 2.0**63, 2.0**64, onp.nan]
    columns = [(signed, int64), (unsigned, uint64), (floats, float64), ([2048.0, 2050.0], float16), ([2049], int32)]
    for left, left_dtype in columns:
        for right, right_dtype in columns:
            found = compare(np.array(left, left_dtype)[:, None], np.array(right, right_dtype))
            assert found.tolist() == [[compare(a, b) for b in right] for a in left]
    assert compare(np.array(unsigned, uint64), -1).tolist() == [compare(a, -1) for a in unsigned]
    assert compare(np.array(signed, int64), 2.0**53).tolist() == [compare(a, 2.0**53) for a in signed]


@pytest.mark.parametrize(
    ("expression", "expected", "dtype"),
    [
        (lambda: np.array([4, 9], int32) ** 0.5, [2, 3], float64),
        (lambda: np.array([4, 9], int32) / 2.0, [2, 4.5], float32),
        (lambda: np.array([True]) * 2, [2], float32),
        (lambda: np.array([True], bool_) + 1, [2], int64),
        (lambda: np.array([True, False], bool_) ^ True, [False, True], bool_),
        (lambda: np.array([1.5], float16) * onp.float64(2), [3], float16),
        (lambda: np.maximum(np.array([3], uint8), -1), [3], uint8),
        (lambda: np.array([200], uint8) // 300, [0], uint8),
        (lambda: 1 << np.array([3, 70], int8), [8, 0], int8),
        (lambda: np.array([-5], int32) >> 40, [-1], int32),
        (lambda: np.where(np.array([1, 0]), np.array([1, 2], int32), 2.5), [1, 2.5], float64),
        (lambda: np.where([True, False], 1, np.array([5, 6], int8)), [1, 6], int8),
        (lambda: np.where(np.array([1, 0]), 1, 2), [1, 2], float32),
        (lambda: np.clip(np.array([1, 5, 9]), [2, 0, 0], np.array(6)), [2, 5, 6], float32),
        (lambda: np.clip([1, 5], None, [2, 7]), [1, 5], int64),
        (lambda: np.array([1, 5]).clip(max=3), [1, 3], float32),
        (lambda: np.around(np.array([15, 25, 26], int32), -1), [20, 20, 30], int32),
        (lambda: np.around(np.array([3e38], float32), 5), [float(onp.float32(3e38))], float32),
        (lambda: np.nan_to_num(np.array([np.nan, np.inf, -np.inf], float16), neginf=-1), [0, 65504, -1], float16),
        (lambda: np.float_power(np.array([3], int32), 2), [9], float64),
        (lambda: np.divmod(np.array([7]), -2)[1], [-1], float32),
        (lambda: np.isclose(np.array([1, 2]), [1.000001, 2.1]), [True, False], bool_),
        (lambda: np.add(np.array([2**24], float32), 1, dtype="float64"), [2**24 + 1], float64),
        (lambda: np.negative(np.ones(2), out=np.full(2, 7.0), where=[True, False]), [-1, 7], float32),
        (lambda: np.add(1, 2, out=np.zeros(2)), [3, 3], float32),
    ],
)
def test_numbers_and_options(expression, expected, dtype):
    result = expression()
    assert (result.tolist(), result.dtype) == (expected, dtype)


def test_numbers_alone_give_numbers():
    results = np.sin(0.0), np.add(1, 2), np.clip(5, 0, 1), np.around(2.5), np.nan_to_num(np.nan)
    assert results == (0, 3, 1, 2, 0)
    assert all(map(onp.isscalar, results))
    assert np.allclose(np.ones(2), 1 + 1e-6) is True


@pytest.mark.parametrize(
    "option", [{"where": False}, {"casting": "safe"}, {"dtype": "int8"}, {"dtype": "x"}, {"no": 1}]
)
def test_an_option_that_cannot_be_honoured_is_refused(option):
    with pytest.raises(TypeError, match="add: "):
        np.add(np.ones(2), 1, **option)


def test_nan_to_num_in_place():
    x = np.array([np.nan, 1])
    assert np.nan_to_num(x, copy=False) is x
    assert x.tolist() == [0, 1]


def test_logaddexp_shares_the_gradient_at_ties():
    x, y = np.array([1, -np.inf, 800]), np.array([1, -np.inf, 0])
    x.attach_grad()
    with autograd.record():
        total = np.logaddexp(x, y)
    total.backward()
    assert (total.tolist()[1:], x.grad.tolist()) == ([-np.inf, 800], [0.5, 0.5, 1])


def test_the_default_dtype_decides_what_integers_become():
    x = np.array([1, 4], int32)
    with mx.util.np_default_dtype():
        assert {(x / x).dtype, (x / 2.0).dtype, np.sqrt(x).dtype, x.mean().dtype, x.std().dtype} == {float64}
        assert repr(np.array([1])) == "array([1.])"


def test_the_flavours_mix_and_share_the_tape():
    x = nd.array([1, 2])
    x.attach_grad()
    with autograd.record():
        y = np.square(x) * x + hybridized(lambda np, a: np.maximum(a, 0))(x)
        total = nd.sum(y) + x.as_np_ndarray().sum()
    total.backward()
    assert (type(y), type(total), x.grad.tolist()) == (np.ndarray, np.ndarray, [5, 14])
    assert np.shares_memory(x, x.as_np_ndarray())


@pytest.mark.parametrize("name", ["isnan", "isinf", "isfinite", "isposinf", "isneginf"])
def test_tests_of_floats_write_only_to_bools(name):
    function, x = getattr(np, name), np.array([np.nan, np.inf, -np.inf, 1])
    assert function(x, out=np.zeros(4, "bool")).tolist() == function(x).tolist()
    with pytest.raises(TypeError, match=f"{name}: out has dtype float32, but must be bool"):
        function(x, out=np.zeros(4))
