// What a kernel built by g++ and the stand-in driver know of each other.
#pragma once

struct uint3 { unsigned x, y, z; };
struct dim3 {
    unsigned x, y, z;
    constexpr dim3(unsigned x = 1, unsigned y = 1, unsigned z = 1) : x(x), y(y), z(z) {}
};

#pragma GCC visibility push(default)
namespace stand_in {

struct Position { uint3 thread, block; dim3 block_size, grid_size; };
extern Position position;
extern char* const dynamic_shared;

using Entry = void (*)();
struct Kernel {
    Entry entry;
    void (*invoke)(Entry, void* const* arguments);
    int most_threads;
    const unsigned* layout;  // each parameter's size and alignment, then zero
};
void enrol(const Kernel&);

// Announces a static shared variable, which the first thread of a block to get here finds full of 0xFF.
void share(const volatile void* start, unsigned long size);

// Waits for the block, and returns how many threads gave a true predicate. All must wait on the same source line.
int barrier(int line, bool predicate);

// Waits for the lanes in `mask`. `source` is the lane that a shuffle reads.
enum class Exchange { shuffle, ballot, match };
unsigned long long exchange(Exchange, unsigned mask, unsigned long long value, int source);
int lane();

[[noreturn]] void trap();

// Functions of CUDA's math library that C's lacks.
double inverse_erf(double), inverse_erfc(double), scaled_erfc(double), sine_of_half_turns(double),
    cosine_of_half_turns(double), bessel_i(int order, double);

}  // namespace stand_in
#pragma GCC visibility pop
