"""Norms, embeddings, dropout, activations, losses and initializers, against NumPy."""

import itertools
import math

import numpy as np
import pytest
from support.layer_checks import assert_close, normal, randomized, sigmoid, softmax, staged, standardized

import mscc as ms
from mscc import Parameter, Tensor, nn, ops
from mscc.common import initializer as init

X, Y, CUBE, VOLUME = normal(3, 4), normal(3, 4), normal(2, 4, 3), normal(2, 4, 3, 2, 2)
UNIT, LABELS, SIGNS = sigmoid(Y), np.int32([2, 0, 3]), np.float32([1, -1, -1])
PICKED, GAPS = softmax(X)[np.arange(3), LABELS], np.abs(X - Y)
COUNTS = np.float32([0, 1, 4, 9])
STIRLING = np.float32([0, 0, *(n * math.log(n) - n + math.log(2 * math.pi * n) / 2 for n in (4, 9))])
OVERLAPS = 1 - 2 * (softmax(X) * UNIT).sum(0) / (softmax(X) ** 2 + UNIT**2).sum(0)

# A Cell, its arguments, and its result.
CASES = [
    (nn.GroupNorm(2, 4, gamma_init=2), [CUBE], 2 * standardized(CUBE.reshape(2, 2, 6), 2).reshape(2, 4, 3)),
    (nn.InstanceNorm1d(4, beta_init=1), [CUBE], standardized(CUBE, 2) + 1),
    (nn.InstanceNorm3d(4), [VOLUME], standardized(VOLUME, (2, 3, 4))),
    (nn.BatchNorm3d(4, use_batch_statistics=True), [VOLUME], standardized(VOLUME, (0, 2, 3, 4))),
    (nn.BatchNorm2d(2, data_format="NHWC").set_train(), [VOLUME[0]], standardized(VOLUME[0], (0, 1, 2))),
    (nn.SyncBatchNorm(4).set_train(), [X], standardized(X, 0)),
    (nn.RMSNorm(4), [X], X / np.sqrt((X * X).mean(1, keepdims=True))),
    (nn.LRN(9), [VOLUME[..., 0]], VOLUME[..., 0] / np.sqrt(1 + (VOLUME[..., 0] ** 2).sum(1, keepdims=True))),
    (
        nn.BiDense(4, 4, 2, Tensor(np.stack([np.eye(4), np.ones((4, 4))])), 1),
        [X, Y],
        np.stack([(X * Y).sum(1), X.sum(1) * Y.sum(1)], 1) + 1,
    ),
    (
        nn.EmbeddingLookup(3, 4, Tensor(X), max_norm=0.1),
        [LABELS],
        X[[2, 0, 0]] * [[0.1], [0.1], [0]] / np.linalg.norm(X, axis=1)[[2, 0, 0], None],
    ),
    (nn.OneHot(0, 4, 2.0, -1.0), [LABELS], 3 * np.eye(4)[LABELS].T - 1),
    (nn.Unflatten(-1, (2, 2)), [X], X.reshape(3, 2, 2)),
    (nn.TimeDistributed(nn.Softmax(1), 1, 0), [CUBE], softmax(CUBE)),
    (nn.TimeDistributed(nn.Softmax(0), 1), [CUBE], softmax(CUBE, 0)),
    (nn.Softmax2d(), [CUBE], softmax(CUBE, 0)),
    (nn.RReLU(0.5, 0.5), [X], np.maximum(X, X / 2)),
    (nn.Threshold(0.5, 9), [X], np.where(X > 0.5, X, 9)),
    (nn.get_activation("fast_gelu"), [X], X * sigmoid(1.702 * X)),
    (nn.get_activation("hardtanh"), [X], X.clip(-1, 1)),
    (nn.GLU(0), [CUBE], CUBE[:1] * sigmoid(CUBE[1:])),
    (nn.HShrink(1), [X], X * (np.abs(X) > 1)),
    (nn.SoftShrink(1), [X], X - X.clip(-1, 1)),
    (nn.Tril(), [X, 1], np.tril(X, 1)),
    (nn.Triu(), [X], np.triu(X)),
    (nn.Roll(1, 0), [X], np.roll(X, 1, 0)),
    (nn.Range(1, 8, 2), [], np.arange(1, 8, 2)),
    (nn.Norm(1), [X], np.linalg.norm(X, axis=1)),
    (nn.Moments(0), [X], (X.mean(0), X.var(0))),
    (nn.L1Regularizer(0.5), [X], np.abs(X).sum() / 2),
    (nn.ClipByNorm(), [X, 1.0], X / np.linalg.norm(X)),
    (nn.RMSELoss(), [X, Y], np.sqrt((GAPS**2).mean())),
    (nn.HuberLoss("sum", 100), [X, Y], (GAPS**2).sum() / 2),
    (nn.KLDivLoss("batchmean"), [X, UNIT], (UNIT * (np.log(UNIT) - X)).sum() / 3),
    (nn.GaussianNLLLoss(eps=1.0), [X, Y, UNIT], (GAPS**2).mean() / 2),
    (nn.PoissonNLLLoss(full=True, reduction="none"), [X, COUNTS], np.exp(X) - COUNTS * X + STIRLING),
    (nn.SoftMarginLoss(), [X[:, 0], SIGNS], -np.log(sigmoid(X[:, 0] * SIGNS)).mean()),
    (nn.HingeEmbeddingLoss(9, "sum"), [X[:, 0], SIGNS], 18 + X[:, 0] @ SIGNS),
    (nn.MarginRankingLoss(9, "none"), [X[:, 0], Y[:, 0], SIGNS], 9 - SIGNS * (X - Y)[:, 0]),
    (nn.CosineEmbeddingLoss(0.25, "none"), [X, 2 * X, SIGNS], np.float32([0, 0.75, 0.75])),
    (nn.MultiMarginLoss(margin=9), [X, LABELS], (9 * 0.75 + X.mean(1) - X[np.arange(3), LABELS]).mean()),
    (nn.MultiLabelSoftMarginLoss(), [X, UNIT], (np.log1p(np.exp(X)) - UNIT * X).mean()),
    (nn.TripletMarginLoss(margin=9), [X, Y, X + 1], 7 + np.linalg.norm(X - Y, axis=1).mean()),
    (nn.TripletMarginWithDistanceLoss(lambda a, b: abs(a - b), margin=2), [X, Y, X + 1], 1 + GAPS.mean()),
    (nn.DiceLoss(), [UNIT, GAPS], 1 - 2 * (UNIT * GAPS).sum() / (UNIT**2 + GAPS**2).sum()),
    (nn.MultiClassDiceLoss(ignore_indiex=0), [X, UNIT], OVERLAPS[1:].sum() / 4),
    (nn.FocalLoss(reduction="none"), [X, LABELS[:, None]], -((1 - PICKED) ** 2) * np.log(PICKED)),
]


@pytest.mark.parametrize(("cell", "args", "expected"), CASES, ids=[case[0].cls_name for case in CASES])
def test_a_cell_computes_its_formula(cell, args, expected):
    tensors = [Tensor(arg) if isinstance(arg, np.ndarray) else arg for arg in args]
    assert_close(cell(*tensors), expected)
    assert_close(staged(cell)(*tensors), expected)


def test_norms_keep_mindspores_names_and_track_statistics():
    net = nn.SequentialCell(nn.InstanceNorm1d(4), nn.BatchNorm3d(4, affine=False), nn.GroupNorm(1, 4))
    assert [weight.name for weight in net.trainable_params()] == ["0.gamma", "0.beta", "2.gamma", "2.beta"]
    assert "1.bn2d.moving_variance" in net.parameters_dict()
    net[0].set_train()(Tensor(CUBE))
    assert_close(net[0].moving_variance, 0.9 + 0.1 * CUBE.var(2, ddof=1).mean(0))


def alignments_of(scores, target):
    """The probability of all paths that collapse to the target, where class 0 is the blank."""
    paths = itertools.product(range(scores.shape[1]), repeat=len(scores))
    fitting = [path for path in paths if [c for c, _ in itertools.groupby(path) if c] == list(target)]
    return sum(np.exp(scores[np.arange(len(scores)), path].sum()) for path in fitting)


def test_ctc_sums_over_all_alignments():
    scores, targets = np.log(softmax(normal(4, 3, 3))), Tensor([[1, 1], [2, 7], [1, 1]])
    losses = -np.log([alignments_of(scores[:, 0], [1, 1]), alignments_of(scores[:3, 1], [2])])
    args = Tensor(scores), targets, (4, 3, 2), (2, 1, 2)

    assert_close(nn.CTCLoss(reduction="none")(*args), np.append(losses, np.inf))
    assert_close(staged(nn.CTCLoss(zero_infinity=True))(*args), (losses[0] / 2 + losses[1]) / 3)
    assert_close(nn.CTCLoss(reduction="none")(args[0][:, 0], targets[0], 4, 2), losses[0])
    # An alignment has one class at each step that counts.
    shares = -ms.grad(nn.CTCLoss(0, "sum", True))(*args).sum(2)
    assert_close(shares, np.float32([[1, 1, 0]] * 3 + [[1, 0, 0]]))


def test_embedding_spares_padding_scales_by_frequency_and_shortens_rows():
    table, ids = Parameter(X), Tensor([2, 0, 2, 2])
    gradient = ms.grad(lambda: ops.embedding(ids, table, 0, scale_grad_by_freq=True), None, table)()
    assert_close(gradient[:, 0], np.float32([0, 0, 1]))
    gradient = ms.grad(lambda: ops.embedding(ids, table, max_norm=0.1), None, table)()
    assert_close(gradient[:, 0], np.float32([1, 0, 3]))
    assert_close(np.linalg.norm(table, axis=1), np.float32([0.1, np.linalg.norm(X[1]), 0.1]))


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_channels_are_dropped_whole(axes):
    layer, ones = getattr(nn, f"Dropout{axes}d")(0.25), ops.ones((40, 50, *(2,) * axes))
    ms.set_seed(0)
    assert_close(layer(ones), ones)
    channels = layer.set_train()(ones).asnumpy().reshape(2000, -1)
    assert (channels == channels[:, :1]).all()
    assert_close(np.unique(channels), np.float32([0, 4 / 3]))
    assert channels.mean() == pytest.approx(1, abs=0.07)


def test_random_activations_have_their_distributions():
    ms.set_seed(0)
    slopes = -ops.rrelu(-ops.ones(4000), 0.2, 0.4).asnumpy()
    assert (slopes.min(), slopes.mean(), slopes.max()) == pytest.approx((0.2, 0.3, 0.4), abs=0.005)
    draws = ops.gumbel_softmax(Tensor(X[:1].repeat(4000, 0)), hard=True).asnumpy()
    assert set(draws.ravel()) == {0, 1}
    np.testing.assert_allclose(draws.mean(0), softmax(X[0]), atol=0.03)


def test_an_initializer_of_the_users_can_be_registered(monkeypatch):
    monkeypatch.setattr(init, "_BY_NAME", dict(init._BY_NAME))

    @init._register("fan_in")
    class Fans(init.Initializer):
        def _initialize(self, arr):
            init._assignment(arr, init._calculate_fan_in_and_fan_out(arr.shape)[0])

    assert nn.Dense(2, 1, "fan_in").weight.tolist() == [[2, 2]]


def test_prelu_keeps_the_shape_of_its_input():
    assert_close(ops.prelu(Tensor(-2.0), Tensor([0.5])), -1)
    with pytest.raises(ValueError, match="cannot be broadcast"):
        ops.prelu(Tensor(X[:, :1]), Tensor(X[0]))


def test_prelu_keeps_the_dtype_of_its_input():
    layer = nn.PReLU(4)
    slopes = randomized(layer)["a"]
    result = layer(Tensor(X, ms.float16))
    assert result.dtype is ms.float16
    assert_close(result, np.where(X > 0, X, slopes * X), tolerance=1e-2)


@pytest.mark.parametrize("distribution", ["uniform", "truncated_normal", "untruncated_normal"])
def test_variance_scaling(distribution):
    weight = init.initializer(init.VarianceScaling(2, "fan_avg", distribution), (50, 150)).asnumpy()
    assert weight.var() == pytest.approx(0.02, rel=0.1)


def test_structured_initializers():
    assert_close(init.initializer("identity", (2, 3)), np.eye(2, 3))
    assert ((init.initializer(init.Sparse(0.3), (10, 6)).asnumpy() == 0).sum(0) == 3).all()
    assert_close(nn.Conv1d(4, 4, 3, group=2, weight_init=init.Dirac(2))(Tensor(CUBE)), CUBE)


def test_a_convolution_can_apply_filters_other_than_its_own():
    layer, x = nn.Conv2d(1, 1, 2, stride=2, pad_mode="valid", has_bias=True), ms.ops.ones((1, 1, 4, 2))
    assert layer.conv2d(x, ms.ops.ones((1, 1, 2, 2))).asnumpy().tolist() == [[[[4], [4]]]]
