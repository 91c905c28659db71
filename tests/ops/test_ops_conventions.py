"""Where mathematics leaves a choice, mscc makes MindSpore's. The expected values are what MindSpore 2.10 gave."""

import copy
import math
import subprocess
import sys

import numpy as np
import pytest

import mscc as ms
import mscc.numpy as mnp
from mscc import Tensor, mint, nn, ops
from mscc.common.initializer import TruncatedNormal, initializer
from mscc.functional.subprograms import Interpreted

eagerly_and_staged = pytest.mark.parametrize("run", [lambda f: f, Interpreted], ids=["eager", "staged"])

KINKS = {
    "relu6": (ops.relu6, [0, 6], [0, 1]),
    "leaky_relu": (ops.leaky_relu, [0, 1, -1], [0.6, 1, 0.2]),
    "steep leaky_relu": (nn.LeakyReLU(2.0), [0, 1, -1], [1.5, 1, 2]),
    "prelu": (lambda x: ops.prelu(x[None], Tensor([0.25])), [0, -1], [0.25, 0.25]),
    "hardtanh": (ops.hardtanh, [-1, 1, 0], [0.5, 0.5, 1]),
    "hardsigmoid": (ops.hardsigmoid, [-3, 3, 0], [0, 0, 1 / 6]),
    "hardswish": (ops.hardswish, [-3, 3, 0], [-0.5, 1.5, 0.5]),
    "selu": (ops.selu, [0], [1.0507]),
    "clamp": (lambda x: ops.clamp(x, 0, 1), [0, 1], [1, 1]),
    "clip_by_value": (lambda x: ops.clip_by_value(x, 0, 1), [0, 1, 2], [0.5, 0.5, 0]),
    "numpy.clip": (lambda x: mnp.clip(x, 0, 1), [0, 1], [0.5, 0.5]),
    "hinge_embedding_loss": (lambda x: ops.hinge_embedding_loss(x, Tensor([-1.0])), [1], [-0.5]),
    "margin_ranking_loss": (lambda x: ops.margin_ranking_loss(x, Tensor([0.0]), Tensor([1.0])), [0], [-1]),
    "cosine_embedding_loss": (
        lambda x: ops.cosine_embedding_loss(x[None], Tensor([[0.0, 1]]), Tensor([-1.0])),
        [1, 0],
        [0, 0.5],
    ),
}


@pytest.mark.parametrize("name", KINKS)
def test_the_slope_at_a_kink(name):
    function, points, slopes = KINKS[name]
    np.testing.assert_allclose(ms.grad(function)(Tensor(points, ms.float32)), slopes, rtol=1e-5)


@pytest.mark.parametrize("run", [lambda f: f, ms.jit], ids=["eager", "compiled"])
def test_a_saturated_prediction_has_a_gradient_if_it_is_wrong(run):
    chances, labels = Tensor([0, 1, 0, 1, 1e-20, 1e-12, 0.2]), Tensor([1, 0, 0, 1, 0.3, 1, 0.3])
    losses, slopes = run(ms.value_and_grad(nn.BCELoss(reduction="none")))(chances, labels)
    np.testing.assert_allclose(losses, [27.63102, 27.63102, 0, 0, 8.28931, 26.93787, 0.639032], rtol=1e-5)
    np.testing.assert_allclose(slopes, [-1e12, 1e12, 0, 0, -3e11, -1e12, -0.625], rtol=1e-5)


def test_the_cross_entropy_keeps_its_curvature():
    curvature = ms.grad(ms.grad(lambda x: ops.binary_cross_entropy(x, Tensor(0.25))))(Tensor(0.5))
    assert curvature.item() == pytest.approx(0.25 / 0.5**2 + 0.75 / 0.5**2)


@pytest.mark.parametrize(
    ("sigma", "mean", "a", "b"),
    [(0.02, 0, -2, 2), (0.02, 0, -0.04, 0.04), (1, 5, 3, 7), (100, 0, -2, 2), (1, 0, 8, 9), (2, 0, -math.inf, -1)],
)
def test_the_bounds_of_a_truncated_normal_are_absolute(sigma, mean, a, b):
    ms.set_seed(0)
    values = initializer(TruncatedNormal(sigma, mean, a, b), (100_000,), ms.float64).asnumpy()
    grid = np.linspace(max(a, mean - 12 * sigma), min(b, mean + 12 * sigma), 100_001)
    density = np.exp(-(((grid - mean) / sigma) ** 2) / 2)
    below = np.cumsum(density) / density.sum()
    # The Kolmogorov-Smirnov bound at one in a million.
    assert abs(np.searchsorted(np.sort(values), grid) / values.size - below).max() < 2.7 / math.sqrt(values.size)
    assert a <= values.min() and values.max() <= b


def test_the_output_bias_of_attention_starts_as_a_dense_layers():
    assert 0.045 < abs(nn.MultiheadAttention(400, 4).out_proj.bias.asnumpy()).max() <= 0.05


@eagerly_and_staged
@pytest.mark.parametrize("squeeze", [ops.squeeze, Tensor.squeeze, mint.squeeze, mnp.squeeze])
def test_squeeze_leaves_a_longer_axis(run, squeeze):
    results = run(lambda x: (squeeze(x, 1), squeeze(x, (0, 1))))(ops.ones((1, 4, 1)))
    assert [each.shape for each in results] == [(1, 4, 1), (4, 1)]


@pytest.mark.parametrize("squeeze", [ops.squeeze, mint.squeeze])
def test_an_open_size_never_gives_squeeze_another_rank_than_eagerly(squeeze):
    rows = Tensor(shape=[None, 1, 3], dtype=ms.float32)
    keeps, drops = Interpreted(lambda x: squeeze(x), rows), Interpreted(lambda x: squeeze(x, 0), rows)
    assert (keeps(ops.ones((2, 1, 3))).shape, drops(ops.ones((1, 1, 3))).shape) == ((2, 3), (1, 3))
    with pytest.raises(ValueError, match="keep axis 0, whose size is open, but that size is 1; name the axes"):
        keeps(ops.ones((1, 1, 3)))
    with pytest.raises(ValueError, match="drop axis 0, whose size is open, but that size is 2"):
        drops(ops.ones((2, 1, 3)))


def test_sizes_that_were_seen_to_vary_leave_a_size_of_one_its_meaning():
    f = ms.jit(lambda x: x.squeeze(), dynamic=1)
    shapes = [f(ops.ones((rows, 3))).shape for rows in (2, 4, 5, 5, 1, 5, 0, 1)]
    assert shapes == [(2, 3), (4, 3), (5, 3), (5, 3), (3,), (5, 3), (0, 3), (3,)]


@eagerly_and_staged
def test_take_counts_from_the_end_and_then_clips(run):
    x, at = Tensor([1, 5, 3]), Tensor([1, 7, -1, -2, -9])
    for taken in run(lambda x, at: (x.take(at), x.take(at, 0), mnp.take(x, at)))(x, at):
        assert taken.tolist() == [5, 3, 3, 5, 1]
    with pytest.raises(IndexError):
        run(mint.take)(x, at)


def test_the_dtypes_of_positions():
    x = Tensor([3.0, 1.0])
    assert {each.dtype for each in (ops.argmin(x), x.argmin(0), mnp.argmin(x), ops.cummin(x, 0)[1])} == {ms.int32}
    assert {each.dtype for each in (ops.argmax(x), ops.cummax(x, 0)[1], mint.argmin(x))} == {ms.int64}


def test_clipping_by_value_keeps_integers():
    assert ops.clip_by_value(Tensor([-1, 1, 2]), 0.5, 1.5).tolist() == [0, 1, 1]
    assert ops.hardtanh(Tensor([-3, 2], ms.int32)).dtype is ms.int32


def test_the_class_of_unique_consecutive_has_three_results():
    assert [each.tolist() for each in ops.UniqueConsecutive(True)(Tensor([1, 1, 2]))] == [[1, 2], [0, 0, 1], 0]


@eagerly_and_staged
def test_index_add_writes_to_any_tensor(run):
    x = Tensor([1.0, 2.0])
    run(lambda x: ops.index_add(x, Tensor([0]), Tensor([5.0]), 0))(x)
    assert x.tolist() == [6, 2]


@eagerly_and_staged
@pytest.mark.parametrize(
    "draw", [lambda seed: ops.randperm(40, seed), lambda seed: ops.bernoulli(ops.ones(64), 0.5, seed)]
)
def test_these_seeds_decide_the_result(run, draw):
    assert run(draw)(3).tolist() == draw(3).tolist() == draw(3).tolist() != draw(4).tolist()


@eagerly_and_staged
@pytest.mark.parametrize(
    ("optimizer", "expected"),
    [
        (lambda weights: nn.Adam(weights, 0.1), [0.75119, 0.86806, 1]),
        (lambda weights: nn.LazyAdam(weights, 0.1), [0.81415, 0.92559, 1]),
        (lambda weights: nn.Adam(weights, 0.1, use_lazy=True, weight_decay=0.1), [0.81418, 0.92559, 1]),
        (lambda weights: nn.FTRL(weights, learning_rate=0.1), [0.53414, 0.60314, 1]),
    ],
)
def test_a_sparse_update_spares_the_rows_that_were_not_looked_up(run, optimizer, expected):
    table = nn.EmbeddingLookup(3, 1, "ones")
    step = run(nn.TrainOneStepCell(table, optimizer(table.trainable_params())))
    for row in (0, 1, 0):
        step(Tensor([row]))
    np.testing.assert_allclose(table.embedding_table.asnumpy()[:, 0], expected, atol=2e-5)


def test_the_copy_of_a_sparse_table_is_sparse():
    table = copy.deepcopy(nn.EmbeddingLookup(2, 1, "ones"))
    step = nn.TrainOneStepCell(table, nn.LazyAdam(table.trainable_params(), 0.1))
    step(Tensor([0]))
    step(Tensor([1]))
    np.testing.assert_allclose(table.embedding_table[0].item(), 0.9, atol=2e-5)


def test_the_copy_of_a_generator_gives_each_example_its_own_numbers():
    generator = copy.deepcopy(ms.Generator().manual_seed(1))
    drawn = ms.vmap(lambda x: x + mint.rand(2, generator=generator))(ops.zeros((3, 2)))
    assert len(np.unique(drawn.asnumpy())) == 6


def test_mint_takes_each_synonym_of_a_keyword():
    x = Tensor([[3.0, 1], [0, 4]])
    assert mint.argmin(x, axis=1, keepdims=True).tolist() == [[1], [0]]
    assert mint.cummin(x=x, axis=0)[0].tolist() == [[3, 1], [0, 1]]


def test_a_weight_that_the_call_freezes_has_no_gradient():
    w = ms.Parameter(3.0)

    def freezes(x):
        result = x * w
        w.requires_grad = False
        return result

    assert ms.grad(freezes, None, w)(Tensor(2.0)).item() == 0


def test_the_alias_has_the_version_of_the_api():
    program = """import mscc.compat; mscc.compat.install()
import importlib.metadata, mindspore, mindspore.version
print(mindspore.__version__, mindspore.version.__version__, importlib.metadata.version("mindspore"), mscc.__version__)
"""
    printed = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    assert printed.split() == ["2.10.0"] * 3 + [ms.__version__]


@eagerly_and_staged
def test_an_argument_that_is_no_tensor_has_no_place_among_the_gradients(run):
    def gradients(positions, **options):
        return run(ms.grad(lambda x, y, z: x * y * z, positions, **options))(1, Tensor(2.0), Tensor(3.0))

    assert gradients((0, 1)).item() == 3
    assert [(at, slope.item()) for at, slope in gradients((0, 1, 2), return_ids=True)] == [(1, 3), (2, 2)]
    assert gradients(0, return_ids=True) == ()


@eagerly_and_staged
def test_keyword_arguments_have_gradients_in_the_order_of_the_call(run):
    def product(x, *, a, b, label=""):
        return x * a * b

    def gradients(x, a, b):
        every = ops.GradOperation(get_all=True)(product)(x, b=b, label="", a=a)
        return *every, ops.GradOperation()(product)(a=a, x=x, b=b), ms.grad(product, 2)(x, a=a, b=b)

    assert [each.item() for each in run(gradients)(Tensor(2.0), Tensor(4.0), Tensor(3.0))] == [12, 8, 6, 6, 8]


@eagerly_and_staged
def test_a_tilde_negates_truth_values_whatever_the_dtype(run):
    results = run(lambda x: (~x, ~(x * 0.5), ops.bitwise_not(x)))(Tensor([0, 1, 2]))
    assert [each.tolist() for each in results] == [[True, False, False], [True, False, False], [-1, -2, -3]]
