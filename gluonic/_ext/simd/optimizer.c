#include "optimizer.h"

#define TEMPLATE "optimizer_loops.h"
#include "each_dtype.h"

const OptimizerTable FOR_ISA(optimizer) = {EACH_DTYPE};
