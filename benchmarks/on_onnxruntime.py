"""The inference workloads in ONNX Runtime, on PyTorch's networks. Its Python needs torch and onnx too."""

import io

import on_torch
import onnxruntime
import torch
import workloads as spec


def prepare(workload: str, variant: str) -> spec.Job:
    if not workload.endswith("_infer") or "int8" in workload:
        raise spec.NotApplicableError
    model = spec.MODELS[workload]
    net, x = on_torch.NETWORKS[model.network](model.classes).eval(), torch.randn(model.input_shape)
    for parameter in net.parameters():  # or the exporter would merge the equal ones
        parameter.data += 0.001 * torch.randn_like(parameter)
    exported = io.BytesIO()
    torch.onnx.export(net, (x,), exported, input_names=["data"], dynamo=False)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    session, feed = onnxruntime.InferenceSession(exported.getvalue(), options), {"data": x.numpy()}
    return spec.Job(lambda: session.run(None, feed))
