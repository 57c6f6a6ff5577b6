import math
from collections import Counter

import numpy as np
import pytest

from gluonic._base.dtypes import float32, float64, int64, uint64
from gluonic._ext.kernels.sampling import integers, normal, permutation, uniform

KEY, CALL = 0x299F31D0A4093822, 0x0370734413198A2E
LOW = 2**32 - 1


def philox(key, call, block):
    """The four words of each block, which may be an array."""
    block = np.asarray(block, uint64)
    low, shift = uint64.type(LOW), uint64.type(32)
    a, b, c, d = block & low, block >> shift, uint64.type(call & LOW), uint64.type(call >> 32)
    for turn in range(10):
        first, second = a * uint64.type(0xD2511F53), c * uint64.type(0xCD9E8D57)
        keys = np.array([(key + turn * 0x9E3779B9) & LOW, ((key >> 32) + turn * 0xBB67AE85) & LOW], uint64)
        a, b, c, d = second >> shift ^ b ^ keys[0], second & low, first >> shift ^ d ^ keys[1], first & low
    return np.stack([a, b, c, d], axis=-1).astype(np.uint32)


def draw(launch, n, dtype, *operands, call=CALL):
    out = np.full(n + 4, 99, dtype)
    launch.run(np.array([KEY, call], uint64), *operands, out)
    assert (out[n:] == 99).all()
    return out[:n]


def test_the_reference_gives_the_published_vectors():
    """From kat_vectors in Random123, by the generator's authors."""
    assert philox(0, 0, 0).tolist() == [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]
    assert philox(*[2**64 - 1] * 3).tolist() == [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]
    assert philox(KEY, CALL, 0x85A308D3243F6A88).tolist() == [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1]


@pytest.mark.parametrize("n", [0, 1, 7, 70001])
def test_samples_are_made_of_their_own_block(n):
    words = philox(KEY, CALL, np.arange(n)).ravel()
    np.testing.assert_array_equal(draw(uniform(float32, n), n, float32), (words[:n] >> 8) / 2**24)
    np.testing.assert_array_equal(draw(uniform(float64, n), n, float64), (words.view(uint64)[:n] >> 11) / 2**53)
    blocks = [int.from_bytes(block.tobytes(), "little") for block in words.reshape(n, 4)]
    for span in (1, 10, 3 << 62, 2**64 - 1):
        drawn = draw(integers(n), n, uint64, np.array([span], uint64))
        assert drawn.tolist() == [block * span >> 128 for block in blocks]


@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
def test_normal_distribution(dtype):
    n = 400001
    x = draw(normal(dtype, n), n, dtype).astype(float64)
    for point in np.linspace(-4, 4, 17):
        share = (1 + math.erf(point / math.sqrt(2))) / 2
        assert abs((x < point).mean() - share) < 4.5 * math.sqrt(share * (1 - share) / n)
    for first, second in ((x[:-1:2], x[1::2]), (x[:-1:2] ** 2, x[1::2] ** 2)):
        assert abs(np.corrcoef(first, second)[0, 1]) < 4 / math.sqrt(n / 2)
    for shorter in (0, 1, 37):
        np.testing.assert_array_equal(draw(normal(dtype, shorter), shorter, dtype), x[:shorter])


@pytest.mark.parametrize("n", [0, 1, 2, 5001])
def test_permutation_holds_every_number_once(n):
    np.testing.assert_array_equal(np.sort(draw(permutation(n), n, int64)), np.arange(n))


def test_permutations_are_equally_likely():
    counts = Counter(tuple(draw(permutation(4), 4, int64, call=call)) for call in range(2400))
    assert len(counts) == 24
    assert sum((count - 100) ** 2 / 100 for count in counts.values()) < 50  # chi-squared with 23 degrees, at 0.1%
    assert abs(np.corrcoef(draw(permutation(10000), 10000, int64), np.arange(10000))[0, 1]) < 0.04
