// The stand-in driver's state. Its entry points are in devices.h, memory.h, streams.h and modules.h, which driver.cpp
// compiles as one unit because that is three times as quick.
#pragma once

#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <stdio.h>

#include <deque>
#include <functional>
#include <mutex>
#include <vector>

#define CONTROL extern "C" __attribute__((visibility("default")))

// A point in a stream's work.
struct Mark {
    CUstream stream;
    size_t count;
};

struct CUstream_st {
    CUcontext context;
    bool follows_legacy;  // whether it and the legacy stream wait for each other
    bool is_destroyed = false;
    std::deque<std::function<void()>> queue;
    size_t submitted = 0, submitted_at_last_poll = 0;

    Mark end() { return {this, submitted}; }
    size_t completed() const { return submitted - queue.size(); }
};

// A device and its primary context, which is its only one.
struct CUctx_st {
    int ordinal, architecture;
    size_t memory_limit = size_t(2) << 30, memory_used = 0;
    int retained = 0;
    bool reaches_peer = false;
    CUresult sticky_error = CUDA_SUCCESS;
    CUstream_st legacy{this, false}, per_thread{this, true};
    std::vector<CUstream> streams{&legacy, &per_thread};
};

constexpr int device_count = 2;
inline CUctx_st* const devices = new CUctx_st[device_count]{{0, 80}, {1, 75}};  // never destroyed: threads outlive exit
inline thread_local CUcontext context_stack[64];
inline thread_local int context_depth;
inline bool is_initialized, is_forked;
inline std::mutex driver_lock;

inline void require(bool condition, CUresult error = CUDA_ERROR_INVALID_VALUE) {
    if (!condition) throw error;
}

// Runs the body of an entry point, which throws its error code.
template <class Body> CUresult entry(Body body) {
    if (!is_initialized || is_forked) return CUDA_ERROR_NOT_INITIALIZED;
    std::lock_guard<std::mutex> hold(driver_lock);
    try {
        body();
        return CUDA_SUCCESS;
    } catch (CUresult error) {
        return error;
    }
}

inline CUcontext healthy(CUcontext context) {
    require(context->sticky_error == CUDA_SUCCESS, context->sticky_error);
    return context;
}

inline CUcontext valid(CUcontext context) {
    require(context >= devices && context < devices + device_count, CUDA_ERROR_INVALID_CONTEXT);
    return context;
}

inline CUcontext current_context() {
    require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
    CUcontext context = context_stack[context_depth - 1];
    require(context->retained > 0, CUDA_ERROR_CONTEXT_IS_DESTROYED);
    return healthy(context);
}
