"""From ONNX to an operator graph.

Each node becomes one operator or a few (`tensors`, `layers`, `loops`). What a model computes on constants is folded,
and what it computes on shapes becomes formulas in operators' attributes (`sizes`).
"""
