"""One contender's process. It answers each line of JSON from `run.py` with one line of JSON."""

import importlib
import importlib.util
import itertools
import json
import os
import resource
import sys
import time
from pathlib import Path
from typing import Any

import workloads as spec

PROGRAMS = {
    "gluonic": "on_gluon",
    "mxnet": "on_gluon",
    "torch": "on_torch",
    "numpy": "on_numpy",
    "onnxruntime": "on_onnxruntime",
}
WARM_UP_STEPS = 3
LONG_STEP_SECONDS = 2  # one such step is warm-up enough, unless it compiled


class Session:
    def __init__(self, library: str, variant: str) -> None:
        self.library, self.variant = library, variant
        self.job = spec.Job(lambda: None)
        self.steps = 1

    def start(self, device: str) -> str:
        """Import the library, have it use the device, and return its version."""
        if self.library == "gluonic":  # use the checkout unless gluonic is installed; either way, mxnet is its alias
            installed = importlib.util.find_spec("gluonic")
            sys.path.insert(1, str(Path((installed and installed.origin) or __file__).resolve().parents[1]))
        version = importlib.import_module(self.library).__version__
        if self.library != "gluonic" and "gluonic" in sys.modules:
            raise ImportError(f"this Python's {self.library} is gluonic")
        self.program = importlib.import_module(PROGRAMS[self.library])
        if device == "gpu":
            self.program.use_gpu()
        return version

    def prepare(self, workload: str, seconds: float) -> None:
        """Build and warm up a workload, and find how many steps take about `seconds`."""
        program = importlib.import_module("numpy_functions") if workload.startswith("np.") else self.program
        self.job = program.prepare(workload, self.variant)
        self.steps = 1
        for _ in range(WARM_UP_STEPS):
            if (per_step := self.time()) > LONG_STEP_SECONDS and self.variant != "torch.compile":
                break
        while per_step * self.steps < seconds / 4:
            self.steps *= 4
            per_step = self.time()
        self.steps = max(1, round(seconds / per_step))

    def time(self) -> float:
        """Return the seconds per step of one round."""
        step, wait = self.job
        start = time.perf_counter()
        for _ in itertools.repeat(None, self.steps):
            step()
        wait()
        return (time.perf_counter() - start) / self.steps

    def count_flops(self) -> float:
        """Return the arithmetic of one step's products and convolutions, by gluonic's profiler."""
        profiler = importlib.import_module("gluonic.profiler")
        profiler.set_state("run")
        self.job.step()
        profiler.set_state("stop")
        operators = json.loads(profiler.dumps(reset=True, format="json"))["Time"]["operator"]
        return sum(1e6 * row["GFLOP/s"] * row["Total"] for row in operators.values())

    def measure_memory(self, workload: str, settings: dict[str, Any]) -> dict[str, Any]:
        """Return by how many bytes a workload raises the peak resident size, and the settings that it ran with."""
        demo = None if workload in spec.MODELS else self.program.prepare_demo(settings)
        after_imports = peak_bytes()
        if demo:
            demo()
        else:
            self.job, self.steps = self.program.prepare(workload, self.variant), WARM_UP_STEPS
            self.time()
        return {"bytes": peak_bytes() - after_imports, "settings": settings}


def peak_bytes() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage starts from the parent's peak
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def main() -> None:
    replies = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # what a library prints must not pass for a reply
    session = Session(*sys.argv[1:])
    for line in sys.stdin:
        method, *arguments = json.loads(line)
        try:
            reply = {"result": getattr(session, method)(*arguments)}
        except spec.NotApplicableError:
            reply = {"error": ""}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}".strip().splitlines()[0]}
        print(json.dumps(reply), file=replies, flush=True)


if __name__ == "__main__":
    main()
