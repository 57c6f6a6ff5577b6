"""Operators as the functions that users call: on arrays here, and on symbols in `_graph`."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._base.lazy import lazy_attributes
from gluonic._compiler.function import Compilation
from gluonic._ext.array import Array
from gluonic._ext.dispatch import Dispatcher, has_np_flavour
from gluonic._ext.executable import Executable
from gluonic._ext.modes import casting_policy, current_trace
from gluonic._operators import attributes, casting
from gluonic._operators.registry import PUBLIC, Operator, find, labelled, load_numpy_operators

# Takes (function, args, kwargs, out) for a call that involves sparse storage. `ndarray.sparse` adds it.
sparse_handlers: list[Callable[..., Any]] = []


class Described:
    """Makes a bound operator look like a function to `help`, `inspect` and `pickle`, and lets it serve as a method."""

    def __init__(self, operator: Operator, family: Family, name: str) -> None:
        self.operator, self.family = operator, family
        self.__name__ = self.__qualname__ = name
        self.__doc__ = operator.body.__doc__

    @property
    def __signature__(self) -> inspect.Signature:
        kind = inspect.Parameter.KEYWORD_ONLY
        by_position = self.operator.positional_names
        parameters = []
        for name, given in self.operator.parameters.items():
            default = None if given.default is given.empty and given.kind is not given.VAR_POSITIONAL else given.default
            passed = given.POSITIONAL_OR_KEYWORD if name in by_position else given.kind
            parameters.append(inspect.Parameter(name, passed, default=default))
        keywords = (*self.family.extra_keywords, *(() if self.operator.eager else ("ctx",)))
        extras = (inspect.Parameter(name, kind, default=None) for name in keywords)
        return inspect.Signature([*parameters, *extras])

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)  # type: ignore[arg-type]

    def __repr__(self) -> str:
        return f"<operator {self.__name__}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return _rebind, (type(self.family), self.family.is_np, self.__name__)


def _rebind(kind: type[Family], is_np: bool, name: str) -> Any:
    return kind.of(is_np)[name]


class ArrayFunction(Described, Dispatcher):
    def __init__(self, operator: Operator, family: Family, name: str) -> None:
        Described.__init__(self, operator, family, name)
        Dispatcher.__init__(self, family.is_np)

    def _scalar_arguments(self) -> tuple[tuple[int, ...], frozenset[str]]:
        names = [name for name, given in self.operator.attributes.items() if attributes.is_run_time(given.annotation)]
        positions = (index for index, name in enumerate(self.operator.positional_names) if name in names)
        return tuple(positions), frozenset(names)

    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any], card: Any) -> Executable | None:
        compilation = Compilation(card)
        values = [compilation.stand_in(argument) for argument in args]
        named = {name: compilation.stand_in(argument) for name, argument in kwargs.items()}
        if self.operator.is_sparse:
            given = self.operator.bind(values, named)[1]
            if self.operator.is_sparse(self.operator.parse(given, self.__name__)):
                return None
        inputs, attrs = self.operator.bind(values, named)
        with compilation:
            result = self.operator.apply(inputs, attrs, self.__name__, casting=casting_policy())
        with labelled(self.__name__, inputs, attrs):
            return compilation.finish(result)

    def _call_sparse(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
        if casting_policy() is None:
            return sparse_handlers[0](self, args, kwargs, out)
        with casting.using(None):  # a sparse rule is made of dense calls, whose dtypes must stay those of its arrays
            return sparse_handlers[0](self, args, kwargs, out)

    def _trace(self, trace: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        return trace.call(self, args, kwargs)


class EagerFunction(Described):
    """An operator that runs Python on each call."""

    def __call__(self, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        if trace := current_trace():
            return trace.write(out, trace.call(self, args, kwargs))
        kwargs.pop("name", None)
        operator = self.operator.specialized(kwargs)
        inputs, attrs = operator.bind(args, kwargs)
        parsed = operator.parse(attrs, self.__name__)
        arrays = operator.checked_inputs(inputs, parsed, self.__name__, Array)
        assert operator.eager is not None
        if policy := casting_policy():
            arrays = operator.cast(arrays, parsed, policy)
        with labelled(self.__name__, arrays, attrs):
            results = operator.eager(*arrays, **parsed)
        results = list(results) if isinstance(results, list | tuple) else [results]
        if self.family.is_np or any(map(has_np_flavour, arrays)):
            results = [result.as_np_ndarray() for result in results]
        if out is None:
            return results[0] if len(results) == 1 else results
        targets = out if isinstance(out, list | tuple) else [out]
        if len(targets) != len(results):
            raise MXNetError(f"{self.__name__} has {len(results)} outputs, but out= gives {len(targets)}.")
        for result, target in zip(results, targets, strict=True):
            with labelled(self.__name__):
                result.copyto(target)
        return out


class Family:
    """The operators, bound for one kind of operand and one flavour. `family["relu"]` is a callable."""

    extra_keywords: tuple[str, ...] = ("out", "name")

    def __init__(self, is_np: bool) -> None:
        self.is_np = is_np
        self._functions: dict[str, Any] = {}
        self.convert: Callable[[Any], Any] = lambda operand: operand  # `np` sets it, to take lists and NumPy arrays

    @classmethod
    @functools.cache
    def of(cls, is_np: bool) -> Family:
        return cls(is_np)

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {'np' if self.is_np else 'nd'}>"

    def __getitem__(self, name: str) -> Any:
        if name not in self._functions:
            self._functions[name] = self.bound(find(name), name)
        return self._functions[name]

    def bound(self, operator: Operator, name: str) -> Any:
        return (EagerFunction if operator.eager else ArrayFunction)(operator, self, name)

    def elementwise(self, operation: str, lhs: Any, rhs: Any) -> tuple[str, str | None]:
        """Return the `nd` operator for two operands, and a name for its node, given the one that broadcasts."""
        return operation, None

    def with_number(self, name: str) -> Any:
        """Return the function for arithmetic of an operand with a number."""
        return self[name]

    def public(self, namespace: str, name: str) -> Any:
        if namespace.startswith("np") and name not in PUBLIC[namespace]:
            load_numpy_operators()
        entry = PUBLIC[namespace][name]
        if isinstance(entry, Operator):
            spellings = name, f"_{namespace.rpartition('.')[2]}_{name}"
            return self[next((spelling for spelling in spellings if spelling in entry.names), entry.name)]
        return types.MethodType(entry, self)

    def fill(self, module_globals: dict[str, Any], namespace: str) -> None:
        """Put a namespace's functions in a module. They are real entries, since libraries look in its `__dict__`."""
        if namespace.startswith("np"):
            load_numpy_operators()
        module_globals.update({name: self.public(namespace, name) for name in PUBLIC[namespace]})
        module_globals["__all__"] = [*module_globals.get("__all__", ()), *PUBLIC[namespace]]
        module_globals.setdefault("__getattr__", lazy_attributes(module_globals["__name__"], {}))

    def add_methods(self, kind: type, namespace: str, names: Iterable[str]) -> None:
        for name in names:
            function = self.public(namespace, name)
            setattr(kind, name, function if isinstance(function, Described) else _as_method(function))


def _as_method(function: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(function)
    def method(*args: Any, **kwargs: Any) -> Any:
        return function(*args, **kwargs)

    return method


ND, NP = Family.of(False), Family.of(True)
