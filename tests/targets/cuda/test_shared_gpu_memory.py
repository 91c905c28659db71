"""No write is lost in GPU memory that another library can reach too."""

import numpy as np
import pytest
from support.cuda_checks import Foreign

import mscc as ms
from mscc import ops
from mscc.runtime.hosted_cuda import gpu_for
from mscc.tensors.context import cuda_target

pytestmark = pytest.mark.usefixtures("gpu")


def on_gpu(*items):
    held = gpu_for(cuda_target()).empty([len(items)], np.float32)
    held.set(items)
    return held


def taken(tensor):
    """What another library holds after it has imported the tensor."""
    return gpu_for(cuda_target()).borrow(tensor, "a tensor")


def resident_weight(*items):
    weight = ms.Parameter(np.float32(items))
    ms.jit(lambda: ops.assign_add(weight, 0))()
    return weight


def test_the_compiling_call_keeps_its_update_of_a_weight_that_an_argument_views():
    weight = resident_weight(1, 2)
    step, view = ms.jit(lambda x: ops.assign_add(weight, x) * 1), Foreign(weight)
    assert [step(view).tolist() for _ in range(3)] == [[2, 4], [4, 8], [8, 16]]


def test_two_names_for_one_array_are_one_tensor():
    @ms.jit
    def poke(x, y):
        x[0] += 8
        return y * 1

    held = on_gpu(1, 2)
    assert poke(on_gpu(0, 0), held).tolist() == [1, 2]
    assert [poke(Foreign(held), Foreign(held)).tolist() for _ in range(2)] == [[9, 2], [17, 2]]
    assert held.get().tolist() == [17, 2]


def test_a_written_array_that_overlaps_another_argument_is_refused():
    def part(start):
        return Foreign(held, shape=(2,), data=(held.address + 4 * start, False))

    held, add = on_gpu(1, 2, 3, 4), ms.jit(lambda a, b: ops.assign_add(a, b))
    with pytest.raises(NotImplementedError, match="shares its memory"):
        add(part(0), part(1))
    add(part(0), part(2))
    assert held.get().tolist() == [4, 6, 3, 4]


def test_a_call_that_would_write_a_read_only_array_changes_nothing():
    weight, held = ms.Parameter(np.float32([1])), on_gpu(1)
    step = ms.jit(lambda x: (ops.assign_add(weight, 1), ops.assign_add(x, 1)))
    with pytest.raises(ValueError, match="read-only"):
        step(Foreign(held, data=(held.address, True)))
    assert (weight.tolist(), held.get().tolist()) == ([1], [1])


def test_an_exported_tensor_and_the_other_library_see_each_others_writes():
    tensor, double = ms.jit(lambda x: x * 1)(ms.Tensor([1.0, 2.0, 3.0])), ms.jit(lambda x: x * 2)
    other = taken(tensor)
    assert (double(tensor).tolist(), tensor.tolist()) == ([2, 4, 6], [1, 2, 3])
    other.set([10, 20, 30])
    assert (double(tensor).tolist(), tensor.tolist()) == ([20, 40, 60], [10, 20, 30])
    tensor[0] = 5
    assert other.get().tolist() == [5, 20, 30]
    array = tensor.asnumpy()
    array[1] = 6
    other.set([5, 20, 7])
    assert (double(tensor).tolist(), other.get().tolist(), array.tolist()) == ([10, 12, 14], [5, 6, 7], [5, 6, 7])


@pytest.mark.parametrize("target", ["GPU", "CPU"])
def test_an_exported_weight_takes_updates_from_every_side(target):
    weight = resident_weight(0, 0)
    other, step = taken(weight), ms.jit(lambda: ops.assign_add(weight, 1)[:0])
    for _ in range(3):
        ms.set_context(device_target=target)
        step(), step()
        other.set(other.get() + 10)
        weight.asnumpy()[0] += 100
    step()
    assert weight.tolist() == other.get().tolist() == [337, 37]


def test_a_weight_that_gets_other_memory_leaves_the_old_to_the_other_library():
    weight = resident_weight(1, 2)
    other = taken(weight)
    weight.set_dtype(ms.float32)
    ms.jit(lambda: ops.assign_add(weight, 1))()
    assert on_gpu(0, 0).address != other.address
    assert (weight.tolist(), other.get().tolist()) == ([2, 3], [1, 2])


def test_changes_reach_a_list_or_a_dict_that_holds_a_foreign_array():
    @ms.jit
    def change(items, named):
        items.append(items[0] * 2)
        named["x"] = named["x"] + named["y"]

    for _ in range(2):
        first, second = on_gpu(1, 2), on_gpu(3, 4)
        items, named = [first], {"x": first, "y": second}
        change(items, named)
        assert (items[0] is first, named["y"] is second) == (True, True)
        assert (items[1].tolist(), named["x"].tolist()) == ([2, 4], [4, 6])


def test_a_foreign_array_has_a_gradient_whichever_transform_comes_first():
    def loss(x):
        return (x * x).sum()

    assert ms.grad(ms.jit(loss))(on_gpu(1, 2)).tolist() == ms.jit(ms.grad(loss))(on_gpu(1, 2)).tolist() == [2, 4]
