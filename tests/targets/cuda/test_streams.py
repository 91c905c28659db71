"""Streams, ownership and several GPUs under `@jit`, beside a mock library whose work waits until it is asked for."""

import ctypes
import sys
import types
from concurrent.futures import ThreadPoolExecutor
from ctypes import c_int, c_size_t, c_void_p
from pathlib import Path

import numpy as np
import pytest
from support.command_line import CXX, output_of, run
from support.cuda_checks import Foreign, assert_close, normal
from support.dlpack_checks import GpuProducer, fields, needs_versions

import mscc as ms
from mscc import ops
from mscc.codegen import data_directory
from mscc.compat.devices.runtime import empty_cache
from mscc.runtime import hosted_cuda
from mscc.runtime.device import Gpu
from mscc.runtime.native import function_of
from mscc.tensors.context import wanted_gpu
from mscc.toolchain.cuda import EMULATION_FLAGS

pytestmark = [pytest.mark.gpu_free, needs_versions]
X = normal(4, 5)


@pytest.fixture(scope="module")
def library_path(tmp_path_factory):
    source, path = Path(__file__).with_name("other_library.cu"), tmp_path_factory.mktemp("other") / "other.so"
    flags = "-std=c++17", "-shared", "-fPIC", f"-I{data_directory('runtime_cpp')}", *EMULATION_FLAGS, "-O0"
    output_of(run(*CXX, *flags, "-x", "c++", source, "-o", path))
    return path


@pytest.fixture(autouse=True)
def other(library_path, monkeypatch, clean_context):
    library = ctypes.CDLL(str(library_path))
    monkeypatch.setenv("MSCC_CUDA_EMULATE", "1")
    monkeypatch.setenv("MSCC_EMULATED_GPUS", "3")
    monkeypatch.setattr(hosted_cuda, "_library", lambda target: library)
    ms.set_context(device_target="GPU")
    library.new_stream = function_of(library, "new_stream", c_void_p)
    library.queue_copy = function_of(library, "queue_copy", c_int, c_void_p, c_void_p, c_void_p, c_size_t)
    library.order = function_of(library, "order", c_int, c_void_p, c_void_p)
    library.finish = function_of(library, "finish", c_int, c_void_p)
    yield library
    library.set_device(0)


@pytest.fixture
def double():
    return ms.jit(lambda x: x * 2)


def on_gpu(array):
    held = wanted_gpu().empty(array.shape, array.dtype)
    held.set(array)
    return held


class Unfinished(GpuProducer):
    """An array that a side stream has yet to fill. As in PyTorch, only the current GPU's can be exported."""

    def __init__(self, library, array):
        self.library, self.stream = library, library.new_stream()
        self.held, self._source = on_gpu(array * 0), on_gpu(array)
        super().__init__(self.held, number=wanted_gpu().ordinal)
        assert not library.queue_copy(self.stream, self.held.address, self._source.address, array.nbytes)

    def __dlpack__(self, *, stream=None, max_version=None):
        assert self.library.get_device() == self.__dlpack_device__()[1]
        assert stream == -1 or not self.library.order(self.stream, stream)
        return super().__dlpack__(max_version=max_version)


def test_an_argument_is_ready_whichever_protocol_brings_it(other, double):
    ways = [
        lambda x: x,
        lambda x: ms.from_dlpack(x.__dlpack__(stream=-1)),
        lambda x: Foreign(x.held, stream=x.stream),
        lambda x: Foreign(x.held, version=2),
    ]
    for way in ways:
        assert_close(double(way(source := Unfinished(other, X))), 2 * X)
    # The emulator does show a missing wait: this interface promises that there is nothing to wait for.
    source = Unfinished(other, X)
    assert_close(double(Foreign(source.held)), 0 * X)
    other.finish(source.stream)


@pytest.mark.parametrize("way", ["dlpack", "dlpack for the default stream", "interface"])
def test_a_result_is_not_reused_while_a_side_stream_has_yet_to_read_it(other, double, way):
    stream, seen, first, second = other.new_stream(), on_gpu(X * 0), ms.Tensor(X), ms.Tensor(X + 1)
    double(second)
    empty_cache()
    taken = double(first)
    if way == "interface":
        address = taken.__cuda_array_interface__["data"][0]
    else:
        address = fields(taken := taken.__dlpack__(stream=stream if way == "dlpack" else 1)).address
    assert not other.queue_copy(stream, seen.address, address, X.nbytes)
    del taken
    later = double(second)
    assert not other.finish(stream)
    assert later._stored().address == address
    assert_close([seen.get(), later], [2 * X, 2 * X + 2])


def test_jax_is_sent_to_dlpack_which_keeps_a_result_alive(double, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax.dlpack", types.SimpleNamespace(from_dlpack=lambda x: x.__dlpack__()))
    kept = double(ms.Tensor(X)).__jax_array__()
    later = [double(ms.Tensor(X + 1)) for _ in range(3)]
    assert_close([ms.from_dlpack(kept), later[0]], [2 * X, 2 * X + 2])
    assert not hasattr(ms.Tensor(X), "__jax_array__")


def test_a_repeated_call_allocates_nothing_and_the_pool_is_bounded(other, double, monkeypatch):
    def call():
        double(ms.Tensor(X)).__dlpack__()
        assert_close(double(ms.Tensor(X)), 2 * X)
        return other.allocations()

    call()
    assert call() == call() == call()
    monkeypatch.setattr(Gpu, "_SPARE_BYTES", 1 << 16)
    for size in range(1 << 10, 1 << 16, 1 << 10):
        wanted_gpu().empty([size], np.uint8)
        assert sum(key[0] * len(spare) for key, spare in wanted_gpu()._spare.items()) <= 1 << 16


def test_a_copy_larger_than_the_staging_memory_arrives_whole():
    array = np.arange(3_300_001, dtype=np.int32)
    assert np.array_equal(on_gpu(array).get(), array)


def test_threads_share_the_pools(double):
    def work(k):
        return all(double(ms.Tensor(X + k)).asnumpy()[0, 0] == 2 * (X + k)[0, 0] for _ in range(30))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(work, range(4)))


def test_a_function_and_its_tensors_follow_device_id_whichever_gpu_is_current(other):
    weight, x = ms.Parameter(X), ms.Tensor(X)
    step = ms.jit(lambda x: ops.assign_add(weight, x) * 1)
    other.set_device(2)
    for count, device_id in enumerate([1, 0, 1, 2], 2):
        ms.set_device("GPU", device_id)
        result = step(x)
        assert (result.__dlpack_device__(), ms.get_context("device_id")) == ((2, device_id), device_id)
        assert_close(result, count * X)
    assert other.get_device() == 2


def test_another_librarys_array_must_be_on_the_models_gpu(other, double):
    ms.set_device("GPU", 1)
    other.set_device(1)
    source = Unfinished(other, X)
    other.set_device(0)
    assert_close(double(source), 2 * X)
    assert other.get_device() == 0
    shared = ms.from_dlpack(source)
    ms.set_device("GPU", 0)
    for argument in (source, source.held, Foreign(source.held), shared):
        with pytest.raises(ValueError, match="is on GPU 1, but the model is on GPU 0"):
            double(argument)


@pytest.mark.parametrize(("current", "rank", "expected"), [(0, "1", 1), (0, "5", 2), (2, "1", 2)])
def test_the_ranks_of_a_machine_take_its_gpus_in_turn(other, double, monkeypatch, current, rank, expected):
    monkeypatch.setenv("MPI_LOCALRANKID", rank)
    other.set_device(current)
    assert double(ms.Tensor(X)).__dlpack_device__() == (2, expected)
    assert ms.get_context("device_id") == expected


def test_a_gpu_that_does_not_exist_is_refused():
    for device_id, error in [(3, ValueError), (-1, ValueError), ("1", TypeError)]:
        with pytest.raises(error, match=r"there is no GPU 3; CUDA sees 3|device_id is"):
            ms.set_context(device_id=device_id)
    assert ms.get_context("device_id") == 0
