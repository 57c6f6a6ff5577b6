from collections.abc import Sequence

from gluonic._base.dtypes import DType
from gluonic._ext.launch import Launch

def fused(
    shape: Sequence[int],
    inputs: Sequence[tuple[DType, Sequence[int]]],
    steps: Sequence[tuple[str, DType, Sequence[int]]],
    outputs: Sequence[tuple[int, Sequence[int]]],
) -> Launch: ...
