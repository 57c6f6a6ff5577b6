// CUDA C++ as g++ can read it. No standard header is included, so that a small module builds quickly.
// `__global__`, `__launch_bounds__` and `__shared__` are left for compiler.py to rewrite.
#pragma once
#include "interface.h"

#define __CUDACC__ 1
#define __device__
#define __host__
#define __constant__
#define __grid_constant__
#define __forceinline__ inline
#define __noinline__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __builtin_assume(condition) ((condition) ? void() : stand_in::trap())
#define threadIdx (+stand_in::position).thread
#define blockIdx (+stand_in::position).block
#define blockDim (+stand_in::position).block_size
#define gridDim (+stand_in::position).grid_size

using size_t = unsigned long;
using ptrdiff_t = long;
constexpr int warpSize = 32;

namespace stand_in {

// Makes the built-in variables read-only.
__attribute__((always_inline)) inline const Position& operator+(Position& self) { return self; }

template <int... I> struct Indices {};

template <class... A, int... I>
inline void call(void (*entry)(A...), void* const* arguments, Indices<I...>) { entry(*static_cast<A*>(arguments[I])...); }

template <class... A> void invoke(Entry entry, void* const* arguments) {
    call(reinterpret_cast<void (*)(A...)>(entry), arguments, Indices<__integer_pack(sizeof...(A))...>());
}

struct Enrolment {
    template <class... A> Enrolment(void (*entry)(A...), int most_threads = 1024, int = 1, int = 1) {
        static constexpr unsigned layout[][2] = {{sizeof(A), alignof(A)}..., {0, 0}};
        enrol({reinterpret_cast<Entry>(entry), invoke<A...>, most_threads, layout[0]});
    }
};

struct Shared {
    Shared(const volatile void* start, size_t size) { share(start, size); }
};

template <class To, class From> inline To same_bits(From value) { return __builtin_bit_cast(To, value); }

template <class T> inline unsigned long long as_word(T value) {
    static_assert(sizeof(T) <= 8 && !__is_class(T), "lanes exchange only numbers of up to 64 bits");
    unsigned long long word = 0;
    __builtin_memcpy(&word, &value, sizeof value);
    return word;
}

template <class T> inline T shuffle(unsigned mask, T value, int source) {
    unsigned long long word = exchange(Exchange::shuffle, mask, as_word(value), source);
    __builtin_memcpy(&value, &word, sizeof value);
    return value;
}

// The device's conversions to integers saturate, and give 0 for NaN in 32 bits.
template <class I> inline I saturate(double value) {
    constexpr I lowest = I(-1) < 0 ? I(1ull << (8 * sizeof(I) - 1)) : 0, highest = ~lowest;
    if (value != value) return sizeof(I) == 8 ? I(1ull << 63) : 0;
    return value <= double(lowest) ? lowest : value >= double(highest) ? highest : I(value);
}

}  // namespace stand_in

// Vector types

#define STAND_IN_VECTORS(name, T)                                                                      \
    struct name##1 { T x; };                                                                           \
    struct alignas(2 * sizeof(T)) name##2 { T x, y; };                                                 \
    struct alignas(sizeof(T) < 4 ? 4 * sizeof(T) : 16) name##4 { T x, y, z, w; };                      \
    inline name##2 make_##name##2(T x, T y) { return {x, y}; }                                         \
    inline name##4 make_##name##4(T x, T y, T z, T w) { return {x, y, z, w}; }
STAND_IN_VECTORS(char, signed char)
STAND_IN_VECTORS(uchar, unsigned char)
STAND_IN_VECTORS(short, short)
STAND_IN_VECTORS(ushort, unsigned short)
STAND_IN_VECTORS(int, int)
STAND_IN_VECTORS(uint, unsigned)
STAND_IN_VECTORS(longlong, long long)
STAND_IN_VECTORS(ulonglong, unsigned long long)
STAND_IN_VECTORS(float, float)
STAND_IN_VECTORS(double, double)
struct int3 { int x, y, z; };
struct float3 { float x, y, z; };

// Barriers and exchanges between lanes

inline void __syncthreads(int line = __builtin_LINE()) { stand_in::barrier(line, false); }
inline int __syncthreads_count(int vote, int line = __builtin_LINE()) { return stand_in::barrier(line, vote); }
inline int __syncthreads_or(int vote, int line = __builtin_LINE()) { return stand_in::barrier(line, vote) != 0; }
inline int __syncthreads_and(int vote, int line = __builtin_LINE()) { return stand_in::barrier(line, !vote) == 0; }
inline void __threadfence() {}
inline void __threadfence_block() {}
inline void __threadfence_system() {}
[[noreturn]] inline void __trap() { stand_in::trap(); }

inline unsigned __ballot_sync(unsigned mask, int vote) {
    return stand_in::exchange(stand_in::Exchange::ballot, mask, vote != 0, 0);
}
inline void __syncwarp(unsigned mask = ~0u) { __ballot_sync(mask, 0); }
inline int __any_sync(unsigned mask, int vote) { return __ballot_sync(mask, vote) != 0; }
inline int __all_sync(unsigned mask, int vote) { return __ballot_sync(mask, !vote) == 0; }
inline unsigned __activemask() { return 1u << stand_in::lane(); }  // lanes are never promised to run together
template <class T> inline unsigned __match_any_sync(unsigned mask, T value) {
    return stand_in::exchange(stand_in::Exchange::match, mask, stand_in::as_word(value), 0);
}
template <class T> inline auto __shfl_sync(unsigned mask, T value, int source, int width = 32) {
    return stand_in::shuffle(mask, +value, (stand_in::lane() & -width) | (source & (width - 1)));
}
template <class T> inline auto __shfl_up_sync(unsigned mask, T value, unsigned distance, int width = 32) {
    unsigned lane = stand_in::lane();
    return stand_in::shuffle(mask, +value, lane % width >= distance ? lane - distance : lane);
}
template <class T> inline auto __shfl_down_sync(unsigned mask, T value, unsigned distance, int width = 32) {
    unsigned lane = stand_in::lane();
    return stand_in::shuffle(mask, +value, lane % width + distance < unsigned(width) ? lane + distance : lane);
}
template <class T> inline auto __shfl_xor_sync(unsigned mask, T value, int flip, int width = 32) {
    int lane = stand_in::lane(), source = lane ^ (flip & 31);
    return stand_in::shuffle(mask, +value, source <= (lane | (width - 1)) ? source : lane);
}

// Atomics, for just the types that the device has them for. Threads take turns, so a plain update serves.

#define STAND_IN_ATOMIC(name, T, result) \
    inline T name(T* place, T value) { T old = *place; *place = result; return old; }
#define STAND_IN_ORDERED_ATOMICS(T)                             \
    STAND_IN_ATOMIC(atomicMin, T, value < old ? value : old)    \
    STAND_IN_ATOMIC(atomicMax, T, value > old ? value : old)    \
    STAND_IN_ATOMIC(atomicAnd, T, old & value)                  \
    STAND_IN_ATOMIC(atomicOr, T, old | value)                   \
    STAND_IN_ATOMIC(atomicXor, T, old ^ value)
#define STAND_IN_SWAP(T) \
    inline T atomicCAS(T* place, T expected, T value) { T old = *place; if (old == expected) *place = value; return old; }
#define STAND_IN_INTEGER_ATOMICS(T) \
    STAND_IN_ORDERED_ATOMICS(T) STAND_IN_SWAP(T) STAND_IN_ATOMIC(atomicAdd, T, old + value) STAND_IN_ATOMIC(atomicExch, T, value)
STAND_IN_INTEGER_ATOMICS(int)
STAND_IN_INTEGER_ATOMICS(unsigned)
STAND_IN_INTEGER_ATOMICS(unsigned long long)
STAND_IN_ORDERED_ATOMICS(long long)
STAND_IN_SWAP(unsigned short)
STAND_IN_ATOMIC(atomicSub, int, old - value)
STAND_IN_ATOMIC(atomicSub, unsigned, old - value)
STAND_IN_ATOMIC(atomicInc, unsigned, old >= value ? 0 : old + 1)
STAND_IN_ATOMIC(atomicDec, unsigned, old == 0 || old > value ? value : old - 1)
STAND_IN_ATOMIC(atomicAdd, float, old + value)
STAND_IN_ATOMIC(atomicAdd, double, old + value)
STAND_IN_ATOMIC(atomicExch, float, value)

template <class T> inline T __ldg(const T* place) { return *place; }
template <class T> inline T __ldcg(const T* place) { return *place; }
template <class T> inline T __ldcs(const T* place) { return *place; }
template <class T> inline void __stcs(T* place, T value) { *place = value; }

// Bits and integers

#define __float_as_int(x) stand_in::same_bits<int, float>(x)
#define __float_as_uint(x) stand_in::same_bits<unsigned, float>(x)
#define __int_as_float(x) stand_in::same_bits<float, int>(x)
#define __uint_as_float(x) stand_in::same_bits<float, unsigned>(x)
#define __double_as_longlong(x) stand_in::same_bits<long long, double>(x)
#define __longlong_as_double(x) stand_in::same_bits<double, long long>(x)
inline int __double2hiint(double x) { return __double_as_longlong(x) >> 32; }
inline int __double2loint(double x) { return __double_as_longlong(x); }
inline double __hiloint2double(int high, int low) { return __longlong_as_double((long long)high << 32 | unsigned(low)); }
inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline unsigned __brev(unsigned x) {
    unsigned reversed = 0;
    for (int bit = 0; bit < 32; ++bit) reversed |= (x >> bit & 1) << (31 - bit);
    return reversed;
}
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }
inline long long __mul64hi(long long a, long long b) { return (__int128)a * b >> 64; }
inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) { return (unsigned __int128)a * b >> 64; }

#define STAND_IN_EXTREMES(A, B, R)                                  \
    inline R min(A a, B b) { return (R)b < (R)a ? b : a; }          \
    inline R max(A a, B b) { return (R)b > (R)a ? b : a; }
#define STAND_IN_INTEGER(T)                                         \
    STAND_IN_EXTREMES(T, T, T)                                      \
    STAND_IN_EXTREMES(unsigned T, unsigned T, unsigned T)           \
    STAND_IN_EXTREMES(T, unsigned T, unsigned T)                    \
    STAND_IN_EXTREMES(unsigned T, T, unsigned T)                    \
    inline T abs(T x) { return x < 0 ? -x : x; }
STAND_IN_INTEGER(int)
STAND_IN_INTEGER(long)
STAND_IN_INTEGER(long long)
inline long long llabs(long long x) { return abs(x); }

// Mathematics. The host's library rounds differently from the device's in the last bits.

#define STAND_IN_C(R, RF, name, doubles, floats, ...) \
    extern "C" R name doubles noexcept;               \
    extern "C" RF name##f floats noexcept;            \
    inline RF name floats { return name##f(__VA_ARGS__); }
#define STAND_IN_UNARY(name) STAND_IN_C(double, float, name, (double), (float x), x)
#define STAND_IN_BINARY(name) STAND_IN_C(double, float, name, (double, double), (float x, float y), x, y)
#pragma GCC visibility push(default)
STAND_IN_UNARY(acos) STAND_IN_UNARY(acosh) STAND_IN_UNARY(asin) STAND_IN_UNARY(asinh) STAND_IN_UNARY(atan)
STAND_IN_UNARY(atanh) STAND_IN_UNARY(cbrt) STAND_IN_UNARY(ceil) STAND_IN_UNARY(cos) STAND_IN_UNARY(cosh)
STAND_IN_UNARY(erf) STAND_IN_UNARY(erfc) STAND_IN_UNARY(exp) STAND_IN_UNARY(exp10) STAND_IN_UNARY(exp2)
STAND_IN_UNARY(expm1) STAND_IN_UNARY(fabs) STAND_IN_UNARY(floor) STAND_IN_UNARY(j0) STAND_IN_UNARY(j1)
STAND_IN_UNARY(lgamma) STAND_IN_UNARY(log) STAND_IN_UNARY(log10) STAND_IN_UNARY(log1p) STAND_IN_UNARY(log2)
STAND_IN_UNARY(logb) STAND_IN_UNARY(nearbyint) STAND_IN_UNARY(rint) STAND_IN_UNARY(round) STAND_IN_UNARY(sin)
STAND_IN_UNARY(sinh) STAND_IN_UNARY(sqrt) STAND_IN_UNARY(tan) STAND_IN_UNARY(tanh) STAND_IN_UNARY(tgamma)
STAND_IN_UNARY(trunc)
STAND_IN_BINARY(atan2) STAND_IN_BINARY(copysign) STAND_IN_BINARY(fdim) STAND_IN_BINARY(fmax) STAND_IN_BINARY(fmin)
STAND_IN_BINARY(fmod) STAND_IN_BINARY(hypot) STAND_IN_BINARY(nextafter) STAND_IN_BINARY(pow) STAND_IN_BINARY(remainder)
STAND_IN_C(double, float, fma, (double, double, double), (float x, float y, float z), x, y, z)
STAND_IN_C(double, float, ldexp, (double, int), (float x, int power), x, power)
STAND_IN_C(double, float, scalbn, (double, int), (float x, int power), x, power)
STAND_IN_C(double, float, frexp, (double, int*), (float x, int* power), x, power)
STAND_IN_C(double, float, modf, (double, double*), (float x, float* whole), x, whole)
STAND_IN_C(void, void, sincos, (double, double*, double*), (float x, float* sine, float* cosine), x, sine, cosine)
STAND_IN_C(int, int, ilogb, (double), (float x), x)
STAND_IN_C(long, long, lrint, (double), (float x), x)
STAND_IN_C(long, long, lround, (double), (float x), x)
STAND_IN_C(long long, long long, llrint, (double), (float x), x)
STAND_IN_C(long long, long long, llround, (double), (float x), x)
extern "C" int printf(const char*, ...);
extern "C" void* memcpy(void*, const void*, size_t) noexcept;
extern "C" void* memset(void*, int, size_t) noexcept;
#pragma GCC visibility pop

#define STAND_IN_DERIVED(name, formula)                         \
    inline double name(double x) { return formula; }            \
    inline float name##f(float x) { return name(double(x)); }   \
    inline float name(float x) { return name(double(x)); }
STAND_IN_DERIVED(rsqrt, 1 / sqrt(x))
STAND_IN_DERIVED(rcbrt, 1 / cbrt(x))
STAND_IN_DERIVED(erfinv, stand_in::inverse_erf(x))
STAND_IN_DERIVED(erfcinv, stand_in::inverse_erfc(x))
STAND_IN_DERIVED(erfcx, stand_in::scaled_erfc(x))
STAND_IN_DERIVED(normcdf, erfc(-x / sqrt(2.0)) / 2)
STAND_IN_DERIVED(normcdfinv, -sqrt(2.0) * erfcinv(2 * x))
STAND_IN_DERIVED(sinpi, stand_in::sine_of_half_turns(x))
STAND_IN_DERIVED(cospi, stand_in::cosine_of_half_turns(x))
STAND_IN_DERIVED(cyl_bessel_i0, stand_in::bessel_i(0, x))
STAND_IN_DERIVED(cyl_bessel_i1, stand_in::bessel_i(1, x))
inline void sincospif(float x, float* sine, float* cosine) { *sine = sinpi(x), *cosine = cospi(x); }

#define STAND_IN_REAL(T, letter)                                                        \
    inline T abs(T x) { return fabs(x); }                                               \
    inline T min(T a, T b) { return fmin(a, b); }                                       \
    inline T max(T a, T b) { return fmax(a, b); }                                       \
    inline bool isnan(T x) { return __builtin_isnan(x); }                               \
    inline bool isinf(T x) { return __builtin_isinf(x); }                               \
    inline bool isfinite(T x) { return __builtin_isfinite(x); }                         \
    inline bool signbit(T x) { return __builtin_signbit(x); }                           \
    inline void sincospi(T x, T* sine, T* cosine) { *sine = sinpi(x), *cosine = cospi(x); } \
    inline T __##letter##add_rn(T a, T b) { return a + b; }                             \
    inline T __##letter##sub_rn(T a, T b) { return a - b; }                             \
    inline T __##letter##mul_rn(T a, T b) { return a * b; }                             \
    inline T __##letter##div_rn(T a, T b) { return a / b; }                             \
    inline T __##letter##rcp_rn(T x) { return 1 / x; }                                  \
    inline T __##letter##sqrt_rn(T x) { return sqrt(x); }
STAND_IN_REAL(float, f)
STAND_IN_REAL(double, d)
#define __fmaf_rn fmaf
#define __fma_rn(x, y, z) fma(double(x), double(y), double(z))
#define __frsqrt_rn rsqrtf
#define __fdividef __fdiv_rn
#define __expf expf
#define __logf logf
#define __log2f log2f
#define __sinf sinf
#define __cosf cosf
#define __powf powf
#define __saturatef(x) fminf(fmaxf(x, 0), 1)
#define __double2float_rn(x) float(double(x))
#define __float2int_rn(x) stand_in::saturate<int>(rintf(x))
#define __float2int_rz(x) stand_in::saturate<int>(truncf(x))
#define __float2int_rd(x) stand_in::saturate<int>(floorf(x))
#define __float2int_ru(x) stand_in::saturate<int>(ceilf(x))
#define __float2uint_rz(x) stand_in::saturate<unsigned>(truncf(x))
#define __float2ll_rz(x) stand_in::saturate<long long>(truncf(x))
#define __double2int_rz(x) stand_in::saturate<int>(trunc(double(x)))
#define __double2ll_rz(x) stand_in::saturate<long long>(trunc(double(x)))
#define __double2ull_rz(x) stand_in::saturate<unsigned long long>(trunc(double(x)))
