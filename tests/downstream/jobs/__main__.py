"""`python -m jobs MODULE [PATTERN…]` runs a module's jobs, and leaves their results and times in the current folder."""

import argparse
import fnmatch
import importlib
import os
import pickle
import random
import sys
import tempfile
import time
import traceback
from pathlib import Path

import numpy as np

import mxnet as mx
from jobs.common import JOBS


def as_numpy(nested):
    if isinstance(nested, list | tuple):
        return [array for item in nested for array in as_numpy(item)]
    return [nested.asnumpy() if isinstance(nested, mx.nd.NDArray) else np.array(nested)]


def refuse_the_network(event, arguments):
    if event == "socket.getaddrinfo":
        raise RuntimeError(f"A job must download nothing, but it looked for {arguments[0]}.")


def run(function):
    random.seed(0)
    np.random.seed(0)
    mx.random.seed(0)
    steps, seconds = [], []
    with mx.name.NameManager():
        start = time.perf_counter()
        try:
            for arrays in function():
                steps.append(as_numpy(arrays))
                mx.nd.waitall()
                seconds.append(time.perf_counter() - start)
        except Exception:
            return {"error": traceback.format_exc()}
    return {"steps": steps, "seconds": seconds, "error": None}


def matches(name, patterns):
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("module")
    parser.add_argument("patterns", nargs="*", default=["*"])
    parser.add_argument("--skip", nargs="*", default=[], metavar="PATTERN")
    options = parser.parse_args()
    sys.addaudithook(refuse_the_network)
    importlib.import_module(f"jobs.{options.module}")
    results = Path.cwd()
    for name, function in JOBS.items():
        if matches(name, options.patterns) and not matches(name, options.skip):
            with tempfile.TemporaryDirectory() as scratch:
                os.chdir(scratch)
                result = run(function)
                os.chdir(results)
            (results / f"{name}.pickle").write_bytes(pickle.dumps(result))


main()
