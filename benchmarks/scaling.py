"""How costs grow with a size that should not matter, or should matter only in proportion. No peer takes part."""

import itertools
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1]))  # the checkout, unless gluonic is installed

import gluonic as mx
from gluonic import autograd, gluon, nd, sym

ROUNDS = 7


def embedding_step(rows: int) -> Callable[[], None]:
    """Return 50 training steps, each of which touches 1,000 rows of a table."""
    table = gluon.nn.Embedding(rows, 64, sparse_grad=True)
    table.initialize()
    trainer = gluon.Trainer(table.collect_params(), "sgd", {"learning_rate": 0.1, "momentum": 0.9})
    batches = [nd.shuffle(nd.arange(rows))[:1000].copy() for _ in range(50)]

    def steps() -> None:
        for batch in batches:
            with autograd.record():
                loss = table(batch).square().sum()
            loss.backward()
            trainer.step(1000)

    return steps


def bind_and_run(nodes: int) -> Callable[[], None]:
    """Return a bind, forward and backward of a chain of nodes."""
    graph = sym.var("x")
    for _ in range(nodes // 2):
        graph = sym.tanh(graph + 1)

    def run() -> None:
        executor = graph.simple_bind(mx.cpu(), x=(4, 4))
        executor.forward(is_train=True)
        executor.backward()

    return run


def new_shapes(count: int) -> Callable[[], None]:
    """Return calls of an operator on shapes that it has never seen."""
    sizes = iter(range(1, sys.maxsize))

    def calls() -> None:
        for _ in range(count):
            nd.relu(nd.empty((next(sizes), 3)))

    return calls


def resnet_call(batch: int, trains: bool) -> Callable[[int], None]:
    """Return a call of a hybridized ResNet-18 on pictures whose shape a number picks. All have nearly one area."""
    net = gluon.model_zoo.vision.resnet18_v1()
    net.initialize()
    net(nd.ones((1, 3, 32, 32))).wait_to_read()
    net.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 1e-6, "momentum": 0.9})

    def call(number: int) -> None:
        with autograd.record() if trains else autograd.pause():
            out = net(nd.ones((batch, 3, 217 + number, 231 - number)))
        if trains:
            out.backward()
            trainer.step(batch)

    return call


def report_new_sizes(batch: int, trains: bool) -> None:
    """Call the network twice on each size: the first time the size is new."""
    call, numbers = resnet_call(batch, trains), itertools.count(2)
    start = time.perf_counter()
    call(0)
    nd.waitall()
    first = 1000 * (time.perf_counter() - start)
    new, steady = medians(*[lambda: call(next(numbers) // 2)] * 2)
    print(
        f"ResNet-18, {'training' if trains else 'inference'} on {batch}: first call {first:.0f} ms; "
        f"steady {steady:.1f} ms; new size {new:.1f} ms, which loses {1 - steady / new:.0%}"
    )


def medians(*jobs: Callable[[], None]) -> list[float]:
    """Return each job's median in milliseconds. They take turns, and the first round warms up."""
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(ROUNDS + 1):
        for job, taken in zip(jobs, times, strict=True):
            start = time.perf_counter()
            job()
            nd.waitall()
            taken.append(1000 * (time.perf_counter() - start))
    return [statistics.median(taken[1:]) for taken in times]


def main() -> None:
    for make, small, large in ((embedding_step, 10_000, 1_000_000), (bind_and_run, 1000, 10_000)):
        first, second = medians(make(small), make(large))
        print(f"{make.__name__}: {first:.1f} ms at {small:,}; {second:.1f} ms at {large:,}; ratio {second / first:.2f}")
    print(f"new_shapes: {medians(new_shapes(1000))[0]:.0f} us a call")
    for batch, trains in ((1, False), (8, False), (8, True)):
        report_new_sizes(batch, trains)


if __name__ == "__main__":
    main()
