"""Cases for activations, normalization, losses, clipping, embeddings and the steps of optimizers."""

import math

import numpy as np

from support.cases.table import (
    CUBE,
    IMAGE,
    LABELS,
    POSITIVE,
    PROBABILITIES,
    ROW,
    UNIT,
    Table,
    X,
    Y,
    by_element,
    log_softmax,
    normal,
    sigmoid,
    standardized,
)

CORE, CASES = Table(), Table()
case = CASES.add
SIGNS = np.int32([1, -1, -1])
Z = normal(3, 4)


def single(x):
    return np.asarray(x, np.float32)


def activation_cases():
    case("fast_gelu", X * sigmoid(1.702 * X), X)
    case("hardtanh", X.clip(-0.5, 0.25), X, -0.5, 0.25)
    case("threshold", np.where(X > 0.1, X, 3), X, 0.1, 3.0)
    case("hardshrink", X * (np.abs(X) > 0.5), X)
    case("softshrink", np.sign(X) * (np.abs(X) - 0.25).clip(0), X, 0.25)
    case("tanhshrink", X - np.tanh(X), X)
    case("glu", X[:, :2] * sigmoid(X[:, 2:]), X)
    case("swiglu", (X[:, :2] * sigmoid(X[:, :2]) * X[:, 2:]).T, X.T.copy(), 0)
    case("softmin", np.exp(log_softmax(-X)), X)


def loss_cases():
    gap, rows, signs = np.abs(X - Y), np.arange(3), single(SIGNS)
    case("huber_loss", np.where(gap < 0.5, gap**2 / 2, 0.5 * (gap - 0.25)), X, Y, "none", 0.5)
    case("L2Loss", (X * X).sum() / 2, X)
    case("kl_div", (UNIT * (np.log(UNIT) - X)).sum() / 3, X, UNIT, "batchmean")
    density = np.exp(-(gap**2) / (2 * UNIT[:, :1])) / np.sqrt(2 * np.pi * UNIT[:, :1])
    case("gaussian_nll_loss", -np.log(density).mean(), X, Y, UNIT[:, 0], True)
    binary = np.log1p(np.exp(X)) - UNIT * X
    case("SigmoidCrossEntropyWithLogits", binary, X, UNIT)
    case("multilabel_soft_margin_loss", (binary * ROW).mean(1), X, UNIT, ROW, "none")
    case("SparseSoftmaxCrossEntropyWithLogits", -log_softmax(X)[rows, LABELS].mean(), X, LABELS)
    slopes = (np.exp(log_softmax(X)) - single(np.eye(4)[LABELS])) / 3
    case("SparseSoftmaxCrossEntropyWithLogits", slopes, X, LABELS, is_grad=True)
    weights = UNIT[0][LABELS]
    case("NLLLoss", (-(X[rows, LABELS] * weights).sum() / weights.sum(), weights.sum()), X, LABELS, UNIT[0])

    case("soft_margin_loss", np.log1p(np.exp(-X[:, 0] * signs)).mean(), X[:, 0], SIGNS)
    case("hinge_embedding_loss", np.where(SIGNS > 0, X[:, 0], (1 - X[:, 0]).clip(0)).mean(), X[:, 0], SIGNS)
    case("margin_ranking_loss", (0.5 - signs * (X - Y)[:, 0]).clip(0).mean(), X[:, 0], Y[:, 0], SIGNS, 0.5)
    cosine = (X * Y).sum(1) / np.linalg.norm(X, axis=1) / np.linalg.norm(Y, axis=1)
    case("cosine_embedding_loss", np.where(SIGNS > 0, 1 - cosine, (cosine + 0.9).clip(0)), X, Y, SIGNS, -0.9, "none")
    hinges = (1 - X[:, :, None] + X[:, None, :]).clip(0)
    case("multi_margin_loss", (((hinges[rows, LABELS] ** 2).sum(1) - 1) / 4 * weights).mean(), X, LABELS, 2, 1, UNIT[0])
    case("MultiMarginLoss", (hinges[rows, LABELS].sum(1) - 1) / 4, X, LABELS, reduction="none")
    pairs = single([hinges[0][np.ix_([3, 0], [1, 2])].sum(), 0, hinges[2, 1, [0, 2, 3]].sum()]) / 4
    case("multilabel_margin_loss", pairs, X, np.int32([[3, 0, -1, 1], [-1, 2, 0, 0], [1, -1, -1, -1]]), "none")
    near, far, across = (np.linalg.norm(a - b, axis=1) for a, b in ((X, Y), (X, Z), (Y, Z)))
    case("triplet_margin_loss", (near - np.minimum(far, across) + 2).clip(0).mean(), X, Y, Z, 2.0, swap=True)


def clipping_cases():
    length = np.sqrt((X * X).sum() + (ROW * ROW).sum())
    case("clip_by_global_norm", (X * 0.5 / length, ROW * 0.5 / length), (X, ROW), 0.5)
    case("clip_by_global_norm", (X, ROW), (X, ROW), 100)
    case("clip_by_norm", X / np.abs(X).sum(), X, 1, 1)
    case("clip_by_norm", [X / np.abs(X).max() / 4, X / np.abs(X).max() / 8], [X, X / 2], 0.25, np.inf)
    ids = np.int32([[2, 0], [2, 1]])
    case("embedding", X[ids], ids, X)
    case("EmbeddingLookup", np.stack([X[1], 0 * X[0], 0 * X[0]]), X, np.int32([3, 1, 5]), 2)


def shrunk(x, amount):
    return np.sign(x) * (np.abs(x) - amount).clip(0)


def update_cases():
    w, m, g, v, rate = X, Y, Z, POSITIVE, 0.1
    case("ApplyGradientDescent", w - rate * g, w, rate, g)
    case("ApplyProximalGradientDescent", shrunk(w - rate * g, 0.5) / 1.2, w, rate, 5.0, 2.0, g)
    case(
        "ApplyMomentum",
        w - rate * (2 * g + 0.9 * (0.9 * m + 2 * g)),
        w,
        m,
        rate,
        g,
        0.9,
        use_nesterov=True,
        gradient_scale=2,
    )
    case("ApplyKerasMomentum", (w + 0.9 * m - rate * g, 0.9 * m - rate * g), w, m, rate, g, 0.9)
    decayed = g + 0.5 * w
    total = np.where(UNIT > 0.5, decayed, 0.9 * m + 0.75 * decayed)
    case("SGD", w - rate * total, w, g, rate, m, 0.9, UNIT - 0.5, dampening=0.25, weight_decay=0.5)

    summed, first, second = v + g * g, 0.9 * m + 0.1 * g, 0.8 * v + 0.2 * g * g
    case("ApplyAdagrad", (w - rate * g / np.sqrt(summed), summed), w, v, rate, g)
    case("ApplyAdagradV2", (w - rate * g / (np.sqrt(v) + 0.5), v), w, v, rate, g, epsilon=0.5, update_slots=False)
    own = rate / np.sqrt(summed)
    case("ApplyProximalAdagrad", (shrunk(w - own * g, 5 * own) / (1 + 2 * own), summed), w, v, rate, 5.0, 2.0, g)
    linear = m + g - (np.sqrt(summed) - np.sqrt(v)) / rate * w
    case("ApplyFtrl", -shrunk(linear, 0.5) / (np.sqrt(summed) / rate + 4), w, v, m, g, rate, 0.5, 2.0, -0.5)
    step = g * np.sqrt((UNIT + 0.1) / (second + 0.1))
    case("ApplyAdadelta", (w - rate * step, second, 0.8 * UNIT + 0.2 * step**2), w, v, UNIT, rate, 0.8, 0.1, g)
    case("ApplyRMSProp", w - 0.5 * m - rate * g / np.sqrt(second + 0.1), w, v, m, rate, g, 0.8, 0.5, 0.1)
    variance = second - (0.8 * PROBABILITIES / 2 + 0.2 * g) ** 2
    centred = w - 0.5 * m - rate * g / np.sqrt(variance + 0.1)
    case("ApplyCenteredRMSProp", centred, w, PROBABILITIES / 2, v, m, g, rate, 0.8, 0.5, 0.1)
    largest = np.maximum(0.8 * v, np.abs(g))
    case("ApplyAdaMax", (w - 0.2 * first / (largest + 0.1), first, largest), w, m, v, 0.5, rate, 0.9, 0.8, 0.1, g)
    moved = w - rate * (first / (np.sqrt(second) + 0.1) + 0.5 * w)
    case("AdamWeightDecay", (moved, first, second), w, m, v, rate, 0.9, 0.8, 0.1, 0.5, g)
    most = np.maximum(2 * UNIT, second)
    expected = w - rate * first / np.sqrt(most), first, second, most
    case("ApplyAdamWithAmsgrad", expected, w, m, v, 2 * UNIT, 0.5, 0.75, rate, g, beta2=0.8)
    agreement = np.sign(g * first)
    case("ApplyAddSign", (w - rate * (2 + 0.5 * agreement) * g, first), w, m, rate, 2.0, 0.5, 0.9, g)
    case("ApplyPowerSign", (w - rate * np.exp(agreement) * g, first), w, m, rate, 2.0, 0.5, 0.9, g)

    rows, whole = np.int32([2, 0, 2]), np.stack([g[1], 0 * g[0], g[0] + g[2]])
    summed, first, second = v + whole**2, 0.9 * m + 0.1 * whole, 0.8 * v + 0.2 * whole**2
    case("SparseApplyAdagrad", (w - rate * whole / np.sqrt(summed), summed), w, v, g, rows, lr=rate)
    case(
        "SparseApplyAdagradV2", (w - rate * whole / (np.sqrt(summed) + 1), summed), w, v, g, rows, lr=rate, epsilon=1.0
    )
    after, settings = (w - rate * first / (np.sqrt(second) + 0.1), first, second), (0.5, 0.75, rate, 0.9, 0.8, 0.1)
    case("FusedSparseAdam", after, w, m, v, *settings, g, rows)
    lazily = tuple(np.stack([new[0], old[1], new[2]]) for new, old in zip(after, (w, m, v), strict=True))
    case("FusedSparseLazyAdam", lazily, w, m, v, *settings, g, rows)


activation_cases()
loss_cases()
clipping_cases()
update_cases()
# With one step, the forward variables are the scores of the blank and of the first label.
FIRST = log_softmax(X)
case(
    "ctc_loss",
    (-FIRST[:, 1].mean(), np.pad(FIRST[:, None, :2], [(0, 0), (0, 0), (0, 1)], constant_values=-np.inf)),
    FIRST[None],
    np.ones((3, 1), np.int32),
    np.ones(3, np.int32),
    np.ones(3, np.int32),
)
# At the ends of their ranges, the random operators have one answer.
for axes in (1, 2, 3):
    block = X.reshape(3, 4, *(1,) * axes)
    case(f"dropout{axes}d", 0 * block, block, 1.0)
    if axes > 1:
        case(f"Dropout{axes}D", (block, np.ones(block.shape, bool)), block, keep_prob=1.0)
case("rrelu", np.maximum(X, X / 2), X, 0.5, 0.5)
case("gumbel_softmax", single(np.eye(4)[LABELS]), single(100 * np.eye(4)[LABELS]))


def core_network_cases(case):
    wide, softplus = 4 * X, np.log1p(np.exp(X))
    case("relu", X.clip(0), X)
    case("relu6", wide.clip(0, 6), wide)
    case("leaky_relu", np.maximum(X, 0.2 * X), X)
    case("prelu", np.where(X > 0, X, ROW * X), X, ROW)
    case("elu", np.where(X > 0, X, np.expm1(X)), X)
    case("celu", np.where(X > 0, X, 2 * np.expm1(X / 2)), X, 2.0)
    case("selu", 1.050701 * np.where(X > 0, X, 1.673263 * np.expm1(X)), X)
    case("gelu", X * (1 + by_element(math.erf, X / math.sqrt(2))) / 2, X)
    case("GeLU", X * (1 + np.tanh(math.sqrt(2 / math.pi) * (X + 0.044715 * X**3))) / 2, X)
    case("silu", X * sigmoid(X), X)
    case("softplus", np.logaddexp(0, 60 * X), 60 * X)
    case("logsigmoid", np.log(sigmoid(X)), X)
    case("mish", X * np.tanh(softplus), X)
    case("softsign", X / (1 + np.abs(X)), X)
    case("hardsigmoid", (wide / 6 + 0.5).clip(0, 1), wide)
    case("hardswish", wide * (wide / 6 + 0.5).clip(0, 1), wide)
    case("softmax", np.exp(log_softmax(X, 0)), X, 0)
    case("log_softmax", log_softmax(X), X)
    statistics = X.mean(1, keepdims=True), X.var(1, keepdims=True)
    case("LayerNorm", (standardized(X, 1, 0.1) * ROW + Y[0], *statistics), X, ROW, Y[0], epsilon=0.1)
    case("layer_norm", standardized(CUBE, (1, 2), 1e-5) * X + Y, CUBE, (3, 4), X, Y)
    case(
        "BatchNorm",
        ((X - Y[1]) / np.sqrt(UNIT[0] + 1e-5) * ROW + Y[0], ROW, Y[0], Y[1], UNIT[0]),
        X,
        ROW,
        Y[0],
        Y[1],
        UNIT[0],
    )
    case(
        "group_norm",
        standardized(IMAGE.reshape(2, 2, -1), 2, 1e-5).reshape(IMAGE.shape) * ROW[:, None, None],
        IMAGE,
        2,
        ROW,
    )
    root = np.sqrt((X * X).mean(1, keepdims=True) + 1e-6)
    case("rms_norm", (X / root * ROW, 1 / root), X, ROW)
    case("batch_norm", standardized(X, 0, 1e-5) * ROW + Y[0], X, Y[1], UNIT[0], ROW, Y[0], True)

    gap, surprise, weights = np.abs(X - Y), -log_softmax(X)[np.arange(3), LABELS], UNIT[0][LABELS]
    case("mse_loss", (gap**2).mean(), X, Y)
    case("l1_loss", gap.sum(), X, Y, "sum")
    case("smooth_l1_loss", np.where(gap < 1, gap**2 / 2, gap - 0.5), X, Y)
    case("binary_cross_entropy", (softplus - UNIT * X).mean(), sigmoid(X), UNIT)
    case("binary_cross_entropy_with_logits", ((softplus - UNIT * X) * ROW).mean(), X, UNIT, ROW)
    case("nll_loss", surprise.mean(), log_softmax(X), LABELS)
    case("cross_entropy", surprise.mean(), X, LABELS)
    case("cross_entropy", surprise[0], X[0], LABELS[:1])
    case("cross_entropy", (surprise * weights)[:2].sum() / weights[:2].sum(), X, LABELS, UNIT[0], 3)
    case("cross_entropy", 0.9 * surprise.sum() - 0.025 * log_softmax(X).sum(), X, LABELS, None, -100, "sum", 0.1)
    case("cross_entropy", surprise[None], X.T[None], LABELS[None], reduction="none")
    case("cross_entropy", -(PROBABILITIES * log_softmax(Y)).sum(1).mean(), Y, PROBABILITIES)
    both = -(PROBABILITIES * log_softmax(Y)).sum(1), np.exp(log_softmax(Y)) - PROBABILITIES
    case("SoftmaxCrossEntropyWithLogits", both, Y, PROBABILITIES)


core_network_cases(CORE.add)
