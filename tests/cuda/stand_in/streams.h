// Streams and events. Work is queued, and runs only once something waits for it: so a missing wait gives stale data.
#pragma once
#include <time.h>

#include "driver.h"

struct CUevent_st {
    CUcontext context;
    bool is_timed;
    Mark mark = {};
    bool was_polled = false, is_destroyed = false;
    double milliseconds = 0;
};

// After a fault, a device's remaining work is dropped.
static void run_until(Mark mark) {
    while (mark.stream && mark.stream->completed() < mark.count) {
        if (!mark.stream->context->sticky_error) mark.stream->queue.front()();
        mark.stream->queue.pop_front();
    }
}

static void append(CUstream stream, std::function<void()> work) {
    stream->queue.push_back(std::move(work));
    ++stream->submitted;
}

static void wait_for(CUstream stream, Mark mark) {
    if (mark.stream && mark.stream != stream && mark.stream->completed() < mark.count)
        append(stream, [mark] { run_until(mark); });
}

static void submit(CUstream stream, std::function<void()> work) {
    CUcontext context = stream->context;
    if (stream->follows_legacy) wait_for(stream, context->legacy.end());
    if (stream == &context->legacy)
        for (CUstream other : context->streams)
            if (other->follows_legacy) wait_for(stream, other->end());
    append(stream, std::move(work));
}

static void finish(CUstream stream) {
    if (stream == &stream->context->legacy) submit(stream, [] {});
    run_until(stream->end());
    healthy(stream->context);
}

static void finish_device(CUcontext context) {
    for (CUstream stream : context->streams) run_until(stream->end());
}

static CUstream resolve(CUstream handle) {
    if (!handle || handle == CU_STREAM_LEGACY) return &current_context()->legacy;
    if (handle == CU_STREAM_PER_THREAD) return &current_context()->per_thread;
    for (int ordinal = 0; ordinal < device_count; ++ordinal)
        for (CUstream stream : devices[ordinal].streams)
            if (stream == handle && !stream->is_destroyed) return healthy(stream->context), stream;
    throw CUDA_ERROR_INVALID_HANDLE;
}

static CUevent resolve(CUevent event) {
    require(event && !event->is_destroyed, CUDA_ERROR_INVALID_HANDLE);
    healthy(event->context);
    return event;
}

CUresult cuCtxSynchronize() {
    return entry([&] { finish_device(current_context()), current_context(); });
}

CUresult cuStreamCreate(CUstream* stream, unsigned flags) {
    return entry([&] {
        require(flags <= CU_STREAM_NON_BLOCKING);
        *stream = new CUstream_st{current_context(), flags != CU_STREAM_NON_BLOCKING};
        current_context()->streams.push_back(*stream);
    });
}

CUresult cuStreamDestroy(CUstream stream) {
    return entry([&] { resolve(stream)->is_destroyed = true; });
}

CUresult cuStreamSynchronize(CUstream stream) {
    return entry([&] { finish(resolve(stream)); });
}

// A poll runs what the one before it found waiting. So polling ends, but a single poll is no synchronization.
CUresult cuStreamQuery(CUstream handle) {
    return entry([&] {
        CUstream stream = resolve(handle);
        run_until({stream, stream->submitted_at_last_poll});
        stream->submitted_at_last_poll = stream->submitted;
        healthy(stream->context);
        require(stream->queue.empty(), CUDA_ERROR_NOT_READY);
    });
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    return entry([&] { require(!flags), wait_for(resolve(stream), resolve(event)->mark); });
}

CUresult cuLaunchHostFunc(CUstream stream, CUhostFn function, void* data) {
    return entry([&] { submit(resolve(stream), [=] { function(data); }); });
}

CUresult cuEventCreate(CUevent* event, unsigned flags) {
    return entry([&] { *event = new CUevent_st{current_context(), !(flags & CU_EVENT_DISABLE_TIMING)}; });
}

CUresult cuEventDestroy(CUevent event) {
    return entry([&] { resolve(event)->is_destroyed = true; });
}

CUresult cuEventRecord(CUevent event, CUstream handle) {
    return entry([&] {
        CUstream stream = resolve(handle);
        require(resolve(event)->context == stream->context, CUDA_ERROR_INVALID_HANDLE);
        submit(stream, [event] {
            timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            event->milliseconds = now.tv_sec * 1e3 + now.tv_nsec / 1e6;
        });
        event->mark = stream->end();
        event->was_polled = false;
    });
}

static bool is_complete(CUevent event) {
    return !event->mark.stream || event->mark.stream->completed() >= event->mark.count;
}

CUresult cuEventSynchronize(CUevent event) {
    return entry([&] { run_until(resolve(event)->mark), healthy(event->context); });
}

CUresult cuEventQuery(CUevent event) {
    return entry([&] {
        if (resolve(event)->was_polled) run_until(event->mark);
        event->was_polled = true;
        require(is_complete(resolve(event)), CUDA_ERROR_NOT_READY);
    });
}

CUresult cuEventElapsedTime(float* milliseconds, CUevent start, CUevent end) {
    return entry([&] {
        for (CUevent event : {start, end}) {
            require(resolve(event)->is_timed && event->mark.stream, CUDA_ERROR_INVALID_HANDLE);
            require(is_complete(event), CUDA_ERROR_NOT_READY);
        }
        *milliseconds = end->milliseconds - start->milliseconds;
    });
}

CONTROL void stand_in_recover() {
    std::lock_guard<std::mutex> hold(driver_lock);
    for (int ordinal = 0; ordinal < device_count; ++ordinal) {
        finish_device(&devices[ordinal]);
        devices[ordinal].sticky_error = CUDA_SUCCESS;
    }
}
