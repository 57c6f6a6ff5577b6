"""The operators that have no ONNX form, whatever their attributes."""

from gluonic._operators.registry import OPERATORS, Operator, load_numpy_operators

_TRAINING = {"updates", "update_rules", "adam_variants"}  # modules of operators
# An eager operator's body gives only types. These have a rule, or a true body for the inputs that decide no shape.
_EAGER = {"Custom", "_foreach", "_while_loop", "_cond", "_npi_delete", "_npi_advanced_indexing"}
_LACKING = {
    name
    for names in (
        # Searches
        "_npi_tril_indices _npi_interp",
        # Factorizations and transforms
        "_linalg_trsm _linalg_potrf _linalg_potri _linalg_inverse _linalg_det _linalg_slogdet _linalg_gelqf",
        "_linalg_syevd _npi_inv _npi_det _npi_slogdet _npi_solve _npi_tensorinv _npi_tensorsolve _npi_cholesky _npi_qr",
        "_npi_svd _npi_eig _npi_eigvals _npi_eigh _npi_eigvalsh _npi_pinv _npi_pinv_scalar_rcond",
        "_npi_matrix_rank _npi_matrix_rank_none_tol _contrib_fft _contrib_ifft",
        # Scalar functions
        "gamma gammaln digamma erfinv _npi_gcd _npi_gcd_scalar _npi_lcm _npi_lcm_scalar _random_pdf_gamma",
        "_random_pdf_poisson _random_pdf_negative_binomial _random_pdf_generalized_negative_binomial",
        "_random_pdf_dirichlet",
        # Random numbers that do not follow from uniform or normal ones
        "_random_randint _shuffle _sample_categorical _sample_multinomial _sample_unique_zipfian _npi_gamma",
        "_npi_choice _npi_multinomial _image_random_color_jitter",
        *(
            f"_random_{law} _random_{law}_like _sample_{law}"
            for law in ("gamma", "poisson", "binomial", "negative_binomial", "generalized_negative_binomial")
        ),
        # Detection
        "_contrib_bipartite_matching _contrib_MultiBoxTarget _contrib_RROIAlign _contrib_PSROIPooling",
    )
    for name in names.split()
}


def is_supported(operator: Operator) -> bool:
    if "quantize" in operator.name:  # ONNX's quantized layers take scales and zero points, and not ranges
        return False
    if operator.eager:
        return operator.name in _EAGER
    return operator.name not in _LACKING and operator.body.__module__.rpartition(".")[2] not in _TRAINING


def supported_names() -> list[str]:
    load_numpy_operators()
    return sorted(name for name, operator in OPERATORS.items() if is_supported(operator))
