"""The names, buffers and hooks of Cells, and mixed precision."""

import copy

import numpy as np
import pytest
from support.layer_checks import assert_close, normal, staged

import mscc as ms
from mscc import Parameter, Tensor, amp, nn

X = Tensor(normal(5, 2))


def dense():
    return nn.Dense(2, 2, has_bias=False)


def names(cell):
    return [parameter.name for parameter in cell.get_parameters()]


def test_a_container_that_changes_keeps_the_prefix_that_it_was_given():
    net = nn.Cell()
    net.layers, net.heads = nn.CellList([dense()]), nn.CellDict({"a": dense()})
    net.layers.append(dense()).insert(0, nn.ReLU())
    net.heads["b"] = dense()
    assert names(net) == ["layers.1.weight", "layers.2.weight", "heads.a.weight", "heads.b.weight"]
    net.heads.clear()
    assert len(net.heads) == 0


def test_lists_that_are_filled_late_have_no_prefix_until_names_collide():
    net = nn.Cell()
    net.first, net.second = nn.CellList(), nn.CellList()
    net.first.append(dense())
    assert names(net) == ["0.weight"]
    net.second.append(dense())
    with pytest.raises(ValueError, match=r"named 0\.weight"):
        net.check_names()
    assert names(net) == ["first.0.weight", "second.0.weight"]


def test_nested_lists_that_are_filled_late_get_the_names_that_mindspores_checkpoints_hold():
    stages = nn.CellList()
    for _ in range(2):
        stages += [nn.CellDict({"blocks": nn.CellList([dense()])})]
    assert names(stages) == ["0.blocks.0.weight", "0.blocks.1.blocks.0.weight"]


def test_a_sequence_keeps_its_keys_when_it_is_sliced_and_its_named_keys_when_it_shrinks():
    net = nn.Cell()
    net.tail = nn.SequentialCell(dense(), dense())[1:].append(dense())
    net.named = nn.SequentialCell({"first": dense(), "second": dense()})
    del net.named[0]
    assert names(net) == ["tail.1.weight", "tail.2.weight", "named.second.weight"]


def test_only_a_parameter_tuple_owns_its_parameters_and_an_inserted_child_keeps_its_names():
    net = nn.Cell()
    net.seen, net.owned = [Parameter(1.0, "seen")], ms.ParameterTuple([Parameter(1.0, "owned")])
    net.insert_child_to_cell("child", dense())
    assert names(net) == ["owned", "weight"]
    assert net.get_sub_cell("child") is net.child
    with pytest.raises(KeyError, match="already names"):
        net.insert_child_to_cell("owned", dense())


def test_a_layer_is_replaced_through_the_table_of_children():
    net, x = nn.SequentialCell(dense(), nn.ReLU()), Tensor([[-1.0]])
    twin, sign = copy.deepcopy(net), nn.Hardtanh(-7.0, -6.0)
    twin._cells["1"] = sign
    twin.cell_list = list(twin.cells())
    assert twin[1] is getattr(twin, "1") is sign
    assert isinstance(net[1], nn.ReLU)
    assert names(twin) == names(net)
    del twin._cells["0"]
    assert twin(x).item() == -6
    net.cell_list = [sign, nn.ReLU()]
    assert net(x).item() == 0
    net._cells.update({"0": nn.Tanh(), "2": sign})
    assert net._cells.pop("2") is sign and isinstance(getattr(net, "0"), nn.Tanh) and not hasattr(net, "2")
    net._cells.clear()
    assert not len(net) and not hasattr(net, "0")


def test_buffers_are_state_but_no_parameters():
    net = nn.SequentialCell(dense())
    net[0].register_buffer("mask", Tensor([1.0]))
    net[0].register_buffer("scratch", Tensor([2.0]), persistent=False)
    assert (names(net), list(net.state_dict(prefix="n."))) == (["0.weight"], ["n.0.weight", "n.0.mask"])
    assert [name for name, _ in net.named_buffers()] == ["0.mask", "0.scratch"]
    with pytest.raises(ValueError, match=r"`0\.weight` has shape"):
        net.load_state_dict({"0.mask": Tensor([5.0]), "0.weight": X})
    assert net.get_buffer("0.mask").tolist() == [1]
    net.load_state_dict({"0.mask": Tensor([5.0])}, strict=False)
    assert net.get_buffer("0.mask").tolist() == [5]


class Scale(nn.Cell):
    def construct(self, x, by=1):
        return x * by


@pytest.mark.parametrize("wrap", [lambda function: function, staged])
def test_hooks_see_keywords_run_in_their_order_and_can_be_removed(wrap):
    net = Scale()
    run = wrap(lambda x: ms.value_and_grad(lambda x: net(x, by=2))(x))
    net.register_forward_pre_hook(lambda cell, args, kwargs: (args, {"by": kwargs["by"] + 1}), with_kwargs=True)
    last = net.register_forward_hook(lambda cell, args, output: output * 10)
    net.register_forward_hook(lambda cell, args, kwargs, output: output + kwargs["by"], prepend=True, with_kwargs=True)
    assert_close(run(Tensor(1.0)), (60, 30))
    last.remove()
    net.register_backward_hook(lambda cell, inputs, outputs: (inputs[0] - outputs[0],))
    assert_close(run(Tensor(1.0)), (6, 2))


def test_inputs_can_be_declared_by_name():
    net, rows = Scale(), Tensor(shape=[None], dtype=ms.float32)
    net.set_inputs(by=rows)
    assert net.get_inputs()[0] is None
    assert_close(staged(net)(Tensor(2.0), Tensor([1.0, 2.0])), np.float32([2, 4]))
    with pytest.raises(ValueError, match="no argument z"):
        net.set_inputs(z=rows)


@pytest.mark.parametrize(
    ("level", "halves"), [("O0", [0, 0, 0]), ("O1", [1, 0, 0]), ("O2", [1, 0, 1]), ("O3", [1, 1, 1])]
)
def test_mixed_precision_lowers_the_cells_of_its_level(level, halves):
    net, seen = nn.SequentialCell(nn.Dense(2, 3), nn.BatchNorm1d(3), nn.Tanh()), []
    expected = net(X)
    for cell in net:
        cell.register_forward_hook(lambda cell, args, output: seen.append(output.dtype is ms.float16))

    result = amp.auto_mixed_precision(net, level)(X)

    assert seen == halves
    assert {result.dtype, *(weight.dtype for weight in net.get_parameters())} == {ms.float32}
    assert_close(result, expected, tolerance=5e-2)
