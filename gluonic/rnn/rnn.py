"""Checkpoints with an array for each gate, which fused and plain cells both read."""

from collections.abc import Callable
from typing import Any

from gluonic import symbol as sym
from gluonic._base.files import FilePath
from gluonic.callback import _every
from gluonic.kvstore.base import listed
from gluonic.module._checkpoints import load_checkpoint, save_checkpoint

__all__ = ["do_rnn_checkpoint", "load_rnn_checkpoint", "rnn_unroll", "save_rnn_checkpoint"]


def rnn_unroll(
    cell: Any, length: int, inputs: Any = None, begin_state: Any = None, input_prefix: str = "", layout: str = "NTC"
) -> tuple[Any, Any]:
    """Call `cell.unroll`. Without `inputs`, each step has a variable, such as `t0_data`, after `input_prefix`."""
    if inputs is None:
        inputs = [sym.var(f"{input_prefix}t{time}_data") for time in range(length)]
    return cell.unroll(length, inputs, begin_state, layout)


def save_rnn_checkpoint(
    cells: Any, prefix: FilePath, epoch: int, symbol: Any, arg_params: Any, aux_params: Any
) -> None:
    """Save a checkpoint, with the weights of a cell or a list of them unpacked."""
    for cell in listed(cells):
        arg_params = cell.unpack_weights(arg_params)
    save_checkpoint(prefix, epoch, symbol, arg_params, aux_params)


def load_rnn_checkpoint(cells: Any, prefix: FilePath, epoch: int) -> tuple[Any, Any, Any]:
    """Load such a checkpoint, and pack the weights for the given cells."""
    symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
    for cell in listed(cells):
        arg_params = cell.pack_weights(arg_params)
    return symbol, arg_params, aux_params


def do_rnn_checkpoint(cells: Any, prefix: FilePath, period: int = 1) -> Callable[..., None]:
    """Return an `epoch_end_callback` that calls `save_rnn_checkpoint` every `period` epochs."""
    return _every(period, lambda *arguments: save_rnn_checkpoint(cells, prefix, *arguments))
