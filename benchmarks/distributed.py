"""Time `resnet18_train` on one rank and on several, each of one thread, beside PyTorch's DistributedDataParallel.

python benchmarks/distributed.py --torch ~/torch/bin/python
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import workloads as spec

MODEL = spec.MODELS["resnet18_train"]
WARM_UP_STEPS, STEPS = 2, 8


def on_gluonic() -> spec.Job:
    sys.path.append(str(Path(__file__).resolve().parents[1]))  # the checkout, unless gluonic is installed
    import on_gluon

    import gluonic.horovod as hvd

    hvd.init()
    return on_gluon.prepare("resnet18_train", "gluonic", hvd.DistributedTrainer)


def on_pytorch() -> spec.Job:
    import on_torch
    import torch

    rank, size = (int(os.environ[name]) for name in ("PMI_RANK", "PMI_SIZE"))
    torch.distributed.init_process_group("gloo", f"file://{Path('meeting').resolve()}", rank=rank, world_size=size)
    return on_torch.prepare_on_any_device("resnet18_train", "torch", torch.nn.parallel.DistributedDataParallel)


def work(library: str) -> None:
    step, wait = on_gluonic() if library == "gluonic" else on_pytorch()
    for count in (WARM_UP_STEPS, STEPS):
        start = time.perf_counter()
        for _ in range(count):
            step()
        wait()
    Path(f"seconds-{os.getpid()}").write_text(str((time.perf_counter() - start) / STEPS))


def seconds_per_step(library: str, python: str, ranks: int) -> float:
    mpiexec = shutil.which("mpiexec", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    if mpiexec is None:
        sys.exit("There is no mpiexec: install gluonic with its `mpi` extra.")
    with tempfile.TemporaryDirectory() as folder:
        command = [mpiexec, "-n", str(ranks), python, str(Path(__file__).resolve()), "--work", library]
        variables = {"OMP_NUM_THREADS": "1", "GLOO_SOCKET_IFNAME": "lo"}
        subprocess.run(command, cwd=folder, env=os.environ | variables, check=True)
        return max(float(path.read_text()) for path in Path(folder).glob("seconds-*"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--torch", metavar="PYTHON", type=os.path.expanduser, help="one that has PyTorch")
    parser.add_argument("--ranks", type=int, default=2, help="default: %(default)s")
    parser.add_argument("--rounds", type=int, default=3, help="default: %(default)s")
    parser.add_argument("--work", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.work:
        return work(options.work)
    pythons = {"gluonic": sys.executable} | ({"torch": options.torch} if options.torch else {})
    times: dict[tuple[str, int], list[float]] = {(name, ranks): [] for name in pythons for ranks in (1, options.ranks)}
    for _ in range(options.rounds):
        for (library, ranks), taken in times.items():
            taken.append(seconds_per_step(library, pythons[library], ranks))
    for library in pythons:
        one, many = (statistics.median(times[library, ranks]) for ranks in (1, options.ranks))
        rate = options.ranks * MODEL.input_shape[0] / many
        print(
            f"{library}: {1000 * one:.0f} ms a step on 1 rank, {1000 * many:.0f} ms on {options.ranks}; "
            f"{rate:.1f} pictures a second, which is {one / many:.0%} of {options.ranks} times one rank's"
        )


if __name__ == "__main__":
    main()
