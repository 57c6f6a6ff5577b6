"""GluonCV's SSD in float32 and under AMP, as in MXNet's AMP tutorial."""

import gluoncv
import numpy as np
from gluoncv.model_zoo.ssd import get_ssd
from gluoncv.model_zoo.ssd.target import SSDTargetGenerator
from gluoncv.utils.metrics import VOCMApMetric
from mxnet.contrib import amp

import mxnet as mx
from jobs import pictures
from jobs.common import IS_GLUONIC, job_for_each, prepared
from mxnet import autograd, gluon, nd

# `amp.init()` holds for the process, so the jobs that call it come last, or run alone.
PRECISIONS = {"float32": None, "float16": "float16", "bfloat16": "bfloat16"}


def training_steps(net, trainer, batch, uses_amp):
    criterion = gluoncv.loss.SSDMultiBoxLoss()
    metrics = mx.metric.Loss("CrossEntropy"), mx.metric.Loss("SmoothL1")
    if uses_amp:
        amp.init_trainer(trainer)
    while True:
        data, class_targets, box_targets = (gluon.utils.split_and_load(each, [mx.cpu()]) for each in batch)
        with autograd.record():
            class_scores, box_offsets, _ = zip(*map(net, data), strict=True)
            losses, *parts = criterion(class_scores, box_offsets, class_targets, box_targets)
            if uses_amp:
                with amp.scale_loss(losses, trainer) as scaled:
                    autograd.backward(scaled)
            else:
                autograd.backward(losses)
        trainer.step(1)
        assert class_scores[0].dtype != np.float32 if uses_amp else class_scores[0].dtype == np.float32
        for metric, part in zip(metrics, parts, strict=True):
            metric.reset()
            metric.update(0, [each * len(batch[0]) for each in part])
        yield [metric.get()[1] for metric in metrics]


@job_for_each(PRECISIONS)
def tutorial(_, half):
    if half:
        amp.init(half)
    net = gluoncv.model_zoo.get_model("ssd_512_resnet50_v1_coco", pretrained_base=False, norm_layer=gluon.nn.BatchNorm)
    prepared(net).collect_params().reset_ctx([mx.cpu()])
    net.hybridize(static_alloc=True, static_shape=True)
    shapes = (2, 3, 512, 512), (2, 6132), (2, 6132, 4)
    batch = [nd.array(np.random.uniform(size=shape), ctx=mx.cpu_pinned()) for shape in shapes]
    options = {"learning_rate": 0.001, "wd": 0.0005, "momentum": 0.9}
    trainer = gluon.Trainer(net.collect_params(), "sgd", options, update_on_kvstore=False if half else None)
    steps = training_steps(net, trainer, batch, half)
    first = last = next(steps)
    yield first
    for _ in range(8 if half == "float16" else 3):  # float16 skips steps until its scale has settled
        yield (last := next(steps))
    assert last[0] < first[0] / 2, (first, last)  # the classes are learnt first


def small_ssd():
    """Three scales over the first stages of a ResNet-18, for pictures of 64 pixels."""
    features, ratios = ["stage1_activation1", "stage2_activation1"], [[1, 2, 0.5]] * 3
    return get_ssd(
        "resnet18_v1",
        64,
        features,
        [32],
        [12, 20, 30, 44],
        ratios,
        [4, 8, 16],
        pictures.CLASSES,
        "",
        pretrained_base=False,
    )


def found(outputs):
    """Return a row of (picture, class, left, top, right, bottom) for each sure detection, from left to right."""
    ids, scores, boxes = (output.asnumpy().astype(np.float32) for output in outputs)
    at = np.nonzero(scores[..., 0] > 0.5)
    rows = np.column_stack([at[0], ids[at], boxes[at]])
    return rows[np.lexsort((rows[:, 2], rows[:, 0]))]


def through_module(symbol, arguments, states, images):
    module = mx.mod.Module(symbol, data_names=["data"], label_names=None)
    module.bind(data_shapes=[["data", list(images.shape)]], for_training=False)
    module.set_params(arguments, states)
    module.forward(mx.io.DataBatch([images]))
    return module


def check_conversions(net, images, half):
    expected = found(net(images))

    def check(outputs):
        np.testing.assert_allclose(found(outputs), expected, rtol=0, atol=0.5)  # half a pixel, and the same classes

    converted = amp.convert_hybrid_block(net, half, ctx=mx.cpu())
    check(converted.forward(images))
    converted.export("converted", remove_amp_cast=False)
    check(gluon.SymbolBlock.imports("converted-symbol.json", "data", "converted-0000.params")(images))

    net.export("trained")
    module = through_module(*amp.convert_model(*mx.model.load_checkpoint("trained", 0), half), images)
    check(module.get_outputs())
    model = amp.convert_model(*mx.model.load_checkpoint("trained", 0), half, cast_optional_params=True)
    through_module(*model, images).save_checkpoint("small", 0, remove_amp_cast=False)
    symbol, arguments, states = mx.model.load_checkpoint("small", 0)
    assert "amp_cast" in symbol.tojson(remove_amp_cast=False)
    assert all(array.dtype != np.float32 for name, array in arguments.items() if name.endswith("weight"))
    check(through_module(symbol, arguments, states, images).get_outputs())


@job_for_each(PRECISIONS)
def overfit(_, half):
    if half:
        amp.init(half)
    net, (images, labels) = prepared(small_ssd()), pictures.batch(4, 64)
    net.hybridize(static_alloc=True, static_shape=True)
    with autograd.train_mode():
        anchors = net(images)[2]
    encode = SSDTargetGenerator(negative_mining_ratio=-1)
    targets = [encode(anchors, None, label[None, :, :4], label[None, :, 4:])[:2] for label in labels]
    batch = images, *(nd.concat(*each, dim=0) for each in zip(*targets, strict=True))
    trainer = gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.002}, update_on_kvstore=False)
    steps = training_steps(net, trainer, batch, half)
    for step in range(80):
        losses = next(steps)
        yield losses if step < 3 else ()

    net.hybridize()  # MXNet keeps the graph of the first mode
    ids, scores, boxes = net(images)
    metric = VOCMApMetric(iou_thresh=0.75)
    metric.update(boxes, ids, scores, labels[:, :, :4], labels[:, :, 4:])
    assert metric.get()[1] > 0.99, metric.get()
    assert len(found((ids, scores, boxes))) == 8
    yield metric.get()[1]
    if IS_GLUONIC:  # MXNet has no float16 convolution for CPUs
        check_conversions(net, images, half or "float16")
