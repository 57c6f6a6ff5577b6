"""Calls that involve sparse storage. An operator's rule takes them, or else its dense form does, with a warning.

The gradient of a sparse array is that of the dense array that it stands for, and may have any storage type.
"""

import os
import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gluonic import autograd
from gluonic._base.errors import MXNetError
from gluonic._ext import modes
from gluonic._ext.dispatch import has_np_flavour, recorded_write
from gluonic._operators import binding
from gluonic._operators.binding import ND, ArrayFunction
from gluonic._operators.registry import Operator, labelled
from gluonic._operators.sparse import check_storage
from gluonic._primitives import Value
from gluonic.ndarray.ndarray import NDArray
from gluonic.ndarray.sparse._array import BaseSparseNDArray, same_on_tape, wrap
from gluonic.ndarray.sparse._parts import Parts


class StorageFallbackWarning(UserWarning):
    """An operator has no sparse form for these arrays, and made dense copies."""


class Call(NamedTuple):
    operator: Operator
    inputs: list[Any]
    given: dict[str, Any]
    attrs: dict[str, Any]  # all of them, parsed
    out: Any

    def on(self, *arrays: Any, **changes: Any) -> Any:
        """Apply the operator to dense arrays."""
        return ND[self.operator.name](*arrays, **{**self.given, **changes})

    def on_dense_copies(self) -> Any:
        return self.on(*map(densified, self.inputs))


Rule = Callable[..., Any]
_RULES: dict[str, tuple[Rule, bool]] = {}
_warned: set[str] = set()


def rule(names: str, records: bool = False) -> Callable[[Rule], Rule]:
    """Register `function(call, *inputs)`, which returns the result, or None to leave it to the dense form.

    Unless it `records` its own gradient, it runs off the tape, and a gradient that is wanted is the dense form's.
    """

    def register(function: Rule) -> Rule:
        _RULES.update(dict.fromkeys(names.split(), (function, records)))
        return function

    return register


def off_tape() -> Any:
    return autograd.pause(modes.is_training())


def is_sparse(array: Any) -> bool:
    return isinstance(array, BaseSparseNDArray)


def converted(array: Any, stype: str) -> Any:
    """Return the array in a storage type: itself, if it has that already."""
    if array.stype == stype:
        return array
    with off_tape():
        result = array._parts.to_dense() if is_sparse(array) else array
        if stype != "default":
            check_storage(stype, array.shape)
            result = wrap(Parts.of_dense(result, stype))
    return same_on_tape(result, array)


def densified(array: Any) -> Any:
    return converted(array, "default") if is_sparse(array) else array


def write(result: Any, target: Any) -> None:
    if not isinstance(target, NDArray) or target.shape != result.shape:
        wanted = getattr(target, "shape", type(target).__name__)
        raise MXNetError(f"the result has shape {result.shape}, and cannot be written to {wanted}.")
    if modes.is_recording() and target._is_tracked:
        raise recorded_write("out=")
    if not is_sparse(target):
        densified(result).copyto(target)
        return
    with off_tape():
        moved = converted(result, target.stype).as_in_context(target.context)
        target._hold(Parts(moved._parts.pattern, moved._parts.values.astype(target._dtype, copy=False)))
    same_on_tape(target, result)


def _warn(name: str, inputs: Sequence[Any]) -> None:
    if name not in _warned and os.environ.get("MXNET_STORAGE_FALLBACK_LOG_VERBOSE") != "0":
        _warned.add(name)
        stypes = ", ".join(array.stype for array in inputs if array is not None)
        message = (
            f"{name} has no sparse form for ({stypes}) with these attributes, so it makes dense copies. Call "
            "tostype('default') first, or set MXNET_STORAGE_FALLBACK_LOG_VERBOSE=0, to silence this."
        )
        warnings.warn(message, StorageFallbackWarning, stacklevel=4)


def with_dense_states(call: Call) -> Any:
    """Run the dense form, and write back the sparse inputs that it may have updated."""
    dense = [densified(array) for array in call.inputs]
    result = call.on(*dense)
    names, updates = call.operator.input_names, call.operator.name.endswith("_update")
    with off_tape():
        for position, (array, copy) in enumerate(zip(call.inputs, dense, strict=True)):
            name = names[position] if position < len(names) else None
            if is_sparse(array) and (name in call.operator.state or (updates and name not in ("weight", "grad"))):
                write(copy, array)
    return result


def _by_rule(call: Call) -> Any:
    function, records = next((_RULES[name] for name in call.operator.names if name in _RULES), (None, False))
    if function is None:
        return None
    if records:
        return function(call, *call.inputs)
    with off_tape():
        result = function(call, *call.inputs)
    is_wanted = modes.is_recording() and any(array is not None and array._is_tracked for array in call.inputs)
    return same_on_tape(result, call.on_dense_copies()) if is_wanted and result is not None else result


def check(call: Call) -> None:
    """Raise what the dense form would for these shapes and attributes."""
    values = [array if array is None else Value(array.shape, array._dtype) for array in call.inputs]
    call.operator.apply(values, call.given, call.operator.name)


def _run(function: ArrayFunction, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
    operator, name, context = function.operator, function.__name__, kwargs.pop("ctx", None)
    inputs, given = operator.bind(args, kwargs)
    attrs = operator.parse(operator.implied_by(inputs, given), name)
    call = Call(operator, operator.checked_inputs(inputs, attrs, name, NDArray), given, attrs, out)
    has_sparse_input = any(map(is_sparse, call.inputs))
    with labelled(name):
        result = _by_rule(call) if has_sparse_input or (operator.is_sparse and operator.is_sparse(attrs)) else None
    if result is None:
        if has_sparse_input:
            _warn(name, call.inputs)
        result = with_dense_states(call)
    if result is out:
        return out
    results = result if isinstance(result, list) else [result]
    if out is None:
        is_np = function.gives_np or any(map(has_np_flavour, call.inputs))
        results = [array.as_np_ndarray() if is_np and not is_sparse(array) else array for array in results]
        results = [array.as_in_context(context or array.context) for array in results]
        return results if isinstance(result, list) else results[0]
    targets = out if isinstance(out, list | tuple) else [out]
    if len(targets) != len(results):
        raise MXNetError(f"{name} has {len(results)} outputs, but out= gives {len(targets)}.")
    with labelled(name):
        for array, target in zip(results, targets, strict=True):
            write(array, target)
    return out


binding.sparse_handlers.append(_run)
