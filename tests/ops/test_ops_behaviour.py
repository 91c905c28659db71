"""What the table of operators does not show: errors, views, edge values, and the modules beside `ops`."""

import numpy as np
import pytest

import mscc as ms
from mscc import Tensor, amp, nn, ops


def matrix():
    return Tensor([[1.0, 2.0, 3.0], [4.0, 5.0, 6.0]])


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (AttributeError, "nearest names are .*softmax", lambda x: ops.softmux),
        (AttributeError, "nearest names are .*Dense", lambda x: nn.Dens),
        (ValueError, "cannot be reshaped", lambda x: x.reshape(4, -1)),
        (ValueError, "cannot be joined", lambda x: ops.cat([x, x.T])),
        (ValueError, "one shape", lambda x: ops.addn([x, x[0]])),
        (ValueError, "out of range", lambda x: x.squeeze(5)),
        (ValueError, "do not add up", lambda x: ops.Split(1, 2)(x)),
        (ValueError, "does not fit", lambda x: ops.slice(x, (1, 1), (2, 1))),
        (ValueError, "does not fit", lambda x: ops.gather_elements(x, 1, ops.zeros((3, 1), ms.int32))),
        (ValueError, "does not fit", lambda x: ops.max_pool2d(x[None, None], 3)),
        (ValueError, "no extreme", lambda x: x[:0].max()),
        (ValueError, "k is beyond", lambda x: ops.topk(x, 4)),
        (ValueError, "cannot be zero", lambda x: ops.arange(0, 3, 0)),
        (ValueError, "choose from", lambda x: ops.mse_loss(x, x, "average")),
        (IndexError, "out of range", lambda x: ops.gather(x, Tensor([2**32]), 0)),
        (IndexError, "out of range", lambda x: ops.tensor_scatter_add(x, Tensor([[0, 3]]), Tensor([1.0]))),
        (IndexError, "out of range", lambda x: ops.unsorted_segment_sum(x, Tensor([0, 2]), 2)),
        (IndexError, "3 classes", lambda x: ops.cross_entropy(x, Tensor([0, 3]))),
        (IndexError, "3 classes", lambda x: ops.cross_entropy(x, Tensor([0, -1]))),
        (TypeError, "holds bools", lambda x: ops.where(x, x, x)),
    ],
)
def test_bad_input_is_refused(error, message, call):
    with pytest.raises(error, match=message):
        call(matrix())


@pytest.mark.parametrize("view", [lambda x: x.view(-1), lambda x: x.T[0], lambda x: x.unsqueeze(0).flatten()])
def test_a_write_to_a_view_reaches_its_source(view):
    x = matrix()
    view(x)[0] = 9
    assert x.tolist() == [[9, 2, 3], [4, 5, 6]]


def test_cross_entropy_survives_huge_and_masked_logits():
    logits = Tensor([[1e4, 1e4, -np.inf], [0, 0, 0]])
    loss, gradient = ms.value_and_grad(ops.cross_entropy)(logits, Tensor([0, -100]))
    assert float(loss) == pytest.approx(np.log(2))
    assert gradient.tolist() == [[-0.5, 0.5, 0], [0, 0, 0]]


@pytest.mark.parametrize("function", [ops.elu, ops.softplus, ops.mish, ops.GeLU(), ops.logsigmoid, ops.softmax])
def test_activation_gradients_stay_finite_at_large_inputs(function):
    assert np.isfinite(ms.grad(function)(Tensor([-1e3, 0, 1e3])).asnumpy()).all()


def test_the_gradient_of_a_norm_at_zero_is_zero():
    assert ms.grad(ops.norm)(ops.zeros(2)).tolist() == [0, 0]


def test_stop_gradient_makes_a_structure_constant():
    assert float(ms.grad(lambda x: x * ops.stop_gradient((x, 1))[0])(Tensor(3.0))) == 3


def test_half_precision_uniform_numbers_stay_below_one():
    assert float(ops.rand(20000, dtype=ms.float16).max()) < 1


def test_dtypes_convert_to_and_from_python_and_numpy():
    assert ms.dtype_to_nptype(ms.dtype.half) is np.float16
    assert ms.dtype_to_pytype(ms.int8) is int
    assert [ms.pytype_to_dtype(each) for each in (float, np.int16, tuple)] == [ms.float64, ms.int16, ms.dtype.tuple_]
    assert ms.tensor([1.5]).dtype is ms.float32


def test_the_numpy_module_makes_narrow_integers_and_sorts_unique():
    values, places = ms.numpy.unique(ms.numpy.array([3, 1, 3, 2]), return_inverse=True)
    assert values.dtype is ms.numpy.arange(3).dtype is ms.int32
    assert (values.tolist(), places.tolist()) == ([1, 2, 3], [2, 0, 2, 1])


def test_a_dynamic_loss_scale_shrinks_after_overflow_and_grows_after_its_window():
    scaler, scales = amp.DynamicLossScaler(8, 2, 2), []
    for gradient in (np.inf, 1.0, 1.0, 1.0):
        scaler.adjust(amp.all_finite(scaler.unscale((Tensor([gradient]),))))
        scales.append(float(scaler.scale(Tensor(1.0))))
    assert scales == [4, 4, 8, 8]
