from collections.abc import Sequence

from numpy.typing import DTypeLike

from gluonic._ext.launch import Launch

def panel_width(dtype: DTypeLike) -> int: ...
def matmul(
    dtype: DTypeLike,
    batch: int,
    m: int,
    n: int,
    k: int,
    a_strides: Sequence[int],
    b_strides: Sequence[int],
    *,
    bias: bool = False,
    addend: bool = False,
    scale: bool = False,
    relu: bool = False,
    ceiling: float = ...,
    packed: bool = False,
    swapped: bool = False,
) -> Launch: ...
