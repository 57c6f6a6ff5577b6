"""Programs that put the engine under load. `test_load.py` runs each in a process of its own."""

import concurrent.futures
import faulthandler
import gc
import multiprocessing
import os
import random
import resource
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import numpy as np
import numpy.testing  # old NumPy loads it on first use, which may be when memory is short
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic.gluon import nn

MEGABYTE = 1 << 20


def memory():
    """Return the bytes that the process has mapped, and those that are resident."""
    return [int(pages) * resource.getpagesize() for pages in Path("/proc/self/statm").read_text().split()[:2]]


def network(hybridized=True):
    """A stack whose shapes are deferred, and whose weights are the same every time."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.GlobalAvgPool2D(), nn.Dense(3))
    net.initialize(mx.init.Constant(0.25))
    net.hybridize(hybridized)
    return net


def images(count, side=6):
    return nd.arange(count * 2 * side * side).reshape(count, 2, side, side).sin()


def random_view(rng, array, twin):
    """Return one view of an array and of its NumPy twin."""
    start = rng.randrange(len(twin))
    rows = slice(start, rng.randint(start + 1, len(twin)))
    view = rng.choice([lambda x: x, lambda x: x[rows], lambda x: x.reshape(-1), lambda x: x[start : start + 1]])
    viewed = view(array.as_nd_ndarray())
    return rng.choice([viewed, viewed.detach(), viewed.as_np_ndarray()]), view(twin)


def aliased_views(rng, scale):
    """Tiny jobs run at the call and large ones are queued, so both sizes meet on the same memory."""

    def fresh():
        twin = np.random.randint(100, size=rng.choice([(2, 3, 2, 2), (4, 2, 3, 1), (3, 40, 20, 16)])).astype("f4")
        is_channels_last = rng.random() < 0.5
        array = nd.array(np.moveaxis(twin, 1, -1)).transpose((0, 3, 1, 2)) if is_channels_last else nd.array(twin)
        return array, twin

    def run_of(size, array, twin):
        start = rng.randint(0, twin.size - size)
        return [x.reshape(-1)[start : start + size] for x in (array.as_nd_ndarray(), twin)]

    for _ in range(3 * scale):
        pairs, readings = [fresh() for _ in range(4)], []
        for _ in range(120):
            (a, a_twin), (b, b_twin) = (random_view(rng, *rng.choice(pairs)) for _ in range(2))
            if a.shape != b.shape:
                size = min(a.size, b.size, rng.choice([1, 5, 12_000]))
                (a, a_twin), (b, b_twin) = run_of(size, a, a_twin), run_of(size, b, b_twin)
            row, number = rng.randrange(len(a)), rng.randrange(100)
            match rng.randrange(10):
                case 0:
                    a += b
                    a %= 101
                    a_twin[...] = (a_twin + b_twin) % 101
                case 1:
                    a[:], a_twin[:] = b, b_twin.copy()
                case 2:
                    a[::-1], a_twin[::-1] = b, b_twin.copy()
                case 3:
                    a[::2] = a_twin[::2] = number
                case 4:
                    a[[row]], a_twin[[row]] = b[:1], b_twin[:1].copy()
                case 5:
                    nd.broadcast_maximum(nd.flip(a, 0), b, out=a)
                    a_twin[...] = np.maximum(a_twin[::-1], b_twin)
                case 6:
                    a[:] = a_twin[:] = np.random.randint(100, size=a.shape)
                case 7:
                    pairs[rng.randrange(len(pairs))] = rng.choice(
                        [fresh(), (a, a_twin), (abs(a - b), abs(a_twin - b_twin))]
                    )
                case 8:
                    readings.append((a - b, a_twin - b_twin))
                case 9:
                    np.testing.assert_array_equal(a.asnumpy(), a_twin)
        for array, twin in readings + pairs:
            np.testing.assert_array_equal(array.asnumpy(), twin)


def prediction_and_gradient(net, count):
    x = images(count)
    x.attach_grad()
    with autograd.record(train_mode=False):
        y = net(x)
    return [result.asnumpy() for result in (net(x), y, autograd.grad(y, [x])[0])]


def threads_on_one_block(rng, scale):
    alone = network()
    expected = {count: prediction_and_gradient(alone, count) for count in range(1, 5)}
    sys.setswitchinterval(1e-5)
    for _ in range(scale):
        net, start = network(), threading.Barrier(8)

        def work(counts, net=net, start=start):
            start.wait()
            for count in counts:
                np.testing.assert_equal(prediction_and_gradient(net, count), expected[count])

        with concurrent.futures.ThreadPoolExecutor(8) as threads:
            list(threads.map(work, [rng.choices(list(expected), k=20) for _ in range(8)]))


def check_in_child(net, array, expected):
    faulthandler.dump_traceback_later(60, exit=True)
    assert gc.isenabled()
    np.testing.assert_array_equal(net(images(2)).asnumpy(), expected)
    assert nd.dot(array, array).mean().item() == len(array)


def fork_and_spawn(rng, scale):
    """Other threads are in the middle of queueing, tracing and compiling what the child goes on with."""
    warnings.filterwarnings("ignore", "This process .* is multi-threaded")
    expected, is_over = network()(images(2)).asnumpy(), threading.Event()
    shared = {"net": network(), "array": nd.ones((200, 200))}

    def compute():
        while not is_over.is_set():
            shared["array"] = nd.dot(shared["array"], shared["array"]) / 200
            time.sleep(1e-3)

    def make_first_calls():
        while not is_over.is_set():
            net = shared["net"] = network()
            net(images(2))

    sys.setswitchinterval(1e-4)
    with concurrent.futures.ThreadPoolExecutor(2) as threads:
        running = [threads.submit(compute), threads.submit(make_first_calls)]
        try:
            for method in (["fork"] * 8 + ["spawn"]) * scale:
                time.sleep(rng.uniform(0, 0.01))
                net = shared["net"] if method == "fork" else network()  # what is pickled must hold still
                child = multiprocessing.get_context(method).Process(
                    target=check_in_child, args=(net, shared["array"], expected)
                )
                child.start()
                child.join()
                assert child.exitcode == 0, method
        finally:
            is_over.set()
        for thread in running:
            thread.result()


def long_job():
    """Queue one job of many seconds."""
    x = nd.ones((1, 1, 2000, 2000), dtype="float64")
    return nd.Convolution(x, nd.ones((1, 1, 300, 300), dtype="float64"), kernel=(300, 300), num_filter=1)


def ctrl_c_in_a_wait(rng, scale):
    """The first interrupt finds a job of many seconds running, and the others find it still there."""

    def flood():
        x = nd.ones((100, 100))
        while True:
            x = nd.dot(x, x)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # which a process started in the background lacks
    for wait in (lambda: long_job().asnumpy(), nd.waitall, lambda: nd.ones(100_000).wait_to_read(), flood):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        began = time.monotonic()
        with pytest.raises(KeyboardInterrupt):
            wait()
        assert time.monotonic() - began < 2.2


def ctrl_c_at_any_moment(rng, scale):
    """As at a prompt, the program goes on afterwards, with the same block."""
    expected = network()(images(2)).asnumpy()
    prediction_and_gradient(network(), 1)  # Python cannot resume an import
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    for _ in range(40 * scale):
        net = network()
        try:
            signal.setitimer(signal.ITIMER_REAL, rng.uniform(1e-5, 0.008))
            net(images(2)), net(images(3)).wait_to_read()
            signal.setitimer(signal.ITIMER_REAL, 0)
        except KeyboardInterrupt:
            pass
        np.testing.assert_array_equal(net(images(2)).asnumpy(), expected)


def exit_with_work_in_flight(rng, scale):
    """Threads are still queueing work, on pooled and on borrowed memory, while the interpreter is torn down."""
    net, borrowed = network(), nd.from_numpy(np.ones((300, 300), "f4"))

    def forever(work):
        while True:
            work()

    for work in (lambda: net(images(8, 32)), lambda: nd.dot(borrowed, borrowed), lambda: images(50).asnumpy()):
        work()
        threading.Thread(target=forever, args=(work,), daemon=True).start()
    time.sleep(rng.uniform(0, 0.05))
    threading.Thread(target=long_job, daemon=True).start()
    time.sleep(rng.uniform(0, 0.05))


def failed_allocations(rng, scale):
    """Results, temporaries, gradients and host data meet the limit in turn, and each time the program goes on."""
    net, small = network(), nd.ones((3, 3))
    expected = prediction_and_gradient(net, 2)
    column, row = nd.ones((20_000, 1)), nd.ones((1, 20_000))
    weights = nd.ones((40, MEGABYTE))
    weights.attach_grad()
    with autograd.record():
        total = weights.sum()
    resource.setrlimit(resource.RLIMIT_AS, (memory()[0] + 128 * MEGABYTE, resource.RLIM_INFINITY))
    through_a_square = nn.HybridLambda(lambda F, x, y: F.softmax(F.dot(x, y)).sum())
    through_a_square.hybridize()
    attempts = [
        lambda: nd.zeros(2**45),
        lambda: nd.dot(column, row),
        lambda: through_a_square(column, row),
        lambda: net(images(1, 2500)),
        lambda: autograd.grad(total, [weights], retain_graph=True),
        lambda: nd.array(np.broadcast_to(np.float32(1), 2**30)),
        lambda: weights.asnumpy(),
        lambda: [nd.ones(rng.randrange(MEGABYTE)) for _ in range(10_000)],
    ]
    for attempt in rng.sample(attempts * scale, len(attempts) * scale):
        with pytest.raises(MemoryError):
            attempt()
        nd.waitall()
        assert nd.dot(small, small).sum().item() == 27
        np.testing.assert_equal(prediction_and_gradient(net, 2), expected)


def assert_flat(step, warm_up, count, megabytes):
    for number in range(warm_up):
        step(number)
    before = peak = memory()[1]
    for number in range(warm_up, warm_up + count):
        step(number)
        peak = peak if number % 50 else max(peak, memory()[1])
    assert peak - before < megabytes * MEGABYTE, f"{peak - before:,} bytes more after {count} steps"


def memory_over_many_steps(rng, scale):
    """Two networks take 10,000 steps each, and nothing waits for them. 100 bytes lost in a step would show."""
    x, labels, loss = images(2, 3), nd.array([0, 2]), gluon.loss.SoftmaxCrossEntropyLoss()
    for net in network(), network(hybridized=False):
        trainer = gluon.Trainer(net.collect_params(), "adam")

        def step(number, net=net, trainer=trainer):
            with autograd.record():
                losses = loss(net(x + number % 7), labels)
            losses.backward()
            trainer.set_learning_rate(1 / (1000 + number))
            trainer.step(2)

        assert_flat(step, 500, 10_000 * scale, 1)


def memory_over_many_shapes(rng, scale):
    """By the end of the warm-up, each cache of plans is full."""
    block = nn.HybridLambda(lambda F, x: F.relu(x) * 2)
    block.hybridize()

    def step(number):
        x = nd.ones((1 + number % 90, 1 + number // 90))
        assert block(x).shape == x.shape

    assert_flat(step, 700, 2000 * scale, 8)


def memory_without_a_wait(rng, scale):
    """Arrays of some 4 MB, each of a size that the last was not, stream in from the host and from operators."""
    host, total = np.ones(1_200_000, "f4"), nd.zeros(1)

    def step(number):
        x = nd.array(host[: 400_000 + 100_000 * rng.randrange(9)])
        total[:] += ((x + x) / 2).max()

    assert_flat(step, 30, 300 * scale, 128)
    assert total.item() == 30 + 300 * scale


def long_tape(rng, scale):
    """50,000 operators, differentiated twice and then freed, on a thread with a small stack."""

    def differentiate():
        x = nd.array([0.5], dtype="float64")
        x.attach_grad()
        with autograd.record():
            y = x
            for _ in range(25_000):
                y = y * 1.0001 + x * x
            (slope,) = autograd.grad(y, [x], create_graph=True)
        slope.backward()
        return slope.item(), x.grad.item()

    threading.stack_size(MEGABYTE)
    with concurrent.futures.ThreadPoolExecutor(1) as thread:
        slope, curvature = thread.submit(differentiate).result()
    series = (1.0001**25_000 - 1) / 0.0001
    assert (slope, curvature) == pytest.approx((1.0001**25_000 + series, 2 * series), rel=1e-9)


def arrays_past_int32(rng, scale):
    """Each family of kernels finds the one odd element, which lies beyond the reach of a 32-bit index."""
    resource.setrlimit(resource.RLIMIT_AS, (memory()[0] + 13 * 2**30, resource.RLIM_INFINITY))
    rows, columns = 2**16 + 1, 2**15
    size = rows * columns
    x = mx.np.zeros((rows, columns), dtype="int8")
    x[-1, -2] = 5
    x += 1
    flat, last = x.as_nd_ndarray().reshape(-1).as_np_ndarray(), mx.np.array([size - 2, 0], dtype="int64")
    assert x[-1, -3:].tolist() == x.T[-3:, -1].tolist() == flat[::-1][:3].tolist() == [1, 6, 1]
    assert flat[last].tolist() == mx.np.take(flat, last).tolist() == [6, 1]
    assert mx.np.concatenate([flat, flat[:3]])[-5].item() == mx.np.pad(x, 1)[-2, -3].item() == 6
    assert mx.npx.pick(x, mx.np.full(rows, columns - 2, dtype="int32"))[-1].item() == flat.asnumpy()[-2] == 6
    flat[last] = mx.np.array([3, 1], dtype="int8")
    x = x.astype("float32")  # which reductions need not widen
    del flat
    assert x.argmax().item() == size - 2
    assert x.max().item() == x.max(axis=0)[-2].item() == x.max(axis=1)[-1].item() == 3
    assert x.sum(axis=1)[-1].item() == (x @ mx.np.ones((columns, 2)))[-1, 1].item() == columns + 2
    assert mx.npx.pooling(x[None, None], kernel=(1, 2), stride=(rows - 1, 2))[0, 0, -1, -1].item() == 3


def run(name, seed, scale):
    faulthandler.enable()
    np.random.seed(seed)
    globals()[name](random.Random(seed), scale)
    print("passed")
