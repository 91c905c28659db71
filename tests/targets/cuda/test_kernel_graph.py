"""The KernelGraph's API, on both targets."""

import re

import numpy as np
import pytest
from support.cuda_checks import assert_close, normal, tensors

import mscc as ms
from mscc import ops
from mscc.graphs import (
    CompiledGraph,
    Device,
    InvalidGraph,
    Kernel,
    KernelGraph,
    Role,
    TensorType,
    graph_of,
    source_of,
)

MATRIX = TensorType(ms.float32, (6, 9))
X, Y, Z = normal(3, 6, 9)
both_devices = pytest.mark.parametrize("device", Device, ids=lambda device: device.value)


def sum_times(device=Device.CPU):
    graph = KernelGraph(device=device)
    x, y, z = (graph.new_parameter(MATRIX, name) for name in "xyz")
    add = graph.new_kernel("add", x, y)
    multiply = graph.new_kernel("multiply", add, z)
    graph.set_outputs([multiply])
    return graph, add, multiply


def test_a_value_node_keeps_the_inferred_type_but_not_the_choice_of_storage():
    graph = KernelGraph()
    original = graph.new_value(np.float32([7]))
    original.device_dtype, original.format = ms.float16, "tiled"
    copy = graph.new_value(original)
    assert (copy.role, copy.type, copy.data.tolist()) == (Role.CONSTANT, TensorType(ms.float32, (1,)), [7])
    assert (copy.device_dtype, copy.format) == (None, "row_major")

    graph.set_outputs([graph.new_kernel("negative", copy)])
    assert_close(CompiledGraph(graph)(), [np.float32([-7])])
    assert copy.device_dtype is ms.float32
    graph.set_outputs([graph.new_kernel("negative", original)])
    with pytest.raises(InvalidGraph, match="row_major and in its inferred type"):
        source_of(graph)


def test_a_weight_stands_apart_from_the_inputs_and_has_no_device_type_yet():
    source, graph = KernelGraph(), KernelGraph()
    data = graph.new_parameter(source.new_parameter(MATRIX, "data"))
    weight = graph.new_parameter(source.new_parameter(Y, "weight"))
    assert (graph.inputs, list(graph.weights)) == ([data], [weight])
    assert (data.name, data.type, data.device_dtype, data.format, data.data) == (
        *("data", MATRIX),
        *(ms.float32, "row_major", None),
    )
    assert (weight.name, weight.type, weight.device_dtype, weight.format) == ("weight", MATRIX, None, "row_major")
    assert_close(weight.data, Y, tolerance=0)


@both_devices
def test_a_kernel_node_has_its_primitives_name_and_an_inferred_result(device):
    graph = KernelGraph(device=device)
    product = graph.new_kernel("matmul", graph.new_parameter(MATRIX), graph.new_parameter(Y.T))
    total = graph.new_kernel("reduce_sum", product, axes=(1,))
    assert (product.name, product.output.type, product.device) == ("matmul", TensorType(ms.float32, (6, 6)), device)
    graph.set_outputs([total, graph.new_kernel("add", total, graph.new_value(Z[:, 0]))])
    assert_close(CompiledGraph(graph)(X), [(X @ Y.T).sum(1), (X @ Y.T).sum(1) + Z[:, 0]])
    with pytest.raises(TypeError, match="operands of one type"):
        graph.new_kernel("add", product, total)
    with pytest.raises(ValueError, match="`ad` is not"):
        graph.new_kernel("ad", total, total)


@both_devices
def test_the_inputs_can_be_replaced(device):
    graph, _, _ = sum_times(device)
    x, y, z = graph.inputs
    graph.inputs = [z, y, x]
    assert [each.name for each in graph.inputs] == ["z", "y", "x"]
    assert_close(CompiledGraph(graph)(X, Y, Z), [(Z + Y) * X])
    graph.inputs = [x, y]
    with pytest.raises(InvalidGraph, match=r"reads z: float32\[6, 9\], which is not among its inputs"):
        source_of(graph)


def test_the_order_has_a_default_and_can_be_set_but_not_broken():
    graph, add, multiply = sum_times()
    assert [graph.producer(output) for output in graph.outputs] == [multiply]
    assert [step.name for step in graph.execution_order if isinstance(step, Kernel)] == ["add", "multiply"]
    hand_over = graph.execution_order[-1]
    for order, problem in [
        ([add], "leaves out `copy`, which gives a result"),
        ([multiply, hand_over], r"leaves out `kernel\[add\]`, whose result `kernel\[multiply\]` needs"),
        ([multiply, add, hand_over], r"runs `kernel\[multiply\]` before `kernel\[add\]`"),
        ([add, add, multiply, hand_over], "twice"),
        ([sum_times()[1], multiply, hand_over], "belongs to another graph"),
    ]:
        graph.execution_order = order
        assert graph.execution_order == order
        with pytest.raises(InvalidGraph, match=problem):
            source_of(graph)
    graph.set_default_order()
    assert_close(CompiledGraph(graph)(X, Y, Z), [(X + Y) * Z])


def test_a_graph_has_an_id():
    graph = KernelGraph()
    graph.graph_id = 1
    assert (graph.graph_id, KernelGraph().graph_id, KernelGraph(graph_id=5).graph_id) == (1, 0, 5)


@both_devices
def test_another_order_gives_other_code_and_the_same_values(device):
    graph = graph_of(lambda x, y: (ops.tanh(x), ops.exp(y).sum(axis=1)), *tensors(X, Y), device=device)
    first, second, *hand_overs = graph.execution_order
    before = source_of(graph)
    graph.execution_order = [second, first, *hand_overs]
    after = source_of(graph)
    assert [re.findall(r"(?<!\.)\b(tanh|exp)\(", code)[0] for code in (before, after)] == ["tanh", "exp"]
    assert_close(CompiledGraph(graph)(X, Y), [np.tanh(X), np.exp(Y).sum(1)])


def test_a_weight_is_not_written_before_it_is_read_nor_anything_run_ahead_of_a_check():
    weight = ms.Parameter(Y)

    def step(index):
        seen = weight[index].sum(axis=0)
        ops.assign(weight, weight * 2)
        return seen

    graph = graph_of(step, ms.Tensor([1, 2]), device=Device.CPU)
    *others, write = graph.default_order
    graph.execution_order = [write, *others]
    with pytest.raises(InvalidGraph, match="which must come first"):
        source_of(graph)
    check = next(each for each in others if each.may_fail)
    graph.execution_order = [*(each for each in others if each is not check), write, check]
    with pytest.raises(InvalidGraph, match=r"before `wrap_index at test_kernel_graph\.py"):
        source_of(graph)
