"""Cases for detectors and recognisers, with answers worked out one box, sample or alignment at a time."""

import itertools
import math

import numpy as np

from support import numerics
from support.cases.table import Table, log_softmax

rng = np.random.default_rng(4)
CASES = Table()
case = CASES.add


def normal(*shape):
    return numerics.normal(*shape, seed=rng)


def boxes(count, field=10):
    low = rng.uniform(0, field, (count, 2))
    return np.hstack([low, low + rng.uniform(2, 9, (count, 2))]).astype(np.float32)


def overlap(a, b, border=0):
    """The intersection of two boxes over their union."""
    common = math.prod(max(min(a[at + 2], b[at + 2]) - max(a[at], b[at]) + border, 0) for at in (0, 1))
    return common / (sum((x[2] - x[0] + border) * (x[3] - x[1] + border) for x in (a, b)) - common)


def greedy(scores, clashes, most=math.inf, least=-math.inf):
    kept = []
    for at in np.argsort(-scores, kind="stable"):
        if len(kept) < most and scores[at] > least and not any(clashes(at, other) for other in kept):
            kept.append(at)
    return np.int32(kept)


def bilinear(planes, y, x):
    """A sample of (..., height, width), which are zero outside."""
    down, across = (np.maximum(1 - abs(np.arange(n) - at), 0) for n, at in zip(planes.shape[-2:], (y, x), strict=True))
    return planes @ across @ down


def aligned(features, rois, size, scale, samples, end_mode):
    result, lengths = np.zeros((len(rois), features.shape[1], *size), np.float32), np.array(features.shape[2:])
    for (number, (image, x0, y0, x1, y1)), place in itertools.product(enumerate(rois), np.ndindex(*size)):
        sides = (np.array([y1 - y0, x1 - x0]) + end_mode) * scale
        bins = (sides if end_mode else np.maximum(sides, 1)) / size
        counts = [samples or (max(int(each), 1) if each > 0 else 0) for each in bins]
        for sample in np.ndindex(*counts):
            at = np.array([y0, x0]) * scale + (place + (np.array(sample) + 0.5) / counts) * bins
            if all((at >= -1) & (at <= lengths)):
                found = bilinear(features[int(image)], *np.clip(at, 0, lengths - 1))
                result[(number, slice(None), *place)] += found / math.prod(counts)
    return result


def ctc(scores, target, blank, merges=True):
    """Minus the log-probability of the paths that give the target, and how likely each class then is at each step."""
    shares, steps = np.zeros(scores.shape), np.arange(len(scores))
    for path in itertools.product(range(scores.shape[1]), repeat=len(scores)):
        if [c for c in ([c for c, _ in itertools.groupby(path)] if merges else path) if c != blank] == target:
            shares[steps, path] += np.exp(scores[steps, path].sum())
    return -np.log(shares[0].sum()), shares / shares[0].sum()


def box_cases():
    anchors, truths = boxes(5), boxes(5)
    case("iou", np.float32([[overlap(a, b, 1) for a in anchors] for b in truths[:3]]), anchors, truths[:3])
    case("iou", np.float32([[0.25, 0]]), np.float32([[0, 0, 1, 1], [9, 9, 9, 9]]), np.float32([[0, 0, 3, 3]]), "iof")
    (c, s), (d, t) = (((x[:, :2] + x[:, 2:]) / 2, x[:, 2:] - x[:, :2] + 1) for x in (anchors, truths))
    means, stds = (0.1, 0.2, 0.3, 0.4), (0.5, 0.4, 2.0, 3.0)
    deltas = np.float32((np.hstack([(d - c) / s, np.log(t / s)]) - means) / stds)
    case("bounding_box_encode", deltas, anchors, truths, means, stds)
    case("bounding_box_decode", np.minimum(truths, np.float32([9, 12, 9, 12])), anchors, deltas, (12, 9), means, stds)
    edges = np.float32([[0, 0, 7, 5], [0, 0, 5, 7], [-1, 0, 1, 1]])
    case("check_valid", np.array([True, False, False]), edges, np.float32([3, 4, 2]))


def suppression_cases():
    found, scores = boxes(9, 5), rng.random((9, 2), np.float32)
    order, rows = np.argsort(-scores[:, 0]), np.hstack([found, scores[:, :1]])

    def clashes(a, b):
        return overlap(found[a], found[b]) > 0.3

    kept = np.isin(order, greedy(scores[:, 0], clashes))
    case("NMSWithMask", (rows[order], np.arange(9, dtype=np.int32), kept), rows, iou_threshold=0.3)
    case("NonMaxSuppressionV3", greedy(scores[:, 0], clashes, 3, 0.2), found[:, [2, 1, 0, 3]], rows[:, 4], 3, 0.3, 0.2)
    table = rng.integers(0, 3, (9, 9)).astype(np.float32)
    case(
        "NonMaxSuppressionWithOverlaps", greedy(rows[:, 4], lambda a, b: table[a, b] >= 2), table, rows[:, 4], 20, 2, 0
    )
    best = sorted((-scores[at, c], c, at) for c in (0, 1) for at in greedy(scores[:, c], clashes, 2, 0.1))
    _, labels, at = np.array(best).T.astype(int)
    parts = np.clip(found[at] / 8, 0, 1), scores[at, labels], np.float32(labels)
    padded = [np.concatenate([each, 0 * each[:1]])[None] for each in parts]
    case("CombinedNonMaxSuppression", (*padded, np.int32([4])), found[None, :, None] / 8, scores[None], 2, 5, 0.3, 0.1)


def region_cases():
    rois = np.int32([[0, 1, 2, 9, 8], [1, -6, -5, 14, 4], [1, 4, 4, 4, 4], [1, 9, 8, 3, 2], [0, -40, 2, 80, 3]])
    features, settings = normal(2, 3, 5, 6), {"pooled_height": 2, "pooled_width": 3, "spatial_scale": 0.5}
    for samples, end_mode in ((2, 0), (0, 1)):
        expected = aligned(features, rois, (2, 3), 0.5, samples, end_mode)
        case("ROIAlign", expected, features, rois, **settings, sample_num=samples, roi_end_mode=end_mode)

    crops, images = np.float32([[0, 0.1, 1, 0.8], [0.9, 1.3, 0.2, 0.3]]), np.int32([1, 0])
    expected = np.full((2, 3, 4, 3), 0.5, np.float32)
    for number, row, column in np.ndindex(2, 3, 4):
        y, x = np.linspace(*crops[number, ::2], 3)[row], np.linspace(*crops[number, 1::2], 4)[column]
        if x <= 1:
            expected[number, row, column] = bilinear(features[images[number]], y * 4, x * 5)
    case("crop_and_resize", expected, features.transpose(0, 2, 3, 1), crops, images, (3, 4), "bilinear", 0.5)


def deformable_cases():
    x, offsets, filters, bias = normal(2, 4, 4, 3), normal(2, 3, 2, 2, 2, 2, 3), normal(6, 2, 2, 2), normal(6)
    samples = np.zeros((2, 4, 2, 2, 3, 2), np.float32)
    for n, c, row, i, column, j in np.ndindex(samples.shape):
        across, down, scale = offsets[n, :, c // 2, i, j, row, column]
        samples[n, c, row, i, column, j] = scale * bilinear(x[n, c], 2 * row + 2 * i - 1 + down, column + j + across)
    offsets, strides, pads = offsets.reshape(2, 24, 2, 3), (1, 1, 2, 1), (1, 0, 0, 1)
    settings = {"strides": strides, "pads": pads, "ksize": (2, 2), "dilations": strides, "deformable_groups": 2}
    case("DeformableOffsets", samples.reshape(2, 4, 4, 6), x, offsets, **settings)
    convolved = np.einsum("ngcyixj,gocij->ngoyx", samples.reshape(2, 2, 2, 2, 2, 3, 2), filters.reshape(2, 3, 2, 2, 2))
    expected = convolved.reshape(2, 6, 2, 3) + bias[:, None, None]
    case("deformable_conv2d", expected, x, filters, offsets, (2, 2), strides, pads, bias, strides, 2, 2)


def sequence_cases():
    logits, durations = normal(4, 3, 3), np.int32([4, 3, 2])
    scores, places = log_softmax(logits), np.int64([[0, 0], [0, 1], [0, 2], [1, 1], [1, 0]])
    for merges, targets in ((True, [[1, 1], [1, 0], []]), (False, [[1], [1, 0], []])):
        losses, gradient = np.zeros(3, np.float32), np.zeros_like(logits)
        for at, (steps, target) in enumerate(zip(durations, targets, strict=True)):
            losses[at], shares = ctc(scores[:steps, at], target, 2, merges)
            gradient[:steps, at] = np.exp(scores[:steps, at]) - shares
        settings = {"preprocess_collapse_repeated": not merges, "ctc_merge_repeated": merges}
        case("CTCLoss", (losses, gradient), logits, places, np.int32([1, 1, 2, 0, 1]), durations, **settings)
    # After one step, the forward variables are the scores of the blank and of the first label.
    log_alpha = np.full((3, 2, 3), -np.inf, np.float32)
    log_alpha[:, 0, :2], ones = scores[0, :, :2], np.ones(3, np.int32)
    case("CTCLossV2", (-scores[0, :, 1], log_alpha), scores[:2], ones[:, None], ones, ones)

    peaks = np.float32(np.eye(3)[[[0, 2], [0, 1], [2, 1], [0, 0]]])
    decoded = np.int64([[0, 0], [0, 1], [1, 0]]), np.int64([0, 0, 1]), np.int64([2, 2]), np.float32([[-4], [-3]])
    case("ctc_greedy_decoder", decoded, peaks, np.int32([4, 3]))

    def sparse(*words):
        entries = np.int64([(row, at, ord(c)) for row, word in enumerate(words) for at, c in enumerate(word)])[::-1]
        return entries[:, :2], entries[:, 2], (len(words), 7)

    words = *sparse("kitten", "", "ab", "", "flaw"), *sparse("sitting", "abc", "", "", "lawn")
    case("EditDistance", np.float32([3 / 7, 1, np.inf, 0, 0.5]), *words)


box_cases()
suppression_cases()
region_cases()
deformable_cases()
sequence_cases()
