// Initialization, errors, devices and contexts.
#pragma once
#include <pthread.h>
#include <stdlib.h>

#include "driver.h"
#include "threads.h"

static CUcontext device_at(CUdevice ordinal) {
    require(ordinal >= 0 && ordinal < device_count, CUDA_ERROR_INVALID_DEVICE);
    return &devices[ordinal];
}

static int shared_memory_limit(CUcontext device) {
    return device->architecture >= 80 ? stand_in::most_dynamic_shared : 64 << 10;
}

CUresult cuInit(unsigned flags) {
    if (flags) return CUDA_ERROR_INVALID_VALUE;
    if (is_forked) return CUDA_ERROR_NOT_INITIALIZED;
    const char* visible = getenv("CUDA_VISIBLE_DEVICES");
    if (!is_initialized && visible && (!*visible || *visible == '-')) return CUDA_ERROR_NO_DEVICE;
    if (!is_initialized) pthread_atfork(nullptr, nullptr, [] { is_forked = true; });
    is_initialized = true;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int* version) {
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

static CUresult describe(CUresult error, const char** name, const char** text) {
#define ERROR(code, description) \
    case code: *name = #code, *text = description; return CUDA_SUCCESS;
    switch (error) {
        ERROR(CUDA_SUCCESS, "no error")
        ERROR(CUDA_ERROR_INVALID_VALUE, "invalid argument")
        ERROR(CUDA_ERROR_OUT_OF_MEMORY, "out of memory")
        ERROR(CUDA_ERROR_NOT_INITIALIZED, "initialization error")
        ERROR(CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected")
        ERROR(CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal")
        ERROR(CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid")
        ERROR(CUDA_ERROR_INVALID_CONTEXT, "invalid device context")
        ERROR(CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device")
        ERROR(CUDA_ERROR_INVALID_HANDLE, "invalid resource handle")
        ERROR(CUDA_ERROR_NOT_FOUND, "named symbol not found")
        ERROR(CUDA_ERROR_NOT_READY, "device not ready")
        ERROR(CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered")
        ERROR(CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES, "too many resources requested for launch")
        ERROR(CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED, "peer access is already enabled")
        ERROR(CUDA_ERROR_PEER_ACCESS_NOT_ENABLED, "peer access has not been enabled")
        ERROR(CUDA_ERROR_CONTEXT_IS_DESTROYED, "context is destroyed")
        ERROR(CUDA_ERROR_ASSERT, "device-side assert triggered")
        ERROR(CUDA_ERROR_MISALIGNED_ADDRESS, "misaligned address")
        ERROR(CUDA_ERROR_LAUNCH_FAILED, "unspecified launch failure")
        ERROR(CUDA_ERROR_NOT_SUPPORTED, "operation not supported")
        ERROR(CUDA_ERROR_UNKNOWN, "unknown error")
        default: *name = *text = nullptr; return CUDA_ERROR_INVALID_VALUE;
    }
#undef ERROR
}

CUresult cuGetErrorName(CUresult error, const char** name) {
    const char* text;
    return describe(error, name, &text);
}

CUresult cuGetErrorString(CUresult error, const char** text) {
    const char* name;
    return describe(error, &name, text);
}

CUresult cuDeviceGetCount(int* count) {
    return entry([&] { *count = device_count; });
}

CUresult cuDeviceGet(CUdevice* device, int ordinal) {
    return entry([&] { *device = device_at(ordinal)->ordinal; });
}

CUresult cuDeviceGetName(char* name, int room, CUdevice device) {
    return entry([&] { snprintf(name, room, "Stand-in sm_%d", device_at(device)->architecture); });
}

CUresult cuDeviceGetPCIBusId(char* name, int room, CUdevice device) {
    return entry([&] { snprintf(name, room, "0000:%02d:00.0", device_at(device)->ordinal); });
}

CUresult cuDeviceTotalMem(size_t* bytes, CUdevice device) {
    return entry([&] { *bytes = device_at(device)->memory_limit; });
}

CUresult cuDeviceComputeCapability(int* major, int* minor, CUdevice device) {
    return entry([&] { *major = device_at(device)->architecture / 10, *minor = device_at(device)->architecture % 10; });
}

static int attribute_of(CUcontext device, CUdevice_attribute attribute) {
    switch (attribute) {
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR: return device->architecture / 10;
        case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR: return device->architecture % 10;
        case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT: return 2;  // few, so that small tests go round grid-stride loops
        case CU_DEVICE_ATTRIBUTE_WARP_SIZE: return 32;
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR: return device->architecture >= 80 ? 2048 : 1024;
        case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y: return 1024;
        case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z: return 64;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X: return 0x7FFFFFFF;
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
        case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z: return 65535;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK: return 48 << 10;
        case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN: return shared_memory_limit(device);
        case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK: return 65536;
        case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
        case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY: return 1;
        default: throw CUDA_ERROR_NOT_SUPPORTED;
    }
}

CUresult cuDeviceGetAttribute(int* value, CUdevice_attribute attribute, CUdevice device) {
    return entry([&] { *value = attribute_of(device_at(device), attribute); });
}

CUresult cuDeviceCanAccessPeer(int* can, CUdevice device, CUdevice peer) {
    return entry([&] { *can = device_at(device) != device_at(peer); });
}

CUresult cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice device) {
    return entry([&] { ++(*context = device_at(device))->retained; });
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    return entry([&] {
        require(device_at(device)->retained > 0, CUDA_ERROR_INVALID_CONTEXT);
        --device_at(device)->retained;
    });
}

CUresult cuCtxPushCurrent(CUcontext context) {
    return entry([&] {
        require(context_depth < 64, CUDA_ERROR_OUT_OF_MEMORY);
        context_stack[context_depth] = valid(context);
        ++context_depth;
    });
}

CUresult cuCtxPopCurrent(CUcontext* context) {
    return entry([&] {
        require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
        --context_depth;
        if (context) *context = context_stack[context_depth];
    });
}

// PyCUDA calls this when it drops any context, a primary one too.
CUresult cuCtxDetach(CUcontext context) {
    return entry([&] {
        require(context_depth > 0 && context_stack[context_depth - 1] == context, CUDA_ERROR_INVALID_CONTEXT);
        --context_depth;
    });
}

CUresult cuCtxSetCurrent(CUcontext context) {
    return entry([&] {
        if (context) valid(context);
        if (context_depth) --context_depth;
        if (context) context_stack[context_depth++] = context;
    });
}

CUresult cuCtxGetCurrent(CUcontext* context) {
    return entry([&] { *context = context_depth ? context_stack[context_depth - 1] : nullptr; });
}

CUresult cuCtxGetDevice(CUdevice* device) {
    return entry([&] {
        require(context_depth > 0, CUDA_ERROR_INVALID_CONTEXT);
        *device = context_stack[context_depth - 1]->ordinal;
    });
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
    return entry([&] {
        require(!flags);
        require(valid(peer) != current_context(), CUDA_ERROR_INVALID_DEVICE);
        require(!current_context()->reaches_peer, CUDA_ERROR_PEER_ACCESS_ALREADY_ENABLED);
        current_context()->reaches_peer = true;
    });
}

CUresult cuCtxDisablePeerAccess(CUcontext peer) {
    return entry([&] {
        require(valid(peer) != current_context() && current_context()->reaches_peer,
                CUDA_ERROR_PEER_ACCESS_NOT_ENABLED);
        current_context()->reaches_peer = false;
    });
}
