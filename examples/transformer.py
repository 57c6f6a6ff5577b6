"""Train a transformer encoder, written in the style of MXNet 2.0, to sort digits."""

from mxnet.gluon import nn

import mxnet as mx
from mxnet import autograd, gluon, np, npx

npx.set_np()
mx.random.seed(0)
DIGITS, LENGTH, WIDTH, HEADS = 10, 6, 32, 4


class Layer(nn.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        self.norm = nn.LayerNorm()
        self.query, self.key, self.value, self.mix = (nn.Dense(WIDTH, flatten=False) for _ in range(4))
        self.mlp = nn.HybridSequential()
        self.mlp.add(nn.LayerNorm(), nn.Dense(2 * WIDTH, flatten=False), nn.GELU(), nn.Dense(WIDTH, flatten=False))

    def forward(self, x: np.ndarray) -> np.ndarray:
        normal = self.norm(x)
        query, key, value = (
            project(normal).reshape(-1, LENGTH, HEADS, WIDTH // HEADS).swapaxes(1, 2)
            for project in (self.query, self.key, self.value)
        )
        attention = npx.softmax(np.matmul(query, key.swapaxes(2, 3)) / (WIDTH // HEADS) ** 0.5)
        x = x + self.mix(np.matmul(attention, value).swapaxes(1, 2).reshape(-1, LENGTH, WIDTH))
        return x + self.mlp(x)


class Sorter(nn.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        self.embedding = nn.Embedding(DIGITS, WIDTH)
        self.positions = gluon.Parameter("positions", shape=(LENGTH, WIDTH))
        self.layers = nn.HybridSequential()
        self.layers.add(Layer(), Layer(), nn.LayerNorm(), nn.Dense(DIGITS, flatten=False))

    def forward(self, digits: np.ndarray) -> np.ndarray:
        return self.layers(self.embedding(digits) + self.positions.data())


net = Sorter()
net.initialize(mx.init.Xavier())
net.hybridize()
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.005})

for step in range(250):
    digits = np.random.randint(DIGITS, size=(32, LENGTH))
    with autograd.record():
        loss = cross_entropy(net(digits), np.sort(digits))
    loss.backward()
    trainer.step(len(digits))
    if step % 50 == 0:
        print(f"Step {step}: loss {loss.mean().item():.3f}")

digits = np.random.randint(DIGITS, size=(256, LENGTH))
guesses = net(digits).argmax(axis=-1)
accuracy = (guesses.asnumpy() == np.sort(digits).asnumpy()).mean()
print(f"{digits[0]} -> {guesses[0]}. Accuracy: {accuracy:.3f}")
assert accuracy > 0.9
