"""The engine: a bounded queue of jobs, each a plan with its operands, that run in order.

Jobs are numbered from 1, and a block remembers the numbers of its last use and its last write. That is all the
dependency tracking that one ordered queue needs. The GIL guards the queue's tail; the worker never takes it.
A GPU's jobs pass this queue by, since its stream is one.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF
from libc.stdint cimport int64_t
from libc.stdlib cimport free, realloc
from libc.string cimport memcpy, memset

from gluonic._ext cimport pool, team as threads
from gluonic._ext.card cimport Card, holder, synchronize_all
from gluonic._ext.plan cimport ARENA, CONSTANTS, EXTRA_SLOTS, WORDS, replay
from gluonic._ext.sync cimport load_word, now_ns, pthread_atfork, start_thread, store_word
from gluonic._ext.team cimport Team

import sys

from gluonic._base import context, settings
from gluonic._base.errors import MXNetError

cdef enum:
    QUEUE_LENGTH = 256
    INLINE_NS = 4000  # a job this short is over before another core could fetch its operands
    LONG_NS = 100000000  # the naive engine gives a longer job a thread, so that the caller can answer Ctrl-C
    SHARED_ARENA_BYTES = 1 << 20
    FAILURES_KEPT = 1024
    STEP_BITS = 24

cdef struct Counter:
    int64_t value
    char padding[120]

cdef:
    Job queue[QUEUE_LENGTH]
    Counter submitted, completed
    Counter turn  # the number of the running job, and below STEP_BITS, of its finished steps
    set skippers = set()  # the threads that pass the queue by
    int64_t reaped = 0, last_long_job = 0
    int64_t last_card_failure = 0  # counts down, to keep clear of the jobs' numbers
    bint naive = settings.uses_naive_engine()
    dict failures = {}  # job number -> (exception class, message)
    dict unreported = {}  # the job numbers of failures that no wait has raised yet, in order
    list journal = None


cdef inline int64_t inherited_error(Job* job) noexcept nogil:
    cdef int64_t error = 0
    cdef int index
    for index in range(job.program.input_count):
        error = error or job.uses[index].block.error
    return error


cdef inline void conclude(Job* job, int64_t error) noexcept nogil:
    cdef int index, inputs = job.program.input_count
    if job.times and not error:
        job.times[job.program.step_count] = now_ns()
    for index in range(inputs, inputs + job.program.output_count):
        if error or (job.uses[index].replaces_all and job.uses[index].block.error):
            job.uses[index].block.error = error


cdef void run(Job* job, int64_t number, Team* team) noexcept nogil:
    cdef int64_t error = inherited_error(job)
    job.failed_step = 0 if error else replay(job.program, job.slots, team, job.times, &turn.value if number else NULL)
    conclude(job, number if job.failed_step else error)


cdef int run_on_card(Job* reserved, Plan plan, object origin) except -1:
    global last_card_failure
    cdef Job job = reserved[0]
    reserved.slots, reserved.capacity = NULL, 0  # other threads may reserve it while this one launches
    cdef int64_t error = inherited_error(&job)
    cdef int step = 0
    try:
        if not error:
            step = (<Card>plan.card).run(job.program, job.slots, plan.arena_bytes, job.times, naive)
        if step:
            error = last_card_failure = last_card_failure - 1
            note_failure(error, plan.launches[step - 1].failure, origin)
        conclude(&job, error)
        if job.times:
            note_times(&job, plan)
    finally:
        free(job.slots)
    return raise_failure(error) if step and naive else 0


cdef bint run_next(Team* team) noexcept nogil:
    cdef int64_t number = completed.value + 1
    if number > load_word(&submitted.value):
        return False
    store_word(&turn.value, number << STEP_BITS)
    run(&queue[number % QUEUE_LENGTH], number, team)
    store_word(&turn.value, (number + 1) << STEP_BITS)
    store_word(&completed.value, number)
    threads.announce_progress()
    return True


cdef Job* reserve(Plan plan, bytes words) except NULL:
    """Wait for room, and return the job to fill in. No Python code may run until it is submitted."""
    while True:
        if submitted.value - reaped >= QUEUE_LENGTH - 1:
            wait(submitted.value - QUEUE_LENGTH // 2)
        elif skips_queue():
            break
        elif (pool.is_overfull() or pool.outgrows_arena(plan.arena_bytes)) and submitted.value > reaped:
            wait(submitted.value)
        else:
            break
    cdef Job* job = &queue[(submitted.value + 1) % QUEUE_LENGTH]
    cdef int arrays = plan.program.input_count + plan.program.output_count
    cdef int64_t times = 0 if journal is None else (plan.program.step_count + 1) * sizeof(int64_t)
    cdef int64_t size = (arrays + EXTRA_SLOTS) * sizeof(char*) + arrays * sizeof(Use) + len(words) + times
    cdef void* grown
    if size > job.capacity:
        grown = realloc(job.slots, size)
        if grown == NULL:
            raise MemoryError()
        job.slots, job.capacity = <char**>grown, size
    job.program = &plan.program
    job.uses = <Use*>(job.slots + arrays + EXTRA_SLOTS)
    job.slots[arrays + WORDS] = <char*>memcpy(job.uses + arrays, <char*>words, len(words))
    job.slots[arrays + CONSTANTS] = plan.program.constants
    job.times = <int64_t*>memset(job.slots[arrays + WORDS] + len(words), 0, times) if times else NULL
    return job


def skip_the_queue(bint is_on):
    """Have this thread run its jobs itself, whatever their size, where their operands are ready."""
    if is_on:
        skippers.add(PyThread_get_thread_ident())
    else:
        skippers.discard(PyThread_get_thread_ident())


cdef inline bint skips_queue() except -1:
    return len(skippers) > 0 and PyThread_get_thread_ident() in skippers


cdef inline bint is_ready(Job* job, int64_t done) noexcept:
    cdef int index, inputs = job.program.input_count
    for index in range(inputs + job.program.output_count):
        if (job.uses[index].block.last_write if index < inputs else job.uses[index].block.last_use) > done:
            return False
    return True


cdef int submit(Job* job, Plan plan, object origin) except -1:
    """Run a job now if it is tiny and ready, else queue it. `origin` is the user's line, if the plan may fail."""
    global last_long_job
    if plan.card is not None:
        return run_on_card(job, plan, origin)
    cdef int64_t done = load_word(&completed.value), number = submitted.value + 1
    cdef int index, inputs = job.program.input_count, arrays = inputs + job.program.output_count
    cdef bint at_once = (plan.cost < INLINE_NS or skips_queue()) and not plan.may_fail and is_ready(job, done)
    cdef Block* arena
    if naive:
        threads.start(NULL)
    elif not at_once:
        threads.start(run_next)
    if plan.arena_bytes >= SHARED_ARENA_BYTES and not at_once:
        arena = pool.take_arena(plan.arena_bytes, done)
        job.slots[arrays + ARENA], arena.last_use = arena.data, number
    elif plan.arena_bytes:
        arena = pool.take(plan.arena_bytes, done, at_once)
        job.slots[arrays + ARENA] = arena.data
        arena.last_use = max(arena.last_use, 0 if at_once else number)
        pool.give_back(arena, -1)  # to later jobs, but not yet to the system
    if at_once:
        run(job, 0, threads.serial_team())
        return note_times(job, plan) if job.times else 0

    for index in range(arrays):
        job.uses[index].block.last_use = number
        if index >= inputs:
            job.uses[index].block.last_write = number
    Py_INCREF(plan)
    Py_INCREF(origin)
    job.plan, job.origin = <PyObject*>plan, <PyObject*>origin
    store_word(&submitted.value, number)
    if not naive:
        threads.announce_work()
        return 0
    if plan.cost > LONG_NS:
        last_long_job = number
    if last_long_job <= done or start_thread(run_queue):
        with nogil:
            run_queue(NULL)
    wait(number)
    return raise_failure(number) if number in failures else 0


cdef void* run_queue(void* unused) noexcept nogil:
    cdef Team* team = threads.enter_as_leader()
    while run_next(team):
        pass
    threads.leave_as_leader()
    return NULL


cdef object user_line():
    """Return the file and line of the innermost caller outside gluonic."""
    frame = sys._getframe()
    while frame.f_back is not None and frame.f_globals.get("__name__", "").partition(".")[0] == "gluonic":
        frame = frame.f_back
    return frame.f_code.co_filename, frame.f_lineno


cdef int note_times(Job* job, Plan plan) except -1:
    if journal is not None and job.times[plan.program.step_count]:
        times = (<char*>job.times)[:(plan.program.step_count + 1) * sizeof(int64_t)]
        journal.append((plan, times, pool.live_bytes()))
    return 0


def keep_journal(list entries):
    """Finish the queued work, then add an entry to a list for each job that succeeds, or with None, stop doing so.

    An entry has the plan; the int64 `time.monotonic_ns` at which each step began and the last ended, as bytes; and the
    bytes that arrays held when the entry was made, which is at the next wait for a job that was queued.
    """
    global journal
    wait(submitted.value)
    journal = entries


cdef int reap() except -1:
    """Let go of finished jobs, and note their failures."""
    global reaped
    cdef Job* job
    cdef int64_t number
    while reaped < load_word(&completed.value):
        number = reaped + 1
        job = &queue[number % QUEUE_LENGTH]
        plan, origin, step = <Plan>job.plan, <object>job.origin, job.failed_step - 1
        Py_XDECREF(job.plan)
        Py_XDECREF(job.origin)
        reaped = number
        if job.times:
            note_times(job, plan)
        if step >= 0:
            note_failure(number, plan.launches[step].failure, origin)
    return 0


cdef int note_failure(int64_t number, object cause, object origin) except -1:
    failures[number] = type(cause), f"{cause}\nQueued at {origin[0]}, line {origin[1]}."
    unreported[number] = None
    if len(failures) > FAILURES_KEPT:
        oldest = next(iter(failures))
        del failures[oldest]
        unreported.pop(oldest, None)
    return 0


cdef int raise_failure(int64_t number) except -1:
    reap()
    kind, message = failure = failures.get(number, (MXNetError, "This array stems from a failure long ago."))
    for repeat in [other for other in unreported if failures[other] == failure]:  # one report serves a line in a loop
        del unreported[repeat]
    raise kind(message)


cdef int wait(int64_t number) except -1:
    """Help with the work until job `number` is complete, answering signals meanwhile."""
    while load_word(&completed.value) < number:
        with nogil:
            threads.help_until(&completed.value, number, 0.05)
        PyErr_CheckSignals()
    reap()
    pool.trim(reaped, False)
    return 0


cdef int settle(Block* block) except -1:
    """Return when the block's writes are over, and so its error is known, for as long as the GIL is held."""
    if block.card:
        holder(block).synchronize()
    while block.last_write > load_word(&completed.value):
        wait(block.last_write)
    return 0


cdef int wait_to_read(Block* block) except -1:
    """Return when the block may be read, or raise the failure that it stems from."""
    settle(block)
    return raise_failure(block.error) if block.error else 0


cdef int64_t last_turn(Block* block) noexcept:
    """Return the turn at which queued work will be done with the block, which may be in the middle of a job."""
    if block.last_use <= load_word(&completed.value):
        return 0
    cdef Job* job = &queue[block.last_use % QUEUE_LENGTH]
    cdef int step, position, slot, arrays = job.program.input_count + job.program.output_count
    for step in reversed(range(job.program.step_count)):
        for position in range(job.program.steps[step].operand_count):
            slot = job.program.steps[step].operands[position].slot
            if slot < arrays and job.uses[slot].block == block:
                return (block.last_use << STEP_BITS) + step + 1
    return block.last_use << STEP_BITS


cdef int await_turn(int64_t wanted) except -1:
    """No bell rings between a job's steps, so this polls."""
    while load_word(&turn.value) < wanted:
        with nogil:
            threads.help_or_nap(&turn.value, wanted)
        PyErr_CheckSignals()
    return 0


def waitall():
    """Wait for all queued work, and raise the first failure that no earlier wait has raised."""
    wait(submitted.value)
    synchronize_all()
    if unreported:
        first = next(iter(unreported))
        unreported.clear()
        raise_failure(first)


def finish(Plan plan not None):
    """Run a plan that has no inputs or outputs, and wait for it."""
    submit(reserve(plan, b""), plan, None)
    wait(submitted.value)
    if plan.card is not None:
        plan.card.synchronize()


def empty_cache():
    wait(submitted.value)
    pool.trim(reaped, True)


def is_naive():
    return naive


cdef Block* allocate(int64_t size, object card) except NULL:
    """Return a block for a job to fill."""
    return pool.take(size, load_word(&completed.value), skips_queue()) if card is None else (<Card>card).take(size)


cdef Block* allocate_idle(int64_t size, object card) except NULL:
    """Return a block that the host may fill now. A host that is far ahead of the engine waits for an old one."""
    if card is not None:  # whose copies keep their turn in the stream
        return (<Card>card).take(size)
    cdef int64_t number = pool.job_worth_awaiting(size, load_word(&completed.value))
    if number and not skips_queue():
        wait(number)
    cdef Block* block = pool.take(size, load_word(&completed.value), True)
    block.error = 0
    return block


cdef void release(Block* block) noexcept:
    if block.card:
        holder(block).give_back(block)
    else:
        pool.give_back(block, load_word(&completed.value))


cdef void drain_before_fork() noexcept nogil:
    while not threads.help_until(&completed.value, load_word(&submitted.value), 1):
        pass


context.cache_emptiers.append(empty_cache)
pthread_atfork(drain_before_fork, NULL, NULL)
