"""An operator is one typed function over primitives. Its signature says all that the front ends need."""

from __future__ import annotations

import importlib
import inspect
import itertools
import reprlib
import warnings
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar, get_args

from gluonic._base import errors
from gluonic._base.advice import did_you_mean, not_offered
from gluonic._base.dtypes import as_dtype
from gluonic._base.errors import MXNetError
from gluonic._base.once import cached_property
from gluonic._compiler.function import Result
from gluonic._ext.graph import Undecided as Undecided
from gluonic._operators import attributes
from gluonic._operators.attributes import Parser
from gluonic._operators.casting import EXACT_INPUTS, Policy, Precision
from gluonic._primitives import Value, literal, provenance, scalar

Attributes: TypeAlias = Mapping[str, Any]
Body = TypeVar("Body", bound=Callable[..., Any])

OPERATORS: dict[str, Operator] = {}  # by every name that may stand in a symbol file
# MXNet lets an operator without attributes be given any. Released libraries pass these.
_STRAY_ATTRIBUTES = {"axis", "dtype"}
_STRAY_ERRORS: dict[type, type[MXNetError]] = {
    **dict.fromkeys((ValueError, ZeroDivisionError, OverflowError), errors.MXNetValueError),
    IndexError: errors.MXNetIndexError,
    TypeError: errors.MXNetTypeError,
}
# namespace ("nd", "nd.random", "np", ...) -> name -> an operator, or a function whose first argument is a Family
PUBLIC: dict[str, dict[str, Operator | Callable[..., Any]]] = defaultdict(dict)
_NAMESPACES = {  # by the first prefix that a name has
    "_npx__image_": ["npx.image"],
    "_npx__random_": ["npx.random"],
    "_npx_": ["npx"],
    "_npi_": ["np._internal"],
    "_np_": [],
    "_contrib_": ["nd.contrib"],
    "_linalg_": ["nd.linalg"],
    "_image_": ["nd.image"],
    "_sparse_": ["nd.sparse", "nd._internal"],
    "_random_pdf_": ["nd._internal"],
    "_random_": ["nd.random", "nd._internal"],
    "_": ["nd._internal"],
    "": ["nd"],
}


class Operator:
    """The body's positional parameters are the inputs, and its keyword-only ones the attributes.

    `omits(attrs)` names the optional inputs that those attributes leave out, and `outputs(attrs)` the outputs.
    `state` names the inputs that are auxiliary states, and `input_attrs` has attributes for automatic variables.

    An operator that no plan can hold has `eager(*arrays, **attrs)`, which runs on arrays. Its body then gives only the
    outputs' types, or raises `Undecided` if those depend on the data.

    For mixed precision, `precision` is its class, and `float32_if` has the attributes' values that need float32 all the
    same. `exact_inputs` are never narrowed. A loss output makes its own gradient, and ignores the one that comes in.
    """

    def __init__(
        self,
        body: Callable[..., Any],
        names: Sequence[str],
        omits: Callable[[Attributes], Sequence[str]] = lambda attrs: (),
        outputs: Callable[[Attributes], Sequence[str]] = lambda attrs: ("output",),
        state: Sequence[str] = (),
        input_attrs: Mapping[str, Mapping[str, str]] | None = None,
        eager: Callable[..., Any] | None = None,
        state_positions: Callable[[Attributes], Sequence[int]] = lambda attrs: (),
        is_sparse: Callable[[Attributes], bool] | None = None,
        precision: Precision = "any",
        float32_if: Mapping[str, Sequence[str]] | None = None,
        exact_inputs: Collection[str] = EXACT_INPUTS,
        is_loss_output: bool = False,
    ) -> None:
        self.precision, self.float32_if, self.exact_inputs = precision, float32_if or {}, exact_inputs
        self.is_loss_output = is_loss_output
        self.is_sparse = is_sparse  # whether the attributes ask for a sparse result or gradient
        self.body, self.names, self.name, self.eager = body, names, names[0], eager
        self.state_positions = state_positions  # the auxiliary states among variadic inputs
        self.omits, self.outputs, self.state, self.input_attrs = omits, outputs, state, input_attrs or {}

    @property
    def is_registered(self) -> bool:
        return self.name in OPERATORS

    def specialized(self, kwargs: Attributes) -> Operator:
        """Return the operator for one call. It is this one, unless the keywords decide its very inputs."""
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        return find, (self.name,)

    @cached_property
    def parameters(self) -> Mapping[str, inspect.Parameter]:
        return inspect.signature(self.body, eval_str=True).parameters

    @cached_property
    def input_names(self) -> list[str]:
        return [name for name, given in self.parameters.items() if given.kind is given.POSITIONAL_OR_KEYWORD]

    @cached_property
    def is_variadic(self) -> bool:
        return any(given.kind is given.VAR_POSITIONAL for given in self.parameters.values())

    @cached_property
    def attributes(self) -> dict[str, inspect.Parameter]:
        return {name: given for name, given in self.parameters.items() if given.kind is given.KEYWORD_ONLY}

    @cached_property
    def _parsers(self) -> dict[str, tuple[Parser, str]]:
        return {name: attributes.parser_for(given.annotation) for name, given in self.attributes.items()}

    @cached_property
    def _defaults(self) -> dict[str, Any]:
        """The parsed defaults, but for those that become values of a graph."""
        return {
            name: self._parsers[name][0](given.default)
            for name, given in self.attributes.items()
            if given.default is not given.empty and not attributes.is_run_time(given.annotation)
        }

    @cached_property
    def positional_names(self) -> list[str]:
        return self.input_names if self.is_variadic else [*self.input_names, *self.attributes]

    @cached_property
    def _told_by_none(self) -> set[str]:
        """The attributes for which None means something of its own. For the others it asks for the default."""
        return {
            name
            for name, given in self.attributes.items()
            if given.default not in (None, given.empty) and type(None) in get_args(given.annotation)
        }

    def bind(self, args: Sequence[Any], kwargs: Attributes) -> tuple[list[Any], dict[str, Any]]:
        """Sort a call's arguments into inputs, with None for an absent one, and attributes."""
        names = self.positional_names
        if len(args) > len(names) and not self.is_variadic:
            raise MXNetError(f"{self.name} takes at most {len(names)} arguments by position, not {len(args)}.")
        given = dict(zip(names, args, strict=False))
        if twice := given.keys() & kwargs.keys():
            raise MXNetError(f"{self.name}: {twice.pop()} is given both by position and by name.")
        given.update(kwargs)
        inputs = [given.pop(name, None) for name in self.input_names]
        attrs = {name: value for name, value in given.items() if value is not None or name in self._told_by_none}
        return [*inputs, *args[len(names) :]], attrs

    def parse(self, given: Attributes, label: str) -> dict[str, Any]:
        """Return every attribute, converted and checked."""
        if unknown := given.keys() - self.attributes.keys() - {"__layout__"}:  # a note, from a cell's `state_info`
            fault = f"has no attribute {', '.join(sorted(unknown))}"
            if self.attributes or self.name.startswith("_np") or not unknown <= _STRAY_ATTRIBUTES:
                question = did_you_mean(min(unknown), self.parameters)
                raise MXNetError(f"{label} {fault}. It takes {', '.join(self.parameters)}.{question}")
            warnings.warn(f"{self.name} {fault}. As in MXNet, that has no effect.", stacklevel=1)
        parsed = {}
        for name, (parse, wanted) in self._parsers.items():
            if name not in given and name in self._defaults:
                parsed[name] = self._defaults[name]
                continue
            value = given[name] if name in given else self.attributes[name].default
            if value is inspect.Parameter.empty:
                raise MXNetError(f"{label} needs the attribute {name}, {wanted}.")
            try:
                parsed[name] = parse(value)
            except (TypeError, ValueError, OverflowError):
                choices = [word for word in get_args(self.attributes[name].annotation) if isinstance(word, str)]
                question = did_you_mean(value, (choice for choice in choices if repr(choice) in wanted))
                raise MXNetError(f"{label}: {name} must be {wanted}, not {value!r}.{question}") from None
        return parsed

    def used_inputs(self, parsed: Attributes) -> list[str]:
        omitted = self.omits(parsed)
        return [name for name in self.input_names if name not in omitted]

    def implied_by(self, inputs: Sequence[Any], given: Attributes) -> Attributes:
        """A call on arrays need not say `num_args`, nor `no_bias`, whose default differs between the two MXNets."""
        if "no_bias" in self.attributes:
            return {"no_bias": inputs[self.input_names.index("bias")] is None, **given}
        if "num_args" in self.attributes and self.input_names:
            return {"num_args": sum(value is not None for value in inputs), **given}
        return given

    def placed(self, inputs: Sequence[Any], used: Sequence[str]) -> Sequence[Any]:
        """Inputs given by position may skip those that the attributes leave out, as a GRU's lengths skip the cell."""
        if self.is_variadic or [value is not None for value in inputs] != [i < len(used) for i in range(len(inputs))]:
            return inputs
        return [*map(dict(zip(used, inputs, strict=False)).get, self.input_names)]

    def _takes_as_given(self, inputs: Sequence[Any], parsed: Attributes, kind: type) -> bool:
        omitted = self.omits(parsed)
        for name, value in itertools.zip_longest(self.input_names, inputs):
            if not (value is None if name in omitted else isinstance(value, kind)):
                return False
        return len(inputs) >= max(len(self.input_names), 1)

    def checked_inputs(self, inputs: Sequence[Any], parsed: Attributes, label: str, kind: type) -> list[Any]:
        """Return the inputs, with None for each that the attributes leave out."""
        if self._takes_as_given(inputs, parsed, kind):
            return list(inputs)
        used = self.used_inputs(parsed)
        names = [*self.input_names, *(f"input {index}" for index in range(len(self.input_names), len(inputs)))]
        arguments = []
        for name, value in zip(names, self.placed(inputs, used), strict=False):
            is_used = name in used or name not in self.input_names
            if is_used and not isinstance(value, kind):
                raise MXNetError(f"{label}: {name} must be an array, not {value!r}.")
            if not is_used and value is not None and name != "bias":  # `no_bias=True` says to leave it out
                raise MXNetError(f"{label}: {name} is given, but with these attributes it would not be used.")
            arguments.append(value if is_used else None)
        if self.is_variadic and not arguments and not self.eager:
            raise MXNetError(f"{label} needs at least one array.")
        return arguments

    def cast(self, arguments: Sequence[Any], parsed: Attributes, policy: Policy) -> list[Any]:
        """Return the values or arrays, among which None is an absent input, in the dtypes that a policy gives them."""
        given = [as_dtype(argument.dtype) for argument in arguments if argument is not None]
        wanted = iter(policy.input_dtypes(self, parsed, given))
        return [x if x is None or (dtype := next(wanted)) == as_dtype(x.dtype) else x.astype(dtype) for x in arguments]

    def apply(
        self,
        inputs: Sequence[Value | None],
        given: Attributes,
        label: str,
        parsed: Attributes | None = None,
        casting: Policy | None = None,
    ) -> Result:
        """Run the body. Its errors get the operator's label."""
        parsed = parsed or self.parse(self.implied_by(inputs, given), label)
        arguments = self.checked_inputs(inputs, parsed, label, Value)
        provenance.operator = label
        operands = arguments if casting is None else self.cast(arguments, parsed, casting)
        with labelled(label, arguments, given):
            result = self.body(*operands, **parsed)
        if not isinstance(result, Result):
            return Result([result] if isinstance(result, Value) else result, {})
        if casting is None:
            return result
        sources = dict(zip(operands, arguments, strict=True))  # an update is for the input, not for its cast
        return Result(result.outputs, {sources[x]: new.astype(sources[x].dtype) for x, new in result.updates.items()})


class labelled:
    """A context whose errors get an operator's label.

    A body checks for the mistakes that people make. Python's own complaint about any other becomes an MXNetError that
    quotes the call, and is still caught under its first class.
    """

    def __init__(self, label: str, inputs: Sequence[Any] = (), attrs: Attributes | None = None) -> None:
        self._label, self._inputs, self._attrs = label, inputs, attrs or {}

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: Any, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, MXNetError):
            error.args = (f"{self._label}: {str(error).removeprefix(f'{self._label}: ')}",)
        elif kind in _STRAY_ERRORS or isinstance(error, MemoryError):
            arguments = [
                *map(_described, self._inputs),
                *(f"{name}={_described(x)}" for name, x in self._attrs.items()),
            ]
            raise _STRAY_ERRORS.get(kind, errors.MXNetMemoryError)(
                f"{self._label} cannot take {', '.join(filter(None, arguments)) or 'these arguments'} "
                f"({str(error) or 'too large'}). Check the shapes, dtypes and attributes against its help()."
            ) from error


def _described(argument: Any) -> str:
    if isinstance(argument, Value) and argument.node is not None and argument.node.primitive in (literal, scalar):
        return "..."
    try:
        return f"{as_dtype(argument.dtype)}{list(argument.shape)}"
    except (AttributeError, Undecided, MXNetError):
        return "" if argument is None else reprlib.repr(argument)


def load_numpy_operators() -> None:
    """Register the operators that only `np` and `npx` have. A program that uses neither never waits for them."""
    importlib.import_module("gluonic._operators.numpy")
    importlib.import_module("gluonic.numpy")  # some of them make its arrays, even in a graph that is run on `nd`'s


def find(name: str) -> Operator:
    if name not in OPERATORS:
        load_numpy_operators()
    if name not in OPERATORS:
        raise MXNetError(not_offered(name) or f"gluonic has no operator named {name!r}.{did_you_mean(name, OPERATORS)}")
    return OPERATORS[name]


def register(registered: Operator) -> None:
    """File an operator under each of its names, whose prefixes decide its public names."""
    for name in registered.names:
        OPERATORS[name] = registered
        prefix = next(prefix for prefix in _NAMESPACES if name.startswith(prefix))
        for namespace in _NAMESPACES[prefix]:
            short = name if namespace == "nd._internal" else name.removeprefix(prefix)
            PUBLIC[namespace].setdefault(short, registered)  # a front end of that name takes precedence


def operator(*names: str, np: str = "", **options: Any) -> Callable[[Body], Body]:
    """Register a function under its name in symbol files and its aliases, and as the functions `np` of `np`."""

    def decorate(body: Body) -> Body:
        registered = Operator(body, names, **options)
        register(registered)
        PUBLIC["np"].update(dict.fromkeys(np.split(), registered))
        return body

    return decorate


def front_end(*paths: str) -> Callable[[Body], Body]:
    """Publish a function that picks or combines operators. Its first argument, a Family, is bound for the user."""

    def publish(function: Body) -> Body:
        for path in paths:
            namespace, _, name = path.rpartition(".")
            PUBLIC[namespace][name] = function
        return function

    return publish
