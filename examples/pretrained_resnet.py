"""Load PyTorch's weights for ResNet-18 from Hugging Face into a Gluon network, and check that the logits match.

It needs `pip install huggingface_hub`, and downloads 47 MB: timm/resnet18.a1_in1k, by Ross Wightman, under Apache-2.0.
"""

import importlib.util
import re

import numpy as np
from huggingface_hub import hf_hub_download
from mxnet.gluon.model_zoo import vision

import mxnet as mx

MODEL = "timm/resnet18.a1_in1k"
# From PyTorch's name for a parameter to Gluon's, one replacement after the other.
RENAMINGS = {
    r"^conv1": "features.0",
    r"^bn1": "features.1",
    r"^layer(\d)": lambda match: f"features.{int(match[1]) + 3}",
    r"^fc": "output",
    r"(features\.1|bn\d|downsample\.1)\.weight": r"\1.gamma",
    r"(features\.1|bn\d|downsample\.1)\.bias": r"\1.beta",
    r"conv(\d)": lambda match: f"body.{3 * int(match[1]) - 3}",
    r"bn(\d)": lambda match: f"body.{3 * int(match[1]) - 2}",
}
# What timm gives on PyTorch 2.13 for every hundredth class of the picture below.
PYTORCH_LOGITS = [
    -12.42236,
    -12.42073,
    -7.27996,
    -10.13365,
    -8.85303,
    -10.04973,
    -9.72481,
    -9.44231,
    -8.93816,
    -10.77614,
]


def gluon_name(name):
    for pattern, replacement in RENAMINGS.items():
        name = re.sub(pattern, replacement, name)
    return name


weights = mx.nd.load(hf_hub_download(MODEL, "model.safetensors"))
net = vision.resnet18_v1()
net.load_dict({gluon_name(name): array for name, array in weights.items() if "num_batches_tracked" not in name})
net.hybridize()

# Coloured rings, in the range of a normalized photograph.
rows, columns = np.mgrid[-112:112, -112:112]
picture = np.stack([2 * np.sin(np.hypot(rows, columns) / width) for width in (3, 5, 7)])[None].astype(np.float32)
logits = net(mx.nd.array(picture)).asnumpy()[0]

if importlib.util.find_spec("timm"):
    import timm
    import torch

    with torch.no_grad():
        ours, theirs = (
            logits,
            timm.create_model(f"hf-hub:{MODEL}", pretrained=True).eval()(torch.from_numpy(picture)).numpy()[0],
        )
else:
    ours, theirs = logits[::100], np.array(PYTORCH_LOGITS)
difference = np.abs(ours - theirs).max() / np.abs(theirs).max()
print(f"class {logits.argmax()}; {len(ours)} logits differ from PyTorch's by {difference:.1e} of the largest")
assert difference < 1e-4
