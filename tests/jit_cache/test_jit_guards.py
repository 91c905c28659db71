"""Compiled code is reused only while all that it read still holds."""

import collections
import contextlib
import functools
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest
from support.jit_checks import VECTORS, Cases, assert_same, floats, ramp

import mscc as ms
from mscc import Parameter, RecompileWarning, Tensor, jit, nn, ops

# Each is a generator that yields a function, and then yields again after each change to what that function reads.
changes, free_changes = Cases(), Cases()
SCALE = 2


@changes
def global_and_shadowed_builtin():
    yield lambda x: abs(x - 2) * SCALE
    try:
        globals()["SCALE"] = 3
        yield
        globals()["abs"] = ops.neg
        yield
    finally:
        globals()["SCALE"] = 2
        globals().pop("abs", None)


@changes
def type_of_a_closure_variable():
    scale = 1
    yield lambda x: (x, scale * 2, scale)
    for scale in (1.0, True):  # noqa: B007
        yield


@changes
def nested_containers():
    config = SimpleNamespace(table={"scales": [1, 2]})
    yield lambda x: x * sum(config.table["scales"]) + getattr(config, "shift", 0)
    config.table["scales"].append(3)
    yield
    config.shift = 1
    yield


@changes
def array_changed_in_place():
    array = np.ones((2, 3), np.float32)
    yield lambda x: x * Tensor(array[1])
    array[1, 1] = 5
    yield


@changes
def defaults():
    def scale(x, factors=[1], *, shift=0):  # noqa: B006
        return x * factors[0] + shift

    yield scale
    scale.__defaults__[0][0] = 2
    yield
    scale.__kwdefaults__["shift"] = 1
    yield


@changes
def class_of_a_cell():
    class Net(nn.Cell):
        scale = 1
        shift = property(lambda self: 0)

        def construct(self, x):
            return x * self.scale + self.shift

    yield Net()
    Net.scale = 2
    yield
    Net.shift = property(lambda self: 1)
    yield
    Net.construct = lambda self, x: -x
    yield


@changes
def layers_and_training_mode():
    net = nn.SequentialCell([nn.LeakyReLU(0.1), nn.BatchNorm1d(3)])
    yield lambda x: net(ops.stack([x, -x]))
    net[0].alpha = 0.5
    yield
    net.append(nn.Tanh())
    yield
    net.set_train()
    yield


@changes
def primitive_that_the_library_reads():
    total = ops.ReduceSum(keep_dims=False)
    yield lambda x: total(x, 0)
    total.add_prim_attr("keep_dims", True)
    yield


@changes
def object_of_another_library():
    polynomial = np.polynomial.Polynomial([1.0, 2.0])
    yield lambda x: x * float(polynomial(2))
    polynomial.coef[0] = 5
    yield


@changes
def generator_behind_a_decorator():
    scale = 2

    @contextlib.contextmanager
    def scaled():
        yield scale

    def f(x):
        with scaled() as factor:
            return x * factor

    yield f
    scale = 3
    yield


@changes
def one_of_two_names_for_a_tensor():
    net = nn.Cell()
    net.offset = offset = floats(1, 1, 1)
    yield lambda x: x + net.offset * 10 + offset
    offset = floats(2, 2, 2)
    yield


@free_changes
def tensor_rebound_and_written():
    first = offset = floats(1, 1, 1)
    holder = SimpleNamespace(items=[floats(0, 0, 0)])
    yield lambda x: x + offset + holder.items[0]
    offset = floats(2, 2, 2)
    yield
    offset[0] = 9
    holder.items[0] = floats(5, 5, 5)
    yield
    offset = first
    yield


@free_changes
def packed_weight():
    net = nn.Dense(48, 48)
    double = jit(lambda: ops.assign(net.weight, net.weight * 2))
    double(), double()
    yield lambda x: net(ops.tile(x, (16, 16)) / 8)
    net.weight.set_data(ramp(48, 48) / 1000)
    yield
    for _ in range(3):
        double()
        yield
    net.weight[0] = 1
    yield
    array = net.weight.asnumpy()
    yield
    array[1] = 2
    yield
    array[2] = 3
    del array
    yield


@free_changes
def memoized_tensors():
    class Tables:
        @functools.cached_property
        def ones(self):
            return ops.ones(3)

    tables, twos = Tables(), functools.lru_cache(lambda size: ops.ones(size) * 2)
    yield lambda x: x + tables.ones + twos(3)
    tables.ones[0] = 5
    yield


def follow(scenario):
    steps = scenario()
    function = next(steps)
    compiled = jit(function)

    def compare():
        for x in VECTORS[:3]:
            assert_same(compiled(x), function(x))

    compare()
    for _ in steps:
        compare()
    return compiled


@changes.each
def test_change_is_seen(function):
    follow(function)


@free_changes.each
def test_change_is_seen_without_compiling_again(function):
    assert len(follow(function).variants()) == 1


def test_earlier_variant_is_used_again():
    f = jit(lambda x, scale=1: x * scale)
    for scale in (1, 2, 1, 2):
        assert_same(f(VECTORS[0], scale=scale), VECTORS[0] * scale)
    assert len(f.variants()) == 2


def test_each_cell_has_its_own_state():
    class Net(nn.Cell):
        def __init__(self, scale):
            super().__init__()
            self.weight = Parameter(floats(scale))

        @jit
        def construct(self, x):
            return x * self.weight

    nets = [Net(2), Net(3)]
    assert [net(floats(1)).item() for net in nets * 3] == [2, 3] * 3


def test_recompiling_warns_and_names_the_value():
    schedule = SimpleNamespace(rate=0)
    f = jit(lambda x, step: (x, schedule.rate, step))
    with pytest.warns(RecompileWarning, match="`schedule.rate` keeps changing"):
        for schedule.rate in range(4):
            f(VECTORS[0], 0)
    with pytest.warns(RecompileWarning, match="`step` keeps changing"):
        for step in range(1, 5):
            f(VECTORS[0], step)


def test_threads_share_one_function():
    weight = Parameter(ramp(3, 3))

    @jit
    def f(x, n):
        for _ in range(n):
            x = x + 1
        return x @ weight

    def run(k):
        return [f(floats(k, k, k), ms.mutable(n)).tolist() for n in range(50)]

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, range(4)))
    assert results == [[[(k + n) * total for total in (9, 12, 15)] for n in range(50)] for k in range(4)]


def test_the_numbers_in_a_named_tuple_can_be_mutable():
    Line = collections.namedtuple("Line", "slope offset")
    f = ms.jit(lambda x, line: x * line.slope + line.offset)
    assert [f(floats(1, 2), ms.mutable(Line(n, 0.5))).tolist() for n in (2, 3)] == [[2.5, 4.5], [3.5, 6.5]]


def test_a_misspelt_option_is_refused():
    with pytest.raises(TypeError, match="no option `input_signatures`"):
        ms.jit(lambda x: x, input_signatures=())
