"""The benchmarks run and report. No test judges a time."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

RUN = Path(__file__).parents[1] / "benchmarks" / "run.py"


def run(*arguments):
    command = [sys.executable, RUN, "--rounds", "1", "--seconds", "0.001", "--no-compile", *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def figure(section, name):
    return float(re.search(rf"^  {name} +([\d.e+-]+)", section, re.MULTILINE)[1])


def test_times_and_ratios_are_reported():
    result = run("sgemm", "small_add", "mlp_train")
    assert result.returncode == 0, result.stderr
    heading, *sections, shares = result.stdout.split("\n\n")
    assert re.match(r"share of the peak of \d+ GFLOP/s\s+sgemm +\d+%\s+small_add +0%", shares)
    assert heading.startswith("CPU: ")
    assert [section.split()[0] for section in sections] == ["sgemm", "small_add", "mlp_train"]
    assert all(figure(section, "gluonic") > 0 for section in sections)
    fastest = re.search(r"\((.*) / gluonic\)", sections[0])[1]
    expected = figure(sections[0], fastest) / figure(sections[0], "gluonic")
    assert figure(sections[0], "ratio") == pytest.approx(expected, rel=0.002, abs=0.01)


@pytest.mark.full
def test_every_workload_runs_or_names_what_it_lacks():
    *sections, functions, operators, _ = run().stdout.split("\n\n")[1:]
    assert "nan" not in operators
    assert " nan\n" not in functions
    for section in sections:
        assert re.search(r"gluonic +([\d.e+-]+ (ms|MB)|unavailable: AttributeError: .* has no attribute)", section)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["no_such"], "unknown workload 'no_such'"),
        (["demo_memory", "--device", "gpu"], "on the CPU only"),
        (["--peer", "torch=/no/such/python"], "a Python's path"),
        (["small_add", "--peer", f"mxnet={sys.executable}"], "Cannot start mxnet"),  # the alias is no peer
    ],
)
def test_bad_arguments_are_explained(arguments, cause):
    result = run(*arguments)
    assert result.returncode != 0
    assert cause in result.stderr


def test_the_pipelines_rates_are_reported():
    pytest.importorskip("cv2")
    command = [
        sys.executable,
        RUN.with_name("pipeline.py"),
        "record_iter",
        "loader_resized",
        "--images=32",
        "--rounds=1",
    ]
    _, *sections = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split("\n\n")
    assert [figure(section, "gluonic, pillow") > 0 for section in sections] == [True, True]
