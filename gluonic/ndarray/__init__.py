"""`nd`: the arrays and operators of MXNet 1.x."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic._ext.engine import waitall
from gluonic._graph import loops as _loops  # registers the control-flow operators
from gluonic.ndarray import _internal, contrib, image, linalg, ndarray, op, random, sparse, utils
from gluonic.ndarray._cached_op import CachedOp
from gluonic.ndarray.ndarray import NDArray
from gluonic.ndarray.op import *  # noqa: F403
from gluonic.ndarray.sparse import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from gluonic.ndarray.utils import (
    array,
    empty,
    from_dlpack,
    from_numpy,
    load,
    load_frombuffer,
    save,
    to_dlpack_for_read,
    to_dlpack_for_write,
    zeros,
)

__getattr__ = _lazy_attributes(
    __name__, {"np": "numpy", "npx": "numpy_extension", "imdecode": "ndarray._pictures:decode_planes"}
)
