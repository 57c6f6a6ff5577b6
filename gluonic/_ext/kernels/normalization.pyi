from gluonic._base.dtypes import DType
from gluonic._ext.launch import Launch

def batch_norm(
    dtype: DType,
    batch: int,
    height: int,
    width: int,
    channels: int,
    eps: float,
    *,
    relu: bool = False,
    pool: tuple[int, int] | None = None,
) -> Launch: ...

batch_norm_gradient = batch_norm  # the same signature
