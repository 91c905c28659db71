"""`check_finite` stops at the first NaN or infinity, says where, and lets correct programs pass."""

import ctypes
import inspect
import math

import numpy as np
import pytest
from support.command_line import compile_to, error_of, load, mscc, write_program

import mscc as ms
from mscc import Tensor, amp, nn, ops
from mscc.functional.subprograms import Interpreted

INF, NAN = math.inf, math.nan


@pytest.fixture(autouse=True)
def checking(clean_context):
    ms.set_context(check_finite=True)


@pytest.fixture(params=["eager", "staged"])
def mode(request):
    return Interpreted if request.param == "staged" else lambda function: function


def floats(*values):
    return Tensor(np.array(values, np.float32))


def stop_of(function, *args):
    with pytest.raises(FloatingPointError) as caught:
        function(*args)
    return [line.strip() for line in str(caught.value).splitlines()]


def place(function, text):
    lines, first = inspect.getsourcelines(function)
    return f"test_check_finite.py:{first + next(at for at, line in enumerate(lines) if text in line)}"


def iterations(message):
    return [int(line.split()[2]) for line in message if line.startswith("in iteration")]


def countdown(x, steps):
    for _ in range(3):
        k = 0
        while k < 20:
            for _ in range(steps):
                x = ops.log(x - 1).exp().round()
            k += 1
    return x


@pytest.mark.parametrize(("start", "expected"), [(1, [0, 0, 0]), (16, [1, 7, 0]), (101, [0, 10, 2])])
def test_the_iteration_of_each_loop_is_given_whether_it_is_rolled_or_not(start, expected):
    message = stop_of(Interpreted(countdown), floats(start, 500), Tensor(2))
    assert message[:2] == ["-inf in the result of `log`", f"{place(countdown, 'ops.log')}, in countdown"]
    assert iterations(message) == expected
    assert message[-1].endswith(f"of the loop at {place(countdown, 'range(3)')}")


def test_a_gradient_names_its_line_and_the_iteration_of_the_forward_loop(mode):
    def walk(x):
        total = 0
        for step in range(12):
            total = total + ops.sqrt((x - step) ** 2)
        return total

    message = stop_of(mode(ms.grad(walk)), floats(3))
    assert message[0] == "inf in the gradient of `sqrt`" and message[1].startswith(place(walk, "ops.sqrt"))
    assert iterations(message) == ([3] if mode is Interpreted else [])
    assert stop_of(mode(lambda x: ms.jvp(walk, x, x)), floats(3))[0] == "nan in the tangent of `sqrt`"


def test_sparse_arithmetic_and_methods_go_by_their_own_names(mode):
    for function, name in (
        (lambda x: (x[None].to_csr() / 0).values, "/"),
        (lambda x: x[None].to_csr().mv(x), "mv"),
        (lambda x: x.copy().div_(0), "div"),
        (lambda x: x.half(), "half"),
    ):
        assert stop_of(mode(function), floats(1e30))[0] == f"inf in the result of `{name}`"


def test_under_vmap_only_the_arm_that_an_example_takes_counts():
    def one(v):
        return ops.log(v) if v > 0 else 1 / (v + 2)

    np.testing.assert_allclose(ms.grad(lambda x: ms.vmap(one)(x).sum())(floats(2, -1, 0)), [0.5, -1, -0.25])
    message = stop_of(ms.vmap(one), floats(1, -1, -2, -2))
    assert (message[0], message[-1]) == ("inf in the result of `/`", "in example 2 of a vmap")
    assert stop_of(ms.vmap(ops.sqrt), floats(1, -1))[0] == "nan in the result of `sqrt`"


def test_a_recursion_and_a_recomputed_function_know_the_loop_around_them():
    def logs(x, depth):
        return logs(ops.log(x), depth - 1) if depth > 0 else x

    def outer(x, depth):
        for step in range(20):
            x = x + 0 * ms.recompute(logs, x - step, depth)
        return x

    assert iterations(stop_of(Interpreted(outer), floats(10), Tensor(2))) == [9]


class Block(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm, self.fc = nn.BatchNorm1d(2), nn.Dense(2, 2, "ones", "zeros")

    def construct(self, x):
        return ops.sqrt(self.fc(self.norm(x) + x).abs())


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.body = nn.SequentialCell(Block(), Block())

    def construct(self, x):
        return self.body(x)


def test_layers_weights_and_arguments_are_named(mode):
    net, x = Net(), floats([1, 2], [3, 5])
    given = "the argument `x`" if mode is Interpreted else "an operand"
    assert stop_of(mode(net), floats([1, NAN]))[0] == f"nan in {given}, which `BatchNorm1d` computes with"
    net.body[1].fc.bias.set_data(floats(0, -INF))
    message = stop_of(mode(net), x)
    assert message[:2] == [
        "-inf in the weight `body.1.fc.bias`, which `Dense` computes with",
        "in the layer Net.body.1.fc",
    ]
    assert [line.partition(",")[0] for line in message[2:7] if "py:" in line or "layer" in line] == [
        place(Block, "ops.sqrt"),
        "in the layer Net.body.1",
        place(Net, "self.body(x)"),
    ]


@pytest.mark.parametrize("how", [lambda step: step, pytest.param(ms.jit, marks=pytest.mark.slow)])
def test_a_stopped_step_has_changed_no_weight(how):
    net = Net()
    step = nn.TrainOneStepCell(nn.WithLossCell(net, nn.MSELoss()), nn.SGD(net.trainable_params(), 3e38)).set_train()
    before = {name: weight.asnumpy().copy() for name, weight in step.parameters_and_names()}
    assert stop_of(how(step), floats([1, 2], [3, 5]), floats([100, 0], [0, 100]))[0].endswith("the result of `SGD`")
    for name, weight in step.parameters_and_names():
        np.testing.assert_array_equal(weight, before[name], name)


def test_infinities_that_are_on_purpose_pass(mode):
    causal, attention = Tensor(np.triu(np.full((3, 3), -INF, np.float32), 1)), nn.MultiheadAttention(3, 1)

    def correct(x, mask, best, holes):
        scores = (
            ops.softmax((x @ x + mask + causal) * 0.5).sum() + ops.logsumexp(x.masked_fill(x < 0, -INF) - 1, 1).max()
        )
        lowest = INF
        for row in x:
            lowest = ops.minimum(lowest, ops.minimum(best, row.sum()))
        pooled = nn.MaxPool2d(3, 1, "pad", 1)(x[None, None]).sum()
        attended = attention(x, x, x, attn_mask=causal < 0)[0].sum()
        aligned = ops.ctc_loss(ops.log_softmax(x)[:, None], Tensor([[1]]), Tensor([3]), Tensor([1]))[0]
        cleaned = ops.nan_to_num(holes).sum() + ops.nanmean(holes) + ops.xlogy(0 * x, 0.0).sum() + ops.norm(0 * x)
        return scores + lowest + pooled + attended + aligned + cleaned

    arguments = floats([1, -2, 3], [4, 5, -6], [7, 8, 9]), floats(0, -INF, 0), Tensor(INF), floats(1, NAN)
    found = mode(ms.value_and_grad(correct))(*arguments)
    ms.set_context(check_finite=False)
    for got, wanted in zip(found, ms.value_and_grad(correct)(*arguments), strict=True):
        np.testing.assert_allclose(got, wanted, rtol=1e-5, equal_nan=False)


@pytest.mark.parametrize(
    ("function", "first_line"),
    [
        (lambda x: ops.softmax(x + ops.full((2,), -INF)), "nan in the result of `softmax`"),
        (lambda x: (nn.MaxPool1d(3, 1, "pad", 1)(x[None, None]) * 100).exp(), "inf in the result of `exp`"),
        (lambda x: (x * 1e5).astype(ms.float16), "inf in the result of `astype`"),
        (lambda x: ops.where(x > 1, ops.log(-x), x), "nan in the result of `log`"),
        (lambda x: x.sum() + (ops.log(Tensor(0.0)) > 0), "-inf in the result of `log`"),
        (lambda x: ops.cholesky(ops.stack([x, x[::-1]])), "nan in the result of `cholesky`"),
        (lambda x: (x * 50 + 1j).exp(), "inf in the result of `exp`"),
        (lambda x: x.astype(ms.bfloat16) / (x > 1), "inf in the result of `/`"),
    ],
)
def test_an_infinity_on_purpose_hides_no_other_fault(mode, function, first_line):
    assert stop_of(mode(function), floats(1, 2))[0] == first_line


def test_compiled_code_ignores_what_a_where_discards_but_not_its_gradient():
    def root(x):
        return ops.where(x > 0, ops.sqrt(x) * 2, 0.0).sum()

    assert Interpreted(root)(floats(4, -1)) == 4
    assert stop_of(Interpreted(ms.grad(root)), floats(4, -1))[0] == "nan in the gradient of `sqrt`"
    np.testing.assert_array_equal(ms.grad(lambda x: ops.relu(x).sqrt().sum())(floats(4, -1)), [0.25, 0])
    assert stop_of(Interpreted(lambda x: x * 2), floats(INF))[0] == "inf in the argument `x`, which `*` computes with"


def test_allow_nonfinite_exempts_a_function_and_its_gradient(mode):
    log = ms.allow_nonfinite(lambda x: ops.log(x))
    assert mode(lambda x: ops.logsumexp(log(x) + 1, 0))(floats(0, 1)) == 1
    np.testing.assert_array_equal(mode(ms.grad(log))(floats(0, 1)), [INF, 1])
    assert "`+`" in stop_of(mode(lambda x: log(x) + 1), floats(-1))[0]


def test_overflow_under_a_loss_scale_is_expected(mode):
    net, x = nn.Dense(2, 1, "ones").to_float(ms.float16), floats([1, 2])
    optimizer, scaler = nn.Momentum(net.trainable_params(), 0.1, 0.9), amp.DynamicLossScaler(2**24, 2, 10)
    loss = nn.WithLossCell(net, nn.MSELoss())
    step = nn.TrainOneStepWithLossScaleCell(loss, optimizer, nn.DynamicLossScaleUpdateCell(2**24, 2, 10))

    def by_hand(x):
        scaled, gradients = ms.value_and_grad(lambda: scaler.scale(net(x).sum()), None, optimizer.parameters)()
        gradients = ops.clip_by_global_norm(scaler.unscale(gradients))
        if is_finite := amp.all_finite(gradients):
            optimizer(gradients)
        scaler.adjust(is_finite)
        return scaler.unscale(scaled), is_finite

    def as_a_subclass(x):
        value = loss(x, 0 * x[:, :1])
        status, scale = step.start_overflow_check(value, step.scale_sense)
        gradients = step.grad(loss, step.weights)(x, 0 * x[:, :1], ops.ones_like(value) * scale.astype(value.dtype))
        return step.get_overflow_status(status, [each * 2 / scale for each in gradients])

    assert mode(step)(x, floats([0]))[1] and not mode(by_hand)(x)[1] and mode(as_a_subclass)(x)
    message = stop_of(mode(step), x * 3e4, floats([0]))
    assert "`Dense`" in message[0] and not any("contextlib" in line for line in message)


def test_compiled_code_follows_the_switch_and_is_as_before_without_it():
    @ms.jit
    def roots(x):
        for _ in range(20):
            x = ops.sqrt(x) - 0.5
        return x

    def source():
        return roots.variants()[0].program.executable.source

    for _ in range(2):  # The second is a fast call.
        assert iterations(stop_of(roots, floats(1, 16))) == [3]
    assert np.isnan(ms.allow_nonfinite(roots)(floats(1, 16)).asnumpy()).all()
    assert "FloatingPointError" not in source()
    stop_of(roots, floats(1, 16))
    ms.set_context(check_finite=False)
    assert np.isnan(roots(floats(1, 16)).asnumpy()).all() and len(roots.variants()) == 2


PROGRAM = """
    total = ms.Parameter(ops.zeros(2), "total")

    def drain(x):
        for _ in range(20):
            x = x - 1
            ops.assign_add(total, ops.log(x))
        return x

    def spectrum(z, rows):
        return ms.vmap(lambda row: (z * row).exp().abs() if row[0] > 0 else row)(rows)
"""


@pytest.mark.slow
@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_package_stops_from_python_and_from_c(tmp_path, target):
    program, flags = write_program(tmp_path / "model.py", PROGRAM), ["--check-finite", f"--target={target}"]
    folder = compile_to(
        tmp_path / "lib", program, "drain(f32[2])", "spectrum(c64[N], f32[B,N])", flags=flags, MSCC_CUDA_EMULATE=1
    )
    model = load(folder).Model()
    expected = ["-inf in the result of `log`", "model.py:9, in drain", "in iteration 11 of the loop at model.py:7"]
    assert stop_of(model.drain, [30, 12]) == expected
    assert not model.state_dict()["total"].any()
    assert model.spectrum([1j, 2], np.zeros((0, 2))).shape == (0, 2)
    assert stop_of(model.spectrum, [1j, 2], [[1, 1], [-1, 99], [1, 99]])[-1] == "in example 2 of a vmap"
    np.testing.assert_array_equal(model.drain([30, 21]), [10, 1])

    library, handle = ctypes.CDLL(str(folder / "liblib.so")), ctypes.c_void_p()
    library.lib_last_error.restype, pair = ctypes.c_char_p, ctypes.c_float * 2
    assert library.lib_create(bytes(folder / "weights.safetensors"), ctypes.byref(handle)) == 0
    assert library.lib_drain(handle, pair(30, 12), pair()) == 4
    assert [line.strip() for line in library.lib_last_error().decode().splitlines()] == expected
    library.lib_destroy(handle)


@pytest.mark.slow
def test_mscc_run_takes_the_switch_as_an_option_or_from_the_environment(tmp_path):
    program = write_program(tmp_path / "main.py", "ops.log(ops.zeros(2))")
    expected = "FloatingPointError: -inf in the result of `log`\n  main.py:4, in <module>\n    ops.log(ops.zeros(2))\n"
    assert error_of(mscc("run", "--check-finite", program)) == expected
    assert error_of(mscc("run", program, MSCC_CHECK_FINITE=1, PYTHONUTF8=1)) == expected
    assert mscc("run", program).returncode == 0
