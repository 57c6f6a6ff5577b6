"""Layers that standardize their input, then scale it by `gamma` and shift it by `beta`."""

from collections.abc import Mapping
from typing import Any

from gluonic._base import settings
from gluonic._base.dtypes import as_dtype, is_half
from gluonic._graph import tracing
from gluonic.context import num_gpus
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn._common import _declare, _size
from gluonic.gluon.parameter import Parameter
from gluonic.util import api_level, is_np_array

__all__ = ["BatchNorm", "BatchNormReLU", "GroupNorm", "InstanceNorm", "LayerNorm", "SyncBatchNorm"]


class _BatchNorm(HybridBlock):
    def __init__(
        self,
        axis: int = 1,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._axis = axis
        self._kwargs: dict[str, Any] = {
            "axis": axis,
            "eps": epsilon,
            "momentum": momentum,
            "fix_gamma": not scale,
            "use_global_stats": use_global_stats,
        }
        if in_channels:
            self.in_channels = in_channels
        shape = (in_channels,)
        self.gamma = _declare(self, "gamma", shape, gamma_initializer, differentiable=scale)
        self.beta = _declare(self, "beta", shape, beta_initializer, differentiable=center)
        self.running_mean = _declare(self, "running_mean", shape, running_mean_initializer, differentiable=False)
        self.running_var = _declare(self, "running_var", shape, running_variance_initializer, differentiable=False)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters, but to no less than float32: a running average moves by too little for a half."""
        super().cast("float32" if is_half(as_dtype(dtype)) else dtype)

    def __repr__(self) -> str:
        return _with_options(self, {**self._kwargs, "in_channels": _size(self.gamma, 0)})


class BatchNorm(_BatchNorm):
    """Normalizes each channel along `axis`: by the batch's statistics in training, else by their running averages."""

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.BatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class BatchNormReLU(_BatchNorm):
    """`BatchNorm`, then a ReLU."""

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.contrib.BatchNormWithReLU(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class SyncBatchNorm(BatchNorm):
    """`BatchNorm` along axis 1, for a batch that is spread over `num_devices`: by default, the ranks of a
    distributed job, or else all the GPUs. Training on several devices of one process is refused.
    """

    def __init__(
        self,
        in_channels: int = 0,
        num_devices: int | None = None,
        momentum: float = 0.9,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        use_global_stats: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        running_mean_initializer: Any = "zeros",
        running_variance_initializer: Any = "ones",
        **kwargs: Any,
    ) -> None:
        initializers = beta_initializer, gamma_initializer, running_mean_initializer, running_variance_initializer
        super().__init__(1, momentum, epsilon, center, scale, use_global_stats, *initializers, in_channels, **kwargs)
        del self._kwargs["axis"]
        everywhere = ranks if (ranks := settings.launched_ranks()) > 1 else max(num_gpus(), 1)
        self._kwargs |= {"ndev": everywhere if num_devices is None else num_devices, "key": self.prefix}

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any, running_mean: Any, running_var: Any) -> Any:
        return F.contrib.SyncBatchNorm(x, gamma, beta, running_mean, running_var, name="fwd", **self._kwargs)


class _SampleNorm(HybridBlock):
    """Normalizes each sample by its own statistics. Without `scale` or `center`, gamma or beta is frozen."""

    def __init__(self, options: dict[str, Any], initializers: tuple[Any, Any], in_channels: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._kwargs = options
        self._epsilon, self._center, self._scale = options["eps"], options["center"], options["scale"]
        for_gamma, for_beta = initializers
        self.gamma = self._vector("gamma", in_channels, for_gamma, "write" if self._scale else "null")
        self.beta = self._vector("beta", in_channels, for_beta, "write" if self._center else "null")

    def __repr__(self) -> str:
        return _with_options(self, {**self._kwargs, "in_channels": _size(self.gamma, 0) or 0})

    def _vector(self, name: str, length: int, init: Any, grad_req: str) -> Parameter:
        return _declare(self, name, (length,), init, grad_req=grad_req)


class InstanceNorm(_SampleNorm):
    """Normalizes each channel of each sample over its positions. The channels lie along `axis`."""

    def __init__(
        self,
        axis: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = False,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        options = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        super().__init__(options, (gamma_initializer, beta_initializer), in_channels, **kwargs)
        self._axis = axis

    def hybrid_forward(self, F: Any, x: Any, gamma: Any, beta: Any) -> Any:
        if self._axis == 1:
            return F.InstanceNorm(x, gamma, beta, name="fwd", eps=self._epsilon)
        out = F.InstanceNorm(F.swapaxes(x, dim1=1, dim2=self._axis), gamma, beta, name="fwd", eps=self._epsilon)
        return F.swapaxes(out, dim1=1, dim2=self._axis)


class LayerNorm(_SampleNorm):
    """Normalizes along `axis`."""

    def __init__(
        self,
        axis: int = -1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        options = {"eps": epsilon, "axis": axis, "center": center, "scale": scale}
        super().__init__(options, (gamma_initializer, beta_initializer), in_channels, prefix=prefix, params=params)
        self._axis = axis

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.LayerNorm(data, gamma, beta, axis=self._axis, eps=self._epsilon)


class _GroupVector(Parameter):
    """GroupNorm's scale or shift. 1.9.1 knew its length from the start, so its programs may read it before any call."""

    num_groups: int

    def data(self, ctx: Any = None, *, device: Any = None) -> Any:
        self._settle()
        return super().data(ctx, device=device)

    def list_data(self) -> Any:
        self._settle()
        return super().list_data()

    def _reduce(self) -> Any:
        self._settle()
        return super()._reduce()

    def _settle(self) -> None:
        if self._deferred_init and not self._shape_is_known() and api_level() == 1 and not is_np_array():
            self.shape = (self.num_groups,)
            with tracing.current(None):
                self._finish_deferred_init()


class GroupNorm(_SampleNorm):
    """Normalizes each of a sample's `num_groups` groups of channels.

    The scale and shift are per group if the first input is an `nd` array, as in 1.9.1. They are per channel if it is an
    `np` array or `in_channels` is given, as in 2.0. Either kind loads from a file.
    """

    def __init__(
        self,
        num_groups: int = 1,
        epsilon: float = 1e-5,
        center: bool = True,
        scale: bool = True,
        beta_initializer: Any = "zeros",
        gamma_initializer: Any = "ones",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        if num_groups < 1 or max(in_channels, 0) % num_groups:
            raise ValueError(f"GroupNorm: num_groups is {num_groups}: it must be positive, and divide the channels.")
        options = {"eps": epsilon, "num_groups": num_groups, "center": center, "scale": scale}
        super().__init__(options, (gamma_initializer, beta_initializer), in_channels, **kwargs)
        self._num_groups = num_groups

    def hybrid_forward(self, F: Any, data: Any, gamma: Any, beta: Any) -> Any:
        return F.GroupNorm(data, gamma, beta, num_groups=self._num_groups, eps=self._epsilon)

    def __repr__(self) -> str:
        return _with_options(self, self._kwargs) if api_level() == 1 else super().__repr__()

    def _vector(self, name: str, length: int, init: Any, grad_req: str) -> Parameter:
        if self.params._own_or_shared(name) is None:
            vector = _GroupVector(name, grad_req, length, init=init, allow_deferred_init=True)
            vector.num_groups = self._kwargs["num_groups"]
            self.params._adopt(vector, self.params.prefix + name)
        return super()._vector(name, length, init, grad_req)


def _with_options(layer: HybridBlock, options: Mapping[str, Any]) -> str:
    return f"{type(layer).__name__}({', '.join(f'{name}={value!r}' for name, value in options.items())})"
