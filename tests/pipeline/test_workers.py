"""A DataLoader's workers, when they or their parent come to a bad end."""

import contextlib
import multiprocessing
import os
import select
import signal
import subprocess
import sys
import traceback
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import MXNetError, nd
from gluonic.gluon.data import DataLoader, SimpleDataset
from gluonic.gluon.data.vision import transforms

with_both = pytest.mark.parametrize("thread_pool", [False, True], ids=["processes", "threads"])


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def numbers(loader):
    return [number for batch in loader for number in batch.asnumpy().tolist()]


def faulty_loader(fault, **options):
    """Return a loader whose sixth sample calls `fault`, and a list to clear in order to mend it."""
    faults = [fault]
    dataset = SimpleDataset(range(16)).transform(lambda index: faults[0]() if faults and index == 5 else index)
    return DataLoader(dataset, 2, num_workers=2, **options), faults


@with_both
def test_a_workers_traceback_is_shown_and_the_loader_works_again(thread_pool):
    def read_the_label():
        raise KeyError("no label")

    loader, faults = faulty_loader(read_the_label, thread_pool=thread_pool)
    with pytest.raises(KeyError, match="no label") as caught:
        numbers(loader)
    assert "in read_the_label" in "".join(traceback.format_exception(caught.value))
    faults.clear()
    assert numbers(loader) == list(range(16))


def fail_oddly():
    raise Unpicklable(1, 2)


@pytest.mark.parametrize(
    ("fault", "words"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "died"), (sys.exit, "died"), (fail_oddly, "Unpicklable: 1 and 2")],
    ids=["killed", "exit", "unpicklable"],
)
def test_the_loader_works_again_after_a_worker_is_lost(fault, words):
    loader, faults = faulty_loader(fault)
    with pytest.raises(MXNetError, match=words):
        numbers(loader)
    assert not multiprocessing.active_children()
    faults.clear()
    assert numbers(loader) == list(range(16))


@with_both
def test_workers_augment_differently_and_a_seed_repeats_them(thread_pool, pictures):
    dataset = SimpleDataset([nd.array(pictures[0])] * 4).transform(transforms.RandomBrightness(0.5))
    loader, passes = DataLoader(dataset, 1, num_workers=2, thread_pool=thread_pool), []
    for _ in range(2):
        mx.random.seed(1)
        passes.append([batch.asnumpy().tobytes() for _ in range(2) for batch in loader])
    assert passes[0] == passes[1] and len(set(passes[0])) == 8


@pytest.mark.parametrize("prefetch", [0, 1, 5])
def test_batches_in_shared_memory_stay_whole_and_in_order(prefetch):
    dataset = SimpleDataset(range(24)).transform(lambda n: (nd.full(9000, n), np.full((3, 3000), -n, np.int16)))
    loader = DataLoader(dataset, 2, num_workers=2, prefetch=prefetch)
    for number, pair in enumerate(list(zip(loader, loader, strict=True))):
        for first, second in pair:
            assert ([2 * number, 2 * number + 1] == first.asnumpy().T).all()
            assert ([-2 * number, -2 * number - 1] == second.asnumpy().T).all() and second.dtype == np.int16


ENDLESS = """
import signal, time, gluonic as mx
signal.signal(signal.SIGINT, signal.default_int_handler)
dataset = mx.gluon.data.SimpleDataset(range(9)).transform(lambda n: time.sleep(600) if n else mx.nd.ones(99999))
for batch in mx.gluon.data.DataLoader(dataset, 1, num_workers=2):
    print("running", flush=True)
"""


@pytest.mark.parametrize("ending", ["Ctrl-C", "SIGKILL"])
def test_no_worker_or_shared_memory_outlives_the_parent(tmp_path, ending):
    environment = {**os.environ, "PYTHONPATH": str(Path(mx.__file__).parents[1]), "TMPDIR": str(tmp_path)}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", ENDLESS], env=environment, start_new_session=True, **pipes) as parent:
        try:
            assert select.select([parent.stdout], [], [], 120)[0] and parent.stdout.readline() == b"running\n"
            if sys.platform == "linux":  # memory without a name goes with the last process that holds it
                held = [os.readlink(path) for path in Path(f"/proc/{parent.pid}/fd").iterdir()]
                place = "/memfd:gluonic" if hasattr(os, "memfd_create") else str(tmp_path)  # conda's Python has none
                assert any(name.startswith(place) and name.endswith("(deleted)") for name in held)
                assert not any("/dev/shm" in name for name in held)
            os.killpg(parent.pid, signal.SIGINT) if ending == "Ctrl-C" else parent.kill()
            _, errors = parent.communicate(timeout=60)  # the pipes close only once the workers have gone too
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(parent.pid, signal.SIGKILL)
    assert errors.count(b"Traceback") == errors.count(b"KeyboardInterrupt") == (ending == "Ctrl-C")
    assert not list(tmp_path.iterdir())
