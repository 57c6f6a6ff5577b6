# cython: boundscheck=True, wraparound=True, nonecheck=True
"""The primitive graph: its values, nodes and primitives, and the one way to rewrite it."""

cimport cython

from collections import defaultdict
from operator import attrgetter

cdef:
    type value_class = None
    long long last_serial = 0
    object by_serial = attrgetter("serial")


class Undecided(Exception):
    """A shape is not known: it awaits deduction, or depends on the data."""


@cython.final
cdef class Provenance:
    """The operator that new nodes are put down to. Only profiles show it, so threads may share it."""

    cdef public object operator


cdef Provenance current = Provenance()
current.operator = ""
provenance = current


cdef class Typed:
    """What the graph holds of a value. A shape of None is not known yet."""

    cdef object _shape
    cdef public object dtype
    cdef readonly Node node

    def __init__(self, shape, dtype):
        self._shape, self.dtype = shape, dtype

    cdef object known_shape(self):
        if self._shape is None:
            raise Undecided
        return self._shape

    @property
    def shape(self):
        return self.known_shape()

    @shape.setter
    def shape(self, shape):
        self._shape = shape

    @property
    def ndim(self):
        return len(self.known_shape())

    @property
    def size(self):
        cdef object count = 1
        for size in self.known_shape():
            count *= size
        return count

    @property
    def type(self):
        return self.known_shape(), self.dtype

    def made_by(self, Primitive primitive):
        return self.node if maker(self) is primitive else None


def set_value_class(type kind):
    """Take, from the layer that has the primitives, the subclass of `Typed` that offers them as methods."""
    global value_class
    value_class = kind


cdef Typed new_value(shape, dtype, Node node):
    cdef Typed value = Typed.__new__(value_class)
    value._shape, value.dtype, value.node = shape, dtype, node
    return value


cdef inline Primitive maker(Typed value):
    return None if value.node is None else value.node.primitive


@cython.final
cdef class Node:
    """One application of a primitive. A node is made after its inputs, so serial order is a valid order to run in."""

    cdef readonly Primitive primitive
    cdef readonly tuple inputs
    cdef readonly list outputs
    cdef readonly dict attrs
    cdef readonly object operator
    cdef readonly long long serial

    cpdef list with_inputs(self, list inputs):
        """Apply the same primitive to other inputs of the same types."""
        cdef Typed old
        if self.primitive.shortcut_rule is not None:
            for index in range(len(self.inputs)):
                if maker(inputs[index]) is not maker(self.inputs[index]):
                    shortcut = self.primitive.shortcut_rule(*inputs, **self.attrs)
                    if shortcut is not None:
                        return [shortcut]
                    break
        cdef Node node = new_node(self.primitive, tuple(inputs), self.attrs)
        node.outputs = [new_value(old._shape, old.dtype, node) for old in self.outputs]
        return node.outputs


cdef Node new_node(Primitive primitive, tuple inputs, dict attrs):
    global last_serial
    for value in inputs:
        if not isinstance(value, Typed):
            raise TypeError(f"{primitive.name} takes values, not {value!r}.")
    cdef Node node = Node.__new__(Node)
    last_serial += 1
    node.primitive, node.inputs, node.attrs = primitive, inputs, attrs
    node.operator, node.serial = current.operator, last_serial
    return node


@cython.final
cdef class Primitive:
    """A strict operation that a back end can run. Decorate its type rule, which returns a Type or a list of them."""

    cdef readonly object name, type_rule, vjp_rule, shortcut_rule, decomposed

    def __init__(self, type_rule, name=None):
        self.name, self.type_rule = name or type_rule.__name__, type_rule

    def __repr__(self):
        return self.name

    def __call__(self, *inputs, **attrs):
        types = self.type_rule(*inputs, **attrs)
        if self.shortcut_rule is not None:
            shortcut = self.shortcut_rule(*inputs, **attrs)
            if shortcut is not None:
                return shortcut
        cdef Node node = new_node(self, inputs, attrs)
        cdef bint has_several = isinstance(types, list)
        node.outputs = [new_value(shape, dtype, node) for shape, dtype in (types if has_several else [types])]
        return node.outputs if has_several else node.outputs[0]

    def vjp(self, rule):
        """Give `rule(grad, out, *inputs, **attrs)`, which returns a gradient or None for each of the first inputs.

        With several outputs, `grad` and `out` are lists, and a gradient may be None. Only what the rule's results use
        is saved for backward, and only the gradients that are wanted are computed.
        """
        self.vjp_rule = rule
        return rule

    def shortcut(self, rule):
        """Give `rule(*inputs, **attrs)`, which returns a cheaper equal of the one result, or None.

        It is asked again about a rewritten node only if another primitive now makes one of the inputs.
        """
        self.shortcut_rule = rule
        return rule

    def decomposition(self, rule):
        """Give the primitive in terms of simpler ones: its kernel's test oracle, and its derivative if it has none."""
        self.decomposed = rule
        return rule


@cython.final
cdef class Replacements(dict):
    def __missing__(self, value):
        return value


@cython.final
cdef class Graph:
    """The nodes that lead from `inputs` to `outputs`, in the order in which they were made."""

    cdef readonly list inputs, outputs, nodes
    cdef object _users
    cdef set primitives

    def __init__(self, inputs, outputs):
        self.inputs, self.outputs, self.nodes, self.primitives = list(inputs), list(outputs), [], set()
        cdef Typed value
        # The nodes that are found, and the inputs behind which there are more.
        cdef set seen = {value for value in self.inputs if value.node is not None}
        cdef list pending = list(self.outputs)
        while pending:
            value = <Typed?>pending.pop()
            if value.node is not None and value.node not in seen and value not in seen:
                seen.add(value.node)
                self.nodes.append(value.node)
                self.primitives.add(value.node.primitive)
                pending.extend(value.node.inputs)
        if len(self.nodes) > 1:
            self.nodes.sort(key=by_serial)

    @property
    def users(self):
        """The nodes that read each value, with None for each time that it is an output."""
        cdef Node node
        if self._users is None:
            users = defaultdict(list)
            for node in self.nodes:
                for value in node.inputs:
                    add_user(<dict>users, value, node)
            for value in self.outputs:
                add_user(<dict>users, value, None)
            self._users = users
        return self._users

    def has(self, *primitives):
        return not self.primitives.isdisjoint(primitives)

    def applying(self, *primitives):
        """Return the nodes of some primitives, in order."""
        return [node for node in self.nodes if (<Node>node).primitive in primitives]

    def sole_source(self, Typed value not None, Primitive primitive, **attrs):
        """Return the node that made a value, if it matches and the value has only one use."""
        return value.node if matches(value.node, primitive, attrs) and len(self.users[value]) == 1 else None

    def sole_user(self, value, Primitive primitive, **attrs):
        users = self.users[value]
        return users[0] if len(users) == 1 and matches(users[0], primitive, attrs) else None

    def rewritten(self, rule, *primitives):
        """Return the graph with a rule applied to each node in turn, or only to those of some primitives.

        `rule(node, new)` gets the map from old values to new ones. It returns True if it has seen to the node, or
        False to have it kept. A node whose first output is already in the map is skipped. The new graph's inputs are
        cut off from whatever made them, unless it has none of the primitives.
        """
        if primitives and self.primitives.isdisjoint(primitives):
            return self
        cdef Typed value
        cdef Node node
        cdef dict given = {}
        for value in self.inputs:
            if value.node is not None:
                given[value] = new_value(value._shape, value.dtype, None)
        cdef dict new = <dict>Replacements(given)
        cdef bint has_changed = len(given) > 0
        for node in self.nodes:
            current.operator = node.operator
            if node.outputs[0] in new and node.outputs[0] not in given:
                has_changed = True
            elif (not primitives or node.primitive in primitives) and rule(node, new):
                has_changed = True
            elif has_changed:  # even if its inputs have not, so that the serials keep the order
                copy(node, new)
        return Graph(replaced(self.inputs, new), replaced(self.outputs, new)) if has_changed else self

    def determined_by(self, values, Primitive varying):
        """Return the set of the values and of all that follows from them alone, without the `varying` primitive."""
        cdef set found = set(values)
        cdef Node node
        for node in self.nodes:
            for value in node.inputs:
                if value not in found:
                    break
            else:
                if node.primitive is not varying:
                    found.update(node.outputs)
        return found

    def leaving(self, set values not None):
        """Return, in order, those of the values that are outputs, or are read by a node that makes others."""
        cdef list read = []
        cdef Node node
        for node in self.nodes:
            if node.outputs[0] not in values:
                read.extend(node.inputs)
        return [value for value in read + self.outputs if value in values]

    def recipe(self):
        """Return what is equal for graphs of the same nodes, and the values that it reads but does not make."""
        cdef dict numbers = {}
        cdef list steps = [], sources = []
        cdef Node node
        for node in self.nodes:
            for value in node.inputs:
                if value not in numbers:
                    numbers[value] = len(numbers)
                    sources.append(value)
            steps += node.primitive, tuple(replaced(node.inputs, numbers)), tuple(node.attrs.items())
            for value in node.outputs:
                numbers[value] = len(numbers)
        return (*steps, *replaced(self.outputs, numbers)), sources

    def applied_to(self, list inputs not None, Primitive idle=None):
        """Make the nodes again on other inputs of the same types, and return the new outputs.

        `idle` is a primitive to leave out, whose result is its input.
        """
        cdef dict new = {self.inputs[index]: inputs[index] for index in range(len(self.inputs))}
        cdef Node node
        for node in self.nodes:
            if node.primitive is idle:
                new[node.outputs[0]] = new.get(node.inputs[0], node.inputs[0])
            else:
                copy(node, new)
        return replaced(self.outputs, new)


cdef int add_user(dict users, value, Node node) except -1:
    cdef list earlier = users.get(value)
    if earlier is None:
        users[value] = [node]
    else:
        earlier.append(node)
    return 0


cdef bint matches(Node node, Primitive primitive, dict attrs) except -1:
    if node is None or node.primitive is not primitive:
        return False
    for name, wanted in attrs.items():
        if node.attrs.get(name) != wanted:
            return False
    return True


cdef list replaced(values, dict new):
    return [new.get(value, value) for value in values]


cdef int copy(Node node, dict new) except -1:
    cdef list outputs = node.with_inputs(replaced(node.inputs, new))
    for index in range(len(outputs)):
        new[node.outputs[index]] = outputs[index]
    return 0
