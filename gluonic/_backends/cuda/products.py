"""Lowerings of matrix products and convolutions: to NVIDIA's libraries where they serve, else to our own kernels."""

from gluonic import _primitives as p
from gluonic._backends.cuda import chains, tiling, vendors
from gluonic._backends.cuda.schedule import CudaSchedule, lowers
from gluonic._backends.cuda.tiling import Epilogue, Task
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Node
from gluonic._primitives.pointwise import Step


@lowers(*p.PRODUCTS, p.with_epilogue, p.narrow_product)
def _product(schedule: CudaSchedule, node: Node, a: View, b: View, *terms: View) -> View:
    if not node.outputs[0].size:
        return schedule.new_like(node.outputs[0])
    attrs, given = node.attrs, iter(schedule.dense(*terms))
    product = attrs.get("product", node.primitive)
    bias, addend = (next(given) if attrs.get(name) else None for name in ("bias", "addend"))
    epilogue = Epilogue(bias, addend, bool(attrs.get("relu")))
    if product is not p.matmul:
        a = schedule.row_major(a)
        b = schedule.row_major(b) if product is p.convolution_weight_gradient else _channels_last(schedule, b)
    a, b = schedule.resident(a), schedule.resident(b)
    task = Task(product, a, b, node.outputs[0].shape, attrs.get("geometry"), attrs.get("groups", 1))
    if method := vendors.choose(schedule, task):
        return _with_epilogue(schedule, method(schedule, task), epilogue)
    return tiling.multiply(schedule, task, epilogue)


def _channels_last(schedule: CudaSchedule, weight: View) -> View:
    order = (0, *range(2, len(weight.shape)), 1)
    return schedule.row_major(weight.transposed(order)).transposed(p.inverse(order))


def _with_epilogue(schedule: CudaSchedule, sums: View, epilogue: Epilogue) -> View:
    if not any(epilogue):
        return sums
    reads = [sums, *(term.broadcast(sums.shape) for term in epilogue[:2] if term)]
    wide, steps = dtypes.working(sums.dtype), list[Step]()

    def apply(function: str, *operands: int, dtype: dtypes.DType = wide) -> int:
        steps.append((function, dtype, operands))
        return len(reads) + len(steps) - 1

    total = apply("cast", 0)
    for term in range(1, len(reads)):
        total = apply("add", total, term)
    total = apply("cast", apply("relu", total) if epilogue.relu else total, dtype=sums.dtype)
    out, program = schedule.new_like(sums), chains.Program(tuple(view.dtype for view in reads), tuple(steps), (total,))
    schedule.chain(reads, program, [out], "epilogue", in_place=[(sums, out)])
    return out
