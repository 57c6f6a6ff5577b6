"""A member of each family in GluonCV's model zoo, on small inputs."""

import gluoncv
from gluoncv.model_zoo import get_model

from jobs import pictures
from jobs.common import integers, job_for_each, noise, prepared, train
from mxnet import gluon, nd

CLASSIFIERS = {
    **dict.fromkeys(("cifar_resnet20_v2", "cifar_wideresnet16_10", "cifar_resnext29_32x4d"), 32),
    "cifar_residualattentionnet56": 32,
    **dict.fromkeys(("resnet18_v1b", "resnet50_v1d", "resnet50_v1b_gn", "resnet18_v1b_0.89", "se_resnet18_v2"), 64),
    **dict.fromkeys(("resnest14", "se_resnext50_32x4d", "mobilenetv2_0.25", "mobilenetv3_small", "darknet53"), 64),
    **dict.fromkeys(("hrnet_w18_small_v1_c", "vgg11_bn", "xception"), 64),
    **dict.fromkeys(("shufflenet_v1", "shufflenet_v2", "squeezenet1.1", "googlenet", "dla34", "nasnet_4_1056"), 224),
}
VIDEO_CLASSIFIERS = {
    "r2plus1d_resnet18_kinetics400": (3, 8, 32, 32),
    "p3d_resnet50_kinetics400": (3, 16, 64, 64),
    "i3d_nl5_resnet50_v1_kinetics400": (3, 8, 64, 64),
    "slowfast_4x16_resnet50_kinetics400": (3, 36, 32, 32),
}
SEGMENTERS = {
    **dict.fromkeys(("fcn_resnet50_voc", "psp_resnet50_ade", "deeplab_resnet50_citys", "danet_resnet50_citys"), 48),
    "fastscnn_citys": 128,
    "icnet_resnet50_citys": 96,
}


def classification(net, x, is_hybrid=True):
    prepared(net).hybridize(is_hybrid, static_alloc=True)
    y, criterion = integers(10, len(x)), gluon.loss.SoftmaxCrossEntropyLoss()

    def loss():
        scores = net(x)
        return criterion(scores[0] if isinstance(scores, tuple | list) else scores, y)

    return train(net, loss, net(x), rate=1e-6)


@job_for_each(CLASSIFIERS)
def classify(name, size):
    is_hybrid = not name.endswith("_gn")  # MXNet cannot hybridize GluonCV's GroupNorm
    return classification(get_model(name), noise(2 if size > 64 else 4, 3, size, size), is_hybrid)


@job_for_each(VIDEO_CLASSIFIERS)
def classify_video(name, shape):
    return classification(get_model(name, pretrained_base=False), noise(2, *shape))


@job_for_each(SEGMENTERS)
def segment(name, size):
    net = prepared(get_model(name, pretrained_base=False, crop_size=size))
    x, y = noise(4, 3, size, size), integers(20, 4, size, size) - 1  # -1 is ignored
    outputs = net(x)
    metric = gluoncv.utils.metrics.SegmentationMetric(outputs[0].shape[1])
    metric.update(y, outputs[0])
    if name.startswith("icnet"):
        criterion = gluoncv.loss.ICNetLoss(crop_size=size)
    else:
        criterion = gluoncv.loss.MixSoftmaxCrossEntropyLoss(aux=True)
        net.hybridize()
    yield from train(net, lambda: criterion(*net(x)[: 4 if name.startswith("icnet") else 2], y), outputs, rate=1e-6)
    yield metric.get()[0]


@job_for_each(
    dict.fromkeys(("simple_pose_resnet18_v1b", "mobile_pose_mobilenetv3_small", "alpha_pose_resnet101_v1b_coco"))
)
def pose(name, _):
    net = get_model(name, pretrained_base=False)
    net.collect_params(".*gamma").setattr("init", "ones")  # AlphaPose draws them at random
    prepared(net).hybridize()
    x = noise(2, 3, 128, 96)
    heatmaps = net(x)
    target, weight = nd.relu(noise(*heatmaps.shape)), integers(2, 2, 17, 1, 1)
    metric = gluoncv.utils.metrics.HeatmapAccuracy()
    metric.update([target], [heatmaps])
    places, peaks = gluoncv.data.transforms.pose.get_max_pred(target)
    criterion = gluon.loss.L2Loss()
    return train(net, lambda: criterion(net(x), target, weight), (heatmaps, places, peaks, metric.get()[1]), rate=1e-6)


@job_for_each(
    dict.fromkeys(("center_net_resnet18_v1b_voc", "center_net_resnet18_v1b_dcnv2_voc", "center_net_dla34_voc"))
)
def detect_centres(name, _):
    net = prepared(get_model(name, pretrained_base=False))
    net.hybridize()
    transform = gluoncv.data.transforms.presets.center_net.CenterNetDefaultTrainTransform(96, 96, 20, net.scale)
    samples = [transform(*pictures.picture(100, 120)) for _ in range(2)]
    x, heatmap, *targets = (nd.stack(*map(nd.array, field)) for field in zip(*samples, strict=True))
    focal, masked = gluoncv.loss.HeatmapFocalLoss(from_logits=True), gluoncv.loss.MaskedL1Loss()

    def loss():
        heat, sizes, offsets = net(x)
        return focal(heat, heatmap) + masked(sizes, *targets[:2]) + masked(offsets, *targets[2:])

    scores = pictures.best_scores(net(x)[1])
    net.hybridize()  # MXNet keeps the graph of the first mode
    return train(net, loss, scores, rate=1e-7)


OTHERS = {
    "monodepth2_resnet18_kitti_stereo_640x192": [(2, 3, 64, 96)],
    "monodepth2_resnet18_posenet_kitti_mono_640x192": [(2, 6, 64, 96)],
}


@job_for_each(OTHERS)
def regress(name, shapes):
    net, inputs = prepared(get_model(name, pretrained_base=False)), [noise(*shape) for shape in shapes]

    def outputs():
        result = net(*inputs)
        return list(result.values() if isinstance(result, dict) else result)

    return train(net, lambda: [output.square().mean() for output in outputs()], outputs(), rate=1e-6)
