"""Moving parameters to and from files."""

import os
from collections.abc import Callable, Mapping
from typing import Any

from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._formats import arrays as array_files
from gluonic.gluon.parameter import Parameter, _as_contexts, _MismatchError
from gluonic.initializer._base import _without_role
from gluonic.ndarray.ndarray import NDArray
from gluonic.util import api_level, is_np_shape


def save_arrays(path: FilePath, arrays: Mapping[str, NDArray]) -> None:
    """Write named arrays in the format of the API level: MXNet's binary, or 2.0's npz."""
    host = {name: array._to_host() for name, array in arrays.items()}
    if api_level() == 2:
        array_files.save_npz(path, host)
    else:
        array_files.save(path, host, np_shape=is_np_shape())


class Spare(dict[str, NDArray]):
    """Arrays that nothing else uses, so that parameters may keep them in place of copies."""


def read_arrays(path: FilePath) -> Spare:
    saved = nd.load(path)
    if isinstance(saved, dict) or not saved:
        return Spare(saved)
    raise MXNetError(
        f"Cannot load parameters from '{os.fspath(path)}': its arrays have no names. "
        "Pass a file written by save_parameters() or export()."
    )


def load_arrays(
    saved: Mapping[str, Any],
    find: Callable[[str], Parameter | None],
    expected: Mapping[str, Parameter],
    *,
    given: Mapping[str, Any],
    filename: FilePath | None,
    ctx: Any,
    allow_missing: bool,
    ignore_extra: bool,
    cast_dtype: bool,
    dtype_source: str,
) -> None:
    """Load each array into the parameter that `find` gives for its key: all of them, or after an error none.

    `given` has the arrays as the caller got them, before any were rearranged.
    """
    contexts = _as_contexts(ctx)
    matched: dict[Parameter, NDArray] = {}
    extra, problems = [], []
    for key, value in saved.items():
        parameter = find(_without_role(key))
        if parameter is None:
            extra.append(key)
            continue
        array = matched[parameter] = _as_array(value)
        if misfit := parameter._misfit(array, cast_dtype):
            problems.append(f"'{key}' {misfit}")
    missing = [key for key, parameter in expected.items() if parameter not in matched]
    if missing and not allow_missing:
        problems.append(f"missing (allow_missing=True skips them): {_quoted(missing)}")
    if extra and not ignore_extra:
        problems.append(f"not in the network (ignore_extra=True skips them): {_quoted(extra)}")
    if problems:
        source = "The saved parameters" if filename is None else f"The parameters in '{os.fspath(filename)}'"
        raise _MismatchError("\n  ".join([f"{source} do not fit the network, which is unchanged:", *problems]))
    spare = set(map(id, given.values())) if isinstance(given, Spare) else ()
    for parameter, array in matched.items():
        parameter._load_init(array, contexts or None, cast_dtype, dtype_source, id(array) in spare)


def _as_array(value: Any) -> NDArray:
    if isinstance(value, Parameter):
        return value._reduce()
    return value if isinstance(value, NDArray) else nd.array(value, dtype=getattr(value, "dtype", None))


def _quoted(names: list[str]) -> str:
    return ", ".join(f"'{name}'" for name in names)
