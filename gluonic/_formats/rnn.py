"""Where each matrix and bias lies in the one vector of parameters that the `RNN` operator takes."""

import math
from typing import Any, NamedTuple

from gluonic._base.errors import MXNetValueError

GATES = {"rnn_relu": ("",), "rnn_tanh": ("",), "lstm": ("_i", "_f", "_c", "_o"), "gru": ("_r", "_z", "_o")}


class Packing(NamedTuple):
    mode: str
    num_layers: int
    hidden_size: int
    bidirectional: bool = False
    projection_size: int | None = None

    def shapes(self, input_size: int) -> dict[str, tuple[int, ...]]:
        """Return the shapes in their order, under names such as `l0_i2h_weight` and `r1_h2h_bias`."""
        if self.mode not in GATES:
            raise MXNetValueError(f"mode is {self.mode!r}: use one of {', '.join(GATES)}.")
        rows, width = len(GATES[self.mode]) * self.hidden_size, self.projection_size or self.hidden_size
        directions = "lr" if self.bidirectional else "l"
        weights: dict[str, tuple[int, ...]] = {}
        biases: dict[str, tuple[int, ...]] = {}
        for layer in range(self.num_layers):
            for name in (f"{direction}{layer}" for direction in directions):
                weights[f"{name}_i2h_weight"] = rows, len(directions) * width if layer else input_size
                weights[f"{name}_h2h_weight"] = rows, width
                if self.projection_size:
                    weights[f"{name}_h2r_weight"] = width, self.hidden_size
                biases[f"{name}_i2h_bias"] = biases[f"{name}_h2h_bias"] = (rows,)
        return weights | biases

    def size(self, input_size: int) -> int:
        return sum(map(math.prod, self.shapes(input_size).values()))

    def input_size(self, size: int) -> int:
        """Undo `size`. A length that no input size gives returns 0."""
        input_size, spare = divmod(size - self.size(0), self.size(1) - self.size(0))
        return 0 if spare else max(input_size, 0)

    def split(self, vector: Any, input_size: int | None = None) -> dict[str, Any]:
        """Cut a vector into its parts, which are views of an `nd` one. By default its length tells the input's size."""
        if input_size is None:
            input_size = self.input_size(vector.size)
        if input_size < 1 or vector.size < self.size(input_size):
            raise MXNetValueError(f"A vector of shape {vector.shape} cannot hold the parameters of {self}.")
        parts, start = {}, 0
        for name, shape in self.shapes(input_size).items():
            parts[name] = vector[start : start + math.prod(shape)].reshape(shape)
            start += math.prod(shape)
        return parts

    def split_by_gate(self, vector: Any) -> dict[str, Any]:
        """Cut further, into parts such as `l0_i2h_f_bias`."""
        size = self.hidden_size
        return {
            f"{name.rpartition('_')[0]}{gate}_{name.rpartition('_')[2]}": part[number * size : (number + 1) * size]
            for name, part in self.split(vector).items()
            for number, gate in enumerate(GATES[self.mode])
        }
