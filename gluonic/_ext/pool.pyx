"""The memory pool: free lists by size, guarded by the GIL.

A freed block may still have queued jobs. Since jobs run in order, a later job can have it at once, so running ahead of
the engine costs no memory and reuses what is warm in the cache. Only the host, and the system, need an idle block.
"""

from libc.stdint cimport int64_t, uintptr_t
from libc.stdlib cimport calloc, free
from libc.string cimport memset
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap, munmap
from posix.stdlib cimport posix_memalign

from gluonic._ext.sync cimport now_ns

from gluonic._base import settings
from gluonic._base.errors import MXNetMemoryError


cdef extern from *:
    """
    #ifdef MADV_HUGEPAGE
    #define prefer_huge_pages(start, size) madvise(start, size, MADV_HUGEPAGE)
    #else
    #define prefer_huge_pages(start, size)
    #endif
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define fence(start, size, capacity) \
        (__asan_unpoison_memory_region(start, size), __asan_poison_memory_region((start) + (size), (capacity) - (size)))
    #else
    #define fence(start, size, capacity)
    #endif
    """
    void prefer_huge_pages(void* start, size_t size)
    void fence(char* start, int64_t size, int64_t capacity)  # has the sanitizer report any access past `size`

cdef enum:
    PAGE = 4096
    MAPPED_BYTES = 1 << 16  # from this size on, blocks bypass malloc, so that freeing them shrinks the process
    HUGE_PAGE_BYTES = 1 << 22
    NEVER_CACHED_BYTES = 1 << 28
    SLACK_BYTES = 1 << 26
    KEEP_NS = 2000000000

cdef:
    Block* newest[CLASSES]
    Block* oldest[CLASSES]
    Block* arena = NULL  # for the temporaries of all large plans, which run one at a time
    int64_t live = 0, peak_live = 0, cached = 0, mappings = 0, next_trim = 0, clock = 0, clock_read_at = 0
    bint poison = settings.poisons_memory()


def statistics():
    """Return the bytes that arrays hold, and the bytes that the pool keeps for reuse."""
    return live_bytes(), cached + live - live_bytes()


cdef int64_t live_bytes() noexcept:
    return live - (arena.capacity if arena else 0)


cdef int64_t active_ns() noexcept:
    """A clock on which a pause or a long job counts for little, since the program will want its blocks after it."""
    global clock, clock_read_at
    cdef int64_t now = now_ns()
    clock, clock_read_at = clock + min(now - clock_read_at, <int64_t>KEEP_NS // 16), now
    return clock


cdef void unlink(Block* block) noexcept:
    global cached
    (&block.newer.older if block.newer else &newest[block.size_class])[0] = block.older
    (&block.older.newer if block.older else &oldest[block.size_class])[0] = block.newer
    cached -= block.capacity


cdef Block* allocate(int index) noexcept:
    global mappings
    cdef int64_t capacity = class_capacity(index)
    cdef void* memory = NULL
    if capacity < MAPPED_BYTES:
        if posix_memalign(&memory, 64, capacity):
            return NULL
    else:
        memory = mmap(NULL, capacity + PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
        if memory == MAP_FAILED:
            return NULL
        if capacity >= HUGE_PAGE_BYTES:
            prefer_huge_pages(memory, capacity + PAGE)
        mappings += 1
        memory = <char*>memory + mappings * 576 % PAGE  # arrays walked in step would otherwise share cache sets
    cdef Block* block = <Block*>calloc(1, sizeof(Block))
    if block == NULL:
        free_memory(<char*>memory, capacity)
        return NULL
    block.data, block.capacity, block.size_class = <char*>memory, capacity, index
    return block


cdef void free_memory(char* data, int64_t capacity) noexcept:
    fence(data, capacity, capacity)
    if capacity < MAPPED_BYTES:
        free(data)
    else:
        munmap(data - <uintptr_t>data % PAGE, capacity + PAGE)


cdef Block* take(int64_t size, int64_t completed, bint idle) except NULL:
    """Return a block of at least `size` bytes. It is free of queued jobs only if `idle` is asked."""
    global live, peak_live
    cdef int index = size_class(size)
    cdef Block* block = newest[index]
    if block and (idle or poison) and block.last_use > completed:
        block = oldest[index] if oldest[index].last_use <= completed else NULL
    if block:
        unlink(block)
    else:
        trim(completed, False)
        block = allocate(index)
        if block == NULL:
            trim(completed, True)
            block = allocate(index)
        if block == NULL:
            raise MXNetMemoryError(
                f"Cannot allocate {size:,} bytes, with {live:,} in use. Check the shapes, or use a smaller batch."
            )
    live += block.capacity
    peak_live = max(peak_live, live)
    fence(block.data, size if block.last_use <= completed else block.capacity, block.capacity)
    if poison:
        memset(block.data, 0xFF, size)
    return block


cdef void give_back(Block* block, int64_t completed) noexcept:
    global live, cached
    live -= block.capacity
    cached += block.capacity
    block.newer, block.older = NULL, newest[block.size_class]
    (&block.older.newer if block.older else &oldest[block.size_class])[0] = block
    newest[block.size_class] = block
    if block.capacity >= MAPPED_BYTES:  # small blocks go without the clock's 20 ns, and count as old
        block.freed_at = active_ns()
        trim(completed, False)


cdef bint outgrows_arena(int64_t size) noexcept:
    return arena != NULL and size > arena.capacity


cdef Block* take_arena(int64_t size, int64_t completed) except NULL:
    """Return the shared arena, which is not given back. If `size` outgrows it, no job may still be using it."""
    global arena
    if outgrows_arena(size):
        drop_arena()
    if arena == NULL:
        arena = take(size, completed, False)
        fence(arena.data, arena.capacity, arena.capacity)
    if size > arena.capacity // 4:  # much smaller plans do not keep it alive
        arena.freed_at = active_ns()
    return arena


cdef void drop_arena() noexcept:
    global arena, live
    live -= arena.capacity
    free_memory(arena.data, arena.capacity)
    free(arena)
    arena = NULL


cdef int64_t job_worth_awaiting(int64_t size, int64_t completed) noexcept:
    """Return the job after which the host can reuse a block of this size, or 0 if it had better get a new one."""
    cdef Block* block = oldest[size_class(size)]
    if block and block.last_use > completed and block.capacity >= MAPPED_BYTES and block.newer and block.newer.newer:
        return block.last_use
    return 0


cdef bint is_overfull() noexcept:
    return cached > 2 * peak_live + SLACK_BYTES


cdef void trim(int64_t completed, bint everything) noexcept:
    """Return idle blocks to the system: the huge, the long unused, and any while the pool is overfull."""
    global next_trim, peak_live
    cdef int64_t now = active_ns()
    cdef int index, first = size_class(NEVER_CACHED_BYTES)
    cdef Block* block
    if everything:
        peak_live = live
    if arena and arena.last_use <= completed and (everything or now - arena.freed_at > KEEP_NS):
        drop_arena()
    everything = everything or is_overfull()
    if everything or now > next_trim:
        first, next_trim = 0, now + KEEP_NS // 4
    elif cached < NEVER_CACHED_BYTES:
        return
    for index in range(first, CLASSES):
        while oldest[index] and oldest[index].last_use <= completed:
            block = oldest[index]
            if not (everything or block.capacity >= NEVER_CACHED_BYTES or now - block.freed_at > KEEP_NS):
                break
            unlink(block)
            free_memory(block.data, block.capacity)
            free(block)
