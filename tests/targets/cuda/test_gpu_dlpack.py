"""GPU arrays go both ways through DLPack."""

import weakref

import numpy as np
import pytest
from support.command_line import compile_to, load, write_program
from support.cuda_checks import assert_close, normal
from support.dlpack_checks import GpuProducer, Producer, fields, needs_versions, read_only

import mscc as ms
from mscc.runtime.hosted_cuda import gpu_for
from mscc.tensors.context import cuda_target

pytestmark = [pytest.mark.usefixtures("gpu"), needs_versions]
X = normal(4, 5)


def on_gpu(array):
    held = gpu_for(cuda_target()).empty(array.shape, array.dtype)
    held.set(array)
    return held


@ms.jit
def double(x):
    return x * 2


@ms.jit
def add_one(x):
    x.add_(1)


def test_an_argument_is_read_once_its_stream_is_done_even_if_it_has_the_interface_too():
    held = on_gpu(X * 0)
    source = GpuProducer(held, pending=X)
    source.__cuda_array_interface__ = held.__cuda_array_interface__
    assert_close(double(source), 2 * X)


def test_a_write_reaches_an_array_on_either_side_unless_it_is_read_only():
    held, array = on_gpu(X), X.T.copy()
    with pytest.raises(ValueError, match="read-only"):
        add_one(GpuProducer(held, view=read_only))
    tensor = ms.from_dlpack(GpuProducer(held, view=read_only))
    with pytest.raises(ValueError, match="read-only"):
        tensor[0] = 7
    add_one(GpuProducer(held)), add_one(Producer(array.T))
    assert_close([held.get(), tensor, array.T], [X + 1] * 3)


def test_an_array_that_cannot_be_used_is_refused():
    held = on_gpu(X)
    with pytest.raises(ValueError, match="not C-contiguous"):
        double(GpuProducer(held, view=np.transpose))
    with pytest.raises(ValueError, match="is on GPU 3"):
        double(GpuProducer(held, number=3))
    ms.set_context(device_target="CPU")
    with pytest.raises(TypeError, match="GPU array, but the target is the CPU"):
        ms.from_dlpack(GpuProducer(held))


def test_from_dlpack_shares_an_aligned_array_and_keeps_it_alive():
    held = on_gpu(X)
    tensor, alive = ms.from_dlpack(GpuProducer(held)), weakref.ref(held)
    shifted = GpuProducer(held, view=lambda array: array[1:])
    with pytest.raises(BufferError, match="aligned to 16 bytes"):
        ms.from_dlpack(shifted, copy=False)
    copied = ms.from_dlpack(shifted)
    tensor[1] = 0
    assert_close([held.get()[1], copied], [np.zeros(5), X[1:]])
    del held, shifted
    assert alive() is not None
    del tensor
    assert alive() is None


def test_a_result_outlives_its_tensor():
    gpu, x = gpu_for(cuda_target()), ms.Tensor(X)
    result = double(x)
    assert result.__dlpack_device__() == gpu.device
    capsule = result.__dlpack__(max_version=(1, 0))
    seen = fields(capsule)
    assert (seen.device, seen.dtype, seen.shape, seen.flags) == ((2, gpu.device[1]), (2, 32), (4, 5), 0)
    del result
    later = double(double(x))
    assert_close([ms.from_dlpack(capsule), later], [2 * X, 4 * X])


def test_a_result_may_be_copied_on_the_gpu_or_to_the_host():
    result = double(ms.Tensor(X))
    ms.from_dlpack(result.__dlpack__(copy=True))[...] = 0
    with pytest.raises(BufferError, match="on the GPU"):
        np.from_dlpack(result, device="cpu", copy=False)
    assert_close(np.from_dlpack(result, device="cpu"), 2 * X)


def test_an_exported_weight_follows_the_other_librarys_writes():
    weight, x = ms.Parameter(X), ms.Tensor(X)
    function = ms.jit(lambda x: x + ms.ops.exp(weight))
    function(x), function(x)
    theirs = gpu_for(cuda_target()).borrow(weight.to_dlpack(), "the weight")
    for value in (0, 1):
        theirs.set(value)
        assert_close(function(x), X + np.exp(value))


def test_a_package_takes_and_gives_bfloat16(tmp_path):
    program = write_program(tmp_path / "model.py", "def twice(x):\n    return x + x\n")
    package = load(compile_to(tmp_path / "twice", program, "twice(bf16[N])", flags=["--target", "cuda"]))
    values = np.array([1.5, -3], ms.bfloat16.numpy)
    result = package.twice(package.twice(GpuProducer(on_gpu(values * 0), pending=values)))
    assert fields(result.__dlpack__()).dtype == (4, 16)
    assert ms.from_dlpack(result).tolist() == ms.Tensor(result).tolist() == [6, -12]
    assert package.twice(Producer(values)).tolist() == [3, -6]
    with pytest.raises(TypeError, match="must hold bfloat16, not float16"):
        package.twice(GpuProducer(on_gpu(np.ones(2, np.float16))))
