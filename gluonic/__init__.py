"""gluonic runs programs and model files written for Apache MXNet: `import gluonic as mx`."""

import sys as _sys

from gluonic._base import namesake as _namesake
from gluonic._base import settings as _settings
from gluonic._base.advice import AbsentModules as _AbsentModules
from gluonic._base.errors import MXNetError
from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.attribute import AttrScope
from gluonic.context import Context, Device, cpu, cpu_pinned, current_context, current_device, gpu, num_gpus
from gluonic.util import (
    is_np_array,
    is_np_default_dtype,
    is_np_shape,
    np_array,
    np_default_dtype,
    np_shape,
    set_api,
    set_np_shape,
    use_np,
    use_np_array,
    use_np_default_dtype,
    use_np_shape,
)

__version__ = "0.1.0"

_MODULES = (
    "autograd base context gluon initializer lr_scheduler metric name ndarray numpy numpy_extension optimizer random "
    "registry runtime symbol util "
    "amp attribute contrib cuda debug engine error executor log misc operator profiler test_utils visualization "
    "callback executor_manager horovod image io kvstore model module monitor notebook onnx recordio rnn rtc"
)
_SHORT_NAMES = {
    "rnd": "random",
    "viz": "visualization",
    "device": "context",
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "nd": "ndarray",
    "np": "numpy",
    "npx": "numpy_extension",
    "sym": "symbol",
}
_LAZY = {**{module: module for module in _MODULES.split()}, **_SHORT_NAMES, "waitall": "ndarray:waitall"}

__getattr__ = _lazy_attributes(__name__, _LAZY)
__all__ = [*(name for name in globals() if not name.startswith("_")), *_LAZY]

_sys.meta_path.append(_AbsentModules)
_namesake.warn_of_conflict()
if _settings.checks_finite():
    __getattr__("debug")  # which starts the check
if _settings.starts_profiler():
    __getattr__("profiler")
