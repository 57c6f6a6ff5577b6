"""Boxes and detection. The references go through the boxes one by one."""

import itertools

import numpy as np
from record import Case, ints, record
from records_network import softmax


def corners(box, format="center"):
    return (
        box
        if format == "corner"
        else np.concatenate([box[..., :2] - box[..., 2:] / 2, box[..., :2] + box[..., 2:] / 2], -1)
    )


def centered(box):
    return np.concatenate([(box[..., :2] + box[..., 2:]) / 2, box[..., 2:] - box[..., :2]], -1)


def overlap(a, b):
    shared = np.maximum(np.minimum(a[2:], b[2:]) - np.maximum(a[:2], b[:2]), 0).prod()
    return shared and shared / (centered(a)[2:].prod() + centered(b)[2:].prod() - shared)


def encoded(anchor, box):
    anchor, box = centered(anchor), centered(box)
    return np.concatenate([(box[:2] - anchor[:2]) / anchor[2:], np.log(box[2:] / anchor[2:])])


def decoded(anchors, offsets, clip=np.inf):
    place, size = np.split(centered(anchors), 2, -1)
    return corners(
        np.concatenate([place + offsets[..., :2] * size, size * np.exp(np.minimum(offsets[..., 2:], clip))], -1)
    )


def surviving(candidates, clashes):
    kept = []
    for candidate in candidates:
        kept += [] if any(clashes(candidate, other) for other in kept) else [candidate]
    return kept


def box_iou(lhs, rhs, format="corner"):
    table = [[overlap(corners(a, format), corners(b, format)) for b in rhs.reshape(-1, 4)] for a in lhs.reshape(-1, 4)]
    return np.reshape(table, lhs.shape[:-1] + rhs.shape[:-1])


record(
    "_contrib_box_iou",
    box_iou,
    [Case((2, 3, 4), (4, 4), format="center"), Case((12, 4), (3, 4, 4))],
    [Case((2, 4), (2, 5)).raising("4 coordinates")],
    domain=(0.1, 1),
)


def box_nms(data, overlap_thresh=0.5, valid_thresh=0, topk=None, id_index=-1, in_format="corner", **more):
    out = np.full(data.shape, -1.0)

    def clashes(a, b):
        is_rival = id_index < 0 or more.get("force_suppress") or a[0] == b[0]
        return is_rival and overlap(corners(a[2:], in_format), corners(b[2:], in_format)) > overlap_thresh

    for sample in np.ndindex(data.shape[:-2]):
        rows = [row for row in data[sample] if row[1] > valid_thresh and row[0] != more.get("background_id")]
        for place, row in enumerate(surviving(sorted(rows, key=lambda row: -row[1])[:topk], clashes)):
            box = corners(row[2:], in_format)
            out[sample][place] = [*row[:2], *(centered(box) if "out_format" in more else box)]
    return out


FOUND = ints([0, 4, 1, 1, 3, 3], [1, 5, 1, 1, 3, 4], [0, 3, 1, 1, 3, 3.5], [2, 6, 5, 5, 7, 8], [1, -1, 0, 0, 1, 1])
record(
    "_contrib_box_nms",
    box_nms,
    [
        Case((2, 9, 6), in_format="center", overlap_thresh=0.2, valid_thresh=0.3, topk=5),
        Case((2, 1, 4, 6), out_format="center"),
        Case((2, 0, 6)),
        Case(FOUND, id_index=0, background_id=2),
        Case(FOUND, id_index=0, force_suppress=True),
    ],
    [Case((3, 5)).raising("rows of 5"), Case((6,)).raising("at least 2 axes")],
    domain=(0.1, 1),
)


def pairs(scores, threshold, most=None):
    places = sorted(np.argwhere(scores > threshold), key=lambda place: -scores[tuple(place)])
    return surviving(places, lambda a, b: (a == b).any())[:most]


def bipartite_matching(data, threshold, is_ascend=False, topk=None):
    sign = -1 if is_ascend else 1
    columns, rows = np.full(data.shape[:2], -1), np.full(data.shape[::2], -1)
    for n, scores in enumerate(data):
        for row, column in pairs(sign * scores, sign * threshold, topk):
            columns[n, row], rows[n, column] = column, row
    return [columns, rows]


record(
    "_contrib_bipartite_matching",
    bipartite_matching,
    [
        Case((2, 4, 3), threshold=0.5),
        Case((2, 3, 5), threshold=1, is_ascend=True, topk=2),
        Case((1, 0, 2), threshold=0),
    ],
    differentiable=False,
)

ANCHORS = (
    ints([0, 0, 4, 4], [1, 1, 4, 5], [4, 4, 8, 8], [0, 5, 2, 8], [5, 0, 8, 2], [0, 0, 3, 4], [3, 4, 7, 7])[None] / 8
)


def box_encode(samples, matches, anchors, refs, means, stds):
    offsets = [encoded(anchor, refs[0, int(match)]) for anchor, match in zip(anchors[0], matches[0], strict=True)]
    mask = np.repeat(samples[..., None] > 0.5, 4, -1)
    return [(offsets - means) / stds * mask, mask]


record(
    "_contrib_box_encode",
    box_encode,
    [Case(ints([1, -1, 1]), ints([1, -1, 0]), ANCHORS[:, :3], ANCHORS[:, 3:], (4,), (4,))],
    domain=(0.5, 2),
    dtype=lambda dtype: np.float64 if dtype == np.float64 else np.float32,
)
record(
    "_contrib_box_decode",
    lambda x, anchors, std0=1, std3=1, clip=np.inf, format="center": decoded(
        corners(anchors, format), x * [std0, 1, 1, std3], clip
    ),
    [Case((2, 3, 4), (1, 3, 4)), Case((2, 3, 4), (1, 3, 4), std0=0.5, std3=2, clip=0.5, format="corner")],
    [Case((2, 3, 4), (1, 2, 4)).raising("anchors has shape")],
    domain=(-1, 1),
)


def multibox_prior(x, sizes=(1,), ratios=(1,), clip=False, steps=None, offsets=(0.5, 0.5)):
    height, width = x.shape[2:]
    steps, shapes = (
        steps or (1 / height, 1 / width),
        [(s, ratios[0]) for s in sizes] + [(sizes[0], r) for r in ratios[1:]],
    )
    boxes = [
        [
            (j + offsets[1]) * steps[1],
            (i + offsets[0]) * steps[0],
            size * ratio**0.5 * height / width,
            size / ratio**0.5,
        ]
        for i, j, (size, ratio) in itertools.product(range(height), range(width), shapes)
    ]
    return np.clip(corners(np.array([boxes])), *((0, 1) if clip else (-9, 9)))


record(
    "_contrib_MultiBoxPrior",
    multibox_prior,
    [
        Case((2, 1, 2, 3), sizes=(0.5, 0.25), ratios=(2, 1, 0.5), clip=True),
        Case((1, 1, 2, 2), steps=(0.3, 0.4), offsets=(0, 1)),
    ],
    [Case((1, 1, 2, 2), ratios=(-1,)).raising("ratios must be positive")],
    differentiable=False,
)


def multibox_target(anchors, labels, scores, negative_mining_ratio=None, variances=(0.1, 0.1, 0.2, 0.2)):
    offsets, classes = np.zeros((len(labels), *anchors.shape[1:])), np.full(scores.shape[::2], -1.0)
    for n, rows in enumerate(labels):
        rows = rows[rows[:, 0] >= 0]
        if not len(rows):
            continue
        overlaps = box_iou(anchors[0], rows[:, 1:])
        partners = {i: row.argmax() for i, row in enumerate(overlaps) if row.max() > 0.5} | dict(pairs(overlaps, 1e-6))
        others = sorted(set(range(len(overlaps))) - set(partners), key=lambda i: softmax(scores[n, :, i])[0])
        classes[n, others[: negative_mining_ratio and int(negative_mining_ratio * len(partners))]] = 0
        for i, j in partners.items():
            offsets[n, i], classes[n, i] = encoded(anchors[0, i], rows[j, 1:]) / variances, rows[j, 0] + 1
    return [offsets.reshape(len(labels), -1), np.repeat(classes > 0, 4, 1), classes]


LABELS = ints([[1, 0, 0, 0.5, 0.625], [0, 0.625, 0.75, 1, 1]], [[2, 0, 0.5, 0.25, 1], [-1] * 5], [[-1] * 5] * 2)
BESIDE_FLOAT32 = {"differentiable": False, "dtype": lambda dtype: np.float64 if dtype == np.float64 else np.float32}
record(
    "_contrib_MultiBoxTarget",
    multibox_target,
    [
        Case(ANCHORS, LABELS, (3, 4, 7)),
        Case(ANCHORS, LABELS, (3, 4, 7), negative_mining_ratio=2, variances=(1, 2, 3, 4)),
    ],
    [Case(ANCHORS, LABELS, (3, 4, 6)).raising("cls_pred has shape")],
    **BESIDE_FLOAT32,
)


def multibox_detection(chances, offsets, anchors, threshold, nms_threshold=0.5, force_suppress=False, clip=True):
    out = np.full((*chances.shape[::2], 6), -1.0)
    for n, classes in enumerate(chances[:, 1:]):
        boxes = decoded(anchors[0], offsets[n].reshape(-1, 4) * [0.1, 0.1, 0.2, 0.2])
        rows = np.column_stack([classes.argmax(0), classes.max(0), np.clip(boxes, 0, 1) if clip else boxes])
        rows = sorted(rows[rows[:, 1] >= threshold], key=lambda row: -row[1])
        kept = surviving(rows, lambda a, b: (force_suppress or a[0] == b[0]) and overlap(a[2:], b[2:]) >= nms_threshold)
        out[n, : len(rows)] = [[row[0] if any(row is k for k in kept) else -1, *row[1:]] for row in rows]
    return out


record(
    "_contrib_MultiBoxDetection",
    multibox_detection,
    [
        Case((2, 3, 7), (2, 28), ANCHORS, threshold=0.5, nms_threshold=0.25),
        Case((2, 3, 7), (2, 28), ANCHORS, threshold=0, force_suppress=True, clip=False),
    ],
    domain=(0, 1),
    **BESIDE_FLOAT32,
)
PIXELS = np.array([0, 0, 1, 1])


def proposal(chances, offsets, images, *, rpn_pre_nms_top_n, rpn_post_nms_top_n, threshold, iou_loss=False, **fixed):
    regions = []
    for n, (height, width, zoom) in enumerate(images):
        rows = []
        for i, j, (a, sides) in itertools.product(*map(range, chances.shape[2:]), enumerate([(22, 12), (16, 16)])):
            anchor, move = corners(np.array([8 * j + 4, 8 * i + 4, *sides])), offsets[n, 4 * a : 4 * a + 4, i, j]
            box = np.clip(
                (anchor + move if iou_loss else decoded(anchor, move)) - PIXELS, 0, [width - 1, height - 1] * 2
            )
            is_small = min(box[2:] - box[:2]) + 1 < 6 * zoom
            score = -1 if is_small or i >= height // 8 or j >= width // 8 else chances[n, 2 + a, i, j]
            rows.append([n, *(box + is_small * 6 * zoom * (PIXELS - 0.5)), score])
        rows = sorted(rows, key=lambda row: -row[5])[:rpn_pre_nms_top_n]
        kept = surviving(rows, lambda a, b: overlap(a[1:5] + PIXELS, b[1:5] + PIXELS) > threshold)
        regions += itertools.islice(itertools.cycle(kept), rpn_post_nms_top_n)
    return np.split(np.array(regions), [5], 1)


def proposal_case(*images, **attrs):
    fixed = {"scales": (2,), "ratios": (0.5, 1), "feature_stride": 8, "rpn_min_size": 6, "output_score": True}
    return Case((len(images), 4, 3, 4), (len(images), 8, 3, 4), ints(*images), rpn_pre_nms_top_n=12, **fixed, **attrs)


record(
    "_contrib_MultiProposal",
    proposal,
    [proposal_case([24, 32, 1], [20, 30, 2], rpn_post_nms_top_n=9, threshold=0.2)],
    domain=(-0.5, 0.5),
    **BESIDE_FLOAT32,
)
record(
    "_contrib_Proposal",
    proposal,
    [proposal_case([24, 32, 1], rpn_post_nms_top_n=3, threshold=0.5, iou_loss=True)],
    **BESIDE_FLOAT32,
)
