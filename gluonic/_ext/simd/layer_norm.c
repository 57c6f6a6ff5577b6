#include "layer_norm.h"

#include "row_sum.h"

#define TEMPLATE "layer_norm_loops.h"
#include "each_dtype.h"

const LayerNormTable FOR_ISA(layer_norm) = {EACH_DTYPE};
