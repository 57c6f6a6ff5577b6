// What the naive stand-ins for cuBLAS and cuDNN share. They queue their work on the stand-in driver's streams.
#pragma once
#include <cuda.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include <functional>

// Tests read and set these.
extern "C" {
int stand_in_calls;       // products asked for
int stand_in_last_mode;   // cuBLAS's compute type, or the number of cuDNN's engine
int stand_in_is_wrong;    // results are doubled
int stand_in_is_failing;  // products are refused
}

struct Handle {
    CUcontext context;
    CUstream stream;

    static int create(Handle** handle, int failure) {
        CUcontext context = nullptr;
        cuCtxGetCurrent(&context);
        if (context) *handle = new Handle{context, nullptr};
        return context ? 0 : failure;
    }

    bool is_current() const {
        CUcontext current = nullptr;
        return !cuCtxGetCurrent(&current) && current == context;
    }

    // Whether the bytes lie in one allocation of this device.
    bool holds(const void* start, size_t size) const {
        CUdeviceptr base, address = CUdeviceptr(start);
        CUcontext owner;
        size_t room;
        if (cuMemGetAddressRange(&base, &room, address) ||
            cuPointerGetAttribute(&owner, CU_POINTER_ATTRIBUTE_CONTEXT, address))
            return false;
        return owner == context && address + size <= base + room;
    }

    bool submit(std::function<void()> work) const {
        auto run = [](void* given) {
            (*static_cast<std::function<void()>*>(given))();
            delete static_cast<std::function<void()>*>(given);
        };
        return !cuLaunchHostFunc(stream, run, new std::function<void()>(std::move(work)));
    }
};

// Both libraries number float, double and half as 0, 1 and 2. Any other type is taken for bfloat16.
struct Array {
    void* start;
    int type;

    size_t element_size() const { return type == 0 ? 4 : type == 1 ? 8 : 2; }

    double read(int64_t index) const {
        if (type == 0) return static_cast<float*>(start)[index];
        if (type == 1) return static_cast<double*>(start)[index];
        uint32_t bits = static_cast<uint16_t*>(start)[index];
        if (type != 2) return __builtin_bit_cast(float, bits << 16);
        int exponent = bits >> 10 & 31, fraction = bits & 1023;
        double size = exponent == 31 ? (fraction ? NAN : INFINITY)
                      : exponent     ? ldexp(1024 + fraction, exponent - 25)
                                     : ldexp(fraction, -24);
        return bits >> 15 ? -size : size;
    }

    void write(int64_t index, double value) const {
        if (stand_in_is_wrong) value *= 2;
        if (type == 0) static_cast<float*>(start)[index] = value;
        else if (type == 1) static_cast<double*>(start)[index] = value;
        else static_cast<uint16_t*>(start)[index] = type == 2 ? short_float(value, 10, 15) : short_float(value, 7, 127);
    }

    static uint16_t short_float(double value, int digits, int bias) {
        int infinity = (2 * bias + 1) << digits, sign = signbit(value) ? 0x8000 : 0;
        if (!isfinite(value)) return sign | infinity | isnan(value);
        int exponent = fmax(logb(value), 1 - bias);
        return sign | int(fmin(((exponent + bias - 1) << digits) + nearbyint(ldexp(fabs(value), digits - exponent)),
                               infinity));
    }
};
