"""`mint`, where it differs from `ops`: its keywords, its defaults, its results and its layers."""

import inspect

import numpy as np
import pytest
from support.cases.catalog import CORE
from support.cases.table import (
    COLUMNS,
    CUBE,
    IMAGE,
    INTS,
    LABELS,
    PROBABILITIES,
    ROW,
    ROWS,
    TIES,
    UNIT,
    X,
    Y,
    assert_matches,
    correlated,
    log_softmax,
    standardized,
    updated,
    windows,
)

import mscc as ms
from mscc import Tensor, mint, nn, ops
from mscc.ir.tree import map_tree
from mscc.mint.nn import functional as F

GAP = np.abs(X - Y)
ROWS_OF_TABLE = [
    (mint.equal, False, (X, X[0]), {}),
    (mint.equal, True, (X, X), {}),
    (mint.max, X.max(), (X,), {}),
    (mint.max, (X.max(1), X.argmax(1)), (X, 1), {}),
    (mint.min, np.minimum(X, Y), (X, Y), {}),
    (mint.median, np.sort(X, None)[5], (X,), {}),
    (mint.var, X.var(0, ddof=1), (X, 0), {}),
    (mint.std_mean, (X.std(1, keepdims=True), X.mean(1, keepdims=True)), (X, 1), {"correction": 0, "keepdim": True}),
    (mint.norm, np.abs(X).sum(), (X, 1), {}),
    (mint.linalg.norm, np.abs(X).sum(0).max(), (X, 1), {}),
    (mint.count_nonzero, np.int64(6), (TIES,), {}),
    (mint.cumsum, INTS.cumsum(dtype=np.int64), (INTS, 0), {}),
    (mint.trace, np.int64(3), (TIES,), {}),
    (mint.argsort, X.argsort(0), (X,), {"dim": 0}),
    (mint.topk, (X.max(1)[:, None], X.argmax(1)[:, None]), (X, 1), {}),
    (mint.flatten, CUBE.ravel(), (CUBE,), {}),
    (mint.squeeze, X[:, None], (X[None, :, None], (0, 1)), {}),
    (mint.transpose, CUBE.swapaxes(0, 2), (CUBE,), {"dim0": 0, "dim1": 2}),
    (mint.flip, X[::-1], (X,), {"dims": (0,)}),
    (mint.gather, np.take_along_axis(X, COLUMNS, 1), (X, 1, COLUMNS), {}),
    (mint.scatter_add, updated(X, (np.arange(3)[:, None], COLUMNS), Y[:, :2], np.add), (X, 1, COLUMNS, Y), {}),
    (mint.index_add, updated(X, ROWS, -Y, np.add), (X, 0, ROWS, Y), {"alpha": -1}),
    (mint.where, np.nonzero(TIES), (TIES,), {}),
    (mint.select, X[:, 1], (X, 1, 1), {}),
    (mint.diag, X.diagonal(1), (X,), {"diagonal": 1}),
    (mint.bincount, np.bincount(ROWS), (ROWS,), {}),
    (mint.unique, np.unique(INTS, return_counts=True), (INTS,), {"return_counts": True}),
    (mint.meshgrid, np.meshgrid(ROW, X[:, 0], indexing="ij"), (ROW, X[:, 0]), {}),
    (mint.zeros, np.zeros((2, 1), np.float32), (), {"size": (2, 1)}),
    (F.leaky_relu, np.maximum(X, 0.01 * X), (X,), {}),
    (F.log_softmax, log_softmax(CUBE, 0), (CUBE,), {}),
    (F.softmax, np.exp(log_softmax(IMAGE, 1)), (IMAGE,), {}),
    (F.threshold, np.where(X > 0.5, X, 9), (X,), {"threshold": 0.5, "value": 9}),
    (F.one_hot, np.eye(4, dtype=np.int64)[LABELS], (LABELS,), {}),
    (F.normalize, X / np.abs(X).sum(1, keepdims=True), (X, 1), {}),
    (F.batch_norm, standardized(X, 0, 1e-5), (X, None, None), {"training": True}),
    (F.conv1d, correlated(CUBE[:1], CUBE[..., :3], [(1, 1)])[0], (CUBE[0], CUBE[..., :3]), {"padding": "same"}),
    (F.avg_pool2d, windows(IMAGE, (2, 2)).mean((4, 5))[..., ::2, ::2], (IMAGE, 2), {}),
    (F.max_pool1d, CUBE.reshape(2, 3, 2, 2).max(3), (CUBE, 2), {}),
    (F.smooth_l1_loss, np.where(GAP < 1, GAP**2 / 2, GAP - 0.5).mean(), (X, Y), {}),
    (F.binary_cross_entropy_with_logits, (np.logaddexp(0, X) - UNIT * X).sum(), (X, UNIT, None, "sum"), {}),
    (F.kl_div, (PROBABILITIES * (np.log(PROBABILITIES) - X)).sum() / 3, (X, PROBABILITIES, "batchmean"), {}),
    (F.kl_div, np.exp(Y) * (Y - X), (X, Y, "none", True), {}),
    (mint.nn.Softmax(dim=0), np.exp(log_softmax(X, 0)), (X,), {}),
    (mint.nn.Dropout(0.9), X, (X,), {}),
    (mint.nn.L1Loss("sum"), GAP.sum(), (X, Y), {}),
    (mint.nn.ZeroPad2d(1), np.pad(X, 1), (X,), {}),
    (mint.nn.ReflectionPad1d((2, 1)), np.pad(X, ((0, 0), (2, 1)), "reflect"), (X,), {}),
    (mint.nn.MaxPool2d(2, 1), windows(IMAGE, (2, 2)).max((4, 5)), (IMAGE,), {}),
    (mint.nn.UpsamplingNearest2d(scale_factor=2.0), IMAGE.repeat(2, 2).repeat(2, 3), (IMAGE,), {}),
    (mint.nn.LayerNorm(4), standardized(X, 1, 1e-5), (X,), {}),
    (mint.nn.GroupNorm(1, 4, affine=False), standardized(X, 1, 1e-5), (X,), {}),
    (mint.nn.PReLU(), np.maximum(X, 0.25 * X), (X,), {}),
]


def tensors(args):
    return map_tree(lambda x: Tensor(x) if isinstance(x, np.ndarray) else x, args)


@pytest.mark.parametrize(("function", "expected", "args", "kwargs"), ROWS_OF_TABLE)
def test_what_differs_from_ops(function, expected, args, kwargs):
    assert_matches(function(*tensors(args), **kwargs), expected, str(function))


def test_what_is_the_same_as_in_ops_takes_its_keywords_from_pytorch():
    shared = [
        case for case in CORE if getattr(getattr(mint, case.name, None), "__wrapped__", 0) is getattr(ops, case.name, 1)
    ]
    assert len(shared) > 80
    for case in shared:
        function = getattr(mint, case.name)
        given = inspect.signature(function).bind(*case.tensors(), **case.kwargs).arguments
        assert not {"axis", "keepdims", "keep_dims"} & set(given)
        assert_matches(function(**given), case.expected, case.name)


def test_an_activation_writes_in_place_only_if_asked():
    x = Tensor([-1.0, 2.0])
    assert (F.relu(x).tolist(), x.tolist()) == ([0, 2], [-1, 2])
    assert F.hardtanh(x, 0.5, 1, True) is F.threshold_(x, 0.7, 3) is x
    assert x.tolist() == [3, 1]


def test_batch_norm_without_a_momentum_averages_all_batches():
    layer = mint.nn.BatchNorm1d(4, momentum=None).set_train()
    assert_matches(layer(Tensor(X)), standardized(X, 0, 1e-5), "training")
    layer(Tensor(Y))
    mean, variance = (X + Y).mean(0) / 2, (X.var(0, ddof=1) + Y.var(0, ddof=1)) / 2
    assert_matches(layer.set_train(False)(Tensor(X)), (X - mean) / np.sqrt(variance + 1e-5), "inference")


def test_a_convolution_pads_in_its_mode():
    layer = mint.nn.Conv2d(4, 2, (2, 3), padding="same", bias=False, padding_mode="circular")
    wrapped = np.pad(IMAGE, ((0, 0), (0, 0), (0, 1), (1, 1)), "wrap")
    assert_matches(layer(Tensor(IMAGE)), correlated(wrapped, layer.weight.asnumpy()), "circular")


def test_a_transposed_convolution_reaches_the_size_that_it_is_told():
    layer, x = mint.nn.ConvTranspose2d(4, 1, 3, 2, 1), Tensor(IMAGE)
    assert (layer(x).shape, layer(x, output_size=(10, 7)).shape) == ((2, 1, 9, 7), (2, 1, 10, 7))


def test_an_embedding_leaves_its_padding_row_at_zero():
    layer = mint.nn.Embedding(3, 2, padding_idx=1)
    (gradient,) = ms.grad(layer, None, layer.trainable_params())(Tensor([1, 2, 2]))
    assert (layer.weight[1].tolist(), gradient.tolist()) == ([0, 0], [[0, 0], [0, 0], [2, 2]])


def test_a_network_has_pytorchs_parameters_and_compiles_for_either_mode():
    net = nn.SequentialCell(
        mint.nn.ConvTranspose2d(4, 2, 2, bias=False),
        mint.nn.BatchNorm2d(2),
        mint.nn.ReLU(),
        mint.nn.AdaptiveAvgPool2d(1),
        mint.nn.Flatten(),
        mint.nn.Linear(2, 3),
    )
    assert {each.name: each.shape for each in net.get_parameters()} == {
        "0.weight": (4, 2, 2, 2),
        **{f"1.{name}": (2,) for name in ("weight", "bias", "running_mean", "running_var")},
        "1.num_batches_tracked": (),
        "5.weight": (3, 2),
        "5.bias": (3,),
    }
    compiled, x = ms.jit(lambda x: net(x)), Tensor(IMAGE)
    for is_training in (True, False):
        net.set_train(is_training)
        assert_matches(compiled(x), net(x), "network")
    assert int(net[1].num_batches_tracked) == 2


def test_random_numbers_follow_their_generator():
    def draws(generator):
        weights = Tensor([0.0, 1.0, 1.0])
        return [
            mint.rand(2, generator=generator).tolist(),
            mint.normal(5.0, 0.1, (2,), generator).round().tolist(),
            mint.randint(3, (50,), generator=generator).unique().tolist(),
            mint.randint(low=2, high=4, size=(50,), generator=generator).unique().tolist(),
            mint.randperm(3, generator=generator).sort()[0].tolist(),
            mint.multinomial(weights, 2, generator=generator).sort()[0].tolist(),
            mint.bernoulli(weights, generator=generator).tolist(),
        ]

    first = draws(ms.Generator().manual_seed(4))
    assert first == draws(ms.Generator().manual_seed(4))
    assert first[1:] == [[5, 5], [0, 1, 2], [2, 3], [0, 1, 2], [1, 2], [0, 1, 1]]
