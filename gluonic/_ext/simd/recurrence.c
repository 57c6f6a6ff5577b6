#include "recurrence.h"

#include "float_math.h"

#define exp_nonpositive_float64 exp
#define tanh_float64 tanh

#define TEMPLATE "recurrence_loops.h"
#include "each_dtype.h"

const RecurrenceTable FOR_ISA(recurrence) = {EACH_DTYPE};
