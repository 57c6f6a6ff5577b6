import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, init, nd


def filled(own, shape, outer=None):
    parameter = gluon.Parameter("w", shape=shape, init=init.create(own.dumps()))
    parameter.initialize(default_init=outer)
    return parameter.data().asnumpy()


@pytest.mark.parametrize("shape", [(3, 2, 4), (6, 2)])
@pytest.mark.parametrize("rand_type", ["uniform", "normal"])
def test_orthogonal(shape, rand_type):
    matrix = filled(init.Orthogonal(2, rand_type), shape).reshape(shape[0], -1)
    np.testing.assert_allclose(np.linalg.svd(matrix, compute_uv=False), 2, rtol=1e-5)


def test_bilinear_and_lstm_bias():
    assert filled(init.Bilinear(), (2, 1, 4, 4))[1, 0].tolist() == (np.outer([1, 3, 3, 1], [1, 3, 3, 1]) / 16).tolist()
    assert filled(init.LSTMBias(2), 8).tolist() == [0, 0, 2, 2, 0, 0, 0, 0]


def test_fused_rnn_leaves_the_weights_to_the_networks_initializer():
    assert filled(init.FusedRNN(None, 1, 1, "lstm"), 20, init.Constant(3)).tolist() == [3] * 12 + [0, 1, 0, 0] * 2


@pytest.mark.parametrize("api", [1, 2])
def test_rnn_fused_fills_each_kind_of_part(api):
    mx.set_api(api)
    own = init.RNNFused("lstm", 2, 2, True, 1, h2r_weight_initializer=init.Constant(5), i2h_bias_initializer="zeros")
    parts = gluon.utils.split_rnn_params(nd.array(filled(own, 184, init.One())), "lstm", 2, 3, 2, True, 1)
    assert (len(parts), parts["r1_i2h_weight"].shape) == (20, (8, 2))
    for name, part in parts.items():
        assert (part.asnumpy() == {"h2r_weight": 5, "i2h_bias": 0}.get(name[3:], 1)).all()
    with pytest.raises(ValueError, match=r"\(185,\) cannot hold"):
        filled(own, 185)
