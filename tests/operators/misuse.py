"""Spoil the cases of the operators' records at random, and make the calls. `test_misuse.py` runs this as a child.

    python tests/operators/misuse.py SEED COUNT [OPERATOR[:TRIAL] ...]

Each trial follows from the seed, the operator and its own number alone. Its call is printed before it is made, so the
last line names the culprit of a crash. A line that starts with "!" reports a fault of the trial above it.
"""

import importlib
import math
import random
import re
import resource
import signal
import sys
import traceback
import typing
import warnings
from pathlib import Path

import numpy as np
from record import RECORDS

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic._base import dtypes
from gluonic._operators.binding import ND, NP
from gluonic._operators.registry import find

for path in sorted(Path(__file__).parent.glob("records_*.py")):
    importlib.import_module(path.stem)

CPU_SECONDS = 10  # for one trial. The processor's time, so that a busy machine is not taken for a hang
SPARE_BYTES = 1 << 29
DTYPES = [dtypes.as_dtype(name) for name in dtypes.NAMES]
HUGE = [2**31 - 1, 2**31, 2**32 + 1, 2**40, 2**62, 2**63 - 1, -(2**31) - 1, -(2**63) + 1]
INTEGERS = [-7, -3, -2, -1, -1, 0, 0, 0, 1, 1, 2, 3, 4, 5, 9, 33, *HUGE]
NUMBERS = [*INTEGERS, 0.5, -0.5, 1e-30, 1e30, -1e30, 1e300, np.nan, np.nan, np.inf, -np.inf]
JUNK = [None, "", "text", (), [[1], [2, 3]], (None,), 1.5, -1, True, 2**64, 1j, {}, len, np.ones((2, 2)), slice(2)]
RANK_CHANGES = [
    *(lambda shape, kept=kept: shape[kept] for kept in (slice(1, None), slice(-1), slice(0))),
    *(lambda shape, added=added: shape + added for added in ((2,), (1,) * 8)),
    lambda shape: (1, *shape),
    lambda shape: (0,),
]


class Trial:
    """A record's case with up to three things spoilt, and a way to call it."""

    def __init__(self, name, seed, number):
        self.name, self.rng, record = name, random.Random(f"{seed} {name} {number}"), RECORDS[name]
        case = self.rng.choice(record.cases * 3 + record.bad)
        drawn = zip(case.draw(record.domain), case.inputs, strict=True)
        self.inputs = [array if array is given else array.astype("f4") for array, given in drawn]
        self.attrs, self.storage, self.extremes = dict(case.attrs), {}, {}
        spoilers = [self.other_attribute] * min(2 * len(find(name).attributes), 6)
        if self.inputs:
            spoilers += [self.other_rank, self.other_size, self.other_dtype, self.sparse_input]
            spoilers += [self.other_size_everywhere, self.extreme_values] * 2
        with np.errstate(all="ignore"):
            for _ in range(self.rng.choice([1, 1, 2, 3])):
                self.rng.choice(spoilers or [self.other_count])()
        if self.rng.random() < 0.03:
            self.other_count()
        self.family = NP if self.rng.random() < (0.9 if name.startswith("_np") else 0.2) else ND
        self.is_training, self.is_hybridized = self.rng.random() < 0.5, self.rng.random() < 0.2
        self.order = self.rng.choice([0, 1, 1, 1, 2])

    def __str__(self):
        inputs = [
            f"{self.storage.get(place, '')}{array.dtype}{list(array.shape)}{self.extremes.get(place, '')}"
            for place, array in enumerate(self.inputs)
        ]
        arguments = ", ".join([*inputs, *(f"{name}={value!r}" for name, value in self.attrs.items())])
        modes = ["np"] * self.family.is_np + ["training"] * self.is_training + ["hybridized"] * self.is_hybridized
        return " ".join([*f"({arguments})".split(), *modes, f"order {self.order}"])

    def some_places(self):
        places = range(len(self.inputs))
        return places if self.rng.random() < 0.4 else [self.rng.choice(places)]

    def other_rank(self):
        change = self.rng.choice(RANK_CHANGES)
        for place in self.some_places():
            self.inputs[place] = np.resize(self.inputs[place], change(self.inputs[place].shape))

    def other_size(self):
        place = self.rng.randrange(len(self.inputs))
        shape = list(self.inputs[place].shape or [1])
        axis = self.rng.randrange(len(shape))
        shape[axis] = self.rng.choice([0, 0, 1, shape[axis] + 1, abs(shape[axis] - 1), 17])
        self.inputs[place] = np.resize(self.inputs[place], shape)

    def other_size_everywhere(self):
        """The inputs then still fit each other, and reach the kernels."""
        old = self.rng.choice([size for array in self.inputs for size in array.shape] or [1])
        new = self.rng.choice([0, 0, 0, 0, 1, 9, 16, 37, 70])

        def replaced(item):
            if type(item) is tuple:
                return tuple(map(replaced, item))
            return new if type(item) is int and item == old else item

        if all(math.prod(replaced(array.shape)) < 100_000 for array in self.inputs):
            self.inputs = [np.resize(array, replaced(array.shape)) for array in self.inputs]
            if self.rng.random() < 0.5:
                self.attrs = {name: replaced(value) for name, value in self.attrs.items()}

    def other_dtype(self):
        dtype = self.rng.choice(DTYPES)
        for place in self.some_places():
            self.inputs[place] = self.inputs[place].astype(dtype)

    def extreme_values(self):
        for place in self.some_places():
            values = [self.rng.choice(NUMBERS) for _ in range(self.rng.choice([1, 2]))]
            array = self.inputs[place] = self.inputs[place].copy()
            for index in self.rng.sample(range(array.size), self.rng.choice([array.size, (array.size + 2) // 3])):
                array.flat[index] = np.array(self.rng.choice(values)).astype(array.dtype)
            self.extremes[place] = f" with {values}"

    def sparse_input(self):
        self.storage[self.rng.randrange(len(self.inputs))] = self.rng.choice(["csr", "row_sparse"])

    def other_count(self):
        self.inputs = self.inputs[:-1] if self.rng.random() < 0.5 else [*self.inputs, np.ones(2, "f4")]

    def other_attribute(self):
        name, parameter = self.rng.choice(list(find(self.name).attributes.items()))
        old = self.attrs.get(name, None if parameter.default is parameter.empty else parameter.default)
        is_junk = self.rng.random() < 0.1
        self.attrs[name] = self.rng.choice(JUNK) if is_junk else self.value_like(parameter.annotation, old)

    def value_like(self, annotation, old):
        """Return what gets past the parser of an annotation, mostly."""
        origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
        if origin is typing.Literal:
            return self.rng.choice(arguments)
        if type(None) in arguments:
            return None if self.rng.random() < 0.1 else self.value_like(arguments[0], old)
        if annotation is bool:
            return old is not True
        if annotation == dtypes.DType:
            return self.rng.choice(DTYPES).name
        if isinstance(old, str):
            letters = list(old)
            return "".join(self.rng.choices(letters, k=len(old) + self.rng.randint(-1, 1))) if letters else "x"
        if origin is tuple or isinstance(old, tuple | list):
            items = list(old) if isinstance(old, tuple | list) else [] if old is None else [old]
            start, kind = self.rng.randint(0, len(items)), arguments[0] if origin is tuple else int
            if self.rng.random() < 0.2:
                return (self.value_like(kind, 1),) * (len(items) or 2)
            items[start : start + self.rng.choice([0, 1, 1, 1])] = [self.value_like(kind, 1)] * (
                self.rng.random() < 0.9
            )
            return tuple(items)
        return self.rng.choice(INTEGERS if int in (annotation, *arguments) else NUMBERS)

    def arrays(self):
        for place, host in enumerate(self.inputs):
            array = nd.array(host.ravel(), dtype=host.dtype).as_np_ndarray().reshape(host.shape).as_nd_ndarray()
            if place in self.storage and host.ndim == 2:
                yield array.tostype(self.storage[place])
            else:
                yield array.as_np_ndarray() if self.family.is_np else array

    def run(self):
        arrays, block = list(self.arrays()), Call(self.family[self.name], self.attrs)
        block.hybridize(self.is_hybridized)
        variables = [array for array in arrays if self.order and dtypes.is_float(dtypes.as_dtype(array.dtype))]
        for variable in variables:
            variable.attach_grad()
        with autograd.record(self.is_training):
            results = block(*arrays)
            results = list(results) if isinstance(results, list | tuple) else [results]
            if self.order == 2 and (heads := [result for result in results if result._is_tracked]):
                results += autograd.grad(heads, variables, create_graph=True)
        if heads := [result for result in results if result._is_tracked]:
            autograd.backward(heads)
        for array in *results, *arrays, *(variable.grad for variable in variables):
            array.wait_to_read()


class Call(gluon.HybridBlock):
    def __init__(self, function, attrs):
        super().__init__()
        self.function, self.attrs = function, attrs

    def forward(self, *arrays):
        return self.function(*arrays, **self.attrs)


def fault_of(trial):
    """Make the call. All is well if it gives a result, or an MXNetError that names the operator or the line."""
    try:
        try:
            trial.run()
        finally:
            mx.waitall()
    except Exception as error:
        is_named = re.search(rf"{trial.name}|^[\w.]+( '\w+')?(:| cannot)|^Call |Queued at|^Cannot allocate", str(error))
        has_filled_memory = type(error.__cause__) is MemoryError  # NumPy's subclass tells of one refused request
        if isinstance(error, mx.MXNetError) and is_named and not has_filled_memory:
            return None
        error = error.__cause__ or error
        where = traceback.extract_tb(error.__traceback__)[-1]
        return " ".join(f"{Path(where.filename).name}:{where.lineno} {error!r}".split())
    return None


def limit_memory():
    """Make a huge allocation fail."""
    if sys.platform == "linux":
        mapped = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (mapped + SPARE_BYTES, resource.RLIM_INFINITY))


def main(seed, count, *names):
    warnings.simplefilter("ignore")
    np.linalg.svd(np.ones((300, 300)))  # OpenBLAS ends the process if it cannot get its buffers
    (nd.ones((300, 300)) + 1).wait_to_read()  # starts the threads
    for name, _, first in (name.partition(":") for name in names or RECORDS):
        limit_memory()  # anew, since each operator keeps its plans
        for number in range(int(first or 0), int(count)):
            trial = Trial(name, seed, number)
            print(f"{name}:{number} {trial}", flush=True)
            mx.random.seed(number)
            signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)  # whose signal ends the process
            if fault := fault_of(trial):
                print("!", fault, flush=True)
            mx.cpu().empty_cache()
    signal.setitimer(signal.ITIMER_PROF, 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
