// Runs a kernel's grid on the calling thread.
#pragma once
#include "interface.h"

namespace stand_in {

// A driver error code and its cause. Code 0 is success.
struct Fault {
    int code;
    const char* cause;
};

constexpr unsigned most_dynamic_shared = 163 << 10;

// After a fault, `position` is that of the thread that caused it. Only one grid may run at a time.
Fault run_grid(const Kernel&, void* const* arguments, dim3 grid, dim3 block, unsigned dynamic_shared_bytes);

}  // namespace stand_in
