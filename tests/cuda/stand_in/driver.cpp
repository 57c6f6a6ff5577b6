// A stand-in for libcuda.so.1 that runs kernels on the CPU.
#include "devices.h"
#include "memory.h"
#include "modules.h"
#include "streams.h"
