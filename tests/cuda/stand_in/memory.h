// Allocations and copies. Fresh memory is full of 0xFF, which is NaN in every float type, and lies between guard pages.
#pragma once
#include <string.h>
#include <sys/mman.h>

#include <map>

#include "driver.h"
#include "streams.h"

constexpr size_t page_bytes = 4096, allocation_alignment = 256;

static size_t round_up(size_t size, size_t step) { return (size + step - 1) / step * step; }

struct Allocation {
    CUcontext context;
    bool is_pinned;  // on the host
    char* start;
    size_t size;

    // An allocation ends as near to its guard page as its alignment allows. The bytes around it must stay 0xFF.
    char* first_page() const { return start - size_t(start) % page_bytes; }
    size_t mapped_bytes() const { return round_up(size, page_bytes); }
    void protect(int access) const { mprotect(first_page(), mapped_bytes(), access); }

    bool repair_margins() const {
        auto repair = [](char* from, char* to) {
            bool is_intact = from == to || (*from == char(0xFF) && !memcmp(from, from + 1, to - from - 1));
            if (!is_intact) memset(from, 0xFF, to - from);
            return !is_intact;
        };
        return repair(first_page(), start) | repair(start + size, first_page() + mapped_bytes());
    }
};

static auto& allocations = *new std::map<size_t, Allocation>;

static const Allocation* allocation_at(size_t address) {
    auto after = allocations.upper_bound(address);
    if (after == allocations.begin()) return nullptr;
    const Allocation& found = (--after)->second;
    return address - size_t(found.start) < found.size ? &found : nullptr;
}

static char* allocate(size_t size, bool is_pinned) {
    CUcontext context = current_context();
    require(size > 0);
    require(size <= context->memory_limit || is_pinned, CUDA_ERROR_OUT_OF_MEMORY);
    require(context->memory_used + size <= context->memory_limit || is_pinned, CUDA_ERROR_OUT_OF_MEMORY);
    require(size <= size_t(1) << 35, CUDA_ERROR_OUT_OF_MEMORY);
    size_t mapped = round_up(size, page_bytes);
    char* guard = (char*)mmap(nullptr, mapped + 2 * page_bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(guard != MAP_FAILED && !mprotect(guard + page_bytes, mapped, PROT_READ | PROT_WRITE),
            CUDA_ERROR_OUT_OF_MEMORY);
    memset(guard + page_bytes, 0xFF, mapped);
    char* start = guard + page_bytes + mapped - round_up(size, allocation_alignment);
    allocations[size_t(start)] = {context, is_pinned, start, size};
    if (!is_pinned) context->memory_used += size;
    return start;
}

// The addresses stay reserved, so that a use after the release faults.
static void release(size_t address, bool is_pinned) {
    current_context();
    auto found = allocations.find(address);
    require(found != allocations.end() && found->second.is_pinned == is_pinned);
    Allocation gone = found->second;
    for (int ordinal = 0; ordinal < device_count; ++ordinal)
        if (is_pinned || gone.context == &devices[ordinal]) finish_device(&devices[ordinal]);
    mmap(gone.first_page(), gone.mapped_bytes(), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED | MAP_NORESERVE, -1,
         0);
    if (!is_pinned) gone.context->memory_used -= gone.size;
    allocations.erase(found);
}

CUresult cuMemAlloc(CUdeviceptr* address, size_t size) {
    return entry([&] { *address = CUdeviceptr(allocate(size, false)); });
}

CUresult cuMemHostAlloc(void** address, size_t size, unsigned) {
    return entry([&] { *address = allocate(size, true); });
}

CUresult cuMemAllocHost(void** address, size_t size) { return cuMemHostAlloc(address, size, 0); }

CUresult cuMemFree(CUdeviceptr address) {
    return entry([&] { release(address, false); });
}

CUresult cuMemFreeHost(void* address) {
    return entry([&] { release(size_t(address), true); });
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr* address, void* host, unsigned) {
    return entry([&] {
        current_context();
        require(allocation_at(size_t(host)) && allocation_at(size_t(host))->is_pinned);
        *address = CUdeviceptr(host);
    });
}

CUresult cuMemGetInfo(size_t* free, size_t* total) {
    return entry([&] {
        CUcontext context = current_context();
        *total = context->memory_limit;
        *free = context->memory_used < *total ? *total - context->memory_used : 0;
    });
}

CUresult cuMemGetAddressRange(CUdeviceptr* start, size_t* size, CUdeviceptr address) {
    return entry([&] {
        current_context();
        const Allocation* found = allocation_at(address);
        require(found, CUDA_ERROR_NOT_FOUND);
        if (start) *start = CUdeviceptr(found->start);
        if (size) *size = found->size;
    });
}

CUresult cuPointerGetAttribute(void* value, CUpointer_attribute attribute, CUdeviceptr address) {
    return entry([&] {
        const Allocation* found = allocation_at(address);
        require(found);
        switch (attribute) {
            case CU_POINTER_ATTRIBUTE_CONTEXT: *(CUcontext*)value = found->context; break;
            case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL: *(int*)value = found->context->ordinal; break;
            case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
                *(unsigned*)value = found->is_pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
                break;
            case CU_POINTER_ATTRIBUTE_HOST_POINTER: require(found->is_pinned); [[fallthrough]];
            case CU_POINTER_ATTRIBUTE_DEVICE_POINTER: *(CUdeviceptr*)value = address; break;
            case CU_POINTER_ATTRIBUTE_IS_MANAGED: *(unsigned*)value = 0; break;
            case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR: *(char**)value = found->start; break;
            case CU_POINTER_ATTRIBUTE_RANGE_SIZE: *(size_t*)value = found->size; break;
            default: throw CUDA_ERROR_NOT_SUPPORTED;
        }
    });
}

enum class Place { pageable, pinned, device };

static Place place_of(size_t address, size_t size) {
    const Allocation* found = allocation_at(address);
    if (!found) return Place::pageable;
    require(size <= size_t(found->start) + found->size - address);
    return found->is_pinned ? Place::pinned : Place::device;
}

enum class Side { host, device, either };

// Returns as early as the driver's documentation of its synchronization allows.
static void copy(size_t to, Side to_side, size_t from, Side from_side, size_t size, CUstream handle, bool is_async) {
    current_context();
    CUstream stream = resolve(handle);
    if (!size) return;
    Place target = place_of(to, size), source = place_of(from, size);
    auto fits = [](Place place, Side side) {
        return side == Side::either || place != (side == Side::host ? Place::device : Place::pageable);
    };
    require(to && from && fits(target, to_side) && fits(source, from_side));
    if (source == Place::pageable && target == Place::device) {
        if (!is_async) finish(stream);
        submit(stream, [to, staged = std::vector<char>((char*)from, (char*)from + size)] {
            memcpy((void*)to, staged.data(), staged.size());
        });
        return;
    }
    submit(stream, [=] {
        bool was_released =
            (target != Place::pageable && !allocation_at(to)) || (source != Place::pageable && !allocation_at(from));
        if (was_released) stream->context->sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
        else memmove((void*)to, (void*)from, size);
    });
    bool involves_host = target != Place::device || source != Place::device;
    if (target == Place::pageable || source == Place::pageable || (involves_host && !is_async)) finish(stream);
}

#define COPIES(name, To, to_side, From, from_side)                                                                   \
    CUresult name(To to, From from, size_t size) {                                                                   \
        return entry([&] { copy(size_t(to), Side::to_side, size_t(from), Side::from_side, size, nullptr, false); }); \
    }                                                                                                                \
    CUresult name##Async(To to, From from, size_t size, CUstream stream) {                                           \
        return entry([&] { copy(size_t(to), Side::to_side, size_t(from), Side::from_side, size, stream, true); });   \
    }
COPIES(cuMemcpy, CUdeviceptr, either, CUdeviceptr, either)
COPIES(cuMemcpyHtoD, CUdeviceptr, device, const void*, host)
COPIES(cuMemcpyDtoH, void*, host, CUdeviceptr, device)
COPIES(cuMemcpyDtoD, CUdeviceptr, device, CUdeviceptr, device)

static void require_owner(CUdeviceptr address, CUcontext context) {
    require(allocation_at(address));
    if (allocation_at(address)->context == valid(context)) return;
    fputs(
        "stand-in driver: a peer copy names the wrong context. PyCUDA's memcpy_peer ignores the contexts that it is "
        "given; memcpy_dtod_async copies between devices too.\n",
        stderr);
    throw CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size,
                           CUstream stream) {
    return entry([&] {
        if (size) require_owner(to, to_context), require_owner(from, from_context);
        copy(to, Side::device, from, Side::device, size, stream, true);
    });
}

CUresult cuMemcpyPeer(CUdeviceptr to, CUcontext to_context, CUdeviceptr from, CUcontext from_context, size_t size) {
    return entry([&] {
        if (size) require_owner(to, to_context), require_owner(from, from_context);
        CUstream stream = resolve(CUstream());
        for (CUcontext context : {to_context, from_context})
            submit(&valid(context)->legacy, [] {}), wait_for(stream, context->legacy.end());
        copy(to, Side::device, from, Side::device, size, stream, true);
        for (CUcontext context : {to_context, from_context}) wait_for(&context->legacy, stream->end());
    });
}

template <class T> static void fill(CUdeviceptr address, T value, size_t count, CUstream handle) {
    CUstream stream = resolve(handle);
    require(stream->context == current_context(), CUDA_ERROR_INVALID_HANDLE);
    if (!count) return;
    require(address % sizeof(T) == 0 && place_of(address, count * sizeof(T)) != Place::pageable);
    require(allocation_at(address)->is_pinned || allocation_at(address)->context == stream->context ||
            stream->context->reaches_peer);
    submit(stream, [=] { std::fill_n((T*)address, count, value); });
}

#define FILLS(name, T)                                                                  \
    CUresult name(CUdeviceptr address, T value, size_t count) {                         \
        return entry([&] { fill(address, value, count, nullptr); });                    \
    }                                                                                   \
    CUresult name##Async(CUdeviceptr address, T value, size_t count, CUstream stream) { \
        return entry([&] { fill(address, value, count, stream); });                     \
    }
FILLS(cuMemsetD8, unsigned char)
FILLS(cuMemsetD16, unsigned short)
FILLS(cuMemsetD32, unsigned)

CONTROL size_t stand_in_set_memory_limit(int ordinal, size_t bytes) {
    std::lock_guard<std::mutex> hold(driver_lock);
    std::swap(devices[ordinal].memory_limit, bytes);
    return bytes;
}

CONTROL size_t stand_in_memory_used(int ordinal) {
    std::lock_guard<std::mutex> hold(driver_lock);
    return devices[ordinal].memory_used;
}
