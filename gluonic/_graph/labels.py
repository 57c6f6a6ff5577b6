"""A network that was saved for training has labels among its variables, which a prediction does not read."""

from collections.abc import Sequence

from gluonic._graph.nodes import Entry, Node, as_made


def detach_labels(entries: Sequence[Entry]) -> tuple[list[Entry], set[Node]]:
    """Return a copy in which each loss output takes its label from a new variable, and those variables.

    The loss outputs deduce their shapes, and any values will do for them.
    """
    new: dict[Entry, Entry] = {}
    labels = set()
    for node in as_made(entries):
        if node.operator is None:
            continue
        inputs = [new.get(entry, entry) for entry in node.inputs]
        if node.operator.is_loss_output and "label" in node.input_names:
            labels.add(label := Node(f"{node.name}_unread_label"))
            inputs[node.input_names.index("label")] = Entry(label, 0)
        new.update(zip(node.entries, node.with_inputs(inputs).entries, strict=True))
    return [new.get(entry, entry) for entry in entries], labels
