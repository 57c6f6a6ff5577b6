"""No call of an operator, however wrong, may crash, hang or raise anything but an MXNetError that names it."""

import itertools
import os
import subprocess
import sys
from pathlib import Path

import misuse
import pytest

import gluonic as mx

NAMES = list(misuse.RECORDS)


def assert_no_faults(seed, count, names):
    child = subprocess.run(
        [sys.executable, "-X", "faulthandler", misuse.__file__, str(seed), str(count), *names],
        env={**os.environ, "PYTHONPATH": str(Path(mx.__file__).parents[1])},
        capture_output=True,
        text=True,
        timeout=1800,
    )
    lines = child.stdout.splitlines()
    assert child.returncode == 0, f"{lines[-1:]} ended the process with {child.returncode}.\n{child.stderr}"
    assert [f"{call} {fault}" for call, fault in itertools.pairwise(lines) if fault.startswith("!")] == []
    assert len(lines) == count * len(names)


def test_a_few_misuses_of_each_operator(seed):
    assert_no_faults(seed, 6, NAMES)


@pytest.mark.full
@pytest.mark.parametrize("part", range(8))
def test_many_misuses_of_each_operator(seed, part):
    assert_no_faults(seed, 200, NAMES[part::8])
