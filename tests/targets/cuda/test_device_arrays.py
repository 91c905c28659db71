"""Tensors that stay on the GPU between calls, and other libraries' arrays."""

import copy
import pickle
import sys
import types

import numpy as np
import pytest
from support.cuda_checks import Foreign, assert_close, is_real_gpu, normal

import mscc as ms
from mscc import ops
from mscc.runtime.device import DeviceArray, DeviceCall
from mscc.runtime.hosted_cuda import gpu_for
from mscc.tensors.context import cuda_target

pytestmark = pytest.mark.usefixtures("gpu")
X = normal(4, 5)


@pytest.fixture
def copies(monkeypatch):
    """The sizes of what Python has copied between the devices since the list was cleared."""
    seen, real = [], DeviceArray._copy
    monkeypatch.setattr(DeviceArray, "_copy", lambda self, *args: (seen.append(self.nbytes), real(self, *args))[1])
    return seen


def on_gpu(array):
    held = gpu_for(cuda_target()).empty(array.shape, array.dtype)
    held.set(array)
    return held


@ms.jit
def double(x):
    return x * 2


class Accumulator:
    def __init__(self, weight):
        self.weight = weight
        self.add = ms.jit(lambda x: (ops.assign_add(weight, x), x.sum())[1])
        self.read = ms.jit(lambda x: weight * x)


def test_weights_and_results_stay_on_the_gpu_until_the_host_reads_them(copies):
    model, x = Accumulator(ms.Parameter(X)), ms.Tensor(X)
    model.add(double(x)), model.read(double(x))
    model.add(double(x))
    copies.clear()
    for _ in range(3):
        model.add(double(x))
        seen = model.read(double(x))
    assert (seen.shape, seen.dtype, model.weight.shape, copies) == ((4, 5), ms.float32, (4, 5), [])
    assert_close([seen, model.weight], [11 * X * 2 * X, 11 * X])
    assert copies == [X.nbytes] * 2


@pytest.mark.parametrize("kind", [ms.Parameter, ms.Tensor])
def test_the_host_and_the_gpu_always_see_the_same_weight(kind):
    model, x = Accumulator(kind(X)), ms.Tensor(X)
    model.add(x)
    ops.assign(model.weight, model.weight * 3)
    assert_close(model.read(x), 6 * X * X)
    model.add(x)
    view = model.weight.asnumpy()
    view += X
    model.add(x)
    assert_close(view, 9 * X)
    view[...] = 1
    assert_close(model.read(x), X)
    del view
    model.add(x)
    assert_close([copy.deepcopy(model.weight), pickle.loads(pickle.dumps(double(x)))], [X + 1, 2 * X])

    for target, expected in [("CPU", 2 * X + 1), ("GPU", 3 * X + 1), ("CPU", 4 * X + 1)]:
        ms.set_context(device_target=target)
        model.add(x)
        result = model.read(x)
        assert hasattr(result, "__cuda_array_interface__") == (target == "GPU")
        assert_close(result, expected * X)


def test_an_argument_that_shares_its_memory_is_read_again_at_each_call():
    array = X.copy()
    x = ms.Tensor.from_numpy(array)
    first = double(x)
    array += 1
    assert_close([first, double(x)], [2 * X, 2 * X + 2])


def test_a_foreign_array_is_used_in_place(copies):
    foreign = Foreign(on_gpu(X), stream=1)
    double(foreign)
    copies.clear()
    result = double(Foreign(double(foreign)))
    assert (copies, result.__cuda_array_interface__["shape"]) == ([], (4, 5))
    assert_close(result, 4 * X)
    shifted = Foreign(foreign, shape=(19,), data=(foreign.owner.address + 4, True))
    assert_close(ms.jit(lambda pair: pair[0] + pair[1].sum())((shifted, foreign)), X.ravel()[1:] + X.sum())


def test_a_write_reaches_a_foreign_array_unless_it_is_read_only():
    @ms.jit
    def clear_first_row(x):
        x[0] = 0

    held = on_gpu(X)
    with pytest.raises(ValueError, match="read-only"):
        clear_first_row(Foreign(held, data=(held.address, True)))
    assert_close(held.get(), X, tolerance=0)
    clear_first_row(Foreign(held))
    assert_close(held.get(), X * np.float32([[0], [1], [1], [1]]), tolerance=0)


def test_an_array_that_cannot_be_used_is_refused():
    held = on_gpu(X)
    with pytest.raises(ValueError, match="not C-contiguous"):
        double(Foreign(held, strides=(4, 16)))
    with pytest.raises(TypeError, match="cannot hold datetime64"):
        double(Foreign(held, typestr="<M8"))
    ms.set_context(device_target="CPU")
    with pytest.raises(TypeError, match="GPU array, but the target is the CPU"):
        double(held)


def test_a_gpuarray_in_gives_a_gpuarray_out_with_a_stand_in_for_pycuda(monkeypatch):
    class GPUArray:
        __module__ = "pycuda.gpuarray"

        def __init__(self, shape, dtype, gpudata, base):
            self.base = base
            self.__cuda_array_interface__ = {"shape": shape, "typestr": dtype.str, "data": (gpudata, False)}

    monkeypatch.setitem(sys.modules, "pycuda.gpuarray", types.SimpleNamespace(GPUArray=GPUArray))
    held = on_gpu(X)
    result = double(GPUArray(X.shape, X.dtype, held.address, held))
    assert type(result) is GPUArray
    assert_close(double(Foreign(result)), 4 * X)


@pytest.mark.parametrize("library", ["pycuda.gpuarray", "cupy", "torch"])
def test_real_libraries_exchange_arrays_with_a_compiled_function(library):
    if not is_real_gpu():
        pytest.skip("needs a GPU")
    if library.startswith("pycuda"):
        pytest.importorskip("pycuda.autoprimaryctx")
    module = pytest.importorskip(library)
    if library == "torch":
        result = module.as_tensor(double(module.tensor(X, device="cuda")), device="cuda").cpu().numpy()
    elif library == "cupy":
        result = module.asarray(double(module.asarray(X))).get()
    else:
        result = (double(module.to_gpu(X)) + 0).get()
    assert_close(result, 2 * X)


def test_exhausted_memory_is_named_and_the_function_still_works():
    spread = ms.jit(lambda count: ops.cumsum(ops.ones((count,), ms.float32), 0)[-1])
    with pytest.raises(MemoryError, match="the GPU is out of memory"):
        spread(ms.mutable(1 << 42))
    assert spread(ms.mutable(5)) == 5
    with pytest.raises(MemoryError, match="the GPU is out of memory"):
        gpu_for(cuda_target()).empty([1 << 42], np.uint8)


def test_a_cell_that_runs_eagerly_says_that_it_is_not_on_the_gpu(recwarn):
    with pytest.warns(RuntimeWarning, match="running eagerly"):
        ms.nn.ReLU()(ms.Tensor(X))
    ms.set_context(mode=ms.GRAPH_MODE)
    assert hasattr(ms.nn.ReLU()(ms.Tensor(X)), "__cuda_array_interface__")
    assert not recwarn


def test_an_update_survives_a_read_of_the_weight_during_the_call(monkeypatch):
    model, x = Accumulator(ms.Parameter(X)), ms.Tensor(X)
    model.add(x)
    real = DeviceCall.__call__
    # As a callback or another thread would.
    monkeypatch.setattr(DeviceCall, "__call__", lambda *args: (model.weight.sum(), real(*args))[1])
    model.add(x), model.add(x)
    assert_close(model.weight, 4 * X)


def test_a_foreign_view_of_a_weight_is_read_as_it_was_before_the_call():
    weight = ms.Parameter(np.arange(4096, dtype=np.float32))

    @ms.jit
    def step(x):
        ops.assign_add(weight, x[::-1])
        return weight.sum(), x.max()

    step(ms.Tensor(np.zeros(4096, np.float32)))
    view = Foreign(weight)
    assert_close([step(view), weight], [(4095 * 4096, 4095), np.full(4096, 4095)], tolerance=0)
