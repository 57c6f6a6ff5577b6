"""From an operator graph to ONNX.

Each node's body runs on values, and the primitives that it makes are lowered one by one (`primitives`). A few layers
have a rule of their own (`layers`). All rules are written for fixed shapes: `sizes` makes their results dynamic.
"""
