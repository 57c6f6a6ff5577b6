"""Runs in a real MXNet's Python: `oracle.py CALLS RESULTS`. Each call has its own process, as some crash MXNet."""

import ctypes
import json
import multiprocessing
import os
import pickle
import sys

os.environ.update(MXNET_ENGINE_TYPE="NaiveEngine", MXNET_MKLDNN_ENABLED="0", MXNET_ONEDNN_ENABLED="0")

import numpy as np

import mxnet as mx


def evaluate(graph, inputs, varied, training, is_np, stypes, written):
    """Yield the outputs, then the gradients of the varied inputs."""
    mx.npx.reset_np()
    mx.set_np_shape(is_np)
    symbol = (getattr(mx.sym, "load_json", None) or mx.sym.fromjson)(graph)
    arrays = {
        name: mx.nd.array(np.array(data, dtype).reshape(shape), dtype=dtype) for name, data, dtype, shape in inputs
    }
    arrays.update({name: arrays[name].tostype(stype) for name, stype in zip(list(arrays), stypes, strict=False)})
    operands = list(arrays.values())
    out = [operands[index] for index in written] or None

    def forward():
        """Call the graph's one node directly: MXNet's own graph runners refuse an operator that has no gradient."""
        node, handle = json.loads(symbol.tojson())["nodes"][-1], ctypes.c_void_p()
        mx.base.check_call(mx.base._LIB.NNGetOpHandle(node["op"].encode(), ctypes.byref(handle)))
        attrs = node.get("attrs", {})
        results = mx.nd._internal._imperative_invoke(
            handle.value, operands, [*attrs], [*attrs.values()], out, False, True
        )
        return results if isinstance(results, list) else [results]

    def plain(values):
        return [(x.asnumpy().ravel().tolist(), np.dtype(x.dtype).name, x.shape) for x in values]

    with mx.autograd.pause(train_mode=training):
        yield plain(forward())
    if varied:
        for name in varied:
            arrays[name].attach_grad()
        with mx.autograd.record(train_mode=training):
            head = forward()[0]
        seed = mx.nd.array(np.cos(np.arange(head.size)).reshape(head.shape), dtype=head.dtype)
        mx.autograd.backward([head], [seed], train_mode=training)
        yield plain(arrays[name].grad for name in varied)


def answer(call, pipe):
    try:
        for stage in evaluate(**call):
            pipe.send(stage)
    except Exception as error:
        pipe.send(str(error).strip().splitlines()[-1][:200])


def stages(call):
    """Return the outputs and then the gradients, as far as MXNet gets. A string says why it stopped."""
    reader, writer = multiprocessing.Pipe(False)
    process = multiprocessing.get_context("fork").Process(target=answer, args=(call, writer))
    process.start()
    writer.close()
    found = []
    try:
        while reader.poll(20):
            found.append(reader.recv())
    except EOFError:
        pass
    process.kill()
    process.join()
    return [*found, "crashed", "crashed"][:2]


if __name__ == "__main__":
    assert "gluonic" not in sys.modules
    with open(sys.argv[1], "rb") as file:
        results = {key: stages(call) for key, call in pickle.load(file).items()}
    with open(sys.argv[2], "wb") as file:
        pickle.dump((int(mx.__version__[0]), results), file)
