from collections.abc import Sequence

from gluonic._ext.launch import Launch

def permute(itemsize: int, shape: Sequence[int], strides: Sequence[int]) -> Launch: ...
