"""An argument of the wrong kind gets an error about that argument, never about an attribute or a key of mscc."""

import pickle

import numpy as np
import pytest

import mscc as ms
from mscc import Parameter, Tensor, amp, jit, nn, ops, train

X = Tensor(np.ones((2, 2), np.float32))
IDS = Tensor([0, 1])


class Unprepared(nn.Optimizer):
    def __init__(self):
        pass


def dense():
    return nn.Dense(2, 2)


def sgd():
    return nn.SGD(dense().trainable_params())


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: X[::1.5], TypeError, "'float' object cannot be interpreted as an integer"),
        (lambda: X.view_as(None), TypeError, "Tensor needs its data"),
        (lambda: X.type_as("float32"), TypeError, "tensor of a str"),
        (lambda: ops.embedding(IDS, "table"), TypeError, "tensor of a str"),
        (lambda: nn.BatchNorm1d(2)("x"), TypeError, "tensor of a str"),
        (lambda: nn.GRU(2, 2)({}), TypeError, "tensor of a dict"),
        (lambda: nn.MultiheadAttention(2, 1)(X, "k", X), TypeError, "tensor of a str"),
        (lambda: nn.SGD([{"lr": 0.1}]), ValueError, 'no "params"'),
        (lambda: nn.LARS(None), TypeError, "optimizer must be"),
        (lambda: Unprepared()((X,)), TypeError, r"super\(\).__init__"),
        (lambda: nn.TrainOneStepCell(dense(), "sgd"), TypeError, "must be an Optimizer"),
        (lambda: nn.WithGradCell(abs), TypeError, "must be a Cell"),
        (lambda: train.Model(abs), TypeError, "must be a Cell"),
        (lambda: train.Model(dense(), nn.MSELoss(), metrics={"m": 1}), TypeError, "'m' must be a Metric"),
        (lambda: amp.auto_mixed_precision(None, "O2"), TypeError, "must be a Cell"),
        (lambda: amp.build_train_network(dense(), sgd(), loss_scale_manager=8), TypeError, "a LossScaleManager"),
        (lambda: ms.vmap(abs, ({"a": 0},))({"b": X}), ValueError, r"has the keys \['a'\]"),
        (lambda: ms.enable_dynamic(x=X)(1), TypeError, "not int"),
        (lambda: ms.dtype.dtype_to_pytype("wide"), TypeError, "not a tensor dtype"),
    ],
)
def test_the_error_speaks_of_the_argument(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_an_operator_class_need_not_call_the_constructor_of_primitive():
    class Mine(ops.Primitive):
        def __init__(self):
            self.add_prim_attr("width", 3)

    assert (repr(Mine()), Mine().attrs) == ("Prim[Mine]", {"width": 3})


@pytest.mark.parametrize("place", [bytes, lambda raw: memoryview(bytearray(b"." + raw))[1:]], ids=["read-only", "odd"])
def test_a_parameter_from_a_pickles_buffer_can_be_updated(place):
    buffers = []
    text = pickle.dumps(Parameter(X), protocol=5, buffer_callback=buffers.append)
    given = [place(bytes(buffer)) for buffer in buffers]
    weight = pickle.loads(text, buffers=given)
    jit(lambda: ops.assign_add(weight, 1))()
    assert (weight.tolist(), bytes(given[0])) == ([[2, 2], [2, 2]], X.asnumpy().tobytes())


def test_setting_the_flags_of_a_shared_array_leaves_the_tensor_writable():
    array = np.zeros(2, np.float32)
    for tensor, shared in [(Tensor.from_numpy(array), array), (own := Tensor(array), own.asnumpy())]:
        shared.flags.writeable = False
        tensor[0] = 1
        assert shared.tolist() == [1, 0]
