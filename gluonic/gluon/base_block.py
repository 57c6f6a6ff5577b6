"""`Block`: a piece of a network, with its parameters and child blocks."""

from __future__ import annotations

import inspect
import re
import warnings
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from gluonic._base.context import one_device
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._base.tracebacks import shortened
from gluonic.gluon import _display, _naming, _storage, _structure
from gluonic.gluon._nesting import flatten as _flatten
from gluonic.gluon._nesting import regroup as _regroup
from gluonic.gluon.parameter import _DEFAULT_INIT, Parameter, _Contexts
from gluonic.gluon.parameter_dict import BlockLink, ParameterDict
from gluonic.gluon.utils import HookHandle
from gluonic.ndarray.ndarray import NDArray
from gluonic.numpy.multiarray import ndarray as NumpyArray
from gluonic.util import api_level, is_np_array, np_array, np_shape

__all__ = ["Block", "_flatten", "_regroup"]

_Self = TypeVar("_Self", bound="Block")


class Block:
    """The base of all layers and networks. A subclass defines `forward`.

    Blocks and parameters that are assigned to attributes become its children and its own parameters.
    `prefix` starts the names of its parameters, and `params` offers existing ones to share.
    """

    _keeps_np = False

    def __init__(self, prefix: str | None = None, params: Mapping[str, Parameter] | None = None) -> None:
        self._empty_prefix = prefix == ""
        self._prefix, self._params = _naming.BlockScope.create(prefix, params, self._alias())
        vars(self).setdefault("_name", self._prefix.removesuffix("_"))
        self._child_counts: dict[str, int] = {}
        self._children: dict[str, Block] = {}
        self._reg_params: dict[str, Parameter] = {}
        self._params._aliases = self._reg_params
        self._forward_pre_hooks: dict[HookHandle, Callable[..., Any]] = {}
        self._forward_hooks: dict[HookHandle, Callable[..., Any]] = {}

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        """Run `forward`, between the hooks."""
        for arg in args:
            if isinstance(arg, NumpyArray):
                if not is_np_array():
                    return self._call_with_np_flags(args, kwargs)
                break
        else:
            if self._keeps_np and args and isinstance(args[0], NDArray):
                self._keep_np(False)
            elif not args and not kwargs and api_level() == 2 and self._needs_input():
                return self  # 2.0 keeps weak references in `_children`, and its programs call each to get the block
        if self._forward_pre_hooks:
            for hook in list(self._forward_pre_hooks.values()):
                hook(self, args)
        try:
            out = self._run(*args, **kwargs)
        except MXNetError as error:
            raise shortened(error)  # noqa: B904
        if self._forward_hooks:
            for hook in list(self._forward_hooks.values()):
                hook(self, args, out)
        return out

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs."""
        raise NotImplementedError(f"{type(self).__name__} must define forward().")

    def __setattr__(self, name: str, value: Any) -> None:
        if isinstance(value, Block | Parameter) and "_children" not in vars(self):
            raise AttributeError(f"{type(self).__name__} must call super().__init__() before it assigns self.{name}.")
        if isinstance(old := vars(self).get(name), Block | Parameter):
            if not isinstance(value, Block | Parameter | None):  # more likely a slip than a wish to drop it
                raise TypeError(
                    f"{type(self).__name__}.{name} is a {type(old).__name__}, which a {type(value).__name__} cannot "
                    "replace. Give a parameter new values with set_data(), or delete the attribute first."
                )
            self._unregister(name, value)
        if isinstance(value, Block):
            self.register_child(value, name)
        elif isinstance(value, Parameter):
            self._register_parameter(value, name)
        super().__setattr__(name, value)

    def __delattr__(self, name: str) -> None:
        if isinstance(vars(self).get(name), Block | Parameter):
            self._unregister(name, None)
        super().__delattr__(name)

    def __repr__(self) -> str:
        children = (f"  ({key}): " + repr(child).replace("\n", "\n  ") for key, child in self._children.items())
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(children))

    def _repr_html_(self) -> str:
        return _display.block_html(self)

    @property
    def name(self) -> str:
        """The prefix, less its last underscore."""
        return vars(self)["_name"]

    @name.setter
    def name(self, name: str) -> None:
        self._name = name

    @property
    def prefix(self) -> str:
        return self._prefix

    @property
    def params(self) -> ParameterDict:
        """The block's own parameters, without its children's."""
        return self._params

    def name_scope(self) -> _naming.BlockScope:
        """Return a scope in which new blocks and symbols are named after this block."""
        return _naming.BlockScope(self)

    def register_child(self, block: Block, name: str | None = None) -> None:
        """Make a block a child without assigning it to an attribute."""
        if not isinstance(block, Block):
            raise TypeError(f"A child of {type(self).__name__} must be a Block, not {block!r}. Wrap it in nn.Lambda.")
        if name is None:
            number = len(self._children)
            while str(number) in self._children:
                number += 1
            name = str(number)
        self._children[name] = block
        self._clear_cached_op()

    def register_forward_pre_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Have `hook(block, inputs)` called before each forward pass."""
        return HookHandle().attach(self._forward_pre_hooks, hook)

    def register_forward_hook(self, hook: Callable[..., Any]) -> HookHandle:
        """Have `hook(block, inputs, outputs)` called after each forward pass."""
        return HookHandle().attach(self._forward_hooks, hook)

    def register_op_hook(self, callback: Callable[[Any, Any, NDArray], Any], monitor_all: bool = False) -> None:
        """Have `callback(name, operator, array)` called on each operator's outputs inside the hybridized blocks.

        `monitor_all` adds the inputs. The two names are bytes under API 1. Such a graph runs node by node.
        """
        for child in self._children.values():
            child.register_op_hook(callback, monitor_all)

    def summary(self, *inputs: Any) -> None:
        """Run the network on the inputs, and print each layer's output shapes and number of parameters."""
        from gluonic.gluon._summary import summary  # it needs the layers, which need this class

        print(summary(self, inputs))

    def apply(self: _Self, fn: Callable[[Block], Any]) -> _Self:
        """Call `fn` on every block in the tree, children first."""
        for child in self._children.values():
            child.apply(fn)
        fn(self)
        return self

    def collect_params(self, select: str | None = None) -> ParameterDict:
        """Return the parameters of this block and all below it: by name, or under API 2 by attribute path.

        `select` is a regular expression for the start of the keys. If it matches none, the other kind of key is tried.
        """
        for block in self._walk_blocks():
            block._warn_of_hidden_children()
        shown, other = self._parameters_by_both_keys()
        if select is not None:
            matches = re.compile(select).match
            if any(map(matches, shown)):
                shown, other = _select(shown, other, matches)
            else:
                other, shown = _select(other, shown, matches)
        collected = ParameterDict(self._params.prefix)
        collected.update(shown)
        collected._aliases, collected._block = other, BlockLink(self)
        return collected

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
        self.collect_params().initialize(init, ctx, verbose, force_reinit, device=device)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile, or stop compiling, every `HybridBlock` in the tree."""
        for child in self._children.values():
            child.hybridize(active, **kwargs)

    def cast(self, dtype: Any) -> None:
        """Convert the parameters to another dtype."""
        for child in self._children.values():
            child.cast(dtype)
        for parameter in self._own_parameters():
            parameter.cast(dtype)
        self._clear_cached_op()

    def zero_grad(self) -> None:
        self.collect_params().zero_grad()

    def setattr(self, name: str, value: Any) -> None:
        """Set an attribute of every parameter: `setattr('grad_req', 'null')` freezes them."""
        self.collect_params().setattr(name, value)

    def reset_ctx(self, ctx: _Contexts = None, *, device: _Contexts = None) -> None:
        """Move every parameter to other devices."""
        self.collect_params().reset_ctx(ctx, device=device)

    reset_device = reset_ctx

    def share_parameters(self: _Self, shared: Mapping[str, Parameter] | None) -> _Self:
        """Use the parameters of `shared`, such as another block's `collect_params()`, wherever their paths match."""
        if shared is None:
            return self
        if not isinstance(shared, Mapping):
            raise ValueError(f"share_parameters takes a dict such as collect_params(), not a {type(shared).__name__}.")
        used = self._share_by_path(shared, "")
        if unused := [key for key, parameter in shared.items() if parameter not in used]:
            warnings.warn(f"{type(self).__name__} has no place for the shared parameters {unused}.", stacklevel=2)
        return self

    def save_parameters(self, filename: FilePath, deduplicate: bool = False) -> None:
        """Save the parameters under their attribute paths. With `deduplicate`, a shared one is saved once."""
        parameters = self._collect_params_with_prefix()
        if deduplicate:
            last_path = {parameter: path for path, parameter in parameters.items()}
            parameters = {path: parameter for parameter, path in last_path.items()}
        self._save_arrays(filename, {path: parameter._reduce() for path, parameter in parameters.items()})

    def load_parameters(
        self,
        filename: FilePath,
        ctx: _Contexts = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
        *,
        device: _Contexts = None,
    ) -> None:
        """Load a file written by `save_parameters` or `export`. After an error, no parameter has changed."""
        saved = {"params": _storage.read_arrays(filename), "filename": filename}
        self.load_dict(saved, ctx, allow_missing, ignore_extra, cast_dtype, dtype_source, device=device)

    def load_dict(
        self,
        param_dict: Mapping[str, Any],
        ctx: Any = None,
        allow_missing: bool = False,
        ignore_extra: bool = False,
        cast_dtype: bool = False,
        dtype_source: str = "current",
        *,
        device: Any = None,
    ) -> None:
        """Load arrays keyed by attribute path or by name, with or without this block's prefix.

        `{'params': arrays, 'filename': path}` in place of the arrays lets errors name their file.
        """
        is_wrapped = isinstance(param_dict.get("params", None), Mapping)
        given = param_dict["params"] if is_wrapped else param_dict
        by_path = self._collect_params_with_prefix()
        by_name = self._parameters_by_name(by_path)
        _storage.load_arrays(
            self._adapt_saved(dict(given), "", self._params.prefix),
            lambda key: by_path.get(key) or by_name.get(self._params.prefix + key) or by_name.get(key),
            by_path,
            given=given,
            filename=param_dict.get("filename") if is_wrapped else None,
            ctx=one_device(ctx, device),
            allow_missing=allow_missing,
            ignore_extra=ignore_extra,
            cast_dtype=cast_dtype,
            dtype_source=dtype_source,
        )

    def save_params(self, filename: FilePath) -> None:
        """Save the parameters under their names less this block's prefix, as MXNet did before `save_parameters`."""
        by_name = self._parameters_by_name(self._collect_params_with_prefix())
        prefix = self._params.prefix
        self._save_arrays(filename, {name.removeprefix(prefix): each._reduce() for name, each in by_name.items()})

    load_params = load_parameters

    def save(self, prefix: FilePath) -> None:
        """Write the parameters to `prefix-model.params`, and the tree of blocks to `prefix-model.json`."""
        _structure.save(self, prefix)

    def load(self, prefix: FilePath) -> None:
        """Load what `save` wrote into a network that was built the same way, and hybridize what was hybridized."""
        _structure.load(self, prefix)

    _save_arrays = staticmethod(_storage.save_arrays)

    def _alias(self) -> str:
        """The word from which the prefix is made."""
        return type(self).__name__.lower()

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        return self.forward(*args, **kwargs)

    def _needs_input(self) -> bool:
        parameters = list(inspect.signature(self.forward).parameters.values())
        return any(each.default is each.empty and each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)

    def _clear_cached_op(self) -> None:
        """Drop whatever was compiled from the block's old structure. A plain block compiles nothing."""

    def _call_with_np_flags(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Serve a 2.0 program, which counts on the flags being on, and on `np` arrays from its parameters."""
        if not self._keeps_np:
            self._keep_np(True)
        with np_shape(True), np_array(True):
            return Block.__call__(self, *args, **kwargs)

    def _keep_np(self, keep: bool) -> None:
        self._keeps_np = keep
        for parameter in self._all_parameters():
            parameter._keeps_np = keep

    def _register_parameter(self, parameter: Parameter, attribute: str) -> None:
        is_listed = dict.get(self._params, parameter._unique_name) is parameter  # as GluonNLP's weight drop does it
        if not (parameter._has_owner or is_listed):  # declared in the style of 2.0, where every layer has its 'weight'
            prefix, name = self._params.prefix, parameter._unique_name
            unique = name if name.startswith(prefix) else prefix + name
            if unique in self._params:
                unique = prefix + attribute
            while unique in self._params.keys():  # noqa: SIM118 (`in` alone would count the aliases)
                unique += "_"
            self._params._adopt(parameter, unique)
        self._reg_params[attribute] = parameter
        self._clear_cached_op()

    def _unregister(self, attribute: str, successor: Any) -> None:
        """Forget an attribute's block or parameter. A successor of the same kind keeps its place in the order."""
        old = vars(self)[attribute]
        if isinstance(old, Parameter) and old is not successor and list(self._reg_params.values()).count(old) == 1:
            for key in [key for key, parameter in self._params.items() if parameter is old]:
                del self._params[key]
        if not isinstance(successor, Block):
            self._children.pop(attribute, None)
        if not isinstance(successor, Parameter):
            self._reg_params.pop(attribute, None)
        self._clear_cached_op()

    def _walk_blocks(self) -> Iterator[Block]:
        yield self
        for child in self._children.values():
            yield from child._walk_blocks()

    def _own_parameters(self) -> list[Parameter]:
        return list(dict.fromkeys([*self._params.values(), *self._reg_params.values()]))

    def _all_parameters(self) -> list[Parameter]:
        return [parameter for block in self._walk_blocks() for parameter in block._own_parameters()]

    def _collect_params_with_prefix(self, prefix: str = "") -> dict[str, Parameter]:
        """Return the parameters by attribute path. Libraries override this to choose the keys of their files."""
        start = f"{prefix}." if prefix else ""
        found = {start + attribute: parameter for attribute, parameter in self._reg_params.items()}
        for key, child in self._children.items():
            found |= child._collect_params_with_prefix(start + key)
        return found

    def _lay_out_for(self, level: int) -> None:
        """Hold the block's own values in the parameters that it has under an API level, if those differ."""

    def _adapt_saved(self, saved: dict[str, Any], path: str, root_prefix: str) -> dict[str, Any]:
        """Let each block in the tree convert its entries of a file, if the two generations lay them out differently."""
        for key, child in self._children.items():
            saved = child._adapt_saved(saved, f"{path}{key}.", root_prefix)
        return saved

    def _parameters_by_name(self, by_path: Mapping[str, Parameter]) -> dict[str, Parameter]:
        """A parameter whose name is taken, as in a deep copy of its sibling, goes by its attribute path."""
        paths = {parameter: path for path, parameter in by_path.items()}
        by_name: dict[str, Parameter] = {}
        for parameter in dict.fromkeys(self._all_parameters()):
            name = parameter._unique_name
            key = paths.get(parameter, name) if name in by_name else name
            if key in by_name:
                raise ValueError(f"Two parameters are named '{name}': give their blocks different prefixes.")
            by_name[key] = parameter
        return by_name

    def _parameters_by_both_keys(self) -> tuple[dict[str, Parameter], dict[str, Parameter]]:
        """Return the parameters under the keys that the API level shows, and under those of the other level."""
        by_path = self._collect_params_with_prefix()
        by_name = self._parameters_by_name(by_path)
        if api_level() == 1:
            return by_name, by_path
        with_path = set(by_path.values())
        return by_path | {name: each for name, each in by_name.items() if each not in with_path}, by_name

    def _share_by_path(self, shared: Mapping[str, Parameter], path: str) -> set[Parameter]:
        used = set()
        for attribute in list(self._reg_params):
            if path + attribute in shared:
                used.add(shared[path + attribute])
                setattr(self, attribute, shared[path + attribute])
        for key, child in self._children.items():
            used |= child._share_by_path(shared, f"{path}{key}.")
        self._clear_cached_op()
        return used

    def _warn_of_hidden_children(self) -> None:
        """A block inside a plain list or dict would silently be neither initialized, trained nor saved."""
        children = {id(child) for child in self._children.values()}

        def hides_block(value: Any, depth: int) -> bool:
            if isinstance(value, list | tuple | dict):
                items = value.values() if isinstance(value, dict) else value
                return depth > 0 and any(hides_block(item, depth - 1) for item in items)
            return isinstance(value, Block) and id(value) not in children

        for attribute, value in vars(self).items():
            if isinstance(value, list | tuple | dict) and not attribute.startswith("__") and hides_block(value, 3):
                warnings.warn(
                    f"{type(self).__name__}.{attribute} holds blocks that are not children, so their parameters are "
                    "left out. Put them in an nn.Sequential, or pass each to register_child().",
                    stacklevel=3,
                )


def _select(
    parameters: dict[str, Parameter], twins: dict[str, Parameter], matches: Callable[[str], object]
) -> tuple[dict[str, Parameter], dict[str, Parameter]]:
    """Keep the parameters whose keys match, and the same ones in `twins`, which has them under other keys."""
    kept = {key: parameter for key, parameter in parameters.items() if matches(key)}
    chosen = set(kept.values())
    return kept, {key: parameter for key, parameter in twins.items() if parameter in chosen}
