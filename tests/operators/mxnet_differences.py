"""Where the comparison with a real MXNet needs help, or must not hold. Our side of each is checked by its record."""

STORAGE = {  # of the inputs, where MXNet has no dense kernel
    "_sparse_retain": ["row_sparse"],
    "_square_sum": ["row_sparse"],
    "_contrib_getnnz": ["csr"],
    "_contrib_edge_id": ["csr"],
    "_sparse_adagrad_update": ["row_sparse"] * 3,
    "_contrib_group_adagrad_update": ["row_sparse"] * 3,
}
_QUANTIZED = "fully_connected transpose concat elemwise_add elemwise_mul batch_norm rnn"
NOT_COMPARABLE = {
    **{f"_contrib_quantized_{name}": "MXNet runs it only through oneDNN" for name in _QUANTIZED.split()},
    "_npx_quantized_transpose": "MXNet runs it only through oneDNN",
    "_contrib_quantize_asym": "MXNet crashes",
    **dict.fromkeys(["_contrib_count_sketch", "_contrib_fft", "_contrib_ifft"], "MXNet runs it only on a GPU"),
    **dict.fromkeys(["_multi_adam_update", "_random_binomial_like"], "MXNet has no such operator"),
    "_contrib_BatchNormWithReLU": "MXNet runs it only through oneDNN",
    "_npi_interp": "MXNet runs it only in float64",
    **dict.fromkeys(["_npi_signbit", "_npi_isclose", "_npi_cumprod", "_npi_quantile"], "MXNet has no such operator"),
    **dict.fromkeys(["_npi_advanced_indexing", "_npi_advanced_indexing_multiple"], "MXNet refuses float indices"),
    **dict.fromkeys(["_npi_boolean_mask_assign_scalar", "_npi_boolean_mask_assign_tensor"], "MXNet runs it in place"),
}
FORWARD, BACKWARD, ALL = ("forward", "backward"), ("backward",), None  # a wrong value spoils the gradient too
DIFFERENCES = [  # operators, stages, the numbers of the cases, and what MXNet does
    ("_contrib_quantize_v2 _contrib_dequantize", FORWARD, ALL, "with oneDNN, a range's end is 127.5 or 255.5"),
    ("_contrib_quantized_conv", FORWARD, ALL, "1.9.1 adds the bias without bringing it to the sums' scale"),
    ("_contrib_calibrate_entropy", FORWARD, ALL, "the threshold agrees, but smoothing shifts the divergence"),
    ("repeat", FORWARD, [2], "no repeats give shape (0,)"),
    ("_unravel_index", FORWARD, [1], "1.9.1 reads only one axis of the indices"),
    ("_contrib_allclose", FORWARD, [4], "any number is close to infinity"),
    ("_contrib_bipartite_matching", FORWARD, [1], "it makes topk + 1 matches"),
    ("_image_flip_left_right _image_random_flip_left_right", FORWARD, ALL, "an odd size's middle is not written"),
    ("_image_flip_top_bottom _image_random_flip_top_bottom", FORWARD, ALL, "an odd size's middle is not written"),
    ("_image_random_saturation", FORWARD, ALL, "grey comes from the blue channel alone"),
    ("_image_resize", FORWARD, [2], "the area filter has only two taps once either axis grows"),
    ("_image_random_resized_crop", FORWARD, [1], "where no draw fits it takes a corner"),
    ("_contrib_edge_id", FORWARD, ALL, "a vertex out of range reads stray memory"),
    ("RNN", FORWARD, [7], "the output of a single step is not written"),
    ("_np_prod", FORWARD, [6], "1.9.1's empty product is 0"),
    ("_npi_fill_diagonal", FORWARD, ALL, "it writes only the diagonal, in place"),
    ("_npi_delete", FORWARD, [0], "negative indices in an array are ignored"),
    ("_npi_unique", FORWARD, [0], "each NaN is distinct"),
    ("_npi_matrix_rank_none_tol", FORWARD, [1], "the vector (0, 1) has rank 0"),
    ("_npi_average", FORWARD, [1, 3], "a sum of weights that the results share is 0-d, where NumPy repeats it"),
    ("_npi_svd", FORWARD, ALL, "the vectors have other signs"),
    ("_np_atleast_1d _np_atleast_2d _np_atleast_3d", BACKWARD, ALL, "the gradient is zero"),
    ("_npi_pinv _npi_pinv_scalar_rcond _npi_repeats _npi_lstsq _npi_bincount", BACKWARD, ALL, "the gradient is zero"),
    ("_npi_var _npi_std _npi_percentile", BACKWARD, ALL, "the gradient is zero"),
    ("_npi_rarctan2_scalar", BACKWARD, ALL, "the gradient of arctan2(2, x) at 1 is -0.2, not -0.4"),
    ("_npi_where_lscalar", BACKWARD, ALL, "1.9.1 gives the gradient to the places not chosen"),
    ("_npi_where_rscalar", BACKWARD, [1], "1.9.1 gives a 0-d array no gradient"),
    ("_npi_rot90", BACKWARD, [0, 2], "the gradient of an odd number of turns is wrong"),
    ("_npi_einsum", BACKWARD, [1, 2], "with operands that broadcast, the gradient is wrong"),
    ("_npi_norm", BACKWARD, [6, 8], "the gradient of the largest column or row sum over axes (2, 0) is wrong"),
    ("_image_random_brightness _image_random_contrast _image_random_hue", BACKWARD, ALL, "the gradient is the head's"),
    ("_contrib_box_iou _contrib_box_encode _contrib_box_decode", BACKWARD, ALL, "the gradient is zero"),
    ("_contrib_hawkesll", BACKWARD, ALL, "some inputs' gradients are zero"),
    ("_contrib_box_nms", BACKWARD, ALL, "the gradient ignores a change of format"),
    ("SequenceLast", BACKWARD, [2], "without lengths the gradient is zero"),
    ("gather_nd", BACKWARD, [1], "a negative index gets no gradient"),
    ("LeakyReLU", BACKWARD, [2, 4], "the slopes of selu and rrelu below zero are off"),
    ("SoftmaxOutput", BACKWARD, [1], "with out_grad, the output stands in for the head gradient"),
    ("SoftmaxActivation", BACKWARD, [0], "over three axes, backward takes other rows than forward"),
    ("CTCLoss", BACKWARD, [0], "an impossible label's gradient is not written"),
    ("_npi_matmul", BACKWARD, [0], "1.9.1 misplaces the gradient of operands that both broadcast"),
]


def differs(name, number, stage):
    return any(
        name in names.split() and stage in stages and (cases is ALL or number in cases)
        for names, stages, cases, _ in DIFFERENCES
    )
