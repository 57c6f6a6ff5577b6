"""The recurrences of `mx.rnn` and `gluon.rnn`, written once for arrays and symbols, and for any kind of product."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from gluonic._formats.rnn import GATES
from gluonic._operators.binding import Described


def time_axis(layout: str) -> int:
    if "T" not in layout:
        raise ValueError(f"layout is {layout!r}: it needs a T for the axis of time, as in 'NTC' or 'TNC'.")
    return layout.index("T")


def activated(F: Any, x: Any, activation: Any, name: str | None = None) -> Any:
    """Apply an activation that is given by its name, or as a function or block."""
    if isinstance(activation, str):
        return F.Activation(x, act_type=activation, name=name)
    takes_name = isinstance(getattr(activation, "func", activation), Described)  # an operator, or a partial of one
    return activation(x, name=name) if takes_name else activation(x)


def zoned_out(F: Any, new: Any, old: Any, chance: float) -> Any:
    """In training, keep each element of `old` with the given chance."""
    return F.where(F.Dropout(F.ones_like(new), p=chance), new, old) if chance else new


class Step(NamedTuple):
    """One step, from the products with the input and with the state to the new states. The first is the output."""

    F: Any
    name: str  # starts the names of its nodes
    activation: Any = "tanh"
    gate_activation: Any = "sigmoid"
    channel_axis: int = 1

    def plain(self, i2h: Any, h2h: Any) -> list[Any]:
        return [activated(self.F, i2h + h2h, self.activation, f"{self.name}out")]

    def lstm(self, i2h: Any, h2h: Any, memory: Any, out: str = "out") -> list[Any]:
        F, name = self.F, self.name
        entering, forgetting, candidate, leaving = (
            activated(F, gate, self.activation if letter == "c" else self.gate_activation, name + letter)
            for letter, gate in zip("ifco", self._gates(i2h + h2h, "lstm", f"{name}slice"), strict=True)
        )
        memory = F.elemwise_add(forgetting * memory, entering * candidate, name=f"{name}state")
        return [F.elemwise_mul(leaving, activated(F, memory, self.activation), name=name + out), memory]

    def gru(self, i2h: Any, h2h: Any, hidden: Any, infix: str = "") -> list[Any]:
        F, name = self.F, self.name + infix
        driven, carried = self._gates(i2h, "gru", f"{name}i2h_slice"), self._gates(h2h, "gru", f"{name}h2h_slice")
        reset = activated(F, driven[0] + carried[0], self.gate_activation, f"{name}r_act")
        kept = activated(F, driven[1] + carried[1], self.gate_activation, f"{name}z_act")
        candidate = activated(F, driven[2] + reset * carried[2], self.activation, f"{name}h_act")
        return [F.elemwise_add((1.0 - kept) * candidate, kept * hidden, name=f"{self.name}out")]

    def _gates(self, product: Any, mode: str, name: str) -> Sequence[Any]:
        return list(self.F.SliceChannel(product, num_outputs=len(GATES[mode]), axis=self.channel_axis, name=name))
