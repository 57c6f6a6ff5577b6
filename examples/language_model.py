"""Train an LSTM to predict the next character, carrying its states from batch to batch, and let it write."""

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon, nd

mx.random.seed(0)
BATCH, STEPS = 16, 25

numbers = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]
text = "".join(f"after {numbers[n]} comes {numbers[n + 1]}. " for n in np.random.default_rng(0).integers(9, size=400))
alphabet = sorted(set(text))
codes = nd.array([alphabet.index(letter) for letter in text])
streams = codes[: len(codes) // BATCH * BATCH].reshape(BATCH, -1).T  # (time, batch): each column reads on in the text


class LanguageModel(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embedding = gluon.nn.Embedding(len(alphabet), 16)
        self.lstm = gluon.rnn.LSTM(64)
        self.scores = gluon.nn.Dense(len(alphabet), flatten=False)

    def hybrid_forward(self, F, letters, states):
        outputs, states = self.lstm(self.embedding(letters), states)
        return self.scores(outputs), states


net = LanguageModel()
net.initialize(mx.init.Xavier())
net.hybridize()
cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.02})

for epoch in range(12):
    states, losses = net.lstm.begin_state(BATCH), []
    for start in range(0, len(streams) - STEPS, STEPS):
        states = [state.detach() for state in states]  # gradients stop at the batch's first step
        with autograd.record():
            scores, states = net(streams[start : start + STEPS], states)
            loss = cross_entropy(scores, streams[start + 1 : start + STEPS + 1]).mean()
        loss.backward()
        gluon.utils.clip_global_norm([parameter.grad() for parameter in net.collect_params().values()], 1.0)
        trainer.step(1)
        losses.append(loss.asscalar())
    print(f"Epoch {epoch + 1}: perplexity {np.exp(np.mean(losses)):.2f}")

written, states = "after two comes three. after six", net.lstm.begin_state(1)
for position in range(len(written) + 12):
    scores, states = net(nd.array([[alphabet.index(written[position])]]), states)
    if position == len(written) - 1:
        written += alphabet[int(scores.argmax(2).asscalar())]
print(written)
assert written.endswith("after six comes seven.")
