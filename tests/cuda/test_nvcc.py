"""NVIDIA's compiler accepts the kernels for each architecture, and spills no registers where speed matters."""

import re
import subprocess

import pytest
from test_kernels import CASES, outcome

import gluonic as mx
from gluonic._backends.cuda import chains, compiling
from gluonic._backends.cuda.arguments import c_type
from gluonic._base import dtypes
from gluonic._base.context import opened_gpu
from gluonic._primitives.reductions import WORKING
from gluonic._primitives.scalar_table import FUNCTIONS

ARCHITECTURES = ["sm_80", *(pytest.param(name, marks=pytest.mark.full) for name in ("sm_75", "sm_90"))]
MUST_NOT_SPILL = {"gemm.cu", "convolution.cu", "reduction.cu", "softmax.cu", "normalization.cu"}


def spills(source, architecture, folder):
    """Compile, and return the bytes that each entry point spills."""
    (folder / "kernels.cu").write_text(source)
    command = ["nvcc", "--cubin", f"-arch={architecture}", "-Xptxas=-v", "-Werror=all-warnings", *compiling.OPTIONS]
    result = subprocess.run([*command, "kernels.cu"], cwd=folder, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-4000:]
    return {
        name: int(size)
        for name, size in re.findall(r"properties for (\w+)\n.* (\d+) bytes spill stores", result.stderr)
    }


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("extent", ["one of each", pytest.param("all that have run", marks=pytest.mark.full)])
def test_kernels_compile_without_spills(architecture, extent, tmp_path):
    """After the operators' records, which come earlier in the same process, all includes their dtypes and chains."""
    for name in CASES:
        outcome(name, mx.gpu())
    kernels = list(opened_gpu(0).modules.functions)
    if extent == "one of each":
        kernels = list({re.match(r"chain|\w+", kernel.call)[0]: kernel for kernel in kernels}.values())
    for start in range(0, len(kernels), 400):
        batch = kernels[start : start + 400]
        spilled = spills(compiling.module_source(batch), architecture, tmp_path)
        assert [kernel.call for kernel in batch if kernel.file in MUST_NOT_SPILL and spilled[kernel.name]] == []


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_every_scalar_function_compiles(architecture, tmp_path):
    lines = ['#include "elementwise.cu"']
    for dtype in WORKING:
        usable = [f for f in FUNCTIONS.values() if (f.float_formula if dtypes.is_float(dtype) else f.integers)]
        kind = c_type(dtype)
        calls = (
            f"x[{i + 3}] = {f.name}_{kind}({', '.join(['x[0]', 'x[1]', 'x[2]'][: f.arity])});"
            for i, f in enumerate(usable)
        )
        lines += [chains.scalar_function(f.name, dtype) for f in usable]
        lines.append(f'extern "C" __global__ void all_{kind}({kind}* x) {{ {" ".join(calls)} }}')
    assert {f"all_{c_type(dtype)}" for dtype in WORKING} <= set(spills("\n".join(lines), architecture, tmp_path))


def test_pycuda_compiles_and_reports_errors(build_by_nvcc):
    kernel = compiling.Kernel("indexing.cu", "iota(words.address(0), words.integer(1))", 2, 256)
    image = build_by_nvcc(compiling.module_source([kernel]), "sm_80", compiling.OPTIONS)
    assert image.startswith(b"\x7fELF") and kernel.name.encode() in image
    with pytest.raises(mx.MXNetError, match=r"(?s)cannot compile a kernel for sm_80.*nonsense"):
        build_by_nvcc("nonsense x;", "sm_80", compiling.OPTIONS)
