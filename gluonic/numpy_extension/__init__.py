"""`npx`: what networks need beyond NumPy's interface."""

from gluonic._base.context import cpu, cpu_pinned, current_context, gpu, num_gpus
from gluonic._ext.engine import waitall
from gluonic.context import current_device
from gluonic.numpy_extension import image
from gluonic.numpy_extension._op import *  # noqa: F403
from gluonic.numpy_extension.utils import load, save, savez
from gluonic.random import seed
from gluonic.util import is_np_array, is_np_shape, reset_np, set_np, use_np, use_np_array, use_np_shape
