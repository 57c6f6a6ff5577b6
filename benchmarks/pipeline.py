"""Time the input pipeline on gluonic and on its peers, in turns, on the same JPEGs, in images a second.

    python benchmarks/pipeline.py --peer mxnet=~/mxnet/bin/python --peer torch=~/torch/bin/python

PyTorch needs torchvision. Each contender is a process of its own, which warms up and then times a pass in each round.
"""

import argparse
import contextlib
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from subprocess import PIPE
from typing import Any

import numpy as np

BATCH, SIDE, WORKERS = 32, 224, 2
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
WORKLOADS = {  # each decodes, crops at random, flips and normalizes
    "record_iter": "mxnet",
    "record_iter_resized": "mxnet",  # with the random resized crop of ImageNet's training
    "loader": "torch",
    "loader_resized": "torch",
}


def write_images(folder: Path, count: int) -> None:
    """Write pictures of ImageNet's usual size, 500 by 375, with a photograph's spectrum and so about its bytes."""
    from PIL import Image

    from gluonic.__main__ import main as command

    generator = np.random.default_rng(0)
    frequencies = np.hypot(np.fft.fftfreq(375)[:, None], np.fft.rfftfreq(500)) + 0.004
    pictures = []
    for _ in range(16):
        light, *tints = np.fft.irfft2(np.fft.rfft2(generator.normal(size=(4, 375, 500))) / frequencies**1.1)
        pixels = (light + 0.3 * np.array(tints)).transpose(1, 2, 0)
        pictures.append(Image.fromarray(np.clip(120 + 55 * pixels / pixels.std(), 0, 255).astype(np.uint8)))
    for number in range(count):
        path = folder / "images" / str(number % 4) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        pictures[number % 16].save(path, quality=90)
    for options in (["--list", "--recursive"], ["--pass-through"]):
        command(["im2rec", str(folder / "packed"), str(folder / "images"), *options])


def record_iter(mx: Any, is_resized: bool) -> Callable[[], int]:
    levels = {
        f"{kind}_{c}": 255 * x for kind, xs in (("mean", MEAN), ("std", STD)) for c, x in zip("rgb", xs, strict=True)
    }
    resized = {
        "random_resized_crop": True,
        "min_random_area": 0.08,
        "min_aspect_ratio": 3 / 4,
        "max_aspect_ratio": 4 / 3,
    }
    iterator = mx.io.ImageRecordIter(
        path_imgrec="packed.rec",
        path_imgidx="packed.idx",
        data_shape=(3, SIDE, SIDE),
        batch_size=BATCH,
        shuffle=True,
        rand_mirror=True,
        preprocess_threads=WORKERS,
        **levels,
        **(resized if is_resized else {"rand_crop": True}),
    )

    def one_pass() -> int:
        iterator.reset()
        return sum(batch.data[0].wait_to_read() or BATCH for batch in iterator)

    return one_pass


def gluon_loader(mx: Any, is_resized: bool) -> Callable[[], int]:
    vision = mx.gluon.data.vision
    t = vision.transforms
    crop = (t.RandomResizedCrop if is_resized else t.RandomCrop)(SIDE)
    steps = t.Compose([crop, t.RandomFlipLeftRight(), t.ToTensor(), t.Normalize(MEAN, STD)])
    dataset = vision.ImageFolderDataset("images").transform_first(steps)
    loader = mx.gluon.data.DataLoader(dataset, BATCH, shuffle=True, num_workers=WORKERS)
    return lambda: sum(data.wait_to_read() or len(data) for data, _ in loader)


def torch_loader(is_resized: bool) -> Callable[[], int]:
    import torch
    from torchvision import datasets
    from torchvision import transforms as t

    crop = (t.RandomResizedCrop if is_resized else t.RandomCrop)(SIDE)
    steps = t.Compose([crop, t.RandomHorizontalFlip(), t.ToTensor(), t.Normalize(MEAN, STD)])
    dataset = datasets.ImageFolder("images", steps)
    loader = torch.utils.data.DataLoader(dataset, BATCH, shuffle=True, num_workers=WORKERS, persistent_workers=True)
    return lambda: sum(len(data) for data, _ in loader)


def serve(library: str, workload: str) -> None:
    """Time a pass for each line that comes in."""
    is_resized = workload.endswith("resized")
    if library == "torch":
        one_pass = torch_loader(is_resized)
    else:
        mx = __import__(library)
        assert library == "gluonic" or "gluonic" not in sys.modules, "this Python's mxnet is gluonic"
        one_pass = (record_iter if workload.startswith("record_iter") else gluon_loader)(mx, is_resized)
    for _ in sys.stdin:
        start = time.perf_counter()
        print(one_pass() / (time.perf_counter() - start), flush=True)


def started(python: str, library: str, image_library: str, workload: str, folder: str) -> subprocess.Popen[str]:
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH" or library == "gluonic"}
    environment["GLUONIC_IMAGE_LIBRARY"] = image_library
    command = [python, Path(__file__).resolve(), workload, "--serve", library]
    return subprocess.Popen(command, cwd=folder, env=environment, text=True, stdin=PIPE, stdout=PIPE)


def rate_of(process: Any) -> float:
    print(file=process.stdin, flush=True)
    return float(process.stdout.readline() or sys.exit(f"{process.args} failed."))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("workloads", nargs="*", default=list(WORKLOADS), help=", ".join(WORKLOADS))
    parser.add_argument("--peer", action="append", default=[], metavar="NAME=PYTHON")
    parser.add_argument("--images", type=int, default=768)
    parser.add_argument("--rounds", type=int, default=7)
    parser.add_argument("--serve", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.workloads) - WORKLOADS.keys():
        parser.error(f"there is no workload {min(unknown)}")
    if options.serve:
        serve(options.serve, *options.workloads)
        return
    peers = dict(peer.split("=", 1) for peer in options.peer)
    with tempfile.TemporaryDirectory() as name:
        write_images(Path(name), options.images)
        for workload in options.workloads:
            contenders = {f"gluonic, {each}": (sys.executable, "gluonic", each) for each in ("opencv", "pillow")}
            if (peer := WORKLOADS[workload]) in peers:
                contenders[peer] = os.path.expanduser(peers[peer]), peer, "auto"
            with contextlib.ExitStack() as stack:
                processes = [stack.enter_context(started(*each, workload, name)) for each in contenders.values()]
                _warm_up, *rounds = ([rate_of(process) for process in processes] for _ in range(1 + options.rounds))
            print(f"\n{workload}")
            for label, each in zip(contenders, zip(*rounds, strict=True), strict=True):
                print(f"  {label:18}{statistics.median(each):6.0f} images/s  ({min(each):.0f} to {max(each):.0f})")


if __name__ == "__main__":
    main()
