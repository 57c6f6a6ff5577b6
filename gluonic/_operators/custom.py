"""`Custom`: the operator whose inputs, outputs and computation a user's `CustomOpProp` decides."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.context import current_context
from gluonic._base.errors import MXNetError
from gluonic._ext import modes, tape
from gluonic._operators.binding import ND
from gluonic._operators.registry import PUBLIC, Attributes, Operator, Undecided, load_numpy_operators, register
from gluonic._primitives import Value

DESCRIPTIONS: dict[str, Callable[..., Any]] = {}


def custom(*data: Value, op_type: str) -> Value:
    """Run the operator that `operator.register(op_type)` describes. Other keywords are its inputs and attributes."""
    raise Undecided  # each call runs a `_Described`


BUILT_IN: dict[str, Operator] = {}  # the types that MXNet itself registers


class _Custom(Operator):
    def specialized(self, kwargs: Attributes) -> Operator:
        op_type = kwargs.get("op_type")
        if op_type not in DESCRIPTIONS:
            load_numpy_operators()
            if op_type in BUILT_IN:
                return BUILT_IN[op_type]
            raise MXNetError(f"Custom: op_type {op_type!r} is not registered. Run its @operator.register first.")
        reserved = ("op_type", "name", "ctx", "device")
        texts = {key: str(value) for key, value in kwargs.items() if key not in reserved and not _is_operand(value)}
        return _Described(DESCRIPTIONS[op_type](**texts), self.names)


def _is_operand(value: Any) -> bool:
    return value is None or hasattr(type(value), "_family")


@contextlib.contextmanager
def _users_code() -> Iterator[None]:
    """Pause the tape, and raise failures as MXNet does."""
    was_recording = modes.set_recording(False)
    try:
        yield
    except (MXNetError, Undecided):
        raise
    except Exception as error:
        raise MXNetError(f"{type(error).__name__} in the operator's Python code: {error}") from error
    finally:
        modes.set_recording(was_recording)


class _Described(Operator):
    def __init__(self, prop: Any, names: Sequence[str]) -> None:
        self._prop, self._arguments = prop, list(prop.list_arguments())
        outputs, states = list(prop.list_outputs()), list(prop.list_auxiliary_states())
        super().__init__(self._types, names, outputs=lambda attrs: outputs, state=states, eager=self._run)
        self.input_names = self.positional_names = [*self._arguments, *states]
        self.is_variadic, self.attributes = False, {}

    def parse(self, given: Attributes, label: str) -> dict[str, Any]:
        return {}  # the description has them

    def _types(self, *inputs: Value) -> list[Value]:
        arguments = inputs[: len(self._arguments)]
        shapes = [
            list(value.shape) if type(value) is Value or index == 0 else [] for index, value in enumerate(arguments)
        ]
        try:
            with _users_code():
                in_shapes, out_shapes, *state_shapes = self._prop.infer_shape(shapes)
        except MXNetError:
            if all(type(value) is Value for value in arguments):
                raise
            raise Undecided from None
        for name, value, shape in zip(self.input_names, inputs, [*in_shapes, *(state_shapes or [()])[0]], strict=False):
            if shape or type(value) is Value:
                value.expect_shape(tuple(map(int, shape)), name, "so says the operator's infer_shape.")
        with _users_code():
            out_types = (
                self._prop.infer_type([value.dtype.type for value in arguments])[1]
                if arguments or self._has_own("infer_type")
                else ["float32"] * len(out_shapes)
            )
        if not len(out_shapes) == len(out_types) == len(self.outputs({})):
            raise MXNetError(f"infer_shape and infer_type must describe each of the outputs {self.outputs({})}.")
        return [
            Value(tuple(map(int, shape)), dtypes.as_dtype(kind))
            for shape, kind in zip(out_shapes, out_types, strict=True)
        ]

    def _has_own(self, method: str) -> bool:
        return not getattr(type(self._prop), method).__module__.startswith("gluonic")

    def _run(self, *arrays: Any) -> list[Any]:
        arguments, states = list(arrays[: len(self._arguments)]), list(arrays[len(self._arguments) :])
        types = self._types(*(Value(array.shape, dtypes.as_dtype(array.dtype)) for array in arrays))
        context = arrays[0].context if arrays else current_context()
        in_data = [array.detach() for array in arguments]

        def zeros(like: Any, stype: str) -> Any:
            array = ND.public("nd", "zeros")(like.shape, context, like.dtype, stype)
            return array.as_np_ndarray() if arrays and arrays[0]._family.is_np else array

        with _users_code():
            operator = self._prop.create_operator(
                context, [list(x.shape) for x in arguments], [x.dtype for x in arguments]
            )
            out_data = [*map(zeros, types, self._prop.infer_storage_type(_stypes(arguments))[1])]
            operator.forward(
                is_train=modes.is_training(), req=["write"] * len(types), in_data=in_data, out_data=out_data, aux=states
            )
        results = [output.detach() for output in out_data]
        if not (modes.is_recording() and any(array._is_tracked for array in arguments)):
            return results

        def backward(incoming: list[Any]) -> list[Any]:
            if modes.is_recording():
                raise MXNetError("Custom: a backward written in Python cannot be differentiated in turn.")
            with _users_code():
                out_grad = [
                    zeros(out, out.stype) if g is None else g for g, out in zip(incoming, out_data, strict=True)
                ]
                kinds = map(_stypes, (out_grad, in_data, out_data, in_data, states))
                in_grad = [*map(zeros, in_data, self._prop.infer_storage_type_backward(*kinds)[3])]
                operator.backward(
                    req=["write"] * len(in_data),
                    out_grad=out_grad,
                    in_data=in_data,
                    out_data=out_data,
                    in_grad=in_grad,
                    aux=states,
                )
            return in_grad

        tape.record_call(arguments, results, backward)
        return results


def _stypes(arrays: Sequence[Any]) -> list[str]:
    return [array.stype for array in arrays]


register(_Custom(custom, ("Custom", "_npi_Custom"), eager=custom))
PUBLIC["npx"]["Custom"] = PUBLIC["nd"]["Custom"]
