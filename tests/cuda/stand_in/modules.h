// Modules and launches. An image is a header and then a shared library that compiler.py built.
#pragma once
#include <dlfcn.h>
#include <unistd.h>

#include <string>

#include "devices.h"
#include "memory.h"
#include "threads.h"

struct ImageHeader {
    char magic[8];
    uint64_t architecture, size;
};

struct CUfunc_st {
    stand_in::Kernel kernel;
    CUmodule module;
    std::string name;
    int most_dynamic_shared = 48 << 10;
};

struct CUmod_st {
    CUcontext context;
    void* library = nullptr;
    std::deque<CUfunc_st> functions;
};

constexpr size_t most_parameter_bytes = 4096;
static CUmodule loading_module;
static CUresult next_launch_error;
static auto& launch_log = *new std::string;
static auto& last_fault = *new std::string;

void stand_in::enrol(const Kernel& kernel) { loading_module->functions.push_back({kernel, loading_module}); }

CUresult cuModuleLoadData(CUmodule* module, const void* image) {
    return entry([&] {
        CUcontext context = current_context();
        require(image && !strncmp((const char*)image, "STAND-IN", 8), CUDA_ERROR_INVALID_IMAGE);
        ImageHeader header;
        memcpy(&header, image, sizeof header);
        int built_for = header.architecture;
        require(built_for / 10 == context->architecture / 10 && built_for <= context->architecture,
                CUDA_ERROR_NO_BINARY_FOR_GPU);

        // The loader takes two libraries of one name for the same library.
        static size_t loaded;
        std::string path = SCRATCH_FOLDER "/module-" + std::to_string(++loaded) + "-XXXXXX";
        int file = mkstemp(path.data());
        require(file >= 0, CUDA_ERROR_UNKNOWN);
        bool is_written = write(file, (const char*)image + sizeof header, header.size) == ssize_t(header.size);
        close(file);
        loading_module = new CUmod_st{context};
        if (is_written) loading_module->library = dlopen(path.c_str(), RTLD_NOW);
        unlink(path.c_str());
        if (is_written && !loading_module->library) fprintf(stderr, "stand-in driver: %s\n", dlerror());
        require(loading_module->library, CUDA_ERROR_INVALID_IMAGE);
        *module = loading_module;
    });
}

CUresult cuModuleLoadDataEx(CUmodule* module, const void* image, unsigned count, CUjit_option* options, void** values) {
    for (unsigned number = 0; number < count; ++number)
        if (options[number] == CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES ||
            options[number] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
            values[number] = nullptr;
    return cuModuleLoadData(module, image);
}

static CUmodule resolve(CUmodule module) {
    require(module && module->library, CUDA_ERROR_INVALID_HANDLE);
    return module;
}

static CUfunction resolve(CUfunction function) {
    require(function, CUDA_ERROR_INVALID_HANDLE);
    resolve(function->module);
    return function;
}

CUresult cuModuleUnload(CUmodule module) {
    return entry([&] {
        current_context();
        finish_device(resolve(module)->context);
        dlclose(module->library);
        module->library = nullptr;
    });
}

CUresult cuModuleGetFunction(CUfunction* function, CUmodule module, const char* name) {
    return entry([&] {
        current_context();
        void* address = dlsym(resolve(module)->library, name);
        for (CUfunc_st& candidate : module->functions)
            if ((void*)candidate.kernel.entry == address) {
                candidate.name = name;
                *function = &candidate;
                return;
            }
        throw CUDA_ERROR_NOT_FOUND;
    });
}

CUresult cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
    return entry([&] {
        if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK) *value = resolve(function)->kernel.most_threads;
        else if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
            *value = resolve(function)->most_dynamic_shared;
        else throw CUDA_ERROR_NOT_SUPPORTED;
    });
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
    return entry([&] {
        require(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, CUDA_ERROR_NOT_SUPPORTED);
        require(value >= 0 && value <= shared_memory_limit(resolve(function)->module->context));
        function->most_dynamic_shared = value;
    });
}

// PyCUDA calls this before a launch, which states the shape again.
CUresult cuFuncSetBlockShape(CUfunction function, int, int, int) {
    return entry([&] { resolve(function); });
}

struct Parameters {
    std::vector<char> bytes;
    std::vector<size_t> offsets;
};

static Parameters gather_parameters(const stand_in::Kernel& kernel, void** separate, void** extra) {
    Parameters parameters;
    size_t size = 0;
    for (const unsigned* layout = kernel.layout; layout[0]; layout += 2) {
        parameters.offsets.push_back(round_up(size, layout[1]));
        size = parameters.offsets.back() + layout[0];
    }
    require(size <= most_parameter_bytes && !(separate && extra));
    parameters.bytes.resize(size);
    if (separate) {
        for (size_t number = 0; number < parameters.offsets.size(); ++number)
            memcpy(&parameters.bytes[parameters.offsets[number]], separate[number], kernel.layout[2 * number]);
        return parameters;
    }
    const void* packed = nullptr;
    size_t packed_size = 0;
    for (; extra && extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
        require(extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER || extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE);
        if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) packed = extra[1];
        else packed_size = *(size_t*)extra[1];
    }
    require(packed_size == size && (packed || !size));
    if (size) memcpy(parameters.bytes.data(), packed, size);
    return parameters;
}

static void run_launch(CUfunction function, Parameters& parameters, dim3 grid, dim3 block, unsigned shared_bytes) {
    CUcontext context = function->module->context;
    std::vector<void*> arguments;
    for (size_t offset : parameters.offsets) arguments.push_back(&parameters.bytes[offset]);

    // Of the allocations that the parameters point into, another device's are out of reach while the kernel runs.
    std::vector<const Allocation*> named, foreign;
    for (size_t offset = 0; offset + 8 <= parameters.bytes.size(); offset += 8)
        if (const Allocation* found = allocation_at(*(size_t*)&parameters.bytes[offset]))
            (found->is_pinned || found->context == context || context->reaches_peer ? named : foreign).push_back(found);
    for (const Allocation* allocation : foreign) allocation->protect(PROT_NONE);
    stand_in::Fault fault = stand_in::run_grid(function->kernel, arguments.data(), grid, block, shared_bytes);
    for (const Allocation* allocation : foreign) allocation->protect(PROT_READ | PROT_WRITE);

    char where[96] = "";
    const uint3 &at = stand_in::position.block, &thread = stand_in::position.thread;
    if (fault.code)
        snprintf(where, sizeof where, ", block (%u, %u, %u), thread (%u, %u, %u)", at.x, at.y, at.z, thread.x, thread.y,
                 thread.z);
    for (const Allocation* allocation : named)
        if (allocation->repair_margins() && !fault.code)
            fault = {CUDA_ERROR_ILLEGAL_ADDRESS, "a write just outside an allocation"};
    if (!fault.code) return;
    context->sticky_error = CUresult(fault.code);
    last_fault = function->name + where + ": " + fault.cause;
    fprintf(stderr, "stand-in driver: %s\n", last_fault.c_str());
}

CUresult cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared_bytes, CUstream handle, void** separate,
                        void** extra) {
    return entry([&] {
        CUcontext context = current_context();
        CUstream stream = resolve(handle);
        require(resolve(function)->module->context == context && stream->context == context, CUDA_ERROR_INVALID_HANDLE);
        require(grid_x - 1 < 0x7FFFFFFF && grid_y - 1 < 65535 && grid_z - 1 < 65535);
        require(block_x - 1 < 1024 && block_y - 1 < 1024 && block_z - 1 < 64);
        require(int(block_x * block_y * block_z) <= function->kernel.most_threads);
        require(shared_bytes <= unsigned(function->most_dynamic_shared));
        Parameters parameters = gather_parameters(function->kernel, separate, extra);

        CUresult planned = next_launch_error;
        next_launch_error = CUDA_SUCCESS;
        bool is_sticky = planned == 700 || planned == 702 || planned == 710 || (planned >= 714 && planned <= 719);
        require(!planned || is_sticky, planned);
        launch_log += function->name + "\n";
        submit(stream, [=]() mutable {
            if (planned) context->sticky_error = planned;
            else run_launch(function, parameters, {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes);
        });
    });
}

CONTROL void stand_in_fail_next_launch(int error) { next_launch_error = CUresult(error); }
CONTROL const char* stand_in_launch_log(size_t offset) { return launch_log.c_str() + offset; }
CONTROL size_t stand_in_launch_log_size() { return launch_log.size(); }
CONTROL const char* stand_in_last_fault() { return last_fault.c_str(); }
