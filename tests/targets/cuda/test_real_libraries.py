"""Streams and ownership beside the real JAX, PyTorch and CuPy. Each test needs a GPU."""

import ctypes
import os
import shutil
import sys

import numpy as np
import pytest
from support.command_line import compile_to, load, output_of, run, write_program

import mscc as ms
from mscc import ops
from mscc.runtime.device import gpu_of
from mscc.runtime.hosted_cuda import _library_for
from mscc.tensors.context import cuda_target

pytestmark = [
    pytest.mark.skipif(os.environ.get("MSCC_CUDA_EMULATE") != "0", reason="needs a GPU"),
    pytest.mark.usefixtures("gpu"),
]
# A kernel that spins for so many cycles keeps its stream busy for about a tenth of a second.
BUSY = 200_000_000
THREADS = """
from concurrent.futures import ThreadPoolExecutor

ms.set_context(device_target="GPU")
function = ms.jit(lambda x: ops.cumsum(x * 2, 0) + x.max())

def work(k):
    return all(function(ms.Tensor(np.full(4096, k, np.float32))).asnumpy()[0] == 3 * k for _ in range(200))

with ThreadPoolExecutor(4) as pool:
    print(all(pool.map(work, range(1, 5))))
kept = function(ms.Tensor(np.ones(4096, np.float32)))
"""


@ms.jit
def double(x):
    return x * 2


def filled(value):
    return ms.Tensor(np.full(1024, value, np.float32))


@pytest.fixture
def jax(monkeypatch):
    monkeypatch.setenv("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    return pytest.importorskip("jax")


@pytest.fixture
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(params=["default stream", "side stream"])
def stream(request, torch):
    return torch.cuda.Stream() if request.param == "side stream" else torch.cuda.default_stream()


def test_an_array_that_jax_is_still_computing_is_ready_when_read(jax):
    @jax.jit
    def slowly(a, k):
        for _ in range(40):
            a = jax.numpy.tanh(a @ a)
        return jax.numpy.where(jax.numpy.isnan(a[0]), 0.0, k)

    a = jax.numpy.ones((4096, 4096), np.float32)
    assert all((double(slowly(a, float(k))).asnumpy() == 2 * k).all() for k in range(10))


@pytest.mark.parametrize("way", ["asarray", "array", "from_dlpack"])
def test_a_result_lives_while_jax_holds_it(jax, way):
    kept = getattr(jax.numpy, way)(double(filled(1))).block_until_ready()
    later = [double(filled(5)) for _ in range(3)]
    assert (float(kept.mean()), later[0].mean()) == (2, 10)


def test_an_array_that_a_pytorch_stream_is_still_writing_is_ready_when_read(torch, stream):
    several_kernels, x = ms.jit(lambda x: ops.cumsum(x * 2, 0) + x.max()), torch.zeros(4096, device="cuda")
    for function, factor in ((double, 2), (several_kernels, 3)):
        for k in range(5):
            torch.cuda.synchronize()
            with torch.cuda.stream(stream):
                torch.cuda._sleep(BUSY)
                assert function(x.fill_(k)).asnumpy()[0] == factor * k


@pytest.mark.parametrize("way", ["as_tensor", "from_dlpack"])
def test_a_result_lives_while_a_pytorch_stream_reads_it(torch, stream, way):
    ones, fives = filled(1), filled(5)
    double(ones), double(fives), torch.ones(1024, device="cuda").mean()
    with torch.cuda.stream(stream):
        taken = getattr(torch, way)(double(ones), device="cuda")
        torch.cuda._sleep(BUSY)
        mean = taken.mean()
        del taken
        later = [double(fives) for _ in range(3)]
        assert (mean.item(), later[0].mean()) == (2, 10)


def test_pytorchs_unusual_arrays_go_both_ways(torch):
    def cuda(values, **options):
        return torch.tensor(values, device="cuda", **options)

    def back(result):
        return torch.as_tensor(result, device="cuda")

    assert back(double(cuda(3.0))).item() == 6
    assert back(double(torch.zeros(0, 3, device="cuda"))).shape == (0, 3)
    assert back(ms.jit(lambda x: ~x)(cuda([True, False]))).tolist() == [False, True]
    assert torch.from_dlpack(double(cuda([1.5], dtype=torch.bfloat16))).tolist() == [3]
    assert (back(double(torch.ones(1 << 16, device="cuda")[1:])) == 2).all().item()
    with torch.no_grad():
        assert back(double(torch.nn.Parameter(cuda([1.0, 2.0])))).tolist() == [2, 4]
    printed = double(cuda([1.0]))
    assert "2" in str(printed) and back(printed).tolist() == [2]


def test_cupys_arrays_go_both_ways_from_a_side_stream():
    cupy = pytest.importorskip("cupy")
    assert cupy.asarray(double(cupy.zeros((0, 3), np.float32))).shape == (0, 3)
    assert ms.Tensor(cupy.ones(2, np.float32)).tolist() == [1, 1]
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.ones((4096, 4096), np.float32)
        double(a[0].copy())
        for _ in range(20):
            a = cupy.tanh(a @ a)
        assert (double(a[0] * 7).asnumpy() == 14).all()


def test_the_c_api_does_not_wait_for_a_pytorch_stream(torch, tmp_path):
    program = write_program(tmp_path / "model.py", "def twice(x):\n    return x + x\n")
    model = load(compile_to(tmp_path / "net", program, "twice(f32[8])", flags=["--target=cuda"])).Model()
    stream, x, y = torch.cuda.Stream(), torch.zeros(8, device="cuda"), torch.zeros(8, device="cuda")
    arguments = [ctypes.c_void_p(at) for at in (model._handle.address, x.data_ptr(), y.data_ptr(), stream.cuda_stream)]
    for k in range(3):
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            torch.cuda._sleep(BUSY)
            x.fill_(k)
            assert model._package.library.net_twice_async(*arguments) == 0
            assert not k or not stream.query()  # CUDA may wait while it loads a kernel.
            assert y.tolist() == [2 * k] * 8


def test_results_stay_on_the_second_gpu_while_the_first_is_current(torch):
    if torch.cuda.device_count() < 2:
        pytest.skip("needs two GPUs")
    ms.set_device("GPU", 1)
    result = torch.from_dlpack(double(torch.ones(2, device="cuda:1")))
    assert (result.device.index, result.tolist(), torch.cuda.current_device()) == (1, [2, 2], 0)


def test_a_process_holds_many_libraries(tmp_path):
    original = _library_for(cuda_target())._name
    # A copy stands for one more `@jit` function, without nvcc's time.
    for number in range(1100):
        library = ctypes.CDLL(shutil.copy(original, tmp_path / f"{number}.so"))
        gpu_of(library, "mscc_cuda_bridge", 0).empty([4], np.float32).set(1)


def test_threads_start_cuda_and_the_process_exits_cleanly_with_a_live_result(tmp_path):
    done = run(sys.executable, "-m", "mscc", "run", write_program(tmp_path / "threads.py", THREADS))
    assert (output_of(done), done.stderr) == ("True\n", "")
