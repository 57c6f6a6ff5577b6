"""Record what a real MXNet's `gluon.rnn` shows, computes and saves, into the folder named after its version.

Run it as `record_mxnet.py` is run. The tests make the same observations on gluonic, and compare.
"""

import json
import sys
from pathlib import Path

import numpy as np
from mxnet.gluon import rnn

import mxnet as mx
from mxnet import autograd, gluon

moved = rnn if hasattr(rnn, "LSTMPCell") else gluon.contrib.rnn


def stacked(*cells):
    stack = rnn.HybridSequentialRNNCell()
    for cell in cells:
        stack.add(cell)
    return stack


def both_ways(cell):
    return rnn.BidirectionalCell(cell(2, input_size=3), cell(2, input_size=3))


# name -> how to make it, and the shape of one sample's step
CELLS = {
    "rnn": (lambda: rnn.RNNCell(2, "relu", input_size=3), (3,)),
    "lstm": (lambda: rnn.LSTMCell(2, input_size=3, activation="softsign", recurrent_activation="tanh"), (3,)),
    "gru": (lambda: rnn.GRUCell(2, input_size=3), (3,)),
    "projected": (lambda: moved.LSTMPCell(4, 2, input_size=3), (3,)),
    "residual": (lambda: rnn.ResidualCell(rnn.GRUCell(3, input_size=3)), (3,)),
    "zoneout": (lambda: rnn.ZoneoutCell(rnn.LSTMCell(2, input_size=3), 0.5, 0.25), (3,)),
    "variational": (lambda: moved.VariationalDropoutCell(rnn.RNNCell(2, input_size=3), 0.5, 0, 0.25), (3,)),
    "stack": (lambda: stacked(rnn.GRUCell(3, input_size=3), rnn.DropoutCell(0.5), both_ways(rnn.LSTMCell)), (3,)),
    "conv_rnn": (lambda: moved.Conv1DRNNCell((2, 5), 1, 2, 3, i2h_dilate=2), (2, 5)),
    "conv_lstm": (lambda: moved.Conv2DLSTMCell((2, 2, 3), 1, 3, (1, 3), i2h_pad=1, h2h_dilate=(1, 2)), (2, 2, 3)),
    "conv_gru": (lambda: moved.Conv3DGRUCell((1, 2, 2, 3), 2, 2, 1), (1, 2, 2, 3)),
}
LAYERS = {
    "rnn": lambda: rnn.RNN(2, 2, "tanh", dropout=0.5),
    "gru": lambda: rnn.GRU(2, layout="NTC", bidirectional=True),
    "lstm": lambda: rnn.LSTM(2, 2, bidirectional=True),
    "projected": lambda: rnn.LSTM(3, 2, projection_size=2),
}


def array(values):
    return (mx.np.array if mx.is_np_array() else mx.nd.array)(np.asarray(values, "float32"))


def noise(*shape, seed=0):
    return array(np.random.RandomState(seed).uniform(-1, 1, shape))


def numbers(*arrays):
    return [[round(float(value), 6) for value in each.asnumpy().flat] for each in arrays]


def fill(block, scale=1.0):
    for seed, parameter in enumerate(block.collect_params().values()):
        parameter.set_data(noise(*parameter.shape, seed=seed) * scale)


def described(block):
    shapes = {key: list(parameter.shape) for key, parameter in block.collect_params().items()}
    return [repr(block), shapes, list(block._collect_params_with_prefix()), str(block.state_info(7))]


def observe_cell(name):
    make, step = CELLS[name]
    with mx.name.NameManager():
        cell = make()
    cell.initialize()
    fill(cell)
    outputs, states = cell.unroll(3, noise(2, 3, *step), merge_outputs=True, valid_length=array([2, 3]))
    return [*described(cell), numbers(outputs, *states)]


def observe_layer(name):
    with mx.name.NameManager():
        layer = LAYERS[name]()
    before, x = described(layer), noise(2, 2, 3)
    layer.initialize()
    layer(x)
    fill(layer)
    outputs, states = layer(x, [noise(*info["shape"], seed=9) for info in layer.state_info(2)])
    return [*before, repr(layer), numbers(outputs, *states)]


def language_model():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(11, 4), rnn.LSTM(5, 2, bidirectional=True), gluon.nn.Dense(11, flatten=False))
    return net


def words():
    return array(np.random.RandomState(0).randint(0, 11, (7, 4)))


def train(hybridize):
    """Return a language model's losses in five steps, and the model."""
    net, text, losses = language_model(), words(), []
    net.initialize()
    net(text)
    fill(net, 0.7)
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1.0, "momentum": 0.9})
    for _ in range(5):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(text[:-1]), text[1:]).mean()
        loss.backward()
        trainer.step(1)
        losses.append(round(float(loss.asnumpy().sum()), 7))
    return losses, net


def record(folder):
    recorded = {f"cell {name}": observe_cell(name) for name in CELLS}
    recorded |= {f"layer {name}": observe_layer(name) for name in LAYERS}
    recorded["losses"], net = train(hybridize=True)
    recorded["scores"] = numbers(net(words())[-1])
    net.save_parameters(str(folder / "lstm.params"))
    lines = (f"{json.dumps(name)}: {json.dumps(value)}" for name, value in recorded.items())
    (folder / "recurrent.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    assert "gluonic" not in sys.modules, "run this with a real MXNet, outside the checkout"
    record(Path(__file__).with_name(f"mxnet-{mx.__version__}".replace("beta", "b")))
