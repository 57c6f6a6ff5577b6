from collections.abc import Sequence

from gluonic._base.dtypes import DType
from gluonic._ext.launch import Launch

def sgd(dtype: DType, sizes: Sequence[int], *, momentum: bool) -> Launch: ...
def adam(dtype: DType, sizes: Sequence[int], *, clip_decay: bool) -> Launch: ...
