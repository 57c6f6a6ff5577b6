"""The forward recursion of connectionist temporal classification, on logarithms in float64."""

from libc.math cimport exp, log
from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport Call
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef struct Paths:
    int64_t batch, steps, states
    double impossible


cdef void follow_sample(void* shared, int64_t sample, char* scratch) noexcept nogil:
    cdef Paths p = (<const Paths*>(<Call*>shared).params)[0]
    cdef double** operands = <double**>(<Call*>shared).operands
    cdef const double* emissions = operands[0] + sample * p.steps * p.states
    cdef const double* skips = operands[2] + sample * p.states
    cdef double* out = operands[3] + sample * p.steps * p.states
    cdef double stay, advance, skip, top
    cdef int64_t state
    for state in range(p.states):
        out[state] = operands[1][sample * p.states + state]
    for _ in range(p.steps - 1):
        for state in range(p.states):
            stay = out[state] + emissions[state]
            advance = out[state - 1] + emissions[state - 1] if state >= 1 else p.impossible
            skip = out[state - 2] + emissions[state - 2] + skips[state] if state >= 2 else p.impossible
            top = max(stay, advance, skip)
            out[p.states + state] = top + log(exp(stay - top) + exp(advance - top) + exp(skip - top))
        out, emissions = out + p.states, emissions + p.states


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Paths*>params).batch, follow_sample, &call)
    return 0


def arrivals(int64_t batch, int64_t steps, int64_t states, double impossible):
    """Operands: emissions (batch, steps, states), start and skips (batch, states), out like the emissions."""
    cdef Launch launch = new_launch(run, sizeof(Paths), 30.0 * batch * steps * states)
    (<Paths*>launch.params)[0] = Paths(batch, steps, states, impossible)
    return launch
