"""Optimizer steps that update all of a model's tensors in one parallel loop, as if they lay end to end.

The first three operands are float64: a learning rate for each tensor, a weight decay for each, and the settings. Then
come each tensor's weight, gradient and state, and last each tensor's new weight and new state, which may be the same
memory as the old. A negative `clip` means none. Denormals count as zero.
"""

from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport Call, Split, dtype_number, piece_length, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa


cdef extern from "simd/optimizer.h":
    enum:
        SGD, SGD_MOMENTUM, ADAM, ADAM_CLIP_DECAY, RULES
    ctypedef struct Update:
        double lr, wd
        const double* settings
        char** inputs
        char** outputs
        int64_t first, end
    ctypedef struct OptimizerLoops:
        void (*by_rule[RULES])(const Update*) noexcept nogil
    ctypedef struct OptimizerTable:
        const OptimizerLoops* by_dtype[2]
    const OptimizerTable* optimizer_for(int isa)
    void update_without_denormals(void (*rule)(const Update*) noexcept nogil, const Update* update) noexcept nogil


cdef struct Step:
    void (*rule)(const Update*) noexcept nogil
    int64_t tensors, states
    Split chunks
    int64_t* starts  # of each tensor, and then the end of the last; each is a multiple of ALIGNMENT
    int64_t* sizes

cdef int64_t ALIGNMENT = 16  # elements: chunks then cut tensors between cache lines


cdef int64_t tensor_at(const Step* step, int64_t position) noexcept nogil:
    cdef int64_t middle, low = 0, high = step.tensors
    while high - low > 1:
        middle = (low + high) // 2
        if step.starts[middle] <= position:
            low = middle
        else:
            high = middle
    return low


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Step* step = <const Step*>(<Call*>shared).params
    cdef char** operands = (<Call*>shared).operands
    cdef char** outputs = operands + 3 + step.tensors * (2 + step.states)
    cdef int64_t first = chunk * step.chunks.size, end = first + piece_length(&step.chunks, chunk)
    cdef int64_t tensor = tensor_at(step, first)
    cdef Update update
    while step.starts[tensor] < end:
        update = Update(
            (<double*>operands[0])[tensor], (<double*>operands[1])[tensor], <double*>operands[2],
            operands + 3 + tensor * (2 + step.states), outputs + tensor * (1 + step.states),
            max(first - step.starts[tensor], 0), min(end - step.starts[tensor], step.sizes[tensor]),
        )
        update_without_denormals(step.rule, &update)
        tensor += 1


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Step*>params).chunks.count, run_chunk, &call)
    return 0


cdef Launch for_all_tensors(int rule, dtype, sizes, int states):
    cdef int number = dtype_number(dtype)
    cdef int64_t tensor, tensors = len(sizes)
    cdef double ns_each = 0.2 * (1 + states) * (3 if number else 1)
    cdef Launch launch = new_launch(run, sizeof(Step) + (2 * tensors + 1) * sizeof(int64_t), 0)
    cdef Step* step = <Step*>launch.params
    step.rule = optimizer_for(0 if number else isa.INDEX).by_dtype[number].by_rule[rule]
    step.tensors, step.states = tensors, states
    step.sizes = <int64_t*>(step + 1)
    step.starts = step.sizes + tensors
    for tensor in range(tensors):
        step.sizes[tensor] = sizes[tensor]
        step.starts[tensor + 1] = step.starts[tensor] + (step.sizes[tensor] + ALIGNMENT - 1) // ALIGNMENT * ALIGNMENT
    step.chunks = split_work(step.starts[tensors], ns_each, ALIGNMENT)
    launch.cost = step.chunks.total * ns_each + 20 * tensors
    return launch


def sgd(dtype, sizes, *, bint momentum):
    """Settings: rescale, clip, momentum. State: the momentum, if there is one."""
    return for_all_tensors(SGD_MOMENTUM if momentum else SGD, dtype, sizes, momentum)


def adam(dtype, sizes, *, bint clip_decay):
    """Settings: rescale, clip, beta1, beta2, epsilon. State: mean, variance. `clip_decay` clips the decay too."""
    return for_all_tensors(ADAM_CLIP_DECAY if clip_decay else ADAM, dtype, sizes, 2)
