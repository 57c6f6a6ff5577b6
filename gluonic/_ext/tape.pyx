"""The tape's reverse sweep. Each recorded call has one plan for all its gradients, so the sweep only routes arrays."""

from gluonic._ext.array cimport Array, Node, alias, card_holding, is_tracked, new_node, storage
from gluonic._ext.dispatch cimport is_sparse
from gluonic._ext.executable cimport Executable, assign, execute, invoke
from gluonic._ext.modes cimport current_watcher

from gluonic._base.context import cpu
from gluonic._base.errors import MXNetError


cdef class Variable:
    """Where a marked array's gradient goes. It is the `gradient` of the array's node."""

    cdef public Array grad
    cdef public bint accumulates
    cdef public bint is_fresh


cdef class Gradient:
    """The plans that take a call's output gradients to its input gradients.

    A subclass gives `_compile(keys, recordable)`, where `keys` has a Spec, or None, for each output's gradient. It
    returns an Executable, and for each of the call's inputs the place of its gradient among the results, or None. The
    executable takes the `first_order` arrays among those saved, then the output gradients. A recordable one instead
    takes the `roots`: (place among the saved, number of the input or output that it is).
    """

    cdef dict plans
    cdef int first_order
    cdef tuple roots
    cdef object card

    def __init__(self, int first_order, tuple roots, card):
        self.plans, self.first_order, self.roots, self.card = {}, first_order, roots, card

    cdef tuple plan_for(self, tuple keys, bint recordable):
        found = self.plans.get((keys, recordable))
        if found is None:
            found = self.plans[keys, recordable] = self._compile(keys, recordable)
            found[0].plan.name = "_backward" + (f"_{self.call[0].__name__}" if hasattr(self, "call") else "")
        return found


def mark(Array array not None, Array grad, bint accumulates, bint keep_history):
    """Make `backward` deliver the array's gradient to `grad`. With None, the array becomes a constant."""
    cdef Variable variable = Variable.__new__(Variable)
    variable.grad, variable.accumulates = grad, accumulates
    cdef Node node = new_node([array] if keep_history and is_tracked(array) and not variable_of(array) else [], 1)
    node.gradient = variable
    if node.parents:  # calls recorded so far lead to the array's old node, so its gradient is taken there
        if array.node.taps is None:
            array.node.taps = {}
        array.node.taps[array.output_index] = variable
    array.node, array.output_index = node if grad is not None or node.parents else None, 0


cpdef Variable variable_of(Array array):
    if array.node is not None and type(array.node.gradient) is Variable:
        return <Variable>array.node.gradient
    return None


def record_call(list inputs, list outputs, function):
    """Record a call whose `function` maps a list of output gradients, some None, to a list of input gradients."""
    cdef Node node = new_node(inputs, len(outputs))
    node.gradient = function
    cdef Array output
    for index, output in enumerate(outputs):
        output.node, output.output_index = node, index


cdef inline Array dense(Array array):
    return array.tostype("default") if array is not None and is_sparse(array) else array


cdef inline Array on_card(Array array, object card):
    """A call whose result went to another device gets its gradient from there."""
    if array is None or card_holding(storage(array)) is card:
        return array
    return array.as_in_context(cpu() if card is None else card.context)


cdef list through_plan(Node node, list incoming, list destinations, bint create_graph):
    cdef Gradient gradient = <Gradient>node.gradient
    incoming = [on_card(dense(array), gradient.card) for array in incoming]
    cdef list given = [array for array in incoming if array is not None]
    cdef list operands = [storage(array) for array in given]
    keys = tuple([None if array is None else storage(array).spec for array in incoming])
    cdef Executable executable
    executable, places = gradient.plan_for(keys, create_graph)
    context, kind = (<Array>operands[0]).cell.context, type(given[0])

    cdef list results, targets, roots
    if create_graph:
        roots = [with_history(node, node.saved[place], number) for place, number in gradient.roots]
        results = invoke(executable, roots + given, roots + operands, node.words, None, kind, context)
    else:
        targets = [None] * executable.visible
        for place, destination in zip(places, destinations):
            if place is not None:
                targets[place] = destination
        results = execute(executable, node.saved[:gradient.first_order] + operands, node.words, targets, kind, context)
    return [None if place is None else results[place] for place in places]


cdef Array with_history(Node node, Array saved, int number):
    cdef Array array = alias(type(saved), saved)
    if number < len(node.parents):
        array.node, array.output_index = node.parents[number], node.parent_outputs[number]
    else:
        array.node, array.output_index = node, number - len(node.parents)
    return array


cdef dict count_uses(list heads):
    """Return every node behind the heads, with the number of gradients that it may receive."""
    cdef dict uses = {}
    cdef list pending = [(<Array>head).node for head in heads]
    cdef Node node
    while pending:
        node = pending.pop()
        if node is None:
            continue
        if node.freed:
            raise MXNetError(
                "backward: an earlier backward freed part of this graph. Pass retain_graph=True to the earlier one, "
                "or differentiate all heads in one call."
            )
        if node in uses:
            uses[node] += 1
        else:
            uses[node] = 1
            pending.extend(node.parents)
    return uses


def serial_of(Node node):
    return node.serial


cdef int receive(dict received, Node node, int output, Array gradient) except -1:
    cdef list gradients = received.get(node)
    if gradients is None:
        gradients = received[node] = [None] * node.output_count
    gradients[output] = gradient if gradients[output] is None else gradients[output] + gradient
    return 0


cdef Array direct_target(Node parent, dict uses):
    """Return the buffer that a plan may write this node's only gradient straight to, if any."""
    if parent is None or type(parent.gradient) is not Variable or uses[parent] != 1 or parent.parents:
        return None
    cdef Variable variable = <Variable>parent.gradient
    return None if variable.accumulates or variable.grad is None or is_sparse(variable.grad) else variable.grad


cdef int overwrite(Array grad, Array gradient) except -1:
    if is_sparse(grad):
        gradient.detach().copyto(grad.detach())
    else:
        gradient = dense(gradient)
        if storage(gradient) is not storage(grad):
            assign(grad, gradient)
    return 0


cdef int deliver(Variable variable, Array gradient) except -1:
    cdef Array grad = variable.grad
    variable.is_fresh = True
    if gradient is None:
        if not variable.accumulates:
            overwrite(grad, grad.zeros_like())
        return 0
    if variable.accumulates:
        gradient = grad + gradient
    return overwrite(grad, gradient)


def sweep(list heads, list seeds, list wanted, bint retain_graph, bint create_graph):
    """Propagate `seeds` back from `heads`. Return the gradients of `wanted`, or for None, deliver all gradients.

    The caller turns recording on if and only if `create_graph` is.
    """
    cdef dict uses = count_uses(heads), received = {}, found = {}
    cdef list order = sorted(uses, key=serial_of, reverse=True), incoming, outgoing, destinations
    cdef Node node
    cdef Array array
    cdef int index
    cdef bint delivers = wanted is None
    watcher = current_watcher()
    for array, seed in zip(heads, seeds):
        receive(received, array.node, array.output_index, seed)
    if not delivers:
        found = {array.node: None for array in wanted}

    for node in order:
        incoming = received.pop(node, None)
        if node in found:
            found[node] = incoming
        if delivers and node.taps is not None:
            for index, variable in node.taps.items():
                if (<Variable>variable).grad is not None:
                    deliver(variable, None if incoming is None else incoming[index])
        if type(node.gradient) is Variable:
            if delivers and not node.parents and (<Variable>node.gradient).grad is not None:
                deliver(<Variable>node.gradient, None if incoming is None else incoming[0])
            outgoing = incoming
        elif incoming is None:
            outgoing = None
        elif isinstance(node.gradient, Gradient):
            destinations = [direct_target(parent, uses) if delivers else None for parent in node.parents]
            outgoing = through_plan(node, incoming, destinations, create_graph)
        else:
            outgoing = node.gradient(incoming)
        if outgoing is not None:
            if watcher is not None and type(node.gradient) is not Variable:
                watcher.check_gradients(node.origin, incoming, outgoing)
            for index in reversed(range(len(node.parents))):  # the order in which a compiled graph adds them up
                if node.parents[index] is not None and outgoing[index] is not None:
                    receive(received, node.parents[index], node.parent_outputs[index], outgoing[index])
        if not retain_graph:
            free(node)
    if delivers:
        return None
    return [found[array.node] and own(found[array.node][array.output_index], seeds) for array in wanted]


cdef Array own(Array gradient, list seeds):
    """A gradient that came through views alone is still the caller's seed, whose memory a result must not share."""
    for seed in seeds:
        if gradient is not None and gradient.cell is not None and gradient.cell is (<Array>seed).cell:
            return gradient.copy()
    return gradient


cdef int free(Node node) except -1:
    node.parents = []
    if type(node.gradient) is not Variable:
        node.freed, node.saved, node.gradient = True, None, None
    return 0


def is_constant(Array head not None):
    """Whether the call that made a recorded array passes no gradient back from it, as for a shape or an index."""
    if not isinstance(head.node.gradient, Gradient):
        return False
    keys = [None] * head.node.output_count
    keys[head.output_index] = storage(head).spec
    return all([place is None for place in (<Gradient>head.node.gradient).plan_for(tuple(keys), False)[1]])


def place_of(Array array not None):
    """Return the node that made an array, and which of its outputs the array is."""
    if not is_tracked(array):
        raise MXNetError("This array is not on the tape: compute it inside `with autograd.record():`.")
    return array.node, array.output_index


def note_origin(Array array not None, origin):
    """Tell the call that made a recorded array where it was made, unless it knows."""
    if array.node is not None and array.node.origin is None:
        array.node.origin = origin


def contents(Node node not None):
    """Return a node's gradient, its run-time scalars, and the (node or None, output) of each of its inputs."""
    return node.gradient, node.words, list(zip(node.parents, node.parent_outputs))
