"""A checkpoint is `PREFIX-symbol.json`, and `PREFIX-EPOCH.params` with `arg:` or `aux:` before each name."""

import logging
import os
from collections.abc import Mapping
from typing import TypeAlias

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base.errors import MXNetValueError
from gluonic._base.files import FilePath
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol

Params: TypeAlias = dict[str, NDArray]


def numbered_file(prefix: FilePath, epoch: int, ending: str = "params") -> str:
    return f"{os.fspath(prefix)}-{epoch:04d}.{ending}"


def write_params(fname: FilePath, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
    roles = {"arg": arg_params, "aux": aux_params}
    nd.save(fname, {f"{role}:{name}": array for role, arrays in roles.items() for name, array in arrays.items()})


def read_params(fname: FilePath) -> tuple[Params, Params]:
    saved = nd.load(fname) or {}
    roles: dict[str, Params] = {"arg:": {}, "aux:": {}}
    if not isinstance(saved, dict) or any(key[:4] not in roles for key in saved):
        raise MXNetValueError(
            f"'{os.fspath(fname)}' is no checkpoint: its names do not all start with arg: or aux:. A Gluon network "
            "writes one with export(), not with save_parameters()."
        )
    for key, array in saved.items():
        roles[key[:4]][key[4:]] = array
    return roles["arg:"], roles["aux:"]


def save_checkpoint(
    prefix: FilePath,
    epoch: int,
    symbol: Symbol | None,
    arg_params: Mapping[str, NDArray],
    aux_params: Mapping[str, NDArray],
    remove_amp_cast: bool = True,
) -> None:
    """Write `prefix-symbol.json`, unless `symbol` is None, and `prefix-epoch.params`. Each is replaced atomically."""
    if symbol is not None:
        symbol.save(f"{os.fspath(prefix)}-symbol.json", remove_amp_cast=remove_amp_cast)
    write_params(numbered_file(prefix, epoch), arg_params, aux_params)
    logging.info('Saved checkpoint to "%s"', numbered_file(prefix, epoch))


def load_params(prefix: FilePath, epoch: int) -> tuple[Params, Params]:
    """Return a checkpoint's arguments and auxiliary states, by name."""
    return read_params(numbered_file(prefix, epoch))


def load_checkpoint(prefix: FilePath, epoch: int) -> tuple[Symbol, Params, Params]:
    """Return a checkpoint's symbol, arguments and auxiliary states."""
    return sym.load(f"{os.fspath(prefix)}-symbol.json"), *load_params(prefix, epoch)
