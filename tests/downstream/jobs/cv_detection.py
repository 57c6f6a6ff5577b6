"""GluonCV's detectors with their transforms, loaders, losses and metrics, and its export."""

import contextlib
import importlib
from unittest import mock

import gluoncv
import numpy as np
from gluoncv.data import batchify
from gluoncv.data.transforms import presets
from gluoncv.model_zoo import get_model
from gluoncv.utils.metrics import rcnn as rcnn_metrics

import mxnet as mx
from jobs import pictures
from jobs.common import IS_GLUONIC, STEPS, integers, job, job_for_each, noise, prepared, train
from mxnet import autograd, gluon, nd

roi_align = mx.sym.contrib.ROIAlign


def roi_align_or_zeros(data, rois, *args, **kwargs):
    """GluonCV's pyramids need zeros for a region of picture -1. MXNet leaves what was in memory."""
    is_wanted = rois.slice_axis(1, 0, 1).reshape((-1, 1, 1, 1)) >= 0
    return mx.sym.broadcast_mul(
        roi_align(data, mx.sym.broadcast_mul(rois, is_wanted.flatten()), *args, **kwargs), is_wanted
    )


if not IS_GLUONIC:
    mx.sym.contrib.ROIAlign = roi_align_or_zeros


def dataset(count=2):
    return gluon.data.SimpleDataset([pictures.picture(96, 128) for _ in range(count)])


def first_batch(samples, batchify_fn):
    (batch,) = gluon.data.DataLoader(samples, len(samples), batchify_fn=batchify_fn)
    return [(field[0] if isinstance(field, list | tuple) else field).as_in_context(mx.cpu()) for field in batch]


@job_for_each({"ssd_300_mobilenet0.25_voc": 300, "ssd_300_vgg16_atrous_voc": 300, "ssd_512_resnet18_v1_voc": 160})
def ssd(name, size):
    net = prepared(get_model(name, pretrained_base=False))
    with autograd.train_mode():
        anchors = net(nd.zeros((1, 3, size, size)))[2]
    samples = dataset(1 if "vgg" in name else 4).transform(presets.ssd.SSDDefaultTrainTransform(size, size, anchors))
    x, *targets = first_batch(samples, batchify.Tuple(*[batchify.Stack()] * 3))
    prepared(net).hybridize()  # afresh, since only gluonic's running statistics move without a backward pass
    criterion = gluoncv.loss.SSDMultiBoxLoss()
    yield from train(net, lambda: criterion(*net(x)[:2], *targets)[0], (x, targets), rate=1e-6)
    net.reset_class(["cat", "dog"], reuse_weights=["cat", "dog"])
    yield pictures.best_scores(net(x)[1])


@job_for_each({"yolo3_mobilenet0.25_voc": 128, "yolo3_darknet53_voc": 96})
def yolo(name, size):
    net = prepared(get_model(name, pretrained_base=False))
    samples = dataset().transform(presets.yolo.YOLO3DefaultTrainTransform(size, size, net))
    x, *targets, boxes = first_batch(samples, batchify.Tuple(*[batchify.Stack()] * 6, batchify.Pad(pad_val=-1)))
    prepared(net).hybridize()
    yield from train(net, lambda: list(net(x, boxes, *targets)), (x, targets), rate=1e-8)
    net.hybridize()  # MXNet keeps the graph of the first mode
    yield pictures.best_scores(net(x)[1])


def small_rcnn(kind, has_pyramid):
    options = {
        "classes": pictures.CLASSES, "short": 96, "max_size": 128, "rpn_channel": 32, "num_sample": 16,
        "rpn_train_pre_nms": 200, "rpn_train_post_nms": 40, "rpn_test_pre_nms": 200, "rpn_test_post_nms": 20,
        "rpn_min_size": 1, "max_num_gt": 4, "scales": (2, 4), "roi_mode": "align", "post_nms": -1,
    }  # fmt: skip
    if kind == "mask":
        options |= {"mask_channels": 16, "rcnn_max_dets": 10, "target_roi_scale": 2 if has_pyramid else 1}
    if has_pyramid:
        options |= {"min_stage": 2, "max_stage": 6, "strides": (4, 8, 16, 32, 64), "roi_size": (7, 7)}
        options["scales"] = 1, 2, 4, 8, 16
        widths = {"num_fpn_filters": 32, "num_box_head_conv_filters": 32, "num_box_head_dense_filters": 64}
        module = importlib.import_module(f"gluoncv.model_zoo.rcnn.{kind}_rcnn.{kind}_rcnn")
        return getattr(module, f"custom_{kind}_rcnn_fpn")(pretrained_base=False, **widths, **options)
    base = get_model("resnet18_v1b", use_global_stats=True)
    features, top = gluon.nn.HybridSequential(), gluon.nn.HybridSequential()
    features.add(base.conv1, base.bn1, base.relu, base.maxpool, base.layer1, base.layer2, base.layer3)
    top.add(base.layer4)
    build = getattr(gluoncv.model_zoo, f"get_{kind}_rcnn")
    return build("resnet18_v1b", "custom", features=features, top_features=top, roi_size=(6, 6), **options)


@contextlib.contextmanager
def without_sampling():
    """R-CNN shuffles its regions, then sorts them by kind. MXNet's sort is not stable, so break its ties."""
    argsort = mx.sym.argsort

    def stable(keys, is_ascend=True, **options):
        places = mx.sym.contrib.arange_like(keys) / 1000
        return argsort(keys + places if is_ascend else keys - places, is_ascend=is_ascend, **options)

    in_order = mock.patch.object(mx.sym.random, "uniform", lambda low, high, shape: mx.sym.arange(shape[0]))
    with in_order, mock.patch.object(mx.sym, "argsort", stable):
        yield


@job_for_each({"faster": False, "faster_fpn": True, "mask": False, "mask_fpn": True})
def rcnn(name, has_pyramid):
    kind = name.split("_")[0]
    net = prepared(small_rcnn(kind, has_pyramid))
    transform = presets.rcnn.FasterRCNNDefaultTrainTransform(96, 128, net, ashape=net.ashape, multi_stage=has_pyramid)
    x, labels, *targets = first_batch(dataset(1).transform(transform), batchify.FasterRCNNTrainBatchify(net))
    net.hybridize(static_alloc=True)
    yield x, targets, pictures.best_scores(net(x)[1])

    sigmoid, huber = gluon.loss.SigmoidBinaryCrossEntropyLoss(), gluon.loss.HuberLoss(1 / 9)
    losses = sigmoid, huber, gluon.loss.SoftmaxCrossEntropyLoss(), huber
    metrics = [getattr(rcnn_metrics, f"{stage}Metric")() for stage in ("RPNAcc", "RPNL1Loss", "RCNNAcc", "RCNNL1Loss")]
    trainer = gluon.Trainer(net.collect_train_params(), "sgd", {"learning_rate": 1e-7, "momentum": 0.9})
    make_task = importlib.import_module(f"gluoncv.model_zoo.rcnn.{kind}_rcnn.data_parallel").ForwardBackwardTask
    if kind == "mask":
        task, batch = (
            make_task(net, trainer, *losses, sigmoid, False),
            (x, labels, integers(2, 1, 2, 96, 128), *targets),
        )
        metrics += [rcnn_metrics.MaskAccMetric(), rcnn_metrics.MaskFGAccMetric()]
    else:
        task, batch = make_task(net, trainer, *losses, 1.0, False), (x, labels, *targets)
    net.hybridize(static_alloc=True)
    with without_sampling():
        for step in range(STEPS):
            results = task.forward_backward(batch)
            trainer.step(1)
            for metric, arguments in zip(metrics, results[-len(metrics) :], strict=True):
                metric.update(*arguments)
            yield results[: -len(metrics)], [metric.get()[1] for metric in metrics] if step == 0 else ()


EXPORTED = {
    "mobilenetv3_small": None,
    "ssd_300_mobilenet0.25_voc": (300, 300, 3),
    "yolo3_mobilenet0.25_voc": None,
    "center_net_resnet18_v1b_voc": (96, 96, 3),
    "simple_pose_resnet18_v1b": (128, 96, 3),
    "mask_rcnn": (96, 128, 3),
}


@job_for_each(EXPORTED)
def export(name, shape):
    options = {} if name.startswith("mobile") else {"pretrained_base": False}
    net = prepared(small_rcnn("mask", True) if name == "mask_rcnn" else get_model(name, **options))
    with mock.patch.dict(vars(mx.sym.contrib)):  # the export removes an operator for good
        gluoncv.utils.export_block("model", net, shape)
    loaded = gluon.SymbolBlock.imports("model-symbol.json", "data", "model-0000.params")
    pixels = pictures.picture(*(shape or (224, 224))[:2])[0][None].astype("float32")
    normalized = nd.image.normalize(pixels.transpose((0, 3, 1, 2)), (123.675, 116.28, 103.53), (58.395, 57.12, 57.375))
    got, expected = (
        pictures.best_scores(x[1]) if isinstance(x, list | tuple) else x for x in (loaded(pixels), net(normalized))
    )
    np.testing.assert_allclose(got.asnumpy(), expected.asnumpy(), rtol=1e-3, atol=1e-5)
    yield got


@job
def loaders():
    """Worker processes, and a transform that changes from batch to batch."""
    transforms = [presets.yolo.YOLO3DefaultValTransform(size, size) for size in (32, 64)]
    join = batchify.Tuple(batchify.Stack(), batchify.Pad(pad_val=-1))
    changing = gluoncv.data.RandomTransformDataLoader(transforms, dataset(8), 1, 2, batchify_fn=join, num_workers=2)
    batches = list(changing)
    assert len(batches) == 4
    samples = dataset(4).transform(presets.rcnn.FasterRCNNDefaultValTransform(64, 100))
    appended = batchify.Tuple(*[batchify.Append()] * 3)
    yield batches, list(gluon.data.DataLoader(samples, 2, batchify_fn=appended, num_workers=2))


@job
def losses():
    x, y, maps, classes = noise(4, 6), integers(6, 4), noise(2, 5, 8, 8), integers(6, 2, 8, 8) - 1
    calls = [
        (gluoncv.loss.FocalLoss(num_class=6), x, y),
        (gluoncv.loss.DistillationSoftmaxCrossEntropyLoss(2), x, y, noise(4, 6).softmax()),
        (gluoncv.loss.SoftmaxCrossEntropyLoss(), maps, classes),
        (gluoncv.loss.SegmentationMultiLosses(), maps, maps * 2, maps * 3, classes),
        (gluoncv.loss.MaskedL1Loss(), maps, noise(2, 5, 8, 8), maps > 0),
        (gluoncv.loss.HeatmapFocalLoss(), maps, integers(3, 2, 5, 8, 8) / 2),
    ]
    results = []
    for criterion, predicted, *rest in calls:
        predicted.attach_grad()
        with autograd.record():
            loss = criterion(predicted, *rest)
        loss.backward()
        results += [loss, predicted.grad.copy()]
    yield results
