"""Layer 2: the strict primitives, each beside its type rule and its derivative."""

from gluonic._ext.graph import Node, provenance
from gluonic._primitives.core import Primitive, Shape, Type, Value
from gluonic._primitives.indexing import gather, pick, scatter_add, scatter_set
from gluonic._primitives.normalization import (
    batch_norm,
    batch_norm_gradient,
    fixed_norm,
    normalized_bias,
    normalized_weight,
    picked_log_softmax,
    picked_log_softmax_gradient,
    softmax,
    softmax_gradient,
)
from gluonic._primitives.pointwise import apply, cast, chain, elementwise, f
from gluonic._primitives.pooling import max_pool, max_unpool, pool_take, sum_pool, sum_unpool
from gluonic._primitives.products import (
    PRODUCTS,
    Geometry,
    convolution,
    convolution_data_gradient,
    convolution_weight_gradient,
    matmul,
    narrow_product,
    panels,
    with_epilogue,
)
from gluonic._primitives.quantized import integer_product, scaled_product, word_product, words
from gluonic._primitives.reductions import REDUCTIONS, mean, reduce
from gluonic._primitives.shaping import (
    boundary,
    broadcast,
    broadcast_shapes,
    concatenate,
    inverse,
    reshape,
    slice_along,
    stop_gradient,
    transpose,
    update_window,
    window,
    with_size,
)
from gluonic._primitives.sources import (
    Words,
    constant,
    current_words,
    full,
    iota,
    known_value,
    literal,
    normal,
    permutation,
    random_integers,
    random_state,
    scalar,
    uniform,
)
from gluonic._primitives.updates import adam, per_tensor, sgd
