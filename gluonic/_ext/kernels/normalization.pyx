"""Training-mode BatchNorm over channels-last arrays, fused with the ReLU and the max pooling that follow it.

Each direction makes two passes: one sums two quantities for every channel, and one writes the output.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport CHUNK_NS, Split, ceil_div, dtype_number, piece_length, split_by, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._base.errors import MXNetError
from gluonic._ext import isa


cdef extern from "simd/normalization.h":
    enum:
        COEFFICIENTS
    ctypedef struct NormShape:
        int64_t height, width, channels, pixels, period, pool_height, pool_width
        double eps
        int relu
    ctypedef struct NormData:
        const NormShape* shape
        void* x
        void* gamma
        void* beta
        void* mean
        void* var
        void* y
        void* picked
        void* index
        void* dy
        void* dx
        void* dgamma
        void* dbeta
        void* coefficients
    ctypedef struct NormSteps:
        void (*prepare)(NormData* data) noexcept nogil
        void (*sum)(const NormData* data, int64_t first, int64_t end, double* sums) noexcept nogil
        void (*conclude)(NormData* data, double* sums, int64_t chunks) noexcept nogil
        void (*apply)(const NormData* data, int64_t first, int64_t end) noexcept nogil
        void (*apply_pooled)(const NormData* data, int64_t first, int64_t end) noexcept nogil
    ctypedef struct NormalizationLoops:
        NormSteps forward, backward
    ctypedef struct NormalizationTable:
        const NormalizationLoops* by_dtype[2]
    const NormalizationTable* normalization_for(int isa)


cdef int64_t MAX_SUMS = 128  # chunks of the first pass: one thread adds up their sums

cdef struct Plan:
    NormShape shape
    bint backward
    const NormSteps* steps
    Split summed, applied

cdef struct Job:
    const Plan* plan
    NormData data
    double* sums


cdef void sum_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>shared
    cdef int64_t first = chunk * job.plan.summed.size, end = first + piece_length(&job.plan.summed, chunk)
    job.plan.steps.sum(&job.data, first, end, job.sums + chunk * 2 * job.plan.shape.period)


cdef void apply_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>shared
    cdef int64_t first = chunk * job.plan.applied.size, end = first + piece_length(&job.plan.applied, chunk)
    if job.plan.shape.pool_height:
        job.plan.steps.apply_pooled(&job.data, first, end)
    else:
        job.plan.steps.apply(&job.data, first, end)


cdef char* name_operands(const Plan* plan, char** operands, NormData* data) noexcept nogil:
    """Fill in `data`, and return the workspace."""
    if plan.backward:
        data.dy, data.x, data.gamma, data.beta = operands[0], operands[1], operands[2], operands[3]
    else:
        data.x, data.gamma, data.beta, data.y = operands[0], operands[1], operands[2], operands[3]
    data.mean, data.var = operands[4], operands[5]
    operands += 6
    if plan.shape.pool_height:
        data.picked, data.index = operands[0], operands[1]
        operands += 2
    if plan.backward:
        data.dx, data.dgamma, data.dbeta = operands[0], operands[1], operands[2]
        operands += 3
    return operands[0]


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Plan* plan = <const Plan*>params
    cdef Job job
    if plan.shape.channels == 0:
        return 0
    memset(&job, 0, sizeof(job))
    job.plan, job.sums = plan, <double*>name_operands(plan, operands, &job.data)
    job.data.shape, job.data.coefficients = &plan.shape, job.sums + 2 * plan.shape.period * plan.summed.count
    plan.steps.prepare(&job.data)
    parallel_for(team, plan.summed.count, sum_chunk, &job)
    plan.steps.conclude(&job.data, job.sums, plan.summed.count)
    parallel_for(team, plan.applied.count, apply_chunk, &job)
    return 0


cdef int64_t pixels_per_row(int64_t channels) noexcept:
    """Return how many pixels it takes to fill whole strips of vectors, or to make a short one negligible."""
    cdef int64_t pixels = 1
    while pixels * channels % 64 and pixels * channels < 512:
        pixels *= 2
    return pixels


cdef Launch two_passes(
    bint backward, dtype, int64_t batch, int64_t height, int64_t width, int64_t channels, double eps, bint relu, pool
):
    cdef int number = dtype_number(dtype)
    cdef int64_t pool_height = 0, pool_width = 0, pixels = batch * height * width, summed = pixels, applied = pixels
    if pool is not None:
        pool_height, pool_width = pool
        if min(pool) < 1 or pool[0] * pool[1] > 255:
            raise MXNetError(f"BatchNorm fuses with pooling windows of 1 to 255 elements, not {pool}.")
        applied = batch * ceil_div(height, pool_height) if pixels else 0
        if backward:
            summed = batch * (height // pool_height) * (width // pool_width)
    cdef int64_t fold = pixels_per_row(channels)
    cdef double sum_ns = max(channels, 1) * (0.4 if number else 0.08), apply_ns = 2 * sum_ns * pixels
    cdef Launch launch = new_launch(run, sizeof(Plan), 100 + 5 * channels + summed * sum_ns + apply_ns)
    cdef Plan* plan = <Plan*>launch.params
    cdef const NormalizationLoops* loops = normalization_for(0 if number else isa.INDEX).by_dtype[number]
    plan.shape = NormShape(height, width, channels, pixels, fold * channels, pool_height, pool_width, eps, relu)
    plan.backward, plan.steps = backward, &loops.backward if backward else &loops.forward
    plan.summed = split_by(summed, max(<int64_t>(<int>CHUNK_NS / sum_ns), ceil_div(summed, MAX_SUMS)), 32 * fold)
    plan.summed.count = max(plan.summed.count, 1)  # an empty chunk sets the sums to zero
    plan.applied = split_work(applied, apply_ns / max(applied, 1), 1 if pool_height else fold)
    launch.workspace = plan.shape.period * (2 * plan.summed.count + <int>COEFFICIENTS) * sizeof(double)
    return launch


def batch_norm(dtype, batch, height, width, channels, eps, *, relu=False, pool=None):
    """Operands: x, gamma, beta; then y, mean, var (biased).

    `pool` is a window (height, width) that is also the stride. With it y is pooled, and two outputs of y's shape
    follow: picked, the x of each window's winner, and index, its position in the window as uint8.
    """
    return two_passes(False, dtype, batch, height, width, channels, eps, relu, pool)


def batch_norm_gradient(dtype, batch, height, width, channels, eps, *, relu=False, pool=None):
    """Operands: dy, x, gamma, beta, mean, var, and with `pool` picked and index; then dx, dgamma, dbeta."""
    return two_passes(True, dtype, batch, height, width, channels, eps, relu, pool)
