"""The pass that groups elementwise nodes into chains, each one launch and one pass over memory."""

from gluonic import _primitives as p
from gluonic._compiler.graph import Graph
from gluonic._primitives import Node, Value
from gluonic._primitives.pointwise import Step

# The kernel takes 64 steps and 32 operands. Each input may bring a step of its own, and each node be an output.
MOST_OPERANDS = 32
_MOST_OF_A_NODE = 4  # those of `where`
_POINTWISE = p.elementwise, p.cast

Users = dict[Value, list[Node | None]]


def fuse_chains(graph: Graph) -> Graph:
    """A node joins the chain of its earliest user, which runs in its last node's turn, ahead of the other users."""
    if not graph.has(*_POINTWISE):
        return graph
    users = graph.users
    chains: dict[Node | None, list[Node]] = {}  # each node's chain, from last to first

    def turn(node: Node) -> int:
        return chains[node][0].serial if node in chains else node.serial

    for node in reversed(graph.applying(*_POINTWISE)):
        if node.primitive is p.cast and _is_left_to_its_users(node, users):
            continue
        readers = users[node.outputs[0]]
        chain = chains.get(readers[0] if len(readers) == 1 else min(filter(None, readers), key=turn, default=None))
        chains[node] = chain if chain and _has_room(chain, node) else []
        chains[node].append(node)

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if node not in chains:
            return False
        if node is chains[node][0]:
            _emit(chains[node][::-1], users, new)
        return True

    return graph.rewritten(rule, *_POINTWISE)


def _has_room(chain: list[Node], node: Node) -> bool:
    if len(chain) < MOST_OPERANDS // _MOST_OF_A_NODE:
        return True
    return len({value for member in (*chain, node) for value in (*member.inputs, *member.outputs)}) <= MOST_OPERANDS


def _is_pointwise(node: Node | None) -> bool:
    return node is not None and node.primitive in _POINTWISE


def _is_left_to_its_users(conversion: Node, users: Users) -> bool:
    """Whether a cast is of a stored scalar, and only chains read it, each of which will convert for itself."""
    (scalar,) = conversion.inputs
    if scalar.size != 1 or _is_pointwise(scalar.node):
        return False
    for user in users[conversion.outputs[0]]:
        if user is None or user.primitive is not p.broadcast or not all(map(_is_pointwise, users[user.outputs[0]])):
            return False
    return True


def _unconverted(value: Value, new: dict[Value, Value]) -> Value | None:
    """Return the scalar of which a value is a broadcast cast, if it exists as more than a step inside a chain."""
    spread = value.made_by(p.broadcast)
    conversion = spread and spread.inputs[0].made_by(p.cast)
    if conversion is None or (scalar := conversion.inputs[0]).size != 1:
        return None
    return scalar if scalar in new or not _is_pointwise(scalar.node) else None


def _emit(members: list[Node], users: Users, new: dict[Value, Value]) -> None:
    made = [member.outputs[0] for member in members]
    numbers: dict[Value, int] = {}
    inputs: list[Value] = []
    converted: list[Value] = []
    for member in members:
        for value in member.inputs:
            if value not in numbers and value not in made:
                numbers[value] = len(inputs)
                if scalar := _unconverted(value, new):  # its conversion is not worth a launch
                    converted.append(value)
                inputs.append(new[scalar].broadcast_to(value.shape) if scalar else new[value])

    steps: list[Step] = []
    for value in converted:
        steps.append(("cast", value.dtype, (numbers[value],)))
        numbers[value] = len(inputs) + len(steps) - 1
    for member, value in zip(members, made, strict=True):
        steps.append(
            (member.attrs.get("function", "cast"), value.dtype, tuple(map(numbers.__getitem__, member.inputs)))
        )
        numbers[value] = len(inputs) + len(steps) - 1

    inside = set(members)
    results = [value for value in made if not inside.issuperset(users[value])]
    outputs = p.chain(*inputs, steps=tuple(steps), outputs=tuple(map(numbers.__getitem__, results)))
    new.update(zip(results, outputs, strict=True))
