"""Ranges reach a profiler. This one attaches as Nsight does, and prints them."""

import pytest
import stand_in

import gluonic as mx

PROFILER = r"""
#define NVTX_NO_IMPL
#include <nvtx3/nvToolsExt.h>
#include <stdio.h>
#include <string.h>

static void* keep(void*, const char* text) { return strdup(text); }
static void* new_domain(const char* name) { return strdup(name ? name : ""); }
static int push(void*, const nvtxEventAttributes_t* range) {
    return printf("push %s %x\n", range->message.ascii, range->color);
}
static int pop(void*) { return puts("pop"); }

extern "C" int InitializeInjectionNvtx2(NvtxGetExportTableFunc_t exports) {
    NvtxFunctionTable table;
    unsigned size;
    auto callbacks = (const NvtxExportTableCallbacks*)exports(NVTX_ETID_CALLBACKS);
    callbacks->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainCreateA] = (NvtxFunctionPointer)new_domain;
    *table[NVTX_CBID_CORE2_DomainRegisterStringA] = (NvtxFunctionPointer)keep;
    *table[NVTX_CBID_CORE2_DomainRangePushEx] = (NvtxFunctionPointer)push;
    *table[NVTX_CBID_CORE2_DomainRangePop] = (NvtxFunctionPointer)pop;
    return 1;
}
"""


def test_ranges_reach_a_profiler(run_python, tmp_path):
    pytest.importorskip("nvtx")
    profiler, headers = tmp_path / "profiler.so", stand_in.toolkit_folder() / "include"
    if not (headers / "nvtx3").exists():
        pytest.skip("the toolkit has no NVTX headers")
    stand_in.run("g++", "-shared", "-fPIC", f"-I{headers}", "-xc++", "-", "-o", profiler, text=PROFILER)
    program = """
        import contextlib
        import gluonic as mx
        with contextlib.suppress(KeyError), mx.cuda.nvtx.range("époque"):
            mx.cuda.nvtx.range_push("step", mx.cuda.nvtx.GREEN)
            mx.cuda.nvtx.range_pop()
            raise KeyError
    """
    printed = run_python(program, NVTX_INJECTION64_PATH=str(profiler))
    assert printed.splitlines() == ["push époque cb4b16", "push step ff00", "pop", "pop"]


def test_one_warning_without_the_binding(run_python):
    program = """
        import sys, warnings
        import gluonic as mx
        sys.modules["nvtx"] = None
        with warnings.catch_warnings(record=True) as seen:
            warnings.simplefilter("always")
            with mx.cuda.nvtx.range("step"):
                print(*(warning.message for warning in seen))
        print(len(seen))
    """
    message, count = run_python(program).splitlines()
    assert ("`cuda` extra" in message, count) == (True, "1")


@pytest.mark.parametrize("arguments", [(3,), ("step", "red"), ("step", -1)])
def test_bad_ranges(arguments):
    with pytest.raises(mx.MXNetError, match="range_push takes a string and a color"):
        mx.cuda.nvtx.range_push(*arguments)
