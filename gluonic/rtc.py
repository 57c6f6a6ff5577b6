"""A user's own CUDA kernels, compiled at run time and launched on arrays."""

import functools
import numbers
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic._backends.cuda import compiling
from gluonic._base.context import Context, opened_gpu
from gluonic._base.errors import MXNetError
from gluonic._ext.array import Array, card_address
from gluonic._ext.executable import view

__all__ = ["CudaKernel", "CudaModule"]

_TYPES = {
    "float": "float32",
    "double": "float64",
    "__half": "float16",
    "bool": "bool",
    "char": "int8",
    "int": "int32",
    **{f"{name}_t": name for name in ("int8", "uint8", "int16", "int32", "int64")},
}
_PARAMETER = re.compile(r"\s*(?P<const>const\s+)?(?P<type>\w+)\s*(?P<pointer>\*\s*(?:__restrict__\b)?)?\s*\w*\s*")
_EXPORT = "gluonic_export_"


def _strings(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)


@functools.cache
def _loaded(card: Any, source: str, options: tuple[str, ...]) -> Any:
    """A module is never unloaded, as PyCUDA can do that only on the thread that loaded it."""
    image = compiling.build_image(source, card.modules.architecture, options)
    with card.current("loading a CudaModule") as driver:
        return driver.module_from_buffer(image)


class CudaModule:
    """CUDA source, which nvcc compiles with `options` for each card that uses it.

    A kernel is either declared `extern "C"`, or named among the `exports`, as in `exports=["axpy<float>"]`.
    """

    def __init__(self, source: str, options: str | Sequence[str] = (), exports: str | Sequence[str] = ()) -> None:
        self._options, exports = _strings(options), _strings(exports)
        # Taking an address instantiates a template, and leaves its mangled name in the PTX.
        addresses = (f"__device__ const void* {_EXPORT}{i} = (const void*){name};" for i, name in enumerate(exports))
        self._source = "\n".join([source, *addresses, ""])
        architecture = opened_gpu(0).modules.architecture
        assembly = compiling.run_nvcc(self._source, architecture, self._options, "ptx").decode()
        self._symbols = {name: name for name in re.findall(r"\.entry\s+(?!_Z)(\w+)", assembly)}
        for number, symbol in re.findall(rf"\b{_EXPORT}(\d+)\s*=\s*(\w+)", assembly):
            self._symbols[exports[int(number)]] = symbol

    def get_kernel(self, name: str, signature: str) -> "CudaKernel":
        """Return a kernel, given its parameters as in "const float *x, float *y, float alpha"."""
        if name not in self._symbols:
            raise MXNetError(
                f"The CudaModule has no kernel {name!r}; it has {sorted(self._symbols)}. "
                'Declare the kernel extern "C", or name it in `exports`.'
            )
        parameters = []
        for text in signature.split(",") if signature.strip() else ():
            if not (parameter := _PARAMETER.fullmatch(text)):
                raise ValueError(f"{name}: cannot read the parameter {text!r}. Write it as `[const] type [*] [name]`.")
            if parameter["type"] not in _TYPES:
                raise TypeError(f"{name}: a parameter cannot be a {parameter['type']}. Use one of {', '.join(_TYPES)}.")
            parameters.append(parameter)
        is_array, types = [bool(each["pointer"]) for each in parameters], [_TYPES[each["type"]] for each in parameters]
        return CudaKernel((self, [not each["const"] for each in parameters]), name, is_array, types)

    def _function(self, card: Any, name: str) -> Any:
        module = _loaded(card, self._source, self._options)
        with card.current(f"finding the kernel {name}"):
            return module.get_function(self._symbols[name])


class CudaKernel:
    """A kernel that `CudaModule.get_kernel` gives."""

    def __init__(self, handle: Any, name: str, is_ndarray: Sequence[bool], dtypes: Sequence[Any]) -> None:
        (self._module, writes), self._name = handle, name
        self._parameters = list(zip(is_ndarray, map(np.dtype, dtypes), writes, strict=True))
        self._functions: dict[Any, Any] = {}

    def launch(
        self,
        args: Sequence[Any],
        ctx: Context,
        grid_dims: Sequence[int],
        block_dims: Sequence[int],
        shared_mem: int = 0,
    ) -> None:
        """Queue the kernel, in turn with the card's other work. `shared_mem` is in bytes."""
        if ctx.device_type != "gpu":
            raise MXNetError(f"{self._name}: a CUDA kernel cannot run on {ctx}. Give a gpu().")
        if len(grid_dims) != 3 or len(block_dims) != 3:
            raise ValueError(f"{self._name}: give three sizes each for {grid_dims=} and {block_dims=}.")
        if len(args) != len(self._parameters):
            raise ValueError(f"{self._name} takes {len(self._parameters)} arguments, but was given {len(args)}.")
        card = opened_gpu(ctx.device_id)
        values = [self._value(place, argument, ctx) for place, argument in enumerate(args)]
        if card not in self._functions:
            self._functions[card] = self._module._function(card, self._name)
        geometry = {"grid": tuple(map(int, grid_dims)), "block": tuple(map(int, block_dims)), "shared": shared_mem}
        with card.current(f"launching {self._name}"):
            self._functions[card](*values, stream=card.stream, **geometry)

    def _value(self, place: int, argument: Any, context: Context) -> np.generic:
        (is_array, dtype, is_written), which = self._parameters[place], f"{self._name}: argument {place}"
        if not is_array:
            if not isinstance(argument, numbers.Number):
                raise TypeError(f"{which} must be a number, not a {type(argument).__name__}.")
            return np.array([argument], dtype)[0]
        if not isinstance(argument, Array) or getattr(argument, "stype", "default") != "default":
            raise TypeError(f"{which} must be a dense array, not a {type(argument).__name__}.")
        if (argument.context, argument._dtype) != (context, dtype):
            raise MXNetError(
                f"{which} must be {dtype} on {context}, but is {argument._dtype} on {argument.context}. "
                "Use astype and as_in_context."
            )
        return np.uint64(card_address(view(argument, argument.shape), is_written))  # a view is row-major
