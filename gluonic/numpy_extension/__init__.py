"""`npx`: what networks need beyond NumPy's interface."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic._ext.engine import waitall
from gluonic.context import (
    Context,
    Device,
    cpu,
    cpu_pinned,
    current_context,
    current_device,
    gpu,
    gpu_memory_info,
    num_gpus,
)
from gluonic.ndarray.utils import to_dlpack_for_read, to_dlpack_for_write
from gluonic.numpy_extension import image, random
from gluonic.numpy_extension._op import *  # noqa: F403
from gluonic.numpy_extension.random import seed
from gluonic.numpy_extension.utils import from_dlpack, from_numpy, load, save, savez
from gluonic.util import (
    get_cuda_compute_capability,
    is_np_array,
    is_np_default_dtype,
    is_np_shape,
    np_array,
    np_default_dtype,
    np_shape,
    reset_np,
    set_np,
    set_np_default_dtype,
    use_np,
    use_np_array,
    use_np_default_dtype,
    use_np_shape,
)

__getattr__ = _lazy_attributes(__name__, {})
