"""The operators of each precision class, for float16."""

from gluonic.amp.lists import _declared

FP16_FUNCS = _declared.of_class("low")
FP16_FP32_FUNCS = _declared.of_class("any")
FP32_FUNCS = _declared.of_class("float32", "exact")
WIDEST_TYPE_CASTS = _declared.of_class("widest")
CONDITIONAL_FP32_FUNCS = _declared.conditions()
LOSS_OUTPUT_FUNCTIONS = _declared.loss_outputs()
