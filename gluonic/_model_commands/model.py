"""A model as the commands see it: its graph, its parameters, its inputs, and shapes that suit them."""

from __future__ import annotations

import argparse
import itertools
import json
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._formats.reader import HostArray
from gluonic._graph import nodes
from gluonic._graph.cached import PARAMETER_ROLES, graph_function, listed
from gluonic._graph.deduction import infer_dtypes
from gluonic._graph.inference import UNKNOWN, Inference, declared_type
from gluonic._graph.inferring import infer
from gluonic._graph.labels import detach_labels
from gluonic._graph.nodes import Entry, Node
from gluonic._graph.open_sources import closed
from gluonic._model_commands.finding import find_files
from gluonic._primitives import Shape
from gluonic.gluon._storage import read_arrays
from gluonic.initializer._base import _without_role
from gluonic.onnx._common import require_onnx
from gluonic.symbol.symbol import Symbol
from gluonic.util import set_np_shape

Shapes = dict[str, Shape]

_USUAL_SIDES = (224, 227, 299, 256, 112, 128, 96, 100, 64, 48, 32, 28, 24, 12, 16, 8, 300, 320, 384, 416, 448, 512)
_USUAL_LENGTH = 16  # of a sequence, and of any other axis that a model leaves open


def shown(text: object) -> str:
    """Keep a name from a file from steering the terminal."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def note(text: str) -> None:
    print(f"gluonic: {shown(text)}", file=sys.stderr)


@dataclass
class Model:
    files: list[Path]
    symbol: Symbol | None
    saved: dict[str, Any] | None  # the arrays, under the keys that their file gives them
    writer: str

    @staticmethod
    def open(options: argparse.Namespace, wants_graph: bool = True) -> Model:
        if options.model.suffix.lower() == ".onnx":
            if options.params or options.epoch is not None:
                raise MXNetError("An ONNX model holds its own parameters: leave out --params and --epoch.")
            return _from_onnx(options.model.expanduser())
        graph, weights = find_files(options.model, options.params, options.epoch)
        saved = read_arrays(weights) if weights else None
        if weights and not (graph and wants_graph):
            return Model([weights], None, saved, "")
        assert graph
        symbol, attrs = sym.load(graph), json.loads(graph.read_bytes()).get("attrs", {})
        is_foreign = saved and set(symbol.list_inputs()).isdisjoint(map(_without_role, saved))
        if is_foreign and weights == options.model:  # as the file of `save_parameters` is, beside an export
            return Model([options.model], None, saved, "")
        if "is_np_shape" in attrs:
            set_np_shape(True)
        return Model([graph, *filter(None, [weights])], symbol, saved, _version(attrs.get("mxnet_version")))

    def require_both(self) -> None:
        if self.symbol is None:
            raise MXNetError(
                f"'{self.files[0]}' has no -symbol.json of its own beside it. Name the graph, and pass this file as "
                "--params. A file of save_parameters() has no graph: write one with the network's export()."
            )
        if self.saved is None:
            raise MXNetError(f"'{self.files[0]}' has no .params file of its prefix beside it. Name one with --params.")

    @cached_property
    def parameters(self) -> dict[str, Any]:
        return {_without_role(key): array for key, array in (self.saved or {}).items()}

    @cached_property
    def _graph(self) -> tuple[list[Entry], set[Node]]:
        assert self.symbol is not None
        return detach_labels(self.symbol._entries)

    @property
    def entries(self) -> list[Entry]:
        return self._graph[0]

    @cached_property
    def variables(self) -> list[Node]:
        """All but the labels."""
        return [variable for variable in nodes.variables(self.entries) if variable not in self._graph[1]]

    @cached_property
    def _uses(self) -> list[tuple[str, Node]]:
        """Each named input of each layer, with what feeds it."""
        pairs = (zip(node.input_names, node.inputs, strict=False) for node in nodes.depth_first(self.entries))
        return [(role, entry.node) for role, entry in itertools.chain(*pairs)]

    @cached_property
    def inputs(self) -> dict[str, Node]:
        """The variables that the parameters lack, or without a file of those, that do not look like parameters."""
        weights = {source for role, source in self._uses if role in PARAMETER_ROLES}
        weights |= {variable for variable in self.variables if {"__lr_mult__", "__init__"} & variable.notes.keys()}
        if self.saved is None:
            return {variable.name: variable for variable in self.variables if variable not in weights}
        inputs = {variable.name: variable for variable in self.variables if variable.name not in self.parameters}
        if lacking := [name for name, variable in inputs.items() if variable in weights and len(inputs) > 1]:
            raise MXNetError(
                f"'{self.files[-1]}' lacks {len(lacking)} of the parameters of '{self.files[0]}', such as "
                f"{lacking[0]!r}. Pass the file that was written with the graph as --params."
            )
        return inputs

    @cached_property
    def dtypes(self) -> dict[Node, DType]:
        saved = {v: dtypes.as_dtype(self.parameters[v.name].dtype) for v in self.variables if v.name in self.parameters}
        found = infer_dtypes(self.entries, saved, dtypes.float32)
        return {variable: found[Entry(variable, 0)] for variable in self.variables}

    def infer(self, shapes: Mapping[str, Shape]) -> Inference:
        known = {name: array.shape for name, array in self.parameters.items()} | dict(shapes)
        return infer(self.entries, {variable: known.get(variable.name) for variable in self.variables}, self.dtypes)

    def fits(self, shapes: Mapping[str, Shape]) -> bool:
        try:
            self.infer(shapes)
        except MXNetError:
            return False
        return True

    def by_input(self, option: str, given: Sequence[tuple[str | None, Any]]) -> dict[str, Any]:
        """Match values with inputs: by name, and those without one in order."""
        named = {name: value for name, value in given if name is not None}
        unnamed = [value for name, value in given if name is None]
        others = [name for name in self.inputs if name not in named]
        if named.keys() - self.inputs.keys() or len(unnamed) > len(others) or len(named) + len(unnamed) < len(given):
            raise MXNetError(f"{option} does not match the model's inputs, which are {shown(', '.join(self.inputs))}.")
        return named | dict(zip(others, unnamed, strict=False))

    def shapes(self, given: Shapes, for_images: bool = False) -> Shapes | None:
        """Return a shape for each input: the given one, or else the one that the files state or are found to take."""
        if given.keys() == self.inputs.keys():
            self.infer(given)
            return {name: given[name] for name in self.inputs}
        first, *others = (name for name in self.inputs if name not in given)
        self.infer({name: (UNKNOWN,) * len(shape) for name, shape in given.items()})  # do the two files fit each other?
        for shape in dict.fromkeys(self._candidates(self.inputs[first], for_images)):
            for rest in dict.fromkeys([(), *(shape[:rank] for rank in range(len(shape), 0, -1))] if others else [()]):
                stated = {name: _filled(declared_type(self.inputs[name])[0], 1, shape[-1]) or rest for name in others}
                trial = given | {first: shape} | {name: each for name, each in stated.items() if each}
                if self.fits(trial):
                    found = self.infer(trial)
                    values = {name: found.known(Entry(variable, 0)) for name, variable in self.inputs.items()}
                    if all(values.values()):
                        return {name: value.shape for name, value in values.items() if value}
        return None

    def _candidates(self, variable: Node, for_images: bool) -> Iterator[Shape]:
        sides = (*_USUAL_SIDES, *range(1, 129))
        declared = declared_type(variable)[0]
        if declared and (len(declared) > 2 or not for_images):
            yield from (_filled(declared, 1, side) for side in (sides if len(declared) > 3 else [_USUAL_LENGTH]))
        kinds = {node.operator.name for node in nodes.depth_first(self.entries) if node.operator}
        weights = (self.parameters.get(source.name) for role, source in self._uses if role == "weight")
        widths = [*itertools.islice((array.shape[1] for array in weights if array is not None and array.ndim > 1), 1)]
        if "Convolution" not in kinds and not for_images:
            samples: list[Shape] = [(_USUAL_LENGTH,)] if "Embedding" in kinds else []
            samples += [shape for width in widths for shape in ((width,), (_USUAL_LENGTH, width))]
            # MXNet 2.0 writes the batch size of an export into a recurrent layer's first state.
            yield from ((batch, *sample) for batch in range(1, 129) for sample in samples)
        else:
            channels = dict.fromkeys([*(width for width in widths if width < 8), 3, 1])
            for side, count in itertools.product(sides, channels):
                yield from ((1, count, side, side), (1, side, side, count))

    def require_shapes(self, given: Shapes, for_images: bool = False) -> Shapes:
        shapes = self.shapes(given, for_images)
        if shapes is None:
            example = " ".join(f"--shape {shown(name)}=1,…" for name in self.inputs if name not in given)
            raise MXNetError(f"The model's files do not tell the shapes of its inputs. Give them: {example}")
        return shapes

    def run(self, arrays: Mapping[str, HostArray]) -> list[HostArray]:
        found = self.infer({name: array.shape for name, array in arrays.items()})

        def operand(variable: Node) -> Any:
            if variable in self._graph[1]:
                label = found.known(Entry(variable, 0))
                return nd.zeros(label.shape if label else 1)
            if variable.name in arrays:
                return nd.array(arrays[variable.name], dtype=self.dtypes[variable])
            return self.parameters[variable.name]

        entries = closed(self.entries, found)
        variables = nodes.variables(entries)
        return [x.asnumpy() for x in listed(graph_function(variables, entries, "The model")(*map(operand, variables)))]


def _filled(partial: Shape | None, batch: int, other: int) -> Shape:
    return tuple(size if size != UNKNOWN else other if axis else batch for axis, size in enumerate(partial or ()))


def _version(stated: Any) -> str:
    if not (isinstance(stated, list) and len(stated) == 2 and isinstance(number := stated[1], int)):
        return "MXNet 0.8 or earlier"
    return f"MXNet {number // 10000}.{number // 100 % 100}.{number % 100}"


def _from_onnx(path: Path) -> Model:
    require_onnx("Reading an ONNX model")
    from gluonic.onnx._import.model import converted, read

    symbol, arrays, _ = converted(path)
    stated = read(path, with_weights=False)
    return Model([path], symbol, arrays, f"{stated.producer_name} {stated.producer_version}".strip())
