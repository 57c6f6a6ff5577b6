"""Time the workloads on gluonic and on its peers, in turns, and print each median with the ratio to the fastest peer.

    python benchmarks/run.py mlp_train cnn_train --peer torch=~/torch/bin/python --peer mxnet=~/mxnet/bin/python

A peer that is not named is used if this Python has it.
"""

import argparse
import contextlib
import importlib.util
import json
import math
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy_functions
import operators
import workloads as spec

OURS = "gluonic"
PEERS = {
    "torch": ("torch", "torch channels_last", "torch.compile"),
    "mxnet": ("mxnet",),
    "numpy": ("numpy",),
    "onnxruntime": ("onnxruntime",),
}
HAVE_GPUS = (OURS, "torch", "mxnet")
# The first two hold OpenBLAS back. The others could show a peer the checkout's mxnet.py, or change the Gluon source.
UNSET = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONPATH", "GLUONIC_API")
SETTLE_SECONDS = 0.2  # a thread pool spins for a while after its last job, which would slow the next contender


class UnavailableError(Exception):
    """Why a contender cannot do what it was asked. Without a message, the workload is not meant for it."""


class Contender:
    """A long-lived process, in a folder of its own outside the checkout."""

    def __init__(self, library: str, variant: str, python: str, device: str) -> None:
        self.library, self.variant, self.python, self.device = library, variant, python, device

    def anew(self) -> "Contender":
        return Contender(self.library, self.variant, self.python, self.device)

    def __enter__(self) -> "Contender":
        with contextlib.ExitStack() as stack:
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            self._log = Path(folder, "log")
            self._process = stack.enter_context(
                subprocess.Popen(
                    [self.python, str(Path(__file__).resolve().with_name("contender.py")), self.library, self.variant],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=stack.enter_context(self._log.open("w")),
                    bufsize=0,
                    cwd=folder,
                    env={name: value for name, value in os.environ.items() if name not in UNSET},
                )
            )
            stack.callback(self._process.kill)
            self.version = self.ask("start", self.device)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *exception: object) -> None:
        self._cleanup.close()

    def ask(self, *request: Any) -> Any:
        assert self._process.stdin and self._process.stdout
        with contextlib.suppress(BrokenPipeError):
            self._process.stdin.write(json.dumps(request).encode() + b"\n")
        line = self._process.stdout.readline()
        if not line:
            last_words = self._log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise UnavailableError(f"its process ended with status {self._process.wait()}. {last_words}")
        reply = json.loads(line)
        if "error" in reply:
            raise UnavailableError(reply["error"])
        return reply["result"]


def time_workload(
    workload: str, contenders: list[Contender], rounds: int, seconds: float
) -> tuple[dict[str, float], dict[str, str]]:
    """Return each contender's median in milliseconds, and the excuses of those that have none."""
    times: dict[Contender, list[float]] = {contender: [] for contender in contenders}
    excuses = {}
    for round_number in range(rounds + 1):
        for contender in list(times):
            try:
                if round_number == 0:
                    contender.ask("prepare", workload, seconds)
                else:
                    time.sleep(min(SETTLE_SECONDS, seconds))
                    times[contender].append(contender.ask("time"))
            except UnavailableError as error:
                del times[contender]
                excuses[contender.variant] = str(error)
    medians = {contender.variant: 1000 * statistics.median(each) for contender, each in times.items()}
    return medians, excuses


def time_operators(contenders: list[Contender], rounds: int, seconds: float) -> None:
    """Print a row for each operator and size, then each peer's time over ours: the geometric mean, and the worst."""
    chosen = [contender for contender in contenders if contender.variant in (OURS, "torch", "mxnet")]
    ratios: dict[str, dict[str, float]] = {contender.variant: {} for contender in chosen[1:]}
    print(f"\n{spec.OPERATORS + ', in us':<26}" + "".join(f"{contender.variant:>12}" for contender in chosen))
    for workload in (f"{name}/{size}" for name in operators.OPERATORS for size in operators.SIZES):
        medians, excuses = time_workload(workload, chosen, rounds, seconds / 20)
        cells = (f"{1000 * medians.get(contender.variant, math.nan):>12.1f}" for contender in chosen)
        print(f"  {workload:<24}{''.join(cells)}", *excuses.values(), flush=True)
        for peer in medians.keys() - {OURS} if OURS in medians else ():
            ratios[peer][workload] = medians[peer] / medians[OURS]
    for peer, each in ratios.items():
        worst = min(each, key=each.__getitem__)
        print(
            f"  {peer} / gluonic: {statistics.geometric_mean(each.values()):.2f}; at worst {each[worst]:.2f} ({worst})"
        )


def time_numpy_functions(contenders: list[Contender], rounds: int, seconds: float) -> None:
    """Print a row for each function, then NumPy's time over ours for each group: the geometric mean, and the worst."""
    chosen = [contender for contender in contenders if contender.variant in (OURS, "numpy")]
    print(f"\n{spec.NUMPY_FUNCTIONS + ', in ms':<26}{OURS:>12}{'numpy':>12}{'ratio':>12}")
    for group, functions in numpy_functions.GROUPS.items():
        ratios = {}
        for name in functions:
            medians, excuses = time_workload(numpy_functions.PREFIX + name, chosen, rounds, seconds / 8)
            ours, theirs = (medians.get(variant, math.nan) for variant in (OURS, "numpy"))
            ratios[name] = theirs / ours
            print(f"  {name:<24}{ours:>12.2f}{theirs:>12.2f}{ratios[name]:>12.2f}", *excuses.values(), flush=True)
        worst = min(ratios, key=ratios.__getitem__)
        print(f"  {group}: {statistics.geometric_mean(ratios.values()):.2f}; at worst {ratios[worst]:.2f} ({worst})")


def time_zoo(contenders: list[Contender], rounds: int, seconds: float, networks: list[str]) -> None:
    """Print MXNet's time over ours for each network, batch size and mode, then the geometric mean and the worst."""
    chosen = [contender for contender in contenders if contender.variant in (OURS, "mxnet")]
    cases = [f"{batch}_{mode}" for mode in ("infer", "train") for batch in spec.ZOO_BATCHES]
    ratios = {}
    print(f"\n{spec.ZOO + ', mxnet / gluonic':<26}" + "".join(f"{case:>12}" for case in cases))
    for network in networks:
        print(f"  {network:<24}", end="")
        with contextlib.ExitStack() as stack:  # MXNet keeps the memory of every network that it has run
            fresh = [stack.enter_context(used.anew()) for used in chosen]
            for workload in (f"{spec.ZOO}/{network}/{case}" for case in cases):
                medians, excuses = time_workload(workload, fresh, rounds, seconds)
                ratios[workload] = medians.get("mxnet", math.nan) / medians.get(OURS, math.nan)
                print(f"{ratios[workload]:>12.2f}", *excuses.values(), end="", flush=True)
        print()
    worst = min(ratios, key=ratios.__getitem__)
    print(f"  {statistics.geometric_mean(ratios.values()):.2f}; at worst {ratios[worst]:.2f} ({worst})")


def measure_memory(workload: str, contenders: list[Contender]) -> None:
    megabytes, excuses = {}, {}
    settings: dict[str, Any] = {}  # gluonic goes first, and tells how its demo trains
    for used in contenders:
        if used.variant in (OURS, "torch") or (used.variant == "torch channels_last" and workload in spec.MODELS):
            try:
                with used.anew() as fresh:  # a peak never falls
                    outcome = fresh.ask("measure_memory", workload, settings)
                settings, megabytes[used.variant] = outcome["settings"], outcome["bytes"] / 1e6
            except UnavailableError as error:
                excuses[used.variant] = str(error)
    report(workload, megabytes, "MB", excuses)


def report(workload: str, costs: dict[str, float], unit: str, excuses: dict[str, str]) -> None:
    print(f"\n{workload}")
    for name, cost in costs.items():
        print(f"  {name:<21}{cost:>10.4g} {unit}")
    for name, excuse in excuses.items():
        if excuse:
            print(f"  {name:<21}unavailable: {excuse}")
    peers = {name: cost for name, cost in costs.items() if name != OURS}
    if peers and OURS in costs:
        best = min(peers, key=peers.__getitem__)
        share = f"; gluonic takes {costs[OURS] / peers[best]:.0%}" if unit == "MB" else ""
        print(f"  {'ratio':<21}{peers[best] / costs[OURS]:>10.2f}    ({best} / gluonic{share})")
    sys.stdout.flush()


def summarize(results: dict[str, tuple[dict[str, float], float]], chart: str | None) -> None:
    """Print each workload's rate as a share of the peak, which is that of the fastest sgemm, and draw the ratios."""
    if "sgemm" in results:
        peak = results["sgemm"][1] / min(results["sgemm"][0].values())
        print(f"\nshare of the peak of {peak / 1e6:.0f} GFLOP/s")
        for workload, (medians, flops) in results.items():
            print(f"  {workload:<21}{flops / medians[OURS] / peak:>10.0%}")
    if chart:
        ratios = {}
        for workload, (medians, _) in results.items():
            if peer := min(medians.keys() - {OURS}, key=medians.__getitem__, default=None):
                ratios[workload] = medians[peer] / medians[OURS], peer
        importlib.import_module("chart").draw(chart, ratios, describe_cpu())


def describe_cpu() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    fields = {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}
    vectors = [flag for flag in ("avx2", "avx512f") if flag in fields.get("flags", "").split()]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return ", ".join([fields.get("model name", platform.machine()), f"{cores} cores", *vectors])


def named_peer(text: str) -> tuple[str, str]:
    name, _, python = text.partition("=")
    found = shutil.which(os.path.expanduser(python))
    if name not in PEERS or not found:
        raise argparse.ArgumentTypeError(f"{text!r} must be one of {', '.join(PEERS)}, then =, then a Python's path")
    return name, os.path.abspath(found)


def parse_options() -> argparse.Namespace:
    known = (*spec.TIMED, *spec.LOW_PRECISION, *spec.MEMORY, spec.NUMPY_FUNCTIONS, spec.OPERATORS)
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    add = parser.add_argument
    add("workloads", nargs="*", help=f"any of {', '.join(known)} (the default), or {spec.ZOO}")
    add("--network", choices=spec.ZOO_NETWORKS, action="append", metavar="NAME", help="times a part of the zoo")
    add("--peer", type=named_peer, action="append", default=[], metavar="NAME=PYTHON", help=", ".join(PEERS))
    add("--device", choices=("cpu", "gpu"), default="cpu", help="on a GPU, only times are measured")
    add("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes to warm up")
    add("--chart", metavar="FILE", help="draw the ratios in a picture; it needs matplotlib")
    add("--rounds", type=int, default=7, help="turns that each contender takes (default: %(default)s)")
    add("--seconds", type=float, default=0.4, help="the length of a turn (default: %(default)s)")
    options = parser.parse_args()
    host_only = (*spec.MEMORY, spec.NUMPY_FUNCTIONS) if options.device == "gpu" else ()
    options.workloads = options.workloads or [name for name in known if name not in host_only]
    if unfit := [name for name in options.workloads if name in host_only]:
        parser.error(f"{unfit[0]} is measured on the CPU only: leave out --device")
    if unknown := [name for name in options.workloads if name not in (*known, spec.ZOO)]:
        parser.error(f"unknown workload {unknown[0]!r}: choose from {', '.join(known)}")
    if options.chart and not importlib.util.find_spec("matplotlib"):
        parser.error("--chart needs matplotlib: pip install matplotlib")
    if options.rounds < 1 or not options.seconds > 0:
        parser.error("--rounds and --seconds must be positive")
    return options


def main() -> None:
    options = parse_options()
    pythons = {OURS: sys.executable, **dict(options.peer)}
    results = {}
    with contextlib.ExitStack() as stack:
        contenders = []
        for library, variants in {OURS: (OURS,), **PEERS}.items():
            if options.device == "gpu" and library not in HAVE_GPUS:
                continue
            python = pythons.get(library, sys.executable)
            wanted = [variant for variant in variants if not (options.no_compile and variant == "torch.compile")]
            try:
                contenders += [stack.enter_context(Contender(library, each, python, options.device)) for each in wanted]
            except UnavailableError as error:
                if library in pythons:
                    sys.exit(f"Cannot start {library} in {python}: {error}")
        print(f"CPU: {describe_cpu()}")
        print(", ".join(dict.fromkeys(f"{contender.library} {contender.version}" for contender in contenders)))
        for workload in options.workloads:
            if workload in spec.MEMORY:
                measure_memory(workload, contenders)
            elif workload == spec.ZOO:
                time_zoo(contenders, options.rounds, options.seconds, options.network or spec.ZOO_NETWORKS)
            elif workload == spec.NUMPY_FUNCTIONS:
                time_numpy_functions(contenders, options.rounds, options.seconds)
            elif workload == spec.OPERATORS:
                time_operators(contenders, options.rounds, options.seconds)
            else:
                medians, excuses = time_workload(workload, contenders, options.rounds, options.seconds)
                report(workload, medians, "ms", excuses)
                if OURS in medians and workload in spec.TIMED:
                    results[workload] = medians, contenders[0].ask("count_flops")
    summarize(results, options.chart)


if __name__ == "__main__":
    main()
