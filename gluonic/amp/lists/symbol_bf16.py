"""The operators of each precision class, for bfloat16."""

from gluonic.amp.lists import _declared

BF16_FUNCS = _declared.of_class("low")
BF16_FP32_FUNCS = _declared.of_class("any")
FP32_FUNCS = _declared.of_class("float32", "exact")
WIDEST_TYPE_CASTS = _declared.of_class("widest")
CONDITIONAL_FP32_FUNCS = _declared.conditions()
LOSS_OUTPUT_FUNCTIONS = _declared.loss_outputs()
BF16_USE_FP32_PARAMS = _declared.float32_parameters()
