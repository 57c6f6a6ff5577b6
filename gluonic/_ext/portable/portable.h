/* The headers in this folder are both C, for the CPU's kernels, and CUDA, where common.cuh comes first. */
#pragma once
#include <stdint.h>

#ifdef DEVICE
#define PORTABLE static __device__ inline
#else
#include <math.h>
#define PORTABLE static inline __attribute__((always_inline))
#endif

typedef int64_t i64;
typedef uint64_t u64;
