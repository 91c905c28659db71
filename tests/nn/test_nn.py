"""Cells, layers, initializers and optimizers, against NumPy."""

import copy
import math

import numpy as np
import pytest
from support.layer_checks import assert_close

import mscc as ms
from mscc import Parameter, Tensor, nn, ops
from mscc.common.initializer import HeNormal, Orthogonal, TruncatedNormal, initializer
from mscc.tensors.trace import epoch

rng = np.random.default_rng(0)
X = rng.standard_normal((5, 3)).astype(np.float32)
IMAGE = rng.standard_normal((2, 3, 5, 4)).astype(np.float32)


class Net(nn.Cell):
    def __init__(self):
        self.body = nn.SequentialCell(nn.ReLU(), nn.Dense(3, 2))
        super().__init__()
        self.gain = Parameter(Tensor(2.0), name="given")
        self.same = self.body[1]

    def construct(self, x):
        return self.body(x) * self.gain


def test_parameters_are_listed_once_with_the_cells_own_first():
    assert list(Net().state_dict()) == ["gain", "body.1.weight", "body.1.bias"]


def test_a_given_name_survives_only_in_the_top_cell():
    net = Net()
    assert net.gain.name == "given"
    assert list(nn.CellList([net]).parameters_dict()) == ["0.gain", "0.body.1.weight", "0.body.1.bias"]


def test_assigning_a_tensor_writes_to_the_parameter():
    net = Net()
    gain = net.gain
    net.gain = Tensor(5.0)
    net.gain += 1
    assert net.gain is gain
    assert float(gain) == 6
    with pytest.raises(TypeError, match="is a Parameter"):
        net.gain = "text"


@pytest.mark.parametrize(
    "change",
    [
        lambda net: net.body.append(nn.Tanh()),
        lambda net: net.body.insert(0, nn.Tanh()),
        lambda net: net.body.__setitem__(0, nn.Tanh()),
        lambda net: net.body.__delitem__(0),
        lambda net: net.set_train(),
        lambda net: delattr(net, "gain"),
    ],
)
def test_every_change_moves_the_epoch_and_a_call_does_not(change):
    net = Net()
    before = epoch.count
    net(Tensor(X))
    assert epoch.count == before
    change(net)
    assert epoch.count > before


def test_containers_index_slice_and_renumber():
    shared = nn.ReLU()
    cells = nn.CellList([shared, nn.Dense(1, 1), shared])
    assert (len(cells), len(cells.cells()), len(cells[1:])) == (3, 2, 2)
    del cells[0]
    assert list(cells.parameters_dict()) == ["0.weight", "0.bias"]
    assert list(nn.CellDict({"head": nn.Dense(1, 1, has_bias=False)}).state_dict()) == ["head.weight"]


def test_a_deep_copy_has_its_own_parameters_and_can_load_others():
    net = Net()
    clone = copy.deepcopy(net)
    clone.gain.set_data(7)
    assert float(net.gain) == 2
    net.load_state_dict(clone.state_dict())
    assert float(net.gain) == 7


def test_dense_layer_norm_and_embedding():
    dense, embedding = nn.Dense(3, 4, activation="tanh"), nn.Embedding(4, 2, padding_idx=0)
    assert np.abs(dense.weight.asnumpy()).max() <= 1 / math.sqrt(3)
    assert_close(dense(Tensor(X)), np.tanh(X @ dense.weight.asnumpy().T + dense.bias.asnumpy()))
    assert dense.to_float(ms.float16)(Tensor(X)).dtype is ms.float16
    assert_close(nn.LayerNorm((3,), beta_init=1)(Tensor(X)), (X - X.mean(1)[:, None]) / X.std(1)[:, None] + 1)
    assert_close(embedding(Tensor([3, 0])), np.array([embedding.embedding_table.asnumpy()[3], [0, 0]]))


@pytest.mark.parametrize(
    ("cell", "function"),
    [
        (nn.GELU(), ops.GeLU()),
        (nn.GELU(False), ops.gelu),
        (nn.PReLU(), lambda x: ops.leaky_relu(x, 0.25)),
        (nn.Softmax(1), lambda x: ops.softmax(x, 1)),
        (nn.Flatten(), lambda x: x.reshape(2, -1)),
        (nn.Dropout(p=0.5), ops.identity),
        (nn.MaxPool2d(2, 2), lambda x: x[:, :, :4].reshape(2, 3, 2, 2, 2, 2).max((3, 5))),
        (nn.AvgPool2d((5, 4)), lambda x: x.mean((2, 3), True)),
        (nn.Conv2d(3, 1, 1, weight_init="ones"), lambda x: x.sum(1, keepdims=True)),
        *(
            (nn.get_activation(name), getattr(ops, name))
            for name in "relu relu6 tanh sigmoid elu selu silu mish".split()
        ),
    ],
)
def test_a_layer_computes_its_function(cell, function):
    assert_close(cell(Tensor(IMAGE)), function(Tensor(IMAGE)))


def test_conv1d_keeps_a_weight_of_rank_4_and_pads_after():
    conv = nn.Conv1d(1, 1, 2, weight_init="ones")
    assert conv.weight.shape == (1, 1, 1, 2)
    assert conv(Tensor([[[1.0, 2.0, 3.0]]])).tolist() == [[[3, 5, 3]]]


def test_batch_norm_tracks_the_batch_in_training_and_uses_its_averages_otherwise():
    norm = nn.BatchNorm1d(3).set_train()
    assert_close(norm(Tensor(X)), (X - X.mean(0)) / np.sqrt(X.var(0) + 1e-5))
    mean, variance = 0.1 * X.mean(0), 0.9 + 0.1 * X.var(0, ddof=1)
    assert_close(norm.set_train(False)(Tensor(X)), (X - mean) / np.sqrt(variance + 1e-5))
    assert list(norm.parameters_dict()) == ["mean", "variance", "gamma", "beta"]


def test_losses():
    labels = np.int32([0, 2, 1, 1, 0])
    surprise = np.log(np.exp(X).sum(1)) - X[np.arange(5), labels]
    assert_close(nn.MSELoss()(Tensor(X), Tensor(2 * X)), (X**2).mean())
    assert_close(nn.L1Loss("sum")(Tensor(X), Tensor(2 * X)), np.abs(X).sum())
    assert_close(nn.CrossEntropyLoss()(Tensor(X), Tensor(labels)), surprise.mean())
    assert_close(nn.SoftmaxCrossEntropyWithLogits(True, "mean")(Tensor(X), Tensor(labels)), surprise.mean())
    assert_close(nn.SoftmaxCrossEntropyWithLogits()(Tensor(X), ops.one_hot(Tensor(labels), 3)), surprise)


@pytest.mark.parametrize(
    ("init", "deviation"),
    [
        ("normal", 0.01),
        ("xavier_uniform", 0.1),
        (HeNormal(), (2 / 150) ** 0.5),
        (TruncatedNormal(1), 0.88),
        (Orthogonal(), 150**-0.5),
    ],
)
def test_initializers_have_their_deviation_and_follow_the_seed(init, deviation):
    ms.set_seed(1)
    weight = initializer(init, (50, 150)).asnumpy()
    ms.set_seed(1)
    assert (initializer(init, (50, 150)).asnumpy() == weight).all()
    assert weight.std() == pytest.approx(deviation, rel=0.05)


def sgd(w, g, s, t):
    g = g + 0.1 * w
    s["a"] = g if t == 1 else 0.9 * s["a"] + 0.75 * g
    return s["a"]


def nesterov(w, g, s, t):
    s["a"] = 0.9 * s.get("a", 0) + g
    return g + 0.9 * s["a"]


def moments(g, s):
    s["m"], s["v"] = 0.9 * s.get("m", 0) + 0.1 * g, 0.999 * s.get("v", 0) + 0.001 * g * g
    return s["m"] / (np.sqrt(s["v"]) + 0.01)


def rms_prop(w, g, s, t):
    s["v"] = 0.9 * s.get("v", 1) + 0.1 * g * g
    return g / np.sqrt(s["v"] + 1e-10)


@pytest.mark.parametrize(
    ("make", "direction"),
    [
        (lambda ws: nn.SGD(ws, 0.1), lambda w, g, s, t: g),
        (lambda ws: nn.SGD(ws, [0.1, 0.2]), lambda w, g, s, t: min(t, 2) * g),
        (lambda ws: nn.SGD([{"params": ws, "lr": 0.1, "weight_decay": 0.5}], 9.0), lambda w, g, s, t: g + 0.5 * w),
        (lambda ws: nn.SGD(ws, 0.1, 0.9, 0.25, 0.1), sgd),
        (lambda ws: nn.Momentum(ws, 0.1, 0.9, use_nesterov=True), nesterov),
        (
            lambda ws: nn.Adam(ws, 0.1, eps=0.01),
            lambda w, g, s, t: moments(g, s) * math.sqrt(1 - 0.999**t) / (1 - 0.9**t),
        ),
        (
            lambda ws: nn.AdamWeightDecay(ws, 0.1, eps=0.01, weight_decay=0.5),
            lambda w, g, s, t: moments(g, s) + 0.5 * w,
        ),
        (nn.RMSProp, rms_prop),
    ],
)
def test_optimizers_follow_their_formulas(make, direction):
    weight, expected, state = Parameter(Tensor(X[0]), name="w"), X[0].astype(np.float64), {}
    optimizer = make([weight])
    for step, gradient in enumerate(X[1:], 1):
        optimizer((Tensor(gradient),))
        expected = expected - 0.1 * direction(expected, gradient, state, step)
    assert_close(weight, expected)
    assert optimizer.global_step.tolist() == [4]


def test_an_optimizer_names_its_state_and_checks_its_gradients():
    optimizer = nn.Adam([Parameter(Tensor(X), name="w")])
    names = ["global_step", "learning_rate", "w", "beta1_power", "beta2_power", "moment1.w", "moment2.w"]
    assert list(optimizer.parameters_dict()) == names
    with pytest.raises(ValueError, match="its gradient has"):
        optimizer((Tensor(X[0]),))


def test_train_one_step_fits_a_line():
    net = nn.Dense(3, 1)
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.Momentum(net.trainable_params(), 0.1, 0.8))
    losses = [float(step(Tensor(X), Tensor(X[:, :1] + 1))) for _ in range(100)]
    assert losses[-1] < 1e-3


@pytest.mark.parametrize("make", [nn.Adam, lambda weights: nn.SGD(weights, [0.1, 0.05], 0.9, weight_decay=0.1)])
def test_compiled_training_follows_eager_training_through_a_change_of_mode(make):
    def losses(wrap):
        ms.set_seed(2)
        front = [nn.Conv2d(3, 2, 3), nn.BatchNorm2d(2), nn.GELU(), nn.MaxPool2d(2, 2), nn.Flatten()]
        net = nn.SequentialCell(*front, nn.Dropout(p=0.25), nn.LayerNorm((8,)), nn.Dense(8, 3))
        trainer = nn.TrainOneStepCell(nn.WithLossCell(net, nn.CrossEntropyLoss()), make(net.trainable_params()))
        step, results = wrap(trainer), []
        for is_training in (True, True, True, False):
            net.set_train(is_training)
            results.append(float(step(Tensor(IMAGE), Tensor([2, 0]))))
        return results

    assert_close(losses(ms.jit), losses(lambda step: step))
