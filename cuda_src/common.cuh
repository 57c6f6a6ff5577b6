// What all kernels share: dtypes, the entry points' parameter, loops over a grid, and reductions over a group.
//
// A kernel is a device function. gluonic/_backends/cuda writes an entry point for each way in which it is called.
// Sizes and offsets are 64-bit. No kernel traps, since that would end CUDA for the process.
#pragma once

#define DEVICE __device__ __forceinline__
#define UNROLL _Pragma("unroll")

#ifndef INFINITY  // nvcc includes <math.h> unasked, but other compilers of CUDA do not
#define INFINITY __builtin_inff()
#define NAN __builtin_nanf("")
#define M_PI 3.14159265358979323846
#define M_LN2 0.69314718055994530942
#endif

#include "conversions.h"
#include "polygamma.h"

using i8 = int8_t;
using i16 = int16_t;
using i32 = int32_t;
using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
struct Half { u16 bits; };
struct BFloat16 { u16 bits; };
struct Bool { u8 byte; };

constexpr int BLOCK = 256, WARP = 32;

template <typename A, typename B> constexpr bool is_same = false;
template <typename A> constexpr bool is_same<A, A> = true;
template <typename T> constexpr bool is_float = is_same<T, float> || is_same<T, double>;

// Converts to whichever pointer the device function takes.
struct Address {
    void* pointer;
    template <typename T> DEVICE operator T*() const { return (T*)pointer; }
};

template <int Count> struct Words {
    u64 at[Count];
    DEVICE Address address(int word) const { return {(void*)at[word]}; }
    DEVICE Address from(int word) const { return {(void*)(at + word)}; }
    DEVICE i64 integer(int word) const { return at[word]; }
    DEVICE double real(int word) const { return __longlong_as_double(at[word]); }
};

template <int Rank> struct Tuple { i64 at[Rank]; };

// A value in the dtype that it is computed in: float, double, i64 or u64.
template <typename T> DEVICE auto widen(T x) {
    if constexpr (is_same<T, Half>) {
#ifdef __CUDA_ARCH__
        float wide;
        asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
        return wide;
#else
        return float_from_float16(x.bits);
#endif
    } else if constexpr (is_same<T, BFloat16>) return float_from_bfloat16(x.bits);
    else if constexpr (is_same<T, Bool>) return (i64)(x.byte != 0);
    else if constexpr (is_float<T> || is_same<T, u64>) return x;
    else return (i64)x;
}

// The CPU's casts: one rounding, and the same result for what is out of range.
template <typename To, typename From> DEVICE To convert(From source) {
    const auto x = widen(source);
    using Wide = decltype(widen(source));
    if constexpr (is_same<To, From>) return source;
    else if constexpr (is_same<To, Bool>) return {x != 0};
    else if constexpr (is_same<To, Half> || is_same<To, BFloat16>) {
        float single;
        if constexpr (is_same<Wide, float>) single = x;
        else if constexpr (is_same<Wide, double>) single = odd_float_from_float64(x);
        else single = is_same<Wide, u64> ? odd_float_from_uint64(x) : odd_float_from_int64(x);
        if constexpr (is_same<To, BFloat16>) return {bfloat16_from_float(single)};
        else {
#ifdef __CUDA_ARCH__
            To half;
            asm("cvt.rn.f16.f32 %0, %1;" : "=h"(half.bits) : "f"(single));
            return half;
#else
            return {float16_from_float(single)};
#endif
        }
    } else if constexpr (is_float<To> || !is_float<Wide>) return (To)x;
    else if constexpr (is_same<To, u64>) return TRUNCATE_TO_UINT64(x);
    else if constexpr (is_same<To, i64> || is_same<To, u32>) return (To)TRUNCATE_TO_INT64(x);
    else return (To)TRUNCATE_TO_INT32(x);
}

template <typename T> DEVICE T lesser(T a, T b) { return b < a ? b : a; }
template <typename T> DEVICE T greater(T a, T b) { return a < b ? b : a; }
DEVICE i64 ceil_div(i64 a, i64 b) { return (a + b - 1) / b; }
DEVICE bool is_within(i64 index, i64 size) { return (u64)index < (u64)size; }

DEVICE float exponential(float x) { return expf(x); }
DEVICE double exponential(double x) { return exp(x); }
DEVICE float logarithm(float x) { return logf(x); }
DEVICE double logarithm(double x) { return log(x); }
DEVICE float square_root(float x) { return sqrtf(x); }
DEVICE double square_root(double x) { return sqrt(x); }

template <typename T> DEVICE void add_atomically(T* target, T value) {
    if constexpr (is_float<T>) atomicAdd(target, value);
    else atomicAdd((unsigned long long*)target, (unsigned long long)value);
}

// Each of `count` items goes to one thread of the grid, or to one group of `Threads` neighbours.
#define EACH_BY(Threads, item, count)                                                        \
    for (i64 item = ((i64)blockIdx.x * blockDim.x + threadIdx.x) / (Threads), item##_end = (count); \
         item < item##_end; item += (i64)gridDim.x * blockDim.x / (Threads))
#define EACH(item, count) EACH_BY(1, item, count)
// The threads of a group share out a row.
#define EACH_IN_GROUP(Threads, column, count) for (i64 column = threadIdx.x % (Threads); column < (count); column += (Threads))

// Takes an index apart, from its fastest axis on.
struct Digits {
    i64 rest;
    DEVICE i64 take(i64 size) {
        const i64 above = rest / size, digit = rest - above * size;
        rest = above;
        return digit;
    }
};

struct Sum {
    template <typename T> static DEVICE T start() { return 0; }
    template <typename T> static DEVICE T join(T a, T b) { return a + b; }
};

struct Max {  // NaN wins
    template <typename T> static DEVICE T start() {
        if constexpr (is_float<T>) return -INFINITY;
        else return is_same<T, u64> ? 0 : INT64_MIN;
    }
    template <typename T> static DEVICE T join(T a, T b) { return a >= b || a != a ? a : b; }
};

// Every thread of a group, which is one thread, a warp or a whole block, gets the join of all their values.
template <typename Join, int Threads, typename T> DEVICE T join_group(T value) {
    if constexpr (Threads > 1) {
        UNROLL for (int distance = WARP / 2; distance; distance /= 2)
            value = Join::join(value, __shfl_xor_sync(~0u, value, distance));
    }
    if constexpr (Threads > WARP) {
        __shared__ T by_warp[Threads / WARP];
        if (threadIdx.x % WARP == 0) by_warp[threadIdx.x / WARP] = value;
        __syncthreads();
        value = by_warp[0];
        UNROLL for (int warp = 1; warp < Threads / WARP; warp++) value = Join::join(value, by_warp[warp]);
        __syncthreads();
    }
    return value;
}
