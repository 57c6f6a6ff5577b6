// A block's threads are fibers. A warp runs as far as it can before the next starts, and odd blocks run their threads
// backwards, so that a missing barrier shows. Blocks run one at a time.
#include "threads.h"

#include <fenv.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

// Saves the registers that a call preserves on this stack, and restores them from the other.
extern "C" __attribute__((visibility("hidden"))) void switch_stack(void** from, void* to);
asm(R"(.pushsection .text
switch_stack:
    push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15
    mov %rsp, (%rdi)
    mov %rsi, %rsp
    pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp
    pop %rax
    jmp *%rax
.popsection)");

namespace stand_in {
namespace {

constexpr int illegal_address = 700, misaligned_address = 716, launch_failed = 719;
constexpr size_t page = 4096, stack_bytes = 256 << 10, most_static_shared = 48 << 10, shared_margin = 1024;
constexpr int caught_signals[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE};

enum class State { unstarted, ready, at_exchange, at_barrier, done };

struct Thread {
    State state;
    uint3 index;
    void* stack_pointer;
    int line, source;
    Exchange kind;
    unsigned mask;
    unsigned long long value, result;
};

const Kernel* kernel;
void* const* arguments;
Thread threads[1024], *current, *warp_start, *warp_end;
int direction;
void* scheduler;

const volatile void* shared_variables[256];
size_t shared_count, shared_bytes;

Fault fault;
sigjmp_buf escape;
pthread_t runner;
struct sigaction earlier_actions[NSIG];

// Memory that lies between two pages that may not be touched.
char* guarded(size_t bytes) {
    char* start = (char*)mmap(nullptr, bytes + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    mprotect(start + page, bytes, PROT_READ | PROT_WRITE);
    return start + page;
}

[[noreturn]] void fail(int code, const char* cause) {
    fault = {code, cause};
    siglongjmp(escape, 1);
}

void on_signal(int number) {
    if (!pthread_equal(pthread_self(), runner)) {  // not a kernel's fault: it recurs, and the earlier handler gets it
        sigaction(number, &earlier_actions[number], nullptr);
        return;
    }
    if (number == SIGILL) fail(misaligned_address, "a misaligned access, or an index outside an array");
    if (number == SIGFPE) fail(launch_failed, "an integer division by zero, or one that overflows");
    fail(illegal_address, "an access outside the device's allocations");
}

void enter(Thread* thread) {
    current = thread;
    position.thread = thread->index;
}

// A fiber whose thread never waits goes on to be the next lane, which saves two switches.
void run_fiber() {
    for (;;) {
        kernel->invoke(kernel->entry, arguments);
        current->state = State::done;
        Thread* next = current + direction;
        if (next < warp_start || next >= warp_end || next->state != State::unstarted) break;
        enter(next);
    }
    switch_stack(&current->stack_pointer, scheduler);
}

void resume(Thread* thread) {
    if (thread->state == State::unstarted) {
        static char* stacks[1024];
        size_t number = thread - threads;
        if (!stacks[number]) stacks[number] = guarded(stack_bytes);
        // Staggered, or the tops of all stacks would compete for the same lines of the cache.
        void** top = (void**)(stacks[number] + stack_bytes - number % 61 * 320);
        top[-1] = nullptr;
        top[-2] = (void*)run_fiber;
        thread->stack_pointer = top - 8;
    }
    enter(thread);
    switch_stack(&scheduler, thread->stack_pointer);
}

unsigned long long wait(State state) {
    Thread* self = current;
    self->state = state;
    switch_stack(&self->stack_pointer, scheduler);
    return self->result;
}

// Completes the exchange that `first` waits at, if all its lanes that have not exited wait there too.
bool complete_exchange(const Thread& first) {
    unsigned present = 0, votes = 0;
    for (int lane = 0; lane < warp_end - warp_start; ++lane) {
        const Thread& other = warp_start[lane];
        if (!(first.mask >> lane & 1) || other.state == State::done) continue;
        if (other.state != State::at_exchange || other.mask != first.mask || other.kind != first.kind) return false;
        present |= 1u << lane;
        votes |= unsigned(other.value != 0) << lane;
    }
    for (unsigned rest = present; rest; rest &= rest - 1) {
        Thread& thread = warp_start[__builtin_ctz(rest)];
        thread.state = State::ready;
        if (thread.kind == Exchange::ballot) {
            thread.result = votes;
        } else if (thread.kind == Exchange::shuffle) {
            thread.result = present >> thread.source & 1 ? warp_start[thread.source].value : ~0ull;
        } else {
            thread.result = 0;
            for (int lane = 0; lane < 32; ++lane)
                if (present >> lane & 1 && warp_start[lane].value == thread.value) thread.result |= 1u << lane;
        }
    }
    return true;
}

// Runs a warp until each of its lanes has ended or waits at a barrier.
void run_warp() {
    for (;;) {
        for (int step = 0; step < warp_end - warp_start; ++step) {
            Thread* thread = direction > 0 ? warp_start + step : warp_end - 1 - step;
            if (thread->state == State::unstarted || thread->state == State::ready) resume(thread);
        }
        bool waits = false, moves = false;
        for (Thread* thread = warp_start; thread < warp_end; ++thread)
            if (thread->state == State::at_exchange) waits = true, moves |= complete_exchange(*thread);
        if (!waits) return;
        if (!moves) fail(launch_failed, "lanes wait at a shuffle or vote that others in its mask never reach");
    }
}

void run_block(int count) {
    for (int number = 0; number < count; ++number) threads[number].state = State::unstarted;
    for (int warps = (count + 31) / 32;;) {
        for (int step = 0; step < warps; ++step) {
            warp_start = threads + 32 * (direction > 0 ? step : warps - 1 - step);
            warp_end = warp_start + 32 < threads + count ? warp_start + 32 : threads + count;
            run_warp();
        }
        int line = 0, votes = 0;
        for (Thread* thread = threads; thread < threads + count; ++thread) {
            if (thread->state == State::done) continue;
            if (line && thread->line != line) fail(launch_failed, "threads of a block wait at different barriers");
            line = thread->line;
            votes += thread->value;
        }
        if (!line) return;
        for (Thread* thread = threads; thread < threads + count; ++thread)
            if (thread->state != State::done) thread->state = State::ready, thread->result = votes;
    }
}

void run_blocks(dim3 grid, dim3 block, unsigned dynamic_bytes) {
    int count = block.x * block.y * block.z;
    for (unsigned number = 0; number < unsigned(count); ++number)
        threads[number].index = {number % block.x, number / block.x % block.y, number / block.x / block.y};
    position.grid_size = grid;
    position.block_size = block;
    direction = 1;
    for (unsigned z = 0; z < grid.z; ++z)
        for (unsigned y = 0; y < grid.y; ++y)
            for (unsigned x = 0; x < grid.x; ++x, direction = -direction) {
                position.block = {x, y, z};
                shared_count = shared_bytes = 0;
                memset(dynamic_shared, 0xFF, dynamic_bytes + shared_margin);
                run_block(count);
                const char* margin = dynamic_shared + dynamic_bytes;
                if (*margin != char(0xFF) || memcmp(margin, margin + 1, shared_margin - 1))
                    fail(illegal_address, "a write past the end of dynamic shared memory");
            }
}

}  // namespace

Position position;
char* const dynamic_shared = guarded(most_dynamic_shared + shared_margin);

void share(const volatile void* start, unsigned long size) {
    for (size_t number = 0; number < shared_count; ++number)
        if (shared_variables[number] == start) return;
    memset(const_cast<void*>(start), 0xFF, size);
    if (!kernel) return;  // declared outside a function, and announced as its module loads
    if ((shared_bytes += size) > most_static_shared) fail(launch_failed, "more than 48 KB of static shared memory");
    if (shared_count == sizeof shared_variables / sizeof *shared_variables)
        fail(launch_failed, "too many shared variables");
    shared_variables[shared_count++] = start;
}

int barrier(int line, bool predicate) {
    current->line = line;
    current->value = predicate;
    return wait(State::at_barrier);
}

int lane() { return current - warp_start; }

unsigned long long exchange(Exchange kind, unsigned mask, unsigned long long value, int source) {
    if (!(mask >> lane() & 1)) fail(launch_failed, "a lane is missing from the mask of its own shuffle or vote");
    current->kind = kind;
    current->mask = mask;
    current->value = value;
    current->source = source;
    return wait(State::at_exchange);
}

void trap() { fail(launch_failed, "a trap"); }

Fault run_grid(const Kernel& chosen, void* const* values, dim3 grid, dim3 block, unsigned dynamic_bytes) {
    kernel = &chosen;
    arguments = values;
    runner = pthread_self();
    fault = {};

    static stack_t signal_stack = {guarded(stack_bytes), 0, stack_bytes};
    stack_t earlier_stack;
    sigaltstack(&signal_stack, &earlier_stack);
    struct sigaction action = {};
    action.sa_handler = on_signal;
    action.sa_flags = SA_ONSTACK | SA_NODEFER;
    for (int number : caught_signals) sigaction(number, &action, &earlier_actions[number]);
    fenv_t earlier_arithmetic;
    fegetenv(&earlier_arithmetic);
    fesetenv(FE_DFL_ENV);

    if (!sigsetjmp(escape, 0)) run_blocks(grid, block, dynamic_bytes);

    fesetenv(&earlier_arithmetic);
    for (int number : caught_signals) sigaction(number, &earlier_actions[number], nullptr);
    sigaltstack(&earlier_stack, nullptr);
    kernel = nullptr;
    return fault;
}

}  // namespace stand_in
