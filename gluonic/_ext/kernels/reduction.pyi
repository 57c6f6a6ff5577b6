from gluonic._base.dtypes import DType
from gluonic._ext.launch import Launch

def reduce(kind: str, dtype: DType, outer: int, n: int, inner: int) -> Launch: ...
