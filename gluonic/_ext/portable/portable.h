/* The headers in this folder are both C, for the CPU's kernels, and CUDA, where common.cuh comes first. */
#pragma once

#ifdef DEVICE
#define PORTABLE static __device__ inline
#else
#include <math.h>
#include <stdint.h>
#define PORTABLE static inline
typedef int64_t i64;
typedef uint64_t u64;
#endif
