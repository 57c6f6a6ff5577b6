"""The released libraries run their jobs, and give MXNet's results if MXNET_PYTHON names a Python with it and them."""

import importlib.util
import os

import numpy as np
import pytest
import running

pytestmark = pytest.mark.full

# Each group is one process: the library, the module of jobs, and patterns of their names.
GROUPS = {
    **{f"small_ssd-{each}": ("gluoncv", "ssd", f"overfit-{each}") for each in ("float32", "float16", "bfloat16")},
    **{f"ssd_512-{each}": ("gluoncv", "ssd", f"tutorial-{each}") for each in ("float32", "float16", "bfloat16")},
    **{kind: ("gluoncv", "cv_zoo", f"{kind}-*") for kind in ("classify", "classify_video", "segment", "pose")},
    "other_vision_models": ("gluoncv", "cv_zoo", "detect_centres-*", "regress-*"),
    **{kind: ("gluoncv", "cv_detection", f"{kind}-*") for kind in ("ssd", "yolo", "rcnn", "export")},
    "loaders_and_losses": ("gluoncv", "cv_detection", "loaders", "losses"),
    "gluonnlp": ("gluonnlp", "nlp", "*"),
    "gluonts": ("gluonts", "ts", "*"),
    "d2l": ("d2l", "d2l_book", "*"),
}


def differences(name, steps, expected_steps):
    """An array may be off by 1e-4 of its largest element on the first step, and by 1e-2 afterwards."""
    for step, (arrays, expected_arrays) in enumerate(zip(steps, expected_steps, strict=True)):
        for index, (got, expected) in enumerate(zip(arrays, expected_arrays, strict=True)):
            assert got.shape == expected.shape, (name, step, index)
            error, size = (np.abs(x).max(initial=0) for x in (got.astype(float) - expected, expected.astype(float)))
            if not error <= size * (1e-2 if step else 1e-4):
                yield f"{name}, step {step}, array {index}: off by {error:.3g} of {size:.3g}"


def assert_finished(results):
    errors = [f"{name}: {result['error']}" for name, result in results.items() if result["error"]]
    assert not errors, "\n".join(errors)


@pytest.mark.parametrize("group", GROUPS)
def test_jobs(group):
    library, module, *patterns = GROUPS[group]
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"{library} is not installed: use `tox -e downstream`")
    ours = running.on_gluonic(module, patterns)
    assert ours
    assert_finished(ours)
    for name, result in ours.items():
        assert all(np.isfinite(array).all() for step in result["steps"] for array in step), name
    if python := os.environ.get("MXNET_PYTHON"):
        theirs = running.on_mxnet(python, module, patterns)
        assert_finished(theirs)
        faults = [text for name in theirs for text in differences(name, ours[name]["steps"], theirs[name]["steps"])]
        assert not faults, "\n".join(faults)
