"""Converting trained models for inference in 8-bit integers."""

from gluonic.contrib.quantization._calibration import CalibrationCollector, combine_histogram
from gluonic.contrib.quantization._conversion import (
    calib_graph,
    quantize_graph,
    quantize_model,
    quantize_net,
    quantize_net_v2,
)

quantize_model_mkldnn = quantize_model_onednn = quantize_model  # gluonic fuses every graph
