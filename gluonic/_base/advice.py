"""What to tell someone who asks for a name that is not here: what to use instead, or what they may have meant."""

import re
import sys
from collections.abc import Iterable

_SERVERS = "It trains on MPI ranks, without servers: use `kv.create('dist_sync')` or `gluonic.horovod`, under mpiexec."
_OWN_OPERATOR = "Write the operator as a `mx.operator.CustomOp`, or its GPU kernel with `mx.rtc`."

# Patterns for MXNet's modules, classes and operators that gluonic leaves out on purpose.
_NOT_OFFERED = {
    r"KVStoreServer|kvstore_server|(?i:byteps)": _SERVERS,
    r"(?i:tensorrt)": "Export the model with `gluonic.onnx.export_model`, and give that file to TensorRT.",
    r"library|_?lib_api": f"It cannot load libraries built against MXNet's binary interface. {_OWN_OPERATOR}",
    r"libinfo": "Use `gluonic.__version__` and `mx.runtime.Features()`, or run `gluonic diagnose`.",
    r"tvmop|space": f"It has no bridge to TVM. {_OWN_OPERATOR}",
    r"torch|th": "Exchange arrays with PyTorch by `torch.from_dlpack(x)` and `mx.nd.from_dlpack(t)`.",
    r"Caffe(Op|Loss|Iter)|caffe": "Convert the Caffe model to ONNX, and open it with `gluonic.onnx.import_model`.",
    r"_sg_(mkldnn|onednn)_\w+": (
        "It fuses every graph itself: use the model as it was before it was quantized or fused, and for 8 bits "
        "`contrib.quantization.quantize_net`."
    ),
    r"(_contrib_|_npx_)?intgemm_\w+": "For 8 bits, quantize the model with `contrib.quantization.quantize_net`.",
    r"(_contrib_)?dgl_\w+": "These operators were DGL's own back end. Sample graphs with DGL, and pass on its arrays.",
    r"mirr|npv|ppmt|pv|rate": "NumPy has removed its financial functions: use the package numpy-financial.",
}


def not_offered(name: str) -> str | None:
    """Return the sentences that say so and name the alternative, if this is a part of MXNet that is left out."""
    advice = next((advice for pattern, advice in _NOT_OFFERED.items() if re.fullmatch(pattern, name)), None)
    return advice and f"gluonic does not offer MXNet's {name}. {advice}"


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """Return a question that starts with a space, or nothing if no known name is close."""
    import difflib

    spellings = {candidate.lower(): candidate for candidate in sorted(known)}
    typed = name.lower() if isinstance(name, str) else ""
    close = difflib.get_close_matches(typed, spellings, n=5, cutoff=0.7)
    close.sort(key=lambda word: sorted(word) != sorted(typed))  # swapped letters are the likeliest slip
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def missing_attribute(module: str, name: str, shown_as: str | None = None) -> AttributeError:
    """Return the error for a module's `__getattr__`. It has no `name`, or Python would add a suggestion of its own."""
    message, owner = f"module {shown_as or module!r} has no attribute {name!r}", sys.modules[module]
    if advice := not_offered(name):
        message += f". {advice}"
    elif not name.startswith("__"):  # tools probe for those all the time
        alike = (known for known in dir(owner) if known.startswith("_") == name.startswith("_"))
        message += f".{question}" if (question := did_you_mean(name, alike)) else ""
    return AttributeError(message, obj=owner)


class AbsentModules:
    """The last finder on `sys.meta_path`. It explains the failed import of a module that is not offered."""

    @staticmethod
    def find_spec(name: str, path: object = None, target: object = None) -> None:
        if name.startswith("gluonic.") and (advice := not_offered(name.rpartition(".")[2])):
            raise ModuleNotFoundError(advice)  # given a `name`, `from a import b` would replace the message
