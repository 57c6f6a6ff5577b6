"""`np`: NumPy's interface, with gradients."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.numpy import _internal, fallback, fallback_linalg, linalg, random, utils
from gluonic.numpy._op import *  # noqa: F403
from gluonic.numpy.fallback import *  # noqa: F403
from gluonic.numpy.multiarray import array, asarray, empty, from_dlpack, genfromtxt, ndarray
from gluonic.numpy.utils import *  # noqa: F403

bool = utils.bool_

__getattr__ = _lazy_attributes(__name__, {})
