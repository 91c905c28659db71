"""Tensors and compiled functions share memory with other libraries on the host."""

import subprocess
import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support.dlpack_checks import LegacyProducer, Producer, fields, needs_versions, read_only

import mscc as ms
from mscc import nn, ops
from mscc.functional.subprograms import Interpreted
from mscc.ir import dtypes
from mscc.jit_cache.variant import Variant

pytestmark = needs_versions
staged = pytest.mark.parametrize("stage", [Interpreted, ms.jit])


def grid():
    return np.arange(6, dtype=np.float32).reshape(2, 3)


def misaligned():
    array = np.zeros(25, np.uint8)[1:].view(np.float32).reshape(2, 3)
    array[...] = grid()
    return array


def double(x):
    return x * 2


def add_one(x):
    x.add_(1)


@pytest.mark.parametrize("kind", [Producer, LegacyProducer])
@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_dtype_goes_both_ways_in_place(dtype, kind):
    array = np.array([0, 1, 1]).astype(dtype.numpy)
    tensor = ms.from_dlpack(kind(array))
    tensor[0] = 1
    array[2] = 0
    assert (tensor.dtype, tensor.tolist(), array.tolist()) == (dtype, [1, 1, 0], [1, 1, 0])
    seen = fields(tensor.to_dlpack())
    code = 4 if dtype is ms.bfloat16 else {"i": 0, "u": 1, "f": 2, "c": 5, "b": 6}[array.dtype.kind]
    assert (seen.address, seen.dtype, seen.shape) == (array.ctypes.data, (code, 8 * array.itemsize), (3,))
    copy = ms.Tensor(kind(array))
    array[0] = 0
    assert (copy.dtype, copy.tolist()) == (dtype, [1, 1, 0])


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3), (1, 1)])
def test_scalars_and_empty_arrays_keep_their_shape(shape):
    array = np.full(shape, 3, np.float32)
    assert_array_equal(np.from_dlpack(ms.from_dlpack(Producer(array))), array, strict=True)
    assert_array_equal(Interpreted(double)(Producer(array)).asnumpy(), array * 2, strict=True)


def test_memory_lives_until_its_last_user_lets_go():
    array = grid().copy()
    alive = weakref.ref(array)
    tensor = ms.from_dlpack(Producer(array))
    unused, taken = tensor.to_dlpack(), np.from_dlpack(tensor)
    del array, tensor, unused
    assert alive() is not None
    assert_array_equal(taken, grid())
    del taken
    assert alive() is None


def test_the_options_of_an_export():
    tensor = ms.Tensor(grid())
    address = tensor.asnumpy().ctypes.data
    shared = fields(tensor.__dlpack__(max_version=(1, 1), dl_device=(1, 0), copy=False))
    copied = fields(tensor.__dlpack__(max_version=(1, 0), copy=True))
    assert (shared.address, shared.flags, shared.device, tensor.__dlpack_device__()) == (address, 0, (1, 0), (1, 0))
    assert (copied.address != address, copied.flags) == (True, 2)
    assert fields(tensor.__dlpack__(max_version=(0, 8))).flags is None
    with pytest.raises(ValueError, match="no stream"):
        tensor.__dlpack__(stream=5)
    with pytest.raises(BufferError, match="cannot be exported"):
        tensor.__dlpack__(dl_device=(2, 0))


def test_a_capsule_is_taken_once():
    tensor = ms.Tensor(grid())
    capsule = tensor.to_dlpack()
    ms.Tensor.from_dlpack(capsule)[0] = 9
    assert tensor.tolist() == [[9, 9, 9], [3, 4, 5]]
    with pytest.raises(ValueError, match="has been consumed"):
        ms.from_dlpack(capsule)


def test_mindspore_has_its_own_names_for_it():
    program = """
import mscc.compat; mscc.compat.install()
import mindspore as ms
from mindspore.utils.dlpack import from_dlpack, to_dlpack
x = ms.Tensor([1, 2]); from_dlpack(to_dlpack(x))[0] = 5; kept = to_dlpack(x); print(x)
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[5 2]\n"


@pytest.mark.parametrize("array", [grid().T, grid()[:, ::-1], misaligned()], ids=["turned", "reversed", "misaligned"])
def test_an_array_that_is_not_dense_is_copied_and_a_write_to_an_argument_is_copied_back(array):
    before = array.copy()
    with pytest.raises(BufferError, match="not contiguous and aligned"):
        ms.from_dlpack(Producer(array), copy=False)
    assert_array_equal(ms.from_dlpack(Producer(array)), before)
    assert_array_equal(Interpreted(double)(Producer(array)), before * 2)
    Interpreted(add_one)(Producer(array))
    assert_array_equal(array, before + 1)


def test_read_only_memory_is_shared_and_never_written():
    array = grid()
    source = Producer(read_only(array))
    tensor = ms.from_dlpack(source)
    for write in (lambda: add_one(tensor), lambda: ms.jit(add_one)(source), ms.jit(lambda: add_one(tensor))):
        with pytest.raises(ValueError, match="read-only"):
            write()
    add_one(ms.from_dlpack(source, copy=True))
    assert_array_equal(array, grid())
    versioned = fields(tensor.__dlpack__(max_version=(1, 0)))
    assert (versioned.address, versioned.flags) == (array.ctypes.data, 1)
    assert fields(tensor.to_dlpack()).address != array.ctypes.data
    with pytest.raises(BufferError, match="read-only"):
        tensor.__dlpack__(copy=False)


def test_a_legacy_producer_is_read_only_if_its_buffer_is():
    class Immutable(bytes):
        __dlpack__ = LegacyProducer(grid()).__dlpack__

    with pytest.raises(ValueError, match="read-only"):
        Interpreted(add_one)(Immutable())


def test_a_write_to_overlapping_memory_is_refused():
    array = grid()
    repeated = np.lib.stride_tricks.as_strided(array, (2, 3), (0, 4))
    with pytest.raises(ValueError, match="elements overlap"):
        Interpreted(add_one)(Producer(repeated))
    both = Interpreted(lambda x, y: (x.add_(1), y.sum())[1])
    with pytest.raises(NotImplementedError, match="shares its memory"):
        both(Producer(array.T), Producer(array))
    assert both(Producer(array), Producer(array)) == 21


def test_an_eager_cell_loses_no_write_between_an_array_and_its_transpose():
    class Both(nn.Cell):
        def construct(self, x, y):
            x[0] = 9
            y[1] = 7

    array = grid()
    with pytest.raises(ValueError, match="read-only"):
        Both()(Producer(array), Producer(array.T))
    assert_array_equal(array, grid())

    array = np.zeros((2, 4), np.float32)
    Both()(Producer(array[:, ::2]), Producer(array[:, 1::2]))
    assert array.tolist() == [[9, 0, 9, 0], [0, 7, 0, 7]]


def test_what_cannot_be_taken_says_why():
    class NeedsGradient(Producer):
        requires_grad = True

        def __dlpack__(self, **options):
            raise BufferError

    class Negated(Producer):
        def is_neg(self):
            return True

    for source, error, message in [
        (NeedsGradient(grid()), ValueError, r"requires a gradient.*detach\(\)"),
        (Negated(grid()), ValueError, r"resolve_neg\(\)"),
        (Producer(grid().astype(np.uint8), code=10), TypeError, "a dtype that mscc lacks"),
        (Producer(grid(), device=(8, 0)), TypeError, "a device that mscc cannot use"),
    ]:
        for take in (ms.from_dlpack, Interpreted(double)):
            with pytest.raises(error, match=message):
                take(source)
    with pytest.raises(TypeError, match="not list"):
        ms.from_dlpack([1, 2])


def test_an_argument_is_read_anew_by_the_fast_call_and_shares_its_code_with_tensors(monkeypatch):
    function, array = ms.jit(lambda pair, scale: pair[0] * pair[1]["y"] * scale), grid()
    arguments = (Producer(array), {"y": Producer(read_only(grid()))}), 2
    assert_array_equal(function(*arguments), grid() ** 2 * 2)
    monkeypatch.delattr(Variant, "call")
    array += 10
    assert_array_equal(function(*arguments), (grid() + 10) * grid() * 2)
    assert_array_equal(function((ms.Tensor(array), {"y": ms.Tensor(array)}), 2), array**2 * 2)


@staged
def test_a_write_to_an_argument_reaches_the_caller(stage):
    array, function = grid(), stage(add_one)
    function(Producer(array)), function(x=LegacyProducer(array)), function(Producer(array))
    assert_array_equal(array, grid() + 3)


def test_a_list_keeps_the_callers_own_array():
    items = [source := Producer(grid())]
    Interpreted(lambda items: items.append(items[0] * 2))(items)
    assert items[0] is source
    assert_array_equal(items[1], grid() * 2)


def test_transforms_take_other_libraries_arrays():
    x, y = Producer(grid()), Producer(grid() + 1)
    gradient = ms.grad(lambda x, y: (x * y.square()).sum())
    assert_array_equal(gradient(x, y), (grid() + 1) ** 2)
    assert_array_equal(Interpreted(gradient)(x, y), (grid() + 1) ** 2)
    assert_array_equal(ms.vmap(lambda x, y: x.sum() * y.max(), (0, None))(x, y), [18, 72])
    assert_array_equal(ms.jvp(ops.square, x, y)[1], 2 * grid() * (grid() + 1))


def test_a_cell_takes_them_and_its_gradient_sees_a_change():
    class Scale(nn.Cell):
        def __init__(self):
            super().__init__()
            self.gain = ms.Parameter(np.float32(2))

        def construct(self, x, seen):
            seen.append(x.shape)
            return x.sum() * self.gain

    net, array, seen = Scale(), grid(), []
    source = Producer(array)
    assert (net(source, seen), seen) == (30, [(2, 3)])
    net.set_grad()
    net(source, [])
    array += 1
    assert ms.grad(net, None, net.gain)(source, []) == 21


def test_an_outside_array_is_no_constant():
    source = Producer(array := grid())
    function = Interpreted(lambda x: x + ms.from_dlpack(source) + ms.Tensor(source))
    with pytest.warns(ms.CallbackWarning):
        function(ms.Tensor(0.0))
        array += 1
        assert_array_equal(function(ms.Tensor(0.0)), 2 * array)


def test_packed_weights_follow_a_write_by_the_other_library():
    weight, x = ms.Parameter(np.ones((64, 64), np.float32)), ms.Tensor(np.ones((32, 64), np.float32))
    function = ms.jit(lambda x: x @ (weight * 2))
    function(x), function(x)
    assert weight._is_watched
    theirs = np.from_dlpack(weight)
    for value in (2, 3):
        theirs[...] = value
        assert_allclose(function(x), 128 * value)
    theirs[...] = 4
    del theirs
    assert_allclose(function(x), 512)


def test_a_bfloat16_parameter_is_exported_as_bfloat16():
    weight = ms.Parameter(ms.Tensor([1.5, 2], ms.bfloat16))
    ms.from_dlpack(weight.to_dlpack())[1] = 3
    assert weight.asnumpy().tolist() == [1.5, 3]


@pytest.mark.slow
def test_pytorch_shares_its_tensors():
    torch = pytest.importorskip("torch", reason="PyTorch is not installed")
    theirs = torch.zeros(2, 3, dtype=torch.bfloat16)
    Interpreted(add_one)(theirs.T)
    back = torch.from_dlpack(ms.from_dlpack(theirs))
    assert (back.data_ptr(), back.dtype, back.tolist()) == (theirs.data_ptr(), torch.bfloat16, [[1] * 3] * 2)
    with pytest.raises(ValueError, match="requires a gradient"):
        ms.Tensor(torch.ones(1, requires_grad=True))
    with pytest.raises(TypeError, match=r"torch\.onnx\.export"):
        ms.jit(torch.nn.ReLU())


@pytest.mark.slow
@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_jax_shares_its_arrays_and_they_are_never_written(dtype):
    jnp = pytest.importorskip("jax.numpy", reason="JAX is not installed")
    theirs = jnp.ones(3, dtype)
    assert jnp.from_dlpack(Interpreted(double)(theirs)).tolist() == [2, 2, 2]
    with pytest.raises(ValueError, match="read-only"):
        Interpreted(add_one)(theirs)
