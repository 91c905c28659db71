"""Graphs that span both devices."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.cuda_checks import assert_close, crossings, normal, tensors

import mscc as ms
from mscc import ops
from mscc.graphs import Device, Kernel, describe, graph_of
from mscc.kernels.steps import Loop
from mscc.machine.min_cut import Network
from mscc.staging.export import Request, export
from mscc.targets.cuda.target import CudaTarget
from mscc.toolchain.pipeline import build_kernel_graphs

X, W = normal(6, 40), normal(40, 300)
host_tanh = ops.Tanh().set_device("CPU")
host_mul = ops.Mul().add_prim_attr("primitive_target", "CPU")
host_matmul = ops.MatMul().set_device("CPU")


def on_host(graph):
    return [step.name for step in graph.steps() if isinstance(step, Kernel) and step.device is Device.CPU]


def spanning(x, w):
    hidden = x @ w
    squashed = host_mul(host_tanh(hidden), hidden)
    return (squashed + 1).sum(axis=0), squashed.T @ hidden[:, :3]


def test_a_value_crosses_once_however_many_read_it(gpu):
    graph = graph_of(spanning, *tensors(X, W))
    assert on_host(graph) == ["tanh multiply"]
    assert crossings(graph.steps()) == ["CPU", "GPU"]
    assert "copy(hidden%0) from GPU to CPU" in describe(graph)
    hidden = X.astype(float) @ W
    squashed = np.tanh(hidden) * hidden
    assert_close(ms.jit(spanning)(*tensors(X, W)), [(squashed + 1).sum(0), squashed.T @ hidden[:, :3]])


def test_what_only_the_host_touches_never_crosses(gpu):
    weight = ms.Parameter(W)

    def apart(x, y):
        return host_tanh(host_matmul(x, weight)), y * 2

    graph = graph_of(apart, *tensors(X, X + 1))
    assert crossings(graph.steps()) == []
    assert [each.device.value for each in (*graph.inputs, *graph.weights, *graph.outputs)] == [
        *("CPU", "GPU"),
        "CPU",
        *("CPU", "GPU"),
    ]
    assert_close(ms.jit(apart)(*tensors(X, X + 1)), [np.tanh(X.astype(float) @ W), 2 * X + 2])


def test_a_weight_that_is_a_size_in_one_entry_is_the_hosts_in_all():
    count = ms.Parameter(np.int64(2), name="count")
    functions = {"scale": lambda x: x * count, "fill": lambda x: ops.zeros((count, 2)).sum() + x}
    entries = export([Request(name, function, tensors(X)) for name, function in functions.items()]).entries
    _, graphs = build_kernel_graphs(entries, CudaTarget())
    assert [weight.device for graph in graphs for weight in graph.weights] == [Device.CPU] * 2


def test_a_loop_copies_only_what_it_changes(gpu):
    def iterate(x, steps):
        scale, state = ops.cos(x), x + 1
        for _ in range(steps):
            state = host_tanh(host_mul(state, scale))
        return state + 1

    graph = graph_of(iterate, *tensors(X, 5))
    (loop,) = (step for step in graph.steps() if isinstance(step, Loop))
    assert (crossings(loop.body), crossings(graph.steps())) == ([], ["CPU", "CPU", "GPU"])
    state = X + 1
    for _ in range(5):
        state = np.tanh(state * np.cos(X))
    assert_close(ms.jit(iterate)(*tensors(X, 5)), state + 1)


def test_a_carry_that_both_sides_use_is_copied_on_every_iteration(gpu):
    def alternate(x, steps):
        for _ in range(steps):
            x = host_tanh(x) + x[::-1]
        return x, host_mul(x, x)

    expected = X
    for _ in range(4):
        expected = np.tanh(expected) + expected[::-1]
    assert_close(ms.jit(alternate)(*tensors(X, 4)), [expected, expected**2])


def test_a_derivative_follows_its_operator_and_an_equal_expression_does_not(gpu):
    slope = ms.grad(lambda x: (host_tanh(x * 2) * ops.tanh(x * 2)).sum())
    graph = graph_of(slope, ms.Tensor(X))
    assert "subtract" in " ".join(on_host(graph))
    assert sum(step.name.split().count("tanh") for step in graph.steps() if isinstance(step, Kernel)) == 2
    assert_close(ms.jit(slope)(ms.Tensor(X)), 4 * np.tanh(2 * X) / np.cosh(2 * X) ** 2)


def test_placing_an_operator_later_compiles_again(gpu):
    tanh = ops.Tanh()
    compiled = ms.jit(lambda x: tanh(x))
    assert hasattr(compiled(ms.Tensor(X)), "__cuda_array_interface__")
    tanh.set_device("CPU")
    assert not hasattr(compiled(ms.Tensor(X)), "__cuda_array_interface__")


def test_a_place_that_cannot_be_had_is_refused():
    with pytest.raises(ValueError, match="'CPU' or 'GPU', not 'Ascend'"):
        ops.Add().set_device("Ascend")
    on_gpu = ops.Tanh().set_device("GPU")
    with pytest.raises(RuntimeError, match=r"placed on the GPU, but the target is the CPU[\s\S]*test_placement.py"):
        graph_of(lambda x: on_gpu(x), ms.Tensor(X), device=Device.CPU)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 6), st.integers(0, 6), st.integers(1, 9)), max_size=20))
def test_the_cut_is_the_cheapest_and_of_those_the_smallest(edges):
    network = Network()
    for edge in edges:
        network.connect(*edge)

    def cost(side):
        return sum(weight for tail, head, weight in edges if tail in side and head not in side), len(side)

    sides = ({0, *others} for count in range(6) for others in itertools.combinations(range(2, 7), count))
    assert network.smallest_source_side(0, 1) == min(sides, key=cost)
