"""Operators written in Python. Subclass `CustomOp` and `CustomOpProp`, `register` the latter, and call `nd.Custom`."""

import functools
import inspect
from collections.abc import Callable
from types import UnionType
from typing import Any, Literal, NamedTuple, TypeVar, Union, get_args, get_origin

from gluonic._base import dtypes
from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._operators import attributes, custom
from gluonic._operators.registry import OPERATORS, find, load_numpy_operators
from gluonic.symbol.symbol import SYM

_Prop = TypeVar("_Prop", bound=type)


class CustomOp:
    """The computation. Both methods write their results with `assign`, and run in the calling thread, unrecorded."""

    def forward(self, is_train: bool, req: list[str], in_data: list[Any], out_data: list[Any], aux: list[Any]) -> None:
        """Fill `out_data`."""
        raise MXNetError(f"{type(self).__name__} must define forward().")

    def backward(
        self,
        req: list[str],
        out_grad: list[Any],
        in_data: list[Any],
        out_data: list[Any],
        in_grad: list[Any],
        aux: list[Any],
    ) -> None:
        """Fill `in_grad`, which by default stays zero."""

    def assign(self, dst: Any, req: str, src: Any) -> None:
        """Write ('write', 'inplace') or add ('add') `src` to `dst`, or for 'null' do nothing."""
        if req not in ("null", "write", "inplace", "add"):
            raise MXNetError(f"assign: req is {req!r}: use 'write', 'inplace', 'add' or 'null'.")
        if req != "null":
            dst[slice(None) if dst.shape else ()] = dst + src if req == "add" else src


class CustomOpProp:
    """The description. Its constructor gets the call's attributes, as strings."""

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def list_auxiliary_states(self) -> list[str]:
        return []

    def infer_shape(self, in_shape: list[Any]) -> tuple[Any, ...]:
        """Return the shapes of the arguments, the outputs and the states. By default an output is like input 0."""
        return in_shape, [in_shape[0]] * len(self.list_outputs()), []

    def infer_type(self, in_type: list[Any]) -> tuple[Any, ...]:
        """Return the dtypes of the arguments, the outputs and the states. By default they are that of input 0."""
        return in_type, [in_type[0]] * len(self.list_outputs()), [in_type[0]] * len(self.list_auxiliary_states())

    def infer_storage_type(self, in_stype: list[str]) -> tuple[Any, ...]:
        """Return the storage types of the arguments, the outputs and the states. By default the last two are dense."""
        return in_stype, ["default"] * len(self.list_outputs()), ["default"] * len(self.list_auxiliary_states())

    def infer_storage_type_backward(
        self,
        ograd_stype: list[str],
        in_stype: list[str],
        out_stype: list[str],
        igrad_stype: list[str],
        aux_stype: list[str],
    ) -> tuple[Any, ...]:
        """Return the five lists as backward needs them. By default the input gradients are dense."""
        return ograd_stype, in_stype, out_stype, ["default"] * len(igrad_stype), aux_stype

    def declare_backward_dependency(self, out_grad: list[int], in_data: list[int], out_data: list[int]) -> list[int]:
        """Say what backward reads. It is a hint: gluonic keeps all three."""
        return [*(out_grad if self.need_top_grad_ else ()), *in_data, *out_data]

    def create_operator(self, ctx: Context, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
        """Return the `CustomOp` for one call."""
        return CustomOp()


def register(reg_name: str) -> Callable[[_Prop], _Prop]:
    """Return a class decorator, which makes a `CustomOpProp` the one for `Custom(..., op_type=reg_name)`."""

    def add(prop_class: _Prop) -> _Prop:
        custom.DESCRIPTIONS[reg_name] = prop_class
        return prop_class

    return add


class OperatorArguments(NamedTuple):
    narg: int
    names: list[str]
    types: list[str]


def get_all_registered_operators() -> list[str]:
    """Return every name that may stand in a symbol file."""
    load_numpy_operators()
    return list(OPERATORS)


def get_all_registered_operators_grouped() -> dict[str, list[str]]:
    """Return each operator's names, by the first of them."""
    load_numpy_operators()
    return {operator.name: list(operator.names) for operator in OPERATORS.values()}


def get_operator_arguments(op_name: str) -> OperatorArguments:
    """Return the names of an operator's inputs and attributes, and what each takes."""
    operator = find(op_name)
    return OperatorArguments(
        len(operator.parameters), [*operator.parameters], [*map(_type_text, operator.parameters.values())]
    )


_TYPE_TEXTS = {
    int: "int",
    attributes.Count: "int (non-negative)",
    bool: "boolean",
    float: "float",
    attributes.Scalar: "float",
    attributes.Scalars: "tuple of <float>",
    tuple[float, ...]: "tuple of <float>",
    str: "string",
}


def _type_text(parameter: inspect.Parameter) -> str:
    """Describe an argument in the notation of MXNet's registry, which tools parse."""
    if parameter.kind is not parameter.KEYWORD_ONLY:
        return "NDArray-or-Symbol" + "[]" * (parameter.kind is parameter.VAR_POSITIONAL)
    kind = parameter.annotation
    takes_none = get_origin(kind) in (Union, UnionType)
    kind = get_args(kind)[0] if takes_none else kind
    if choices := dtypes.NAMES if kind == dtypes.DType else get_origin(kind) is Literal and get_args(kind):
        text = f"{{{', '.join(['None'] * takes_none + sorted(map(repr, choices)))}}}"
    else:
        text = _TYPE_TEXTS.get(kind, "Shape(tuple)") + " or None" * takes_none
    return (
        f"{text}, required"
        if parameter.default is parameter.empty
        else f"{text}, optional, default={parameter.default!r}"
    )


class PythonOp:
    """The oldest form of a custom operator: one object describes and computes, and calling it makes a symbol."""

    _takes_numpy = False

    def __init__(self, need_top_grad: bool = True) -> None:
        self.need_top_grad_ = need_top_grad

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.get_symbol(*args, **kwargs)

    def get_symbol(self, *args: Any, **kwargs: Any) -> Any:
        """Return a symbol that applies the operator."""
        op_type = f"{type(self).__name__}_{id(self)}"
        custom.DESCRIPTIONS[op_type] = functools.partial(_Adapter, self)
        return SYM["Custom"](*args, op_type=op_type, **kwargs)

    def forward(self, in_data: list[Any], out_data: list[Any]) -> None:
        """Fill `out_data`, by default with the input."""
        out_data[0][:] = in_data[0]

    def backward(self, out_grad: list[Any], in_data: list[Any], out_data: list[Any], in_grad: list[Any]) -> None:
        """Fill `in_grad`, by default with ones."""
        in_grad[0][:] = 1

    def infer_shape(self, in_shape: list[Any]) -> tuple[Any, ...]:
        """Return the shapes of the arguments and of the outputs."""
        return in_shape, [in_shape[0]]

    def list_arguments(self) -> list[str]:
        return ["data"]

    def list_outputs(self) -> list[str]:
        return ["output"]

    def need_top_grad(self) -> bool:
        """Return whether backward reads `out_grad`."""
        return self.need_top_grad_


class NumpyOp(PythonOp):
    """A `PythonOp` that computes on NumPy arrays."""

    _takes_numpy = True


class NDArrayOp(PythonOp):
    """A `PythonOp` that computes on arrays of gluonic."""

    declare_backward_dependency = CustomOpProp.declare_backward_dependency


class _Adapter(CustomOpProp, CustomOp):
    def __init__(self, operator: PythonOp) -> None:
        super().__init__(operator.need_top_grad())
        self._operator = operator
        vars(self).update({name: getattr(operator, name) for name in ("list_arguments", "list_outputs", "infer_shape")})

    def create_operator(self, ctx: Context, in_shapes: list[Any], in_dtypes: list[Any]) -> CustomOp:
        return self

    def forward(self, is_train: bool, req: list[str], in_data: list[Any], out_data: list[Any], aux: list[Any]) -> None:
        self._call(self._operator.forward, in_data=in_data, out_data=out_data)

    def backward(self, req: list[str], aux: list[Any], **arrays: list[Any]) -> None:  # type: ignore[override]
        self._call(self._operator.backward, **arrays)

    def _call(self, method: Callable[..., None], **groups: list[Any]) -> None:
        """The last group is the one that the method fills."""
        if not self._operator._takes_numpy:
            return method(**groups)
        copies = {name: [array.asnumpy() for array in group] for name, group in groups.items()}
        method(**copies)
        for array, filled in zip([*groups.values()][-1], [*copies.values()][-1], strict=True):
            array[...] = filled
