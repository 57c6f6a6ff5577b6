"""The pass that groups elementwise nodes into chains, each one launch and one pass over memory."""

from gluonic import _primitives as p
from gluonic._compiler.graph import Graph
from gluonic._primitives import Node, Value
from gluonic._primitives.pointwise import Step

# The kernel takes 64 steps and 32 operands. Each input may bring a step of its own, and each node be an output.
MOST_OPERANDS = 32


def fuse_chains(graph: Graph) -> Graph:
    """A node joins the chain of its earliest user, which runs in its last node's turn, ahead of the other users."""
    chains: dict[Node, list[Node]] = {}  # each node's chain, from last to first

    def turn(node: Node) -> int:
        return chains[node][0].serial if node in chains else node.serial

    for node in reversed(graph.nodes):
        if node.primitive in (p.elementwise, p.cast):
            earliest = min(filter(None, graph.users[node.outputs[0]]), key=turn, default=None)
            chain = chains.get(earliest, []) if earliest else []
            chains[node] = chain if _has_room(chain, node) else []
            chains[node].append(node)

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node in chains:
            if node is chains[node][0]:
                _emit(graph, chains[node][::-1], new)
            return True
        return False

    return graph.rewritten(rule) if chains else graph


def _has_room(chain: list[Node], node: Node) -> bool:
    return len({value for member in (*chain, node) for value in (*member.inputs, *member.outputs)}) <= MOST_OPERANDS


def _is_stored(value: Value, new: dict[Value, Value]) -> bool:
    """Whether an earlier value exists in the new graph, rather than only as a step inside a chain."""
    return value in new or not (value.made_by(p.elementwise) or value.made_by(p.cast))


def _emit(graph: Graph, members: list[Node], new: dict[Value, Value]) -> None:
    made = {member.outputs[0] for member in members}
    outside = list(dict.fromkeys(value for member in members for value in member.inputs if value not in made))
    numbers = {value: number for number, value in enumerate(outside)}
    inputs = [new[value] for value in outside]
    steps: list[Step] = []

    def add_step(result: Value, function: str, arguments: tuple[int, ...]) -> None:
        numbers[result] = len(inputs) + len(steps)
        steps.append((function, result.dtype, arguments))

    for number, value in enumerate(outside):
        spread = value.made_by(p.broadcast)
        conversion = spread and spread.inputs[0].made_by(p.cast)
        if conversion and conversion.inputs[0].size == 1 and _is_stored(conversion.inputs[0], new):
            # A scalar's conversion is not worth a launch.
            inputs[number] = new[conversion.inputs[0]].broadcast_to(value.shape)
            add_step(value, "cast", (number,))
    for member in members:
        add_step(member.outputs[0], member.attrs.get("function", "cast"), tuple(numbers[x] for x in member.inputs))

    results = [m.outputs[0] for m in members if any(user not in members for user in graph.users[m.outputs[0]])]
    outputs = p.chain(*inputs, steps=tuple(steps), outputs=tuple(numbers[value] for value in results))
    new.update(zip(results, outputs, strict=True))
