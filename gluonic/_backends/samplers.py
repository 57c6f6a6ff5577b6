"""The samplers that reject draws or search. The CPU's launch fixes their streams, which every device then follows."""

from gluonic._ext.kernels import variates as kernels
from gluonic._ext.launch import Launch
from gluonic._primitives import Node
from gluonic._primitives.variates import categorical, gamma_slope, multinomial, unique_zipfian, variate

REJECTING = variate, gamma_slope, categorical, multinomial, unique_zipfian


def cpu_launch(node: Node) -> Launch:
    if node.primitive is unique_zipfian:
        return kernels.unique_zipfian(**node.attrs)
    if node.primitive in (variate, gamma_slope):
        return kernels.elementwise(node.attrs["kind"], node.outputs[0].size)
    rows, classes = node.inputs[-1].shape
    if node.primitive is categorical:
        return kernels.categorical(rows, classes, node.attrs["draws"])
    return kernels.multinomial(rows, classes)
