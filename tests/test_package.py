"""The shape of the package: its layers, its stubs, and what importing it costs."""

import inspect
import pydoc
import re
import shutil
from pathlib import Path

import pytest

import gluonic as mx
from gluonic._operators import stubs

PACKAGE = Path(mx.__file__).parent
LAYERS = [
    "_base name attribute",
    "_ext _imaging _job",
    "_primitives",
    "_backends",
    "_compiler",
    "_operators",
    "_graph _formats",
    "ndarray numpy numpy_extension symbol autograd random util base context runtime executor operator "
    "_deferred_compute cuda rtc visualization",
    "optimizer kvstore lr_scheduler metric initializer registry io monitor engine error log misc "
    "profiler numpy_op_signature numpy_dispatch_protocol recordio image",
    "gluon module model callback executor_manager rnn notebook contrib amp onnx horovod",
    "debug demo test_utils _diagnose _im2rec _model_commands __main__ __init__",
]
LAYER_OF = {name: number for number, names in enumerate(LAYERS) for name in names.split()}
IMPORT = re.compile(r"^\s*(?:from gluonic(?:\.(\w+)\S*)? c?import (.*)|c?import gluonic\.(\w+))", re.MULTILINE)


def test_each_layer_imports_only_from_itself_and_lower_ones():
    upward = []
    for path in (*PACKAGE.rglob("*.py"), *PACKAGE.rglob("*.pyx"), *PACKAGE.rglob("*.pxd")):
        own = LAYER_OF[Path(path.relative_to(PACKAGE).parts[0]).stem]
        for module, names, plain in IMPORT.findall(path.read_text()):
            targets = [module or plain] if module or plain else [name.split()[0] for name in names.split(",")]
            upward += [f"{path.name}: {target}" for target in targets if LAYER_OF.get(target, len(LAYERS) - 1) > own]
    assert upward == []


def test_the_stubs_are_current():
    stale = [path for path, text in stubs.render().items() if (PACKAGE / path).read_text() != text]
    assert stale == [], "run `python -m gluonic._operators.stubs`"


def test_operators_look_like_functions():
    assert "FullyConnected" in vars(mx.nd)
    assert list(inspect.signature(mx.nd.clip).parameters) == ["data", "a_min", "a_max", "out", "name", "ctx"]
    text = pydoc.render_doc(mx.sym.FullyConnected, renderer=pydoc.plaintext)
    assert "FullyConnected(data=None,weight=None,bias=None,num_hidden=None" in "".join(text.split())
    assert "affine map" in text


def test_import_loads_only_the_lowest_layers(run_python):
    loaded = run_python("import sys, gluonic; print(*sys.modules)").split()
    assert not {"gluonic.gluon", "gluonic._operators", "tqdm", "multiprocessing", "PIL", "cv2"} & set(loaded)


def test_bfloat16_is_loaded_on_first_use(run_python):
    program = """
        import sys
        from gluonic import gluon, nd
        x = nd.array([1.5], dtype="float16") + 1
        print("ml_dtypes" in sys.modules, x.astype("bfloat16").asnumpy().dtype, "ml_dtypes" in sys.modules)
    """
    assert run_python(program) == "False bfloat16 True"


@pytest.mark.parametrize("is_current", [True, False])
def test_python_started_in_an_unbuilt_checkout(tmp_path, run_python, is_current):
    shutil.copytree(PACKAGE, tmp_path / "gluonic", ignore=shutil.ignore_patterns("*.so", "__pycache__", "demo"))
    program = "import gluonic; print(gluonic.__file__, gluonic.nd.ones(2).sum().item())"
    if is_current:
        assert run_python(program) == f"{tmp_path / 'gluonic' / '__init__.py'} 2.0"
    else:
        (tmp_path / "gluonic" / "_ext" / "pool.pyx").write_text("# edited\n")
        assert "Run `pip install .`" in run_python(program, check=False)
