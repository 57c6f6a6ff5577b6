"""Train a small ResNet in the style of MXNet 1.9.1, export it, and predict from the exported files."""

import tempfile

import numpy as np
from mxnet.gluon.model_zoo import vision

import mxnet as mx
from mxnet import autograd, gluon

mx.random.seed(0)
rng = np.random.default_rng(0)

# Noisy pictures of stripes, which run in one of four directions.
labels = rng.integers(4, size=768)
angle, phase = labels[:, None, None] * np.pi / 4, rng.uniform(0, 2 * np.pi, (768, 1, 1))
rows, columns = np.mgrid[:12, :12]
stripes = np.sin(rows * np.sin(angle) + columns * np.cos(angle) + phase)
pictures = mx.nd.array(stripes + rng.normal(size=stripes.shape)).expand_dims(1)
batches = gluon.data.DataLoader(gluon.data.ArrayDataset(pictures[:512], labels[:512]), batch_size=32, shuffle=True)

net = vision.ResNetV1(vision.BasicBlockV1, layers=[1, 1], channels=[8, 8, 16], classes=4, thumbnail=True)
net.initialize(mx.init.Xavier())
net.hybridize()
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.9})

for epoch in range(5):
    for x, y in batches:
        with autograd.record():
            loss = cross_entropy(net(x), y)
        loss.backward()
        trainer.step(len(y))
    print(f"Epoch {epoch}: loss {loss.mean().asscalar():.3f}")

with tempfile.TemporaryDirectory() as folder:
    net.export(f"{folder}/stripes")
    exported = gluon.SymbolBlock.imports(f"{folder}/stripes-symbol.json", "data", f"{folder}/stripes-0000.params")

accuracy = (exported(pictures[512:]).asnumpy().argmax(1) == labels[512:]).mean()
print(f"Accuracy of the exported model: {accuracy:.3f}")
assert accuracy > 0.9
