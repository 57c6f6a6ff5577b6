/* What the compiler needs to be told about a loop. */
#pragma once

#define UNROLLED _Pragma("GCC unroll 16")

/* No iteration reads what another writes, though an output may be the very memory of an input. */
#if defined(__clang__)
#define INDEPENDENT _Pragma("clang loop vectorize(assume_safety) interleave_count(2)")
#pragma clang diagnostic ignored "-Wpass-failed" /* loops that call libm stay scalar */
#else
#define INDEPENDENT _Pragma("GCC ivdep")
#endif
