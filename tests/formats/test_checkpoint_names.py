"""An entry of a checkpoint reaches the weight that it was saved from, and no other."""

import inspect

import numpy as np
import pytest

import mscc as ms
from mscc import nn
from mscc.experimental import optim

pytestmark = pytest.mark.filterwarnings("ignore:the checkpoint leaves unfilled")
HEAD = ["head.weight", "head.bias"]
NEEDED = {"learning_rate": 0.1, "lr": 0.1, "momentum": 0.9}
EXTRA_STATE = {"use_amsgrad": True, "centered": True}
OPTIMIZERS = [
    kind
    for module, base in ((nn, nn.Optimizer), (optim, optim.Optimizer))
    for name in dir(module)
    if isinstance(kind := getattr(module, name), type) and issubclass(kind, base) and kind not in (base, nn.LARS)
]


class Net(nn.Cell):
    def __init__(self, value):
        super().__init__()
        self.body, self.head = nn.Dense(2, 2, value, value), nn.Dense(2, 2, value, value)


class WithBuffers(Net):
    """Each of its three Cells has a buffer of one name."""

    def __init__(self, value):
        super().__init__(value)
        for number, cell in enumerate((self, self.body, self.head)):
            cell.register_buffer("seen", ms.Tensor([value + number]))

    def seen_by_each(self):
        return [cell.seen.item() for cell in (self, self.body, self.head)]


class Custom(nn.Optimizer):
    def __init__(self, params):
        super().__init__(0.1, params)
        self.velocity = self.parameters.clone("velocity", "zeros")


class Holder(nn.Cell):
    def __init__(self, **cells):
        super().__init__()
        for name, cell in cells.items():
            setattr(self, name, cell)


def values_of(cell):
    return {float(number) for parameter in cell.get_parameters() for number in parameter.asnumpy().flat}


def without_head(name):
    return not name.startswith("head")


@pytest.mark.parametrize("kind", OPTIMIZERS, ids=lambda kind: f"{kind.__module__}.{kind.__name__}")
def test_no_optimizers_state_fills_a_weight_even_in_a_file_without_weights(kind, tmp_path):
    parameters = inspect.signature(kind).parameters
    options = {name: value for name, value in EXTRA_STATE.items() if name in parameters}
    options |= {
        name: NEEDED[name] for name, each in parameters.items() if name in NEEDED and each.default is each.empty
    }
    optimizer = kind(Net(5.0).trainable_params(), **options)
    ms.save_checkpoint(optimizer, tmp_path / "state", choice_func=lambda name: not name.startswith(("body", "head")))
    for fresh in (Net(1.0), nn.Dense(2, 2, 1.0, 1.0)):
        ms.load_checkpoint(tmp_path / "state.ckpt", fresh)
        assert values_of(fresh) == {1}


@pytest.mark.parametrize("trained", [lambda net: net, lambda net: net.head], ids=["all", "head"])
@pytest.mark.parametrize(
    "load",
    [
        lambda path: ms.load_checkpoint(path, filter_prefix="head"),
        lambda path: ms.load_checkpoint(path, choice_func=without_head),
        lambda path: {name: value for name, value in ms.load_checkpoint(path).items() if without_head(name)},
    ],
)
def test_a_head_that_is_left_out_stays_unfilled_beside_a_custom_optimizer(trained, load, tmp_path):
    net, fresh = Net(5.0), Net(1.0)
    ms.save_checkpoint(nn.TrainOneStepCell(net, Custom(trained(net).trainable_params())), tmp_path / "all")
    assert ms.load_param_into_net(fresh, load(tmp_path / "all.ckpt"))[0] == HEAD
    assert (values_of(fresh.body), values_of(fresh.head)) == ({5}, {1})


def test_a_head_that_was_never_saved_stays_unfilled(tmp_path):
    ms.save_checkpoint(Custom(Net(5.0).trainable_params()), tmp_path / "all", choice_func=without_head)
    assert ms.load_param_into_net(Net(1.0), ms.load_checkpoint(tmp_path / "all.ckpt"))[0] == HEAD


def test_another_layer_does_not_stand_in_for_one_that_was_left_out(tmp_path):
    net, fresh = Net(5.0), Net(1.0)
    net.auxiliary = Holder(head=nn.Dense(2, 2, 9.0, 9.0))
    ms.save_checkpoint(Holder(network=net), tmp_path / "all")
    ms.load_checkpoint(tmp_path / "all.ckpt", fresh, filter_prefix="network.head")
    assert (values_of(fresh.body), values_of(fresh.head)) == ({5}, {1})


def test_a_second_set_of_weights_loads_when_it_is_chosen(tmp_path):
    net, fresh = Net(5.0), Net(1.0)
    net.average = Net(3.0)
    ms.save_checkpoint(net, tmp_path / "all")
    ms.load_checkpoint(tmp_path / "all.ckpt", fresh, specify_prefix="average")
    assert values_of(fresh) == {3}
    ms.save_checkpoint(Holder(teacher=Net(7.0), student=Net(8.0)), tmp_path / "both")
    ms.load_checkpoint(tmp_path / "both.ckpt", fresh, specify_prefix="student")
    assert values_of(fresh) == {8}


def test_a_layer_may_be_named_like_an_optimizers_state(tmp_path):
    net, fresh = Holder(linear=nn.Dense(2, 2, 5.0, 5.0)), nn.Dense(2, 2)
    ms.save_checkpoint(nn.Momentum(net.trainable_params(), 0.1, 0.9), tmp_path / "all")
    ms.load_checkpoint(tmp_path / "all.ckpt", fresh)
    np.testing.assert_array_equal(fresh.weight, np.full((2, 2), 5))


@pytest.mark.parametrize("is_part_saved", [False, True])
def test_the_buffers_of_a_part_keep_their_place_in_the_whole(is_part_saved, tmp_path):
    trained, fresh = WithBuffers(10), WithBuffers(0)
    ms.save_checkpoint(trained.head if is_part_saved else trained, tmp_path / "a.ckpt")
    ms.load_checkpoint(tmp_path / "a.ckpt", fresh if is_part_saved else fresh.head)
    assert fresh.seen_by_each() == [0, 1, 12]


def test_a_buffer_comes_through_the_prefix_of_its_parameters(tmp_path):
    ms.save_checkpoint(WithBuffers(10).head, tmp_path / "a.ckpt", append_dict={"seen": ms.Tensor([99])})
    layer = nn.Dense(2, 2)
    layer.register_buffer("seen", ms.Tensor([0]))
    ms.load_checkpoint(tmp_path / "a.ckpt", layer)
    assert layer.seen.item() == 12


@pytest.mark.parametrize("shape", [(2,), (5, 2)])
def test_a_layer_that_the_network_lacks_does_not_fill_a_buffer(shape):
    net = Net(0)
    net.register_buffer("weight", ms.Tensor([1.0, 3.0]))
    values = {**Net(1).parameters_dict(), "auxiliary.weight": ms.ops.zeros(shape)}
    assert ms.load_param_into_net(net, values) == ([], ["auxiliary.weight"])
    assert net.weight.tolist() == [1, 3]


def test_a_name_of_the_outer_network_does_not_hide_the_layers_of_a_part():
    values = {f"backbone.{name}": value for name, value in Net(1).parameters_dict().items()}
    missing, unused = ms.load_param_into_net(Net(0), {**values, "weight": ms.Tensor(2.0)})
    assert (missing, unused) == ([], ["weight"])


@pytest.mark.parametrize("name", ["eta", "ax"])
def test_a_layer_may_have_a_name_that_an_optimizer_uses(name):
    values = {f"{name}.{key}": value for key, value in Net(1).parameters_dict().items()}
    assert ms.load_param_into_net(Net(0), values) == ([], [])
