"""Time the jobs of tests/downstream on gluonic and on a real MXNet. Both Pythons need the libraries.

A job's time has all that it does once the libraries are imported: building, compiling, a few steps, and saving.
"""

import argparse
import statistics
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "downstream"))
import running


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("mxnet_python", help="a Python with MXNet 1.9.1")
    parser.add_argument("modules", nargs="*", metavar="MODULE", help=f"of {', '.join(running.MODULES)} (default: all)")
    parser.add_argument("--jobs", nargs="+", default=["*"], metavar="PATTERN")
    parser.add_argument("--rounds", type=int, default=2, help="the best of so many counts (default: %(default)s)")
    options = parser.parse_intermixed_args()
    if unknown := set(options.modules).difference(running.MODULES):
        parser.error(f"unknown module {', '.join(sorted(unknown))}")
    if options.rounds < 1:
        parser.error("--rounds must be at least 1")

    print(f"{'seconds':58}{'gluonic':>9}{'MXNet':>9}{'ratio':>7}")
    for module in options.modules or running.MODULES:
        ours, theirs = [], []
        for _ in range(options.rounds):
            theirs.append(running.on_mxnet(options.mxnet_python, module, options.jobs))
            ours.append(running.on_gluonic(module, list(theirs[0])) if theirs[0] else {})
        ratios = []
        for name in theirs[0]:
            if errors := [results[name]["error"] for results in ours + theirs if results[name]["error"]]:
                sys.exit(f"{name} failed:\n{errors[0]}")
            own, peer = (min(results[name]["seconds"][-1] for results in rounds) for rounds in (ours, theirs))
            ratios.append(peer / own)
            print(f"{name:58}{own:9.3f}{peer:9.3f}{peer / own:7.2f}", flush=True)
        if ratios:
            mean, slower = statistics.geometric_mean(ratios), sum(ratio < 1 for ratio in ratios)
            print(f"{module}: geometric mean {mean:.2f}, lowest {min(ratios):.2f}, {slower} of {len(ratios)} slower\n")


if __name__ == "__main__":
    main()
