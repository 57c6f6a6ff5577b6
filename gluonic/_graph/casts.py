"""The passes that write the casts of mixed precision into a graph as `amp_cast` nodes, and that take them out."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import TypeAlias

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._graph.control_flow import Subgraph
from gluonic._graph.deduction import infer_dtypes, infer_node_dtypes
from gluonic._graph.nodes import Entry, Node, as_made, depth_first, substituted, variables
from gluonic._operators.casting import Policy
from gluonic._operators.registry import find

Pass: TypeAlias = Callable[[Sequence[Entry]], Sequence[Entry]]


def all_nodes(entries: Sequence[Entry]) -> list[Node]:
    """Return the graph's nodes, and those inside its loops and branches."""
    found = depth_first(entries)
    return found + [n for node in found for graph in node.attrs.get("subgraphs", ()) for n in all_nodes(graph.entries)]


def _is(node: Node, *names: str) -> bool:
    return node.operator is not None and node.operator.name in names


def _remade(node: Node, inputs: Sequence[Entry], in_subgraphs: Pass) -> Node:
    """Return a node like this one that casts nothing by itself."""
    attrs = dict(node.attrs)
    if "subgraphs" in attrs:
        attrs["subgraphs"] = tuple(Subgraph(in_subgraphs(graph.entries)) for graph in attrs["subgraphs"])
    return Node(node.name, node.operator, attrs, inputs, node.notes)


def without_casts(entries: Sequence[Entry], kinds: Sequence[str] = ("amp_cast", "amp_multicast")) -> Sequence[Entry]:
    """Return the graph without its nodes' policies, and without the casts of these kinds. Those of outputs stay."""
    if not any(node.casting or _is(node, *kinds) for node in all_nodes(entries)):
        return entries
    new: dict[Entry, Entry] = {}
    read: dict[Entry, Entry] = {}  # what users read in place of each entry
    for node in as_made(entries):
        inputs = [read[entry] for entry in node.inputs]
        made = _remade(node, inputs, lambda inner: without_casts(inner, kinds)) if node.operator else node
        new.update(zip(node.entries, made.entries, strict=True))
        read.update(zip(node.entries, inputs if _is(node, *kinds) else made.entries, strict=False))
    return [new[entry] for entry in entries]


class Conversion:
    """Rebuilds a graph with its casts as nodes: by one policy, or by the one that each node was made under.

    Excluded nodes, loops and branches get their inputs in the dtypes of the original graph.
    """

    def __init__(self, policy: Policy | None = None, excluded: Collection[str] = ()) -> None:
        self._policy, self._excluded = policy, excluded
        self._casts: dict[tuple[Entry, DType], Entry] = {}
        self._dtypes: dict[Entry, DType] = {}  # of the new entries
        self._optional: set[Entry] = set()  # casts that a policy's lists ask for, and not an operator's data

    def of(self, entries: Sequence[Entry], types: Mapping[Node, DType], keeps_dtypes: bool = False) -> list[Entry]:
        """Convert a graph, given some of its variables' dtypes. With `keeps_dtypes`, its outputs are cast back."""
        originals, plain = as_made(entries), without_casts(entries, ())
        found = infer_dtypes(plain, types, dtypes.float32)
        twins = zip(depth_first(entries), depth_first(plain), strict=True)
        before = {
            old: found[twin] for node, same in twins for old, twin in zip(node.entries, same.entries, strict=True)
        }
        new: dict[Entry, Entry] = {}
        for node in originals:
            if node.operator is None:  # it says its dtype, which would otherwise follow its users' half data
                made = _typed(node, before[Entry(node, 0)])
                self._dtypes[Entry(made, 0)] = before[Entry(node, 0)]
            else:
                made = self._converted(node, [new[entry] for entry in node.inputs], [before[e] for e in node.inputs])
            new.update(zip(node.entries, made.entries, strict=True))
        return [self._cast(new[entry], before[entry]) if keeps_dtypes else new[entry] for entry in entries]

    def _converted(self, node: Node, inputs: list[Entry], original: list[DType]) -> Node:
        assert node.operator is not None
        policy, wanted = self._policy or node.casting, [self._dtypes[entry] for entry in inputs]
        is_optional = True
        if node.name in self._excluded or "subgraphs" in node.attrs:
            wanted = original
        elif policy is not None:
            wanted = policy.input_dtypes(node.operator, node.parsed, wanted)
            is_optional = not policy.follows_data(node.operator, node.parsed)
        inputs = list(map(self._cast, inputs, wanted))
        self._optional.update(inputs if is_optional else ())
        is_excluded = node.name in self._excluded
        made = _remade(
            node, inputs, lambda inner: without_casts(inner, ()) if is_excluded else self.of(inner, {}, True)
        )
        infer_node_dtypes(made, self._dtypes, dtypes.float32)
        return made

    def _cast(self, entry: Entry, dtype: DType) -> Entry:
        if self._dtypes[entry] == dtype:
            return entry
        if (entry, dtype) not in self._casts:
            name = f"{entry.node.output_names[entry.output]}_amp_cast_{dtype.name}"
            cast = self._casts[entry, dtype] = Entry(Node(name, find("amp_cast"), {"dtype": dtype}, [entry]), 0)
            self._dtypes[cast] = dtype
        return self._casts[entry, dtype]

    def with_half_parameters(self, entries: list[Entry], kept: Collection[str], optional_too: bool) -> list[Entry]:
        """Store in half precision the variables of a converted graph that are only ever read in it."""
        assert self._policy is not None
        half, made_here = self._policy.dtype, {cast.node for cast in self._casts.values()}
        users = defaultdict(list)
        for node in depth_first(entries):
            for entry in node.inputs:
                users[entry].append(node)

        def reads_half(user: Node, entry: Entry) -> bool:
            if _is(user, "amp_cast"):
                is_forced = user in made_here and Entry(user, 0) not in self._optional
                return user.parsed["dtype"] == half and (optional_too or is_forced)
            others = [other for other in user.inputs if other != entry]
            are_half = all(other.node.operator is None and self._dtypes[other] == half for other in others)
            return optional_too and _is(user, "amp_multicast") and are_half

        narrowed = {}
        for variable in variables(entries):
            entry = Entry(variable, 0)
            is_free = variable.name not in kept and entry not in entries and self._dtypes[entry] == dtypes.float32
            if is_free and all(reads_half(user, entry) for user in users[entry]):
                narrowed[variable] = Entry(_typed(variable, half), 0)
        return substituted(entries, narrowed)


def _typed(variable: Node, dtype: DType) -> Node:
    return Node(variable.name, notes={**variable.notes, "__dtype__": str(dtypes.code_of(dtype))})


def as_saved(entries: Sequence[Entry], remove_amp_cast: bool) -> Sequence[Entry]:
    """Return a graph for a file, which knows no policies: without its casts, or with each of them as a node."""
    if remove_amp_cast:
        return without_casts(entries)
    return Conversion().of(entries, {}) if any(node.casting for node in all_nodes(entries)) else entries
