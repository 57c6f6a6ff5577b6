from libc.stdint cimport int64_t


cdef extern from "sync.h" nogil:
    const bint HAS_OPENMP

    int64_t load_word(int64_t* word)
    void store_word(int64_t* word, int64_t value)
    int64_t add_word(int64_t* word, int64_t amount)
    bint replace_word(int64_t* word, int64_t expected, int64_t value)
    int64_t now_ns()
    void relax(int64_t turn)

    ctypedef struct Bell:
        int64_t rings

    void bell_init(Bell* bell)
    void bell_ring(Bell* bell)
    void bell_wait(Bell* bell, int64_t heard, double seconds)

    int start_thread(void* (*body)(void*) noexcept nogil)
    int pthread_atfork(void (*before)() noexcept nogil, void (*in_parent)() noexcept nogil,
                       void (*in_child)() noexcept nogil)
