"""The pass that gives products of narrow numbers to the processor's dot-product instructions."""

from collections.abc import Sequence, Set

import numpy as np

from gluonic import _primitives as p
from gluonic._backends.schedule import Schedule
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._compiler.graph import Graph
from gluonic._compiler.narrowing import before_widening
from gluonic._primitives import Node, Primitive, Value
from gluonic._primitives.quantized import saturated
from gluonic._primitives.shaping import behind_views, viewed

_SUMMED_AXES = {  # of each factor. A weight's gradient sums over pixels too, but pairs them across pictures.
    p.matmul: (-1, -2),
    p.convolution: (-1, 1),
    p.convolution_data_gradient: (-1, 0),
    p.convolution_weight_gradient: (0, 0),
}
OF_INTEGERS = p.integer_product, p.scaled_product
OF_FLOATS = *p.PRODUCTS, p.with_epilogue


def _in_words(x: Value, axis: int, word: DType) -> Value:
    axis, lacking = axis % x.ndim, -x.shape[axis] % word.shape[0]
    if x.dtype.itemsize < word.base.itemsize:  # before any views, where the chain that makes x can do it
        source, views = behind_views(x)
        node = source.made_by(saturated)
        wide = saturated(*node.inputs, within=x.dtype, dtype=word.base) if node else source.astype(word.base)
        x = viewed(wide, views)
    if lacking:
        x = p.concatenate(x, p.full(p.with_size(x.shape, axis, lacking), 0, x.dtype), axis=axis)
    return p.words(x, axis=axis)


def word_for(node: Node, target: type[Schedule]) -> DType | None:
    """Return the word in which a product is fastest, if any beats floats."""
    a, b = node.inputs[:2]
    if node.primitive in OF_INTEGERS:
        choices = [(dtypes.uint8, 4)] * (a.dtype == dtypes.uint8) + [(dtypes.int16, 2)]
    elif "bfloat16" in target.fast_words and a.dtype == dtypes.float32 and not node.attrs.get("packed"):
        is_widened = all(before_widening(factor, dtypes.bfloat16) for factor in (a, b))
        choices = [(dtypes.bfloat16, 2)] * is_widened
    else:
        return None
    return next(
        (word for word in map(np.dtype, choices) if word.base.name in target.fast_words and target.suits_words(node)),
        None,
    )


def use_words(
    graph: Graph, target: type[Schedule], products: Sequence[Primitive], steady: Set[Value] = frozenset()
) -> Graph:
    """Rewrite some kinds of `products`. A `steady` right factor is packed too."""

    def rule(node: Node, new: dict[Value, Value]) -> bool:
        if (word := word_for(node, target)) is None:
            return False
        how, factors, terms = {"product": node.primitive} | node.attrs, node.inputs[:2], node.inputs[2:]
        if node.primitive is p.scaled_product:
            how["scale"], terms = True, (*terms[1:], terms[0])
        sources = ((x, []) if node.primitive in OF_INTEGERS else before_widening(x, word.base) for x in factors)
        narrow = (viewed(new[x], views) for x, views in filter(None, sources))
        a, b = (_in_words(x, axis, word) for x, axis in zip(narrow, _SUMMED_AXES[how["product"]], strict=True))
        if factors[1] in steady and (how["product"] is p.convolution or (how["product"], b.ndim) == (p.matmul, 2)):
            width, axis = target.word_panel_width(word), int(how["product"] is p.matmul)
            how["packed"], b = b.shape, p.panels(b, width=width, axis=axis)
        new[node.outputs[0]] = p.word_product(a, b, *(new[term] for term in terms), word=word, **how)
        return True

    return graph.rewritten(rule, *products)
