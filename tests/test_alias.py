import importlib
import pickle

import pytest

import gluonic
import mxnet


@pytest.mark.parametrize(
    ("path", "native"),
    [
        ("ndarray.ndarray", "ndarray.ndarray"),
        ("gluon.nn.basic_layers", "gluon.nn.basic_layers"),
        ("gluon.data.dataloader", "gluon.data.dataloader"),
        ("nd", "ndarray"),
        ("np.multiarray", "numpy.multiarray"),
        ("optimizer.optimizer", "optimizer"),
    ],
)
def test_a_module_is_gluonics_own_and_keeps_its_name(path, native):
    module = importlib.import_module(f"mxnet.{path}")
    assert module is importlib.import_module(f"gluonic.{native}")
    assert module.__name__ == module.__spec__.name == f"gluonic.{native}"


@pytest.mark.parametrize(
    ("module", "name", "expected"),
    [
        ("mxnet.optimizer.optimizer", "Adam", gluonic.optimizer.Adam),
        ("mxnet.optimizer.adam", "Adam", gluonic.optimizer.Adam),
        ("mxnet.gluon.block", "HybridBlock", gluonic.gluon.HybridBlock),
        ("mxnet.gluon.parameter", "ParameterDict", gluonic.gluon.ParameterDict),
        ("mxnet.numpy", "ndarray", gluonic.np.ndarray),
        ("mxnet.context", "Context", gluonic.Context),
    ],
)
def test_class_paths_in_pickles_resolve(module, name, expected):
    assert pickle.loads(f"c{module}\n{name}\n.".encode()) is expected


def test_the_version_is_the_api_level():
    assert mxnet.__version__ == "1.9.1"
    gluonic.set_api(2)
    assert mxnet.__version__ == "2.0.0"


def test_what_is_absent_fails_in_the_usual_way():
    with pytest.raises(AttributeError, match=r"'mxnet'.*'absent'"):
        _ = mxnet.absent
    for path in ("mxnet.absent", "mxnet.gluon.absent"):
        with pytest.raises(ModuleNotFoundError, match=path):
            importlib.import_module(path)


def test_a_fresh_import_is_lazy_and_star_works(run_python):
    source = """
import sys, mxnet
print("gluonic.gluon" in sys.modules)
import mxnet.gluon.nn as layers
from mxnet import *
print(gluon.nn is layers, nd.ones(1, cpu()).size, {"multiprocessing", "tqdm"} & set(sys.modules))
"""
    assert run_python(source).splitlines() == ["False", "True 1 set()"]


def test_loaded_modules_are_listed_under_mxnets_names(run_python):
    program = "import sys; from mxnet import gluon; print(sys.modules['mxnet.gluon.utils'] is gluon.utils)"
    assert run_python(program) == "True"
