"""Train a small network with `Module`, save a checkpoint, and predict from it."""

import logging
import tempfile

import numpy as np

import mxnet as mx

logging.basicConfig(level=logging.INFO, format="%(message)s")
mx.random.seed(0)

# Points in a square, in three rings around its centre.
points = np.random.default_rng(0).uniform(-1, 1, (2500, 2))
rings = np.digitize(np.linalg.norm(points, axis=1), [0.6, 0.9])
train = mx.io.NDArrayIter(points[:2000], rings[:2000], batch_size=50, shuffle=True)
test = mx.io.NDArrayIter(points[2000:], rings[2000:], batch_size=50)

net = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=64, name="fc1")
net = mx.sym.Activation(net, act_type="relu")
net = mx.sym.FullyConnected(net, num_hidden=3, name="fc2")
net = mx.sym.SoftmaxOutput(net, name="softmax")

with tempfile.TemporaryDirectory() as folder:
    mx.mod.Module(net).fit(
        train,
        eval_data=test,
        initializer=mx.init.Xavier(),
        optimizer="adam",
        optimizer_params={"learning_rate": 0.02},
        epoch_end_callback=mx.callback.do_checkpoint(f"{folder}/rings", period=10),
        num_epoch=10,
    )
    loaded = mx.mod.Module.load(f"{folder}/rings", 10)

loaded.bind(test.provide_data, for_training=False)
accuracy = (loaded.predict(test).asnumpy().argmax(1) == rings[2000:]).mean()
print(f"Accuracy of the checkpoint: {accuracy:.3f}")
assert accuracy > 0.9
