"""Passes over the finished steps: equal ones merge, unread ones go, and an Identity gives its name to its source."""

from collections.abc import Hashable, Iterable, Mapping, Sequence

from gluonic._formats.reader import HostArray
from gluonic.onnx._export.fragment import Body, Step

_LARGEST_SHARED = 64  # elements of a constant


def tidied(steps: Sequence[Step], outputs: Sequence[str], constants: Mapping[str, HostArray]) -> list[Step]:
    """`constants` are those that may be merged: not the parameters, which keep their names."""
    first: dict[Hashable, str] = {}
    small = {name: x for name, x in constants.items() if x.size <= _LARGEST_SHARED}
    same = {name: first.setdefault((x.dtype, x.shape, x.tobytes()), name) for name, x in small.items()}
    return _tidied(steps, outputs, same)


def read_by(steps: Iterable[Step]) -> set[str]:
    return {name for step in steps for name in (*step.inputs, *read_by(_inner_steps(step)))}


def _inner_steps(step: Step) -> list[Step]:
    return [inner for value in step.attrs.values() if isinstance(value, Body) for inner in value.steps]


def _tidied(steps: Sequence[Step], outputs: Sequence[str], same: dict[str, str]) -> list[Step]:
    seen: dict[Hashable, Step] = {}
    made: set[str] = set()
    final_names: dict[str, str] = {}
    kept = []
    for step in steps:
        attrs = {
            key: x._replace(steps=_tidied(x.steps, [name for name, *_ in x.outputs], same))
            if isinstance(x, Body)
            else x
            for key, x in step.attrs.items()
        }
        step = step._replace(inputs=tuple(same.get(name, name) for name in step.inputs), attrs=attrs)
        if step.op == "Identity":
            (source,), (name,) = step.inputs, step.outputs
            is_free = source in made and final_names.get(source) not in outputs
            if is_free and (name in outputs or source not in final_names):
                final_names[source] = name
            if is_free or name not in outputs:
                same[name] = source
                continue
        elif not (step.op.startswith("Random") or _inner_steps(step)):
            earlier = seen.setdefault((step.op, step.inputs, len(step.outputs), repr(attrs)), step)
            if earlier is not step:
                same.update(zip(step.outputs, earlier.outputs, strict=True))
                continue
        made.update(step.outputs)
        kept.append(step)
    return _needed([_renamed(step, final_names) for step in kept], outputs)


def _renamed(step: Step, names: Mapping[str, str]) -> Step:
    attrs = {
        key: x._replace(steps=[_renamed(inner, names) for inner in x.steps]) if isinstance(x, Body) else x
        for key, x in step.attrs.items()
    }
    inputs, outputs = (tuple(names.get(name, name) for name in group) for group in (step.inputs, step.outputs))
    return Step(step.op, inputs, outputs, attrs)


def _needed(steps: Sequence[Step], outputs: Sequence[str]) -> list[Step]:
    wanted, kept = set(outputs), []
    for step in reversed(steps):
        if not wanted.isdisjoint(step.outputs):
            wanted |= read_by([step])
            kept.append(step)
    return kept[::-1]
