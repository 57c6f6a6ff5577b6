/* Atomics, and a bell that threads wait on: first by spinning, since work tends to follow work, then asleep. */
#pragma once
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdint.h>
#include <time.h>

#define load_word(word) __atomic_load_n(word, __ATOMIC_SEQ_CST)
#define store_word(word, value) __atomic_store_n(word, value, __ATOMIC_SEQ_CST)
#define add_word(word, amount) __atomic_add_fetch(word, amount, __ATOMIC_SEQ_CST)

static inline int replace_word(int64_t *word, int64_t expected, int64_t value) {
    return __atomic_compare_exchange_n(word, &expected, value, 0, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
}

static inline int64_t now_ns(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * INT64_C(1000000000) + now.tv_nsec;
}

/* One turn of a spin loop. Now and then it offers the core, in case the thread awaited shares it. */
static inline void relax(int64_t turn) {
    if (turn % 256 == 255) sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

typedef struct {
    _Alignas(128) int64_t rings;
    int64_t sleepers;
    pthread_mutex_t mutex;
    pthread_cond_t rung;
} Bell;

static inline void bell_init(Bell *bell) {
    bell->rings = bell->sleepers = 0;
    pthread_mutex_init(&bell->mutex, NULL);
    pthread_cond_init(&bell->rung, NULL);
}

static inline void bell_ring(Bell *bell) {
    add_word(&bell->rings, 1);
    if (load_word(&bell->sleepers)) {
        pthread_mutex_lock(&bell->mutex);
        pthread_mutex_unlock(&bell->mutex);
        pthread_cond_broadcast(&bell->rung);
    }
}

/* Waking a sleeper takes 50 us or more, so spin through the gaps between a program's calls. */
#define SPIN_NS 400000

/* Return once the bell has rung more than `heard` times, or after `seconds`. */
static inline void bell_wait(Bell *bell, int64_t heard, double seconds) {
    int64_t start = now_ns();
    for (int64_t turn = 0; turn % 64 || now_ns() - start < SPIN_NS; turn++) {
        if (load_word(&bell->rings) != heard) return;
        relax(turn);
    }
    struct timespec until;
    clock_gettime(CLOCK_REALTIME, &until);
    int64_t nanoseconds = until.tv_nsec + (int64_t)(seconds * 1e9);
    until.tv_sec += nanoseconds / 1000000000;
    until.tv_nsec = nanoseconds % 1000000000;
    pthread_mutex_lock(&bell->mutex);
    add_word(&bell->sleepers, 1);
    if (load_word(&bell->rings) == heard) pthread_cond_timedwait(&bell->rung, &bell->mutex, &until);
    add_word(&bell->sleepers, -1);
    pthread_mutex_unlock(&bell->mutex);
}

/* Start a detached thread with signals blocked, so that they reach Python's threads. Return 0 or an errno. */
static inline int start_thread(void *(*body)(void *)) {
    sigset_t all, before;
    pthread_t thread;
    sigfillset(&all);
    sigdelset(&all, SIGSEGV);
    sigdelset(&all, SIGPROF);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int failure = pthread_create(&thread, NULL, body, NULL);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return failure ? failure : pthread_detach(thread);
}

#ifdef _OPENMP
#define HAS_OPENMP 1
#else
#define HAS_OPENMP 0
#endif
