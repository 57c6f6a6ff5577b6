import numpy as np
from record import Case, ints, record

record(
    "_contrib_boolean_mask",
    lambda x, index, axis=0: np.compress(index != 0, x, axis),
    [Case((4, 3), ints(1, 0, -2, 0.5)), Case((2, 3, 2), ints(0, 1, 1), axis=1), Case((2, 3), ints(0, 0))],
    [Case((4, 3), ints(1, 0)).raising(r"index \(2,\) must match axis 0")],
    integers=True,
)
record(
    "_contrib_dynamic_reshape",
    lambda x, shape: x.reshape(len(x), -1, 2),
    [Case((3, 4), ints(0, -1, 2))],
    [Case((3, 4), ints(5, -1)).raising("cannot reshape")],
    integers=True,
)
record(
    "_gluonic_sized",
    lambda x, like, op, attrs, inputs: x.reshape(len(like) + 1, -1),
    [Case((3, 4), (5,), op="Reshape", attrs='{"shape": [{"add": [{"size": [1, 0]}, 1]}, -1]}', inputs=1)],
    [
        Case((3,), op="Reshape", attrs='{"shape": [{"size": [1, 0]}]}', inputs=1).raising("a JSON object of formulas"),
        Case((3,), op="Custom", attrs="{}", inputs=1).raising("cannot take formulas"),
    ],
)
