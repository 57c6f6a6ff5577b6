/* The instruction sets. setup.py compiles each simd/NAME.c once for each, with ISA defined as its name.
 * Such a file ends in one table of its microkernels, `const Table FOR_ISA(name) = {...}`; its header says
 * `DECLARE_FOR_EACH_ISA(Table, name)`, which defines `const Table *name_for(int isa)`. */
#pragma once

#define PASTE_(name, isa) name##_##isa
#define PASTE(name, isa) PASTE_(name, isa)
#define FOR_ISA(name) PASTE(name, ISA)

#if defined(__x86_64__)
#define ISA_NAMES "baseline avx2 avx512"
#define DECLARE_FOR_EACH_ISA(Table, name)                                             \
    extern const Table name##_baseline, name##_avx2, name##_avx512;                   \
    static inline const Table *name##_for(int isa) {                                  \
        return isa == 2 ? &name##_avx512 : isa == 1 ? &name##_avx2 : &name##_baseline; \
    }

static inline int usable_isa_count(void) {
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return 1;
    return 2 + (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512vl") &&
                __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq"));
}

#include <cpuid.h>
static inline int has_vnni(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && c >> 11 & 1;
}

static inline int has_bfloat16(void) {
    unsigned a, b, c, d;
    return __get_cpuid_count(7, 0, &a, &b, &c, &d) && a >= 1 && __get_cpuid_count(7, 1, &a, &b, &c, &d) && a >> 5 & 1;
}

#elif defined(__aarch64__)
#define ISA_NAMES "baseline neon"
#define DECLARE_FOR_EACH_ISA(Table, name)            \
    extern const Table name##_baseline, name##_neon; \
    static inline const Table *name##_for(int isa) { return isa ? &name##_neon : &name##_baseline; }

static inline int usable_isa_count(void) { return 2; }

#else
#define ISA_NAMES "baseline"
#define DECLARE_FOR_EACH_ISA(Table, name) \
    extern const Table name##_baseline;   \
    static inline const Table *name##_for(int isa) { return &name##_baseline; }

static inline int usable_isa_count(void) { return 1; }
#endif

#if !defined(__x86_64__)
static inline int has_vnni(void) { return 0; }
static inline int has_bfloat16(void) { return 0; }
#endif
