"""An ordinary Gluon program: train a small convolutional network, export it, and load it again."""

import contextlib
import time
from pathlib import Path

import numpy as np
from tqdm import tqdm

from gluonic import amp, autograd, gluon, initializer, lr_scheduler, metric, random
from gluonic import horovod as hvd
from gluonic import ndarray as nd
from gluonic.base import MXNetError
from gluonic.contrib.quantization import quantize_net
from gluonic.demo._idx import Examples
from gluonic.gluon import nn
from gluonic.gluon.data import ArrayDataset, DataLoader

LEARNING_RATE = 0.002
CALIBRATION_IMAGES = 256


def build_network(classes: int) -> nn.HybridSequential:
    net = nn.HybridSequential()
    for channels in (32, 64):
        net.add(
            nn.Conv2D(channels, kernel_size=3, padding=1, use_bias=False),
            nn.BatchNorm(),
            nn.Activation("relu"),
            nn.MaxPool2D(pool_size=2),
        )
    net.add(nn.Dense(128, activation="relu"), nn.Dense(classes))
    return net


def to_input(images: nd.NDArray) -> nd.NDArray:
    """Scale a batch of bytes to [0, 1]. Doing so batch by batch keeps the data set at a quarter of the size."""
    return images.astype("float32") / 255


def train(net: gluon.HybridBlock, batches: DataLoader, epochs: int, half: str | None) -> None:
    updates = epochs * len(batches)
    schedule = lr_scheduler.CosineScheduler(updates, base_lr=LEARNING_RATE, warmup_steps=updates // 10)
    hvd.broadcast_parameters(net.collect_params())
    trainer = hvd.DistributedTrainer(
        net.collect_params(), "adam", {"learning_rate": LEARNING_RATE, "lr_scheduler": schedule}
    )
    if half:
        amp.init_trainer(trainer)
    cross_entropy = gluon.loss.SoftmaxCrossEntropyLoss()
    cross_entropy.hybridize()
    is_quiet = hvd.rank() > 0 or None  # None shows progress only on a terminal
    for epoch in range(1, epochs + 1):
        total_loss, seen = nd.zeros(1), 0
        for images, labels in tqdm(
            batches, desc=f"epoch {epoch}/{epochs}", unit="batch", leave=False, disable=is_quiet
        ):
            inputs = to_input(images)
            with autograd.record():
                loss = cross_entropy(net(inputs), labels)
            with amp.scale_loss(loss, trainer) if half else contextlib.nullcontext(loss) as scaled:
                scaled.backward()
            trainer.step(len(labels))
            total_loss += loss.detach().sum()  # read only after the epoch, so that Python never waits for the engine
            seen += len(labels)
        mean_loss = hvd.allreduce(total_loss / seen).asscalar()
        if hvd.rank() == 0:
            print(f"epoch {epoch}/{epochs}: loss {mean_loss:.4f}", flush=True)


def predict(net: gluon.HybridBlock, batches: DataLoader) -> np.ndarray:
    return np.concatenate([net(to_input(images)).asnumpy() for images, _ in batches])


def accuracy(examples: Examples, scores: np.ndarray) -> float:
    measure = metric.Accuracy()
    measure.update(examples.labels, scores)
    return measure.get()[1]


def model_files(prefix: Path) -> tuple[Path, Path]:
    """The graph and the parameters that `export` writes."""
    return Path(f"{prefix}-symbol.json"), Path(f"{prefix}-0000.params")


def run(
    training: Examples,
    test: Examples,
    prefix: Path,
    *,
    epochs: int,
    batch_size: int,
    seed: int,
    half: str | None = None,
    quantizes: bool = False,
) -> None:
    """Train, on all ranks. Then on the first, test, export to the files that start with `prefix`, and check those."""
    random.seed(seed)
    net = build_network(classes=int(max(training.labels.max(), test.labels.max())) + 1)
    net.initialize(initializer.Xavier())
    net.hybridize()

    ranks = hvd.size()
    if min(batch_size, len(training.labels)) < ranks:
        raise MXNetError(f"{ranks} ranks cannot share a smaller batch: give a larger --batch-size, or fewer ranks.")
    shard = ArrayDataset(*training).take(len(training.labels) // ranks * ranks).shard(ranks, hvd.rank())
    start = time.perf_counter()
    with amp.autocast(half) if half else contextlib.nullcontext():
        train(net, DataLoader(shard, batch_size // ranks, shuffle=True), epochs, half)
    seconds = time.perf_counter() - start
    if hvd.rank() > 0:
        return
    where = f" on {ranks} ranks" if ranks > 1 else ""
    print(f"trained in {seconds:.1f} s{where}: {epochs * len(training.labels) / seconds:,.0f} images per second")

    test_batches = DataLoader(ArrayDataset(*test), batch_size)
    scores = predict(net, test_batches)
    print(f"test accuracy: {accuracy(test, scores):.2%}")

    net.export(str(prefix))
    graph, parameters = map(str, model_files(prefix))
    reloaded = gluon.SymbolBlock.imports(graph, ["data"], parameters)
    difference = np.abs(predict(reloaded, test_batches) - scores).max()
    if not difference <= 1e-4:
        raise MXNetError(f"The exported model's scores differ from the trained one's by up to {difference:g}.")
    print(f"exported and reloaded: the same predictions on all {len(scores):,} test images")
    if quantizes:
        samples = [to_input(nd.array(training.images[:CALIBRATION_IMAGES]))]
        quantized = quantize_net(reloaded, calib_data=samples, calib_mode="entropy")
        print(f"in 8-bit integers: {accuracy(test, predict(quantized, test_batches)):.2%}")
