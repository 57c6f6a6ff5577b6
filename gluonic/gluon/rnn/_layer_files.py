"""A recurrent layer's entries in parameter files: 1.9.1's matrices, or 2.0's one vector."""

from collections.abc import Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic._formats.rnn import Packing
from gluonic.gluon._storage import _as_array
from gluonic.initializer._base import _without_role

FLAT = "rnn_param"


def unfused_path(name: str, packing: Packing) -> str:
    """Turn `r1_i2h_weight` into `_unfused.1.r_cell.i2h_weight`."""
    cell, _, kind = name.partition("_")
    return f"_unfused.{cell[1:]}.{f'{cell[0]}_cell.' * packing.bidirectional}{kind}"


def in_layout(
    saved: dict[str, Any], packing: Packing, is_flat: bool, path: str, prefixes: Sequence[str]
) -> dict[str, Any]:
    """Return the entries with one layer's in the layout that it holds. Those that do not fit stay, to be reported."""
    keys = {_without_role(key): key for key in saved}

    def key_of(*paths: str) -> str | None:
        candidates = (*(path + each for each in paths), *(prefix + paths[0] for prefix in prefixes))
        return next((keys[key] for key in candidates if key in keys), None)

    def replaced(old: Sequence[str], new: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in saved.items() if key not in old} | new

    found = {name: key for name in packing.shapes(0) if (key := key_of(name, unfused_path(name, packing)))}
    if is_flat:
        parts = {name: _as_array(saved[key]).as_nd_ndarray() for name, key in found.items()}
        shapes = {name: part.shape for name, part in parts.items()}
        if (
            shapes != packing.shapes((0, *shapes.get("l0_i2h_weight", ()))[-1])
            or len({p.dtype for p in parts.values()}) > 1
        ):
            return saved
        return replaced([*found.values()], {path + FLAT: nd.concat(*(p.reshape(-1) for p in parts.values()), dim=0)})
    if flat_key := key_of(FLAT):
        vector = _as_array(saved[flat_key]).as_nd_ndarray()
        if vector.ndim == 1 and packing.input_size(vector.size):
            matrices = packing.split(vector).items()
            return replaced([flat_key], {path + unfused_path(name, packing): part for name, part in matrices})
    by_attribute = {name: key for name, key in found.items() if key == path + name}
    return replaced(
        [*by_attribute.values()], {path + unfused_path(name, packing): saved[key] for name, key in by_attribute.items()}
    )
