"""A collection of parameters, to create them by name and to act on all at once."""

from __future__ import annotations

import copy
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from gluonic import initializer
from gluonic._base.context import Context
from gluonic._base.dtypes import as_dtype
from gluonic._base.files import FilePath
from gluonic.gluon import _display, _storage
from gluonic.gluon.parameter import _DEFAULT_INIT, Constant, Parameter, _Contexts, _MismatchError
from gluonic.ndarray.ndarray import NDArray
from gluonic.util import api_level

__all__ = ["ParameterDict"]


class BlockLink(weakref.ref[Any]):
    """A weak reference, which copies and pickles leave out."""

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()


class ParameterDict(dict[str, Parameter]):
    """Parameters by name. Those of a block can be looked up both as `dense0_weight` and as `0.weight`."""

    _block: BlockLink | None = None  # whose `collect_params` this is

    def __init__(self, prefix: str = "", shared: Mapping[str, Parameter] | None = None) -> None:
        super().__init__()
        self._prefix = prefix
        self._shared = shared
        self._aliases: Mapping[str, Parameter] = {}  # the other generation's keys

    def __repr__(self) -> str:
        if api_level() == 2:
            return super().__repr__()
        lines = "\n".join(f"  {parameter!r}" for parameter in self.values())
        return f"{self._prefix} (\n{lines}\n)".lstrip()

    def _repr_html_(self) -> str:
        return _display.parameters_html(self)

    def __missing__(self, key: str) -> Parameter:
        return self._aliases[key]

    def __contains__(self, key: object) -> bool:
        return super().__contains__(key) or key in self._aliases

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def _params(self) -> ParameterDict:
        """MXNet's class wrapped a dict, which libraries edit."""
        return self

    def get(self, name: str, *default: Any, **kwargs: Any) -> Any:
        """Return the parameter `prefix + name`, creating it from `kwargs` if neither this nor the shared dict has it.

        Given a default, or under API 2 no keywords, this is `dict.get`, which creates nothing.
        """
        parameter = self._own_or_shared(name)
        if parameter is not None:
            _reconcile(parameter, kwargs)
            return parameter
        if not kwargs and (default or name in self or api_level() == 2):
            return self._find(name) or next(iter(default), None)
        return self._adopt(Parameter(name, **kwargs), self._prefix + name)

    def get_constant(self, name: str, value: Any = None) -> Constant:
        """Return the constant `prefix + name`, creating it from `value` if need be."""
        constant = self._own_or_shared(name)
        if constant is None:
            if value is None:
                raise KeyError(f"There is no constant '{self._prefix + name}': pass its value to create it.")
            constant = self._adopt(Constant(name, value), self._prefix + name)
        if not isinstance(constant, Constant):
            raise _MismatchError(f"'{constant.name}' is a Parameter, not a Constant: choose another name.")
        if value is not None and not np.array_equal(Constant(value).value.asnumpy(), constant.value.asnumpy()):
            raise _MismatchError(f"Constant '{constant.name}' already has another value: choose another name.")
        return constant

    def update(self, other: Mapping[str, Parameter]) -> None:  # type: ignore[override]
        """Add the parameters of another dict. A name that is taken is an error, but under API 2 is taken over."""
        for name, parameter in other.items():
            if super().get(name, parameter) is not parameter and api_level() == 1:
                raise _MismatchError(f"Two parameters are named '{name}': give their blocks different prefixes.")
        for name, parameter in other.items():
            parameter._has_owner = True
            self[name] = parameter

    def copy(self) -> ParameterDict:
        return copy.copy(self)

    def initialize(
        self,
        init: Any = _DEFAULT_INIT,
        ctx: _Contexts = None,
        verbose: bool = False,
        force_reinit: bool = False,
        *,
        device: _Contexts = None,
    ) -> None:
        """Initialize every parameter: by its own initializer if it has one, else by `init`."""
        if verbose:
            init = copy.copy(initializer.create(init or _DEFAULT_INIT)).set_verbosity(True)
        for parameter in self._distinct():
            parameter.initialize(None, ctx, init, force_reinit, device=device)

    def zero_grad(self) -> None:
        for parameter in self._distinct():
            parameter.zero_grad()

    def reset_ctx(self, ctx: _Contexts = None, *, device: _Contexts = None) -> None:
        for parameter in self._distinct():
            parameter.reset_ctx(ctx, device=device)

    def list_ctx(self) -> list[Context]:
        return list(dict.fromkeys(ctx for parameter in self.values() for ctx in parameter.list_ctx()))

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute of every parameter: `setattr('grad_req', 'null')` freezes them."""
        for parameter in self._distinct():
            setattr(parameter, name, value)

    def save(self, filename: FilePath, strip_prefix: str = "") -> None:
        """Save the values under their keys, less `strip_prefix`."""
        for name in self:
            if not name.startswith(strip_prefix):
                raise ValueError(
                    f"Cannot strip '{strip_prefix}' from '{name}': create child blocks inside name_scope(), "
                    "or use save_parameters(), which needs no prefixes."
                )
        values = {name.removeprefix(strip_prefix): parameter._reduce() for name, parameter in self.items()}
        _storage.save_arrays(filename, values)

    def load(
        self,
        filename: FilePath,
        ctx: _Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load the values from a file. After an error, no parameter has changed."""
        saved = _storage.read_arrays(filename)
        self.load_dict(saved, ctx, allow_missing, ignore_extra, restore_prefix, filename, cast_dtype, dtype_source)

    def load_dict(
        self,
        param_dict: Mapping[str, NDArray],
        ctx: _Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        restore_prefix: str = "",
        filename: FilePath | None = None,
        cast_dtype: bool = False,
        dtype_source: str = "current",
    ) -> None:
        """Load the values from a dict, whose keys lack `restore_prefix`."""
        _storage.load_arrays(
            param_dict,
            lambda key: self._find(restore_prefix + key),
            {name.removeprefix(restore_prefix): parameter for name, parameter in self.items()},
            given=param_dict,
            filename=filename,
            ctx=ctx,
            allow_missing=allow_missing,
            ignore_extra=ignore_extra,
            cast_dtype=cast_dtype,
            dtype_source=dtype_source,
        )

    def _distinct(self) -> list[Parameter]:
        """List a shared parameter once, though it has several attribute paths."""
        return list(dict.fromkeys(self.values()))

    def _find(self, key: str) -> Parameter | None:
        return super().get(key) or self._aliases.get(key)

    def _own_or_shared(self, name: str) -> Parameter | None:
        full_name = self._prefix + name
        if self._shared is not None and full_name in self._shared:
            return self.setdefault(full_name, self._shared[full_name])
        return super().get(full_name)

    def _adopt(self, parameter: Parameter, unique_name: str) -> Parameter:
        if unique_name != parameter._unique_name:
            parameter._unique_name, parameter._var = unique_name, None
        parameter._has_owner = True
        self[unique_name] = parameter
        return parameter


def _reconcile(parameter: Parameter, wanted: Mapping[str, Any]) -> None:
    """Complete a parameter that is asked for again, as a shared one is, and check that it is what the caller wants."""
    for name, value in wanted.items():
        current = getattr(parameter, name if hasattr(parameter, name) else f"_{name}")
        if name == "shape" or current is None:
            setattr(parameter, name, value)
        elif value is not None and name != "allow_deferred_init" and not _agree(name, current, value):
            raise _MismatchError(
                f"Parameter '{parameter.name}' already exists with {name}={current!r}, not {value!r}: "
                "ask for the same, or choose another name."
            )


def _agree(attribute: str, first: Any, second: Any) -> bool:
    if attribute == "dtype":
        return as_dtype(first) == as_dtype(second)
    if attribute == "init" and isinstance(first, str) != isinstance(second, str):
        first, second = initializer.create(first), initializer.create(second)
    return first is second or bool(first == second)
