"""HyperMap and its kin walk structures at compile time, and work eagerly too."""

import pytest
from support.jit_checks import VECTORS, assert_same, floats, operations

import mscc as ms
from mscc import Parameter, jit, ops

both_modes = pytest.mark.parametrize("wrap", [jit, lambda function: function], ids=["compiled", "eager"])
scale = ops.MultitypeFuncGraph("scale")
scale.register("Number", "Tensor")(lambda factor, x: x * factor if x.sum() > 0 else x)
scale.register("Number", "Number")(lambda factor, number: factor * number)
scale.register("Number", "Bool")(lambda factor, flag: not flag)
scale.register("Number", "None")(lambda factor, nothing: None)


@both_modes
def test_leaves_are_dispatched_by_type(wrap):
    f = wrap(lambda tree: ops.HyperMap()(ops.partial(scale, 2), tree))
    up, down = VECTORS[:2]
    assert_same(f((up, [3, {"a": down, "b": None}], True)), (up * 2, [6, {"a": down, "b": None}], False))


@both_modes
def test_map_goes_one_level_down(wrap):
    assert wrap(lambda: ops.Map()(len, [(1, 2), (3,)]))() == [2, 1]


@both_modes
def test_parameters_are_updated_through_a_map(wrap):
    weights = ms.ParameterTuple(Parameter(floats(value)) for value in (1, 2))
    step = wrap(lambda deltas: ops.depend(0, ops.HyperMap(ops.assign_sub)(weights, deltas)))
    for _ in range(2):
        step((floats(1), floats(3)))
    assert [weight.item() for weight in weights] == [-1, -4]


@both_modes
@pytest.mark.parametrize(
    ("other", "error", "message"),
    [((1,), ValueError, "length of tuples in HyperMap must be the same"), ([1, 2], TypeError, "must be consistent")],
)
def test_structures_must_agree(wrap, other, error, message):
    with pytest.raises(error, match=message):
        wrap(lambda: ops.HyperMap()(scale, (1, 2), other))()


def test_no_trace_of_the_map_is_left():
    mapped = jit(lambda a, b: ops.HyperMap()(ops.add, (a, [b]), (b, [b])))
    mapped(*VECTORS[:2])
    assert operations(mapped) == {"add": 2}


def test_function_that_is_registered_later_is_used():
    double = ops.MultitypeFuncGraph("double")
    double.register("Number")(lambda number: number * 2)
    f = jit(lambda: ops.HyperMap()(double, (1, 1.5)))
    assert f() == (2, 3.0)
    double.register("Float")(lambda number: 0.0)
    assert f() == (2, 0.0)


def test_unknown_types_are_named():
    with pytest.raises(ValueError, match=r"no function for \(int, str\)"):
        scale(1, "text")
    with pytest.raises(ValueError, match="`Tenser` is not a type name"):
        scale.register("Tenser")


def test_a_returned_iterator_is_also_the_tuple_of_its_items():
    result = ms.jit(lambda: map(abs, (-1, 2, -3)))()
    assert result == (1, 2, 3)
    assert (next(result), list(result)) == (1, [2, 3])
