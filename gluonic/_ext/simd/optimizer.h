#pragma once
#include <stdint.h>

#include "isa.h"

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

enum { SGD, SGD_MOMENTUM, ADAM, ADAM_CLIP_DECAY, RULES };

/* Part of one tensor's update. `inputs` are the weight, the gradient and the state; `outputs` lack the gradient. */
typedef struct {
    double lr, wd;
    const double *settings;
    char **inputs, **outputs;
    int64_t first, end;
} Update;

typedef struct {
    void (*by_rule[RULES])(const Update *update);
} OptimizerLoops;

typedef struct {
    const OptimizerLoops *by_dtype[2];
} OptimizerTable;

DECLARE_FOR_EACH_ISA(OptimizerTable, optimizer)

/* Run a rule with the processor treating denormals as zero. The state of a unit without gradients decays into them,
 * and there it would stay for good, at over a hundred cycles an operation on Intel's processors. */
static inline void update_without_denormals(void (*rule)(const Update *), const Update *update) {
#if defined(__x86_64__)
    unsigned mode = _mm_getcsr();
    _mm_setcsr(mode | 0x8040); /* flush to zero, denormals are zero */
    rule(update);
    _mm_setcsr(mode);
#elif defined(__aarch64__)
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    __asm__ volatile("msr fpcr, %0" : : "r"(mode | 1 << 24) : "memory"); /* flush to zero */
    rule(update);
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
#else
    rule(update);
#endif
}
