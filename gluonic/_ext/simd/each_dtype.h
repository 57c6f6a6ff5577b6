/* Builds the file TEMPLATE for each dtype. It sees the C type as `Item`, with the vectors of lanes.h, and it ends in a
 * table named TYPED(loops). Only float32 is built for every instruction set; the baseline adds float64, and the 64-bit
 * integers if WITH_INTEGERS is defined. EACH_DTYPE lists the tables in that order. */
#include <float.h>
#include <math.h>

#define DTYPE float32
#define Item float
#define Flag int32_t
#define LIMIT(name) FLT_##name
#include "lanes.h"
#include TEMPLATE
#undef DTYPE
#undef Item
#undef Flag
#undef LIMIT

#if !defined(ISA_BASELINE)
#define EACH_DTYPE {&loops_float32}
#else

#define DTYPE float64
#define Item double
#define Flag int64_t
#define LIMIT(name) DBL_##name
#include "lanes.h"
#include TEMPLATE
#undef DTYPE
#undef Item

#if !defined(WITH_INTEGERS)
#define EACH_DTYPE {&loops_float32, &loops_float64}
#else
#define EACH_DTYPE {&loops_float32, &loops_float64, &loops_int64, &loops_uint64}

#define DTYPE int64
#define Item int64_t
#include "lanes.h"
#include TEMPLATE
#undef DTYPE
#undef Item

#define DTYPE uint64
#define Item uint64_t
#include "lanes.h"
#include TEMPLATE
#endif
#endif
