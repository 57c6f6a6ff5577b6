from collections.abc import Sequence

from numpy.typing import DTypeLike

from gluonic._ext.launch import Launch

def attention(dtype: DTypeLike, sizes: Sequence[int], strides: Sequence[Sequence[int]]) -> Launch: ...
def attention_gradient(dtype: DTypeLike, sizes: Sequence[int], strides: Sequence[Sequence[int]]) -> Launch: ...
