"""A module's optimizer step. `param_arrays` and `grad_arrays` have, for each parameter, its array on each device.

Programs that define modules of their own import these functions from `model`, so the signatures are MXNet's.
"""

from collections.abc import Mapping, Sequence
from typing import Any

from gluonic.kvstore import KVStore
from gluonic.kvstore._choice import chosen_store, pushpull_all, updates_by_default
from gluonic.kvstore.base import copy_to_all, summed
from gluonic.kvstore.distributed import SyncStore
from gluonic.optimizer import Updater

_ByDevice = Sequence[Sequence[Any]]


def _create_kvstore(kvstore: Any, num_device: int, arg_params: Mapping[str, Any]) -> tuple[Any, bool]:
    """Return the store, if one is needed, and whether the optimizer runs in it."""
    store = chosen_store(kvstore, num_device > 1)
    return store, store is not None and updates_by_default(store)


def _initialize_kvstore(
    kvstore: Any,
    param_arrays: _ByDevice,
    arg_params: Mapping[str, Any],
    param_names: Sequence[str],
    update_on_kvstore: bool,
) -> None:
    for index, (name, weights) in enumerate(zip(param_names, param_arrays, strict=True)):
        kvstore.broadcast(name, arg_params[name], list(weights), priority=-index)


def _update_params_on_kvstore(
    param_arrays: _ByDevice, grad_arrays: _ByDevice, kvstore: Any, param_names: Sequence[str]
) -> None:
    due = [each for each in zip(param_names, grad_arrays, param_arrays, strict=True) if each[1][0] is not None]
    if type(kvstore) in (KVStore, SyncStore):  # it works on the first device's weights, and so sees writes to them
        kvstore._values.update({name: weights[0] for name, _, weights in due})
    pushpull_all(kvstore, *([each[part] for each in due] for part in range(3)))


def _update_params(
    param_arrays: _ByDevice,
    grad_arrays: _ByDevice,
    updater: Updater,
    num_device: int,
    kvstore: Any = None,
    param_names: Sequence[str] | None = None,
) -> None:
    due = [index for index, grads in enumerate(grad_arrays) if grads[0] is not None]
    sums = [grad_arrays[index] for index in due]
    if kvstore is not None:
        pushpull_all(kvstore, [param_names[index] if param_names else index for index in due], sums, sums)
    for copies in sums if kvstore is None and num_device > 1 else ():
        copy_to_all(summed(copies), copies)
    for slot in range(num_device):
        updater.optimizer._set_current_context(slot)
        grads, weights = ([arrays[index][slot] for index in due] for arrays in (grad_arrays, param_arrays))
        updater([index * num_device + slot for index in due], grads, weights)
