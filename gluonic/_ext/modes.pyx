"""The switches that change what an operator call does. All but the API level and the defaults are per thread."""

import threading

from gluonic._base import settings


cdef extern from *:
    """
    static _Thread_local int gluonic_modes[8];
    """
    int gluonic_modes[8]


cdef int api = settings.initial_api()
cdef object traces = threading.local(), watchers = threading.local()
cdef object default_watcher = None
cdef bint has_had_watcher = False  # spares most programs the look-up
cdef list policies = [..., None]  # of mixed precision, by number. Ellipsis stands for the default
cdef int default_casting = 1


cdef Modes* thread_modes() noexcept:
    return <Modes*>gluonic_modes


cdef int plan_flags(Modes* modes) noexcept:
    """The switches that an operator's body may read, and that are therefore part of a plan's key."""
    cdef int casting = (modes.casting or default_casting) - 1
    return modes.training | modes.np_shape << 1 | modes.np_default_dtype << 2 | api << 3 | casting << 5


cdef inline bint swap(bint* flag, object active) except -1:
    cdef bint previous = flag[0]
    flag[0] = bool(active)
    return previous


def is_recording():
    """Return whether this thread records operators for `backward`."""
    return thread_modes().recording


def set_recording(is_recording):
    """Turn recording on or off in this thread, and return the previous state."""
    return swap(&thread_modes().recording, is_recording)


def is_training():
    """Return whether operators such as Dropout and BatchNorm behave as in training in this thread."""
    return thread_modes().training


def set_training(train_mode):
    """Turn training mode on or off in this thread, and return the previous state."""
    return swap(&thread_modes().training, train_mode)


def is_np_shape():
    """Return whether `nd` operators may give 0-d results in this thread, and -1 stands for an unknown size."""
    return thread_modes().np_shape


def set_np_shape(active):
    """Turn NumPy's shape rules on or off in this thread, and return the previous state."""
    return swap(&thread_modes().np_shape, active)


def is_np_array():
    """Return whether Gluon hands out `np` arrays in this thread."""
    return thread_modes().np_array


def set_np_array(active):
    """Choose whether Gluon hands out `np` arrays in this thread, and return the previous choice."""
    return swap(&thread_modes().np_array, active)


def is_np_default_dtype():
    """Return whether `np` makes float64 rather than float32 by default in this thread."""
    return thread_modes().np_default_dtype


def set_np_default_dtype(active):
    return swap(&thread_modes().np_default_dtype, active)


def api_level():
    """Return which MXNet wins where the two conflict: 1 for 1.9.1, or 2 for 2.0."""
    return api


def set_api_level(int level):
    global api
    api = level
    thread_modes().np_shape = thread_modes().np_array = level == 2


cdef int number_of(object policy) except -1:
    if policy not in policies:
        policies.append(policy)
    return policies.index(policy)


def casting_policy():
    """Return the policy by which this thread's operator calls cast their inputs, or None without mixed precision."""
    return policies[thread_modes().casting or default_casting]


def set_casting_policy(policy):
    """Set this thread's policy, and return the previous setting. Ellipsis follows the default."""
    previous = policies[thread_modes().casting]
    thread_modes().casting = number_of(policy)
    return previous


def set_default_casting_policy(policy):
    """Set the policy of the threads that have set none."""
    global default_casting
    default_casting = number_of(policy)


cpdef object current_trace():
    """Return the trace that takes this thread's operator calls in place of the engine, if any."""
    return traces.current if thread_modes().tracing else None


def set_trace(trace):
    previous = current_trace()
    traces.current = trace
    thread_modes().tracing = trace is not None
    return previous


cpdef object current_watcher():
    """Return the object that this thread's operator calls and backward steps pass through, if any.

    `watcher.call(dispatcher, args, kwargs, out)` takes each call, and makes it by `dispatcher._call_unwatched`.
    `watcher.check_gradients(origin, incoming, outgoing)` follows each step of `backward`.
    """
    return getattr(watchers, "current", default_watcher) if has_had_watcher else None


def body_flags():
    """Return, as one number, the switches that an operator's body may depend on."""
    cdef Modes* modes = thread_modes()
    return plan_flags(modes) << 1 | modes.np_array


def trace_flags():
    """Return, as one number, the switches that a traced graph may depend on."""
    cdef Modes* modes = thread_modes()
    return plan_flags(modes) << 3 | modes.recording | modes.np_array << 1 | (current_watcher() is not None) << 2


def set_watcher(watcher):
    """Set this thread's watcher, and return the previous one."""
    global has_had_watcher
    previous = current_watcher()
    watchers.current, has_had_watcher = watcher, True
    return previous


def set_default_watcher(watcher):
    """Set the watcher of the threads that have set none."""
    global default_watcher, has_had_watcher
    default_watcher, has_had_watcher = watcher, True


set_api_level(api)
