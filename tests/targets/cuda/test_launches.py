"""A call does not return to the host between its kernels, and small kernels share a launch."""

import numpy as np
import pytest
from support.cuda_checks import (
    assert_close,
    cuda_of,
    emulator_costs,
    integers,
    is_real_gpu,
    normal,
    open_sizes,
    tensors,
)

import mscc as ms
from mscc import nn, ops

pytestmark = [pytest.mark.usefixtures("gpu"), pytest.mark.filterwarnings("ignore:.*GPU")]


@pytest.fixture
def require_cost():
    """Checks that a repeated call waits only at its end, copies nothing, and runs so many kernels."""

    def require(call, kernels=None):
        call()
        cost = cost_of(call)
        if not is_real_gpu():
            assert (cost["waits"], cost["uploads"], cost["downloads"], cost["allocations"]) == (1, 0, 0, 0)
            assert kernels in (None, cost["kernels"])

    with emulator_costs() as cost_of:
        yield require


def training():
    layers = [nn.Dense(a, b, ms.Tensor(normal(b, a)), ms.Tensor(normal(b))) for a, b in [(8, 16), (16, 4)]]
    net, criterion = nn.SequentialCell(layers[0], nn.Tanh(), layers[1]), nn.CrossEntropyLoss()
    optimizer = nn.Adam(net.trainable_params(), 0.01)
    both = ms.value_and_grad(lambda x, labels: criterion(net(x), labels), None, optimizer.parameters)

    def step(x, labels):
        loss, grads = both(x, labels)
        optimizer(grads)
        return loss

    return step, lambda: [weight.asnumpy().copy() for weight in optimizer.get_parameters()]


def test_a_tiny_training_step_is_one_kernel_and_a_bad_label_changes_nothing(require_cost):
    (eager, expected), (step, state) = training(), training()
    step, (x, labels, bad) = ms.jit(step), tensors(normal(16, 8), integers(4, 16), integers(4, 16) + 1)
    assert_close(step(x, labels), eager(x, labels))
    with pytest.raises(Exception, match="criterion") as error:
        step(x, bad)
    with pytest.raises(error.type, match=str(error.value).splitlines()[0]):
        eager(x, bad)
    assert_close(step(x, labels), eager(x, labels))
    assert_close(state(), expected())
    require_cost(lambda: step(x, labels), kernels=1)


def test_the_first_failed_check_is_the_error_and_holds_back_all_that_follows(require_cost):
    table, total = ms.Parameter(normal(600, 64)), ms.Parameter(np.float32([0, 0]))

    @ms.jit
    def update(few, many, limit):
        table[few] = table[few] + 1
        peak = table[:, 0][many].max()
        if peak > limit:
            raise ValueError(f"{peak} is above {limit}")
        table[few + 1] = table[few] * 2
        ops.assign_add(total, peak + ops.sort(table[0, :2])[0])
        return peak

    few, many, wild = np.int32([3, 5]), integers(600, 5000), integers(600, 5000)
    wild[[300, 4000]] = -(2**30), 2**30
    for arguments, error, message in [
        ((few * 2**20, wild, 0.0), IndexError, r"index 3145728 is out[\s\S]*table\[few\] \+ 1"),
        ((few, wild, 0.0), IndexError, r"index -1073741824 is out[\s\S]*\[many\]"),
        ((few, many, -0.5), ValueError, r"\d is above -0.5"),
        ((few + 594, many, 99.0), IndexError, r"index 600 is out[\s\S]*few \+ 1"),
    ]:
        with pytest.raises(error, match=message):
            update(*tensors(*arguments))
        assert_close([table, total], [normal(600, 64), np.zeros(2)], tolerance=0)
    expected = normal(600, 64)
    expected[few] += 1
    good = tensors(few, many, 99.0)
    assert_close(update(*good), expected[many, 0].max())
    expected[few + 1] = expected[few] * 2
    assert_close(table, expected)


def test_nothing_is_printed_after_a_failed_check():
    def shown(table, at):
        rows = table[at]
        print("reached")
        return rows

    source = cuda_of(shown, *tensors(normal(5), integers(5, 3)))
    assert source.index("wrap_index(") < source.index("gpu::settle") < source.index("report(model")


def test_a_large_loop_on_data_is_one_cooperative_kernel(require_cost):
    size = 44_000
    indices = np.clip(np.arange(size)[:, None] + [-1, 0, 1], 0, size - 1).astype(np.int32).ravel()
    indptr, values = np.arange(size + 1, dtype=np.int32) * 3, np.tile([-1.0, 12, -1], size)

    def solve(indptr, indices, values, b, most):
        matrix = ms.CSRTensor(indptr, indices, values, (size, size))
        x, residual, direction, error, steps = b * 0, b, b, (b * b).sum(), most * 0
        while error > 1e-8:
            if steps >= most:
                raise RuntimeError(f"no solution in {steps} steps")
            image = matrix @ direction
            length = error / (direction * image).sum()
            x, residual, before = x + length * direction, residual - length * image, error
            error, steps = (residual * residual).sum(), steps + 1
            direction = residual + error / before * direction
        return x

    arguments, compiled = tensors(indptr, indices, values, b := normal(size, dtype=float)), ms.jit(solve)
    with pytest.raises(RuntimeError, match="no solution in 2 steps"):
        compiled(*arguments, ms.Tensor(2))
    most = ms.Tensor(50)
    x = compiled(*arguments, most).asnumpy()
    assert_close((values * x[indices]).reshape(size, 3).sum(1), b)
    require_cost(lambda: compiled(*arguments, most))
    with pytest.raises(IndexError, match="index 1073741824 is out of range"):
        compiled(arguments[0], ms.Tensor(np.where(indices == 7, 2**30, indices)), *arguments[2:], most)


def test_independent_kernels_share_launches_within_the_limit_on_arguments():
    weights = [ms.Parameter(normal(3000 + size)) for size in range(70)]

    def update(*grads):
        for weight, grad in zip(weights, grads, strict=True):
            ops.assign_sub(weight, grad * 0.5)

    assert cuda_of(update, *tensors(*(weight.asnumpy().copy() for weight in weights))).count("gpu::launch(") == 2


def test_an_upload_after_a_failed_check_changes_no_weight():
    weight, on_host = ms.Parameter(normal(8)), ops.Erf().set_device("CPU")

    @ms.jit
    def replace(x, table, at):
        fresh = on_host(x)
        rows = table[at] * weight[0]
        ops.assign(weight, fresh)
        return rows, weight * 2, weight.sum()  # These keep the weight on the GPU.

    with pytest.raises(IndexError, match="index 9 is out"):
        replace(*tensors(normal(8), normal(5), np.int32([1, 9])))
    assert_close(weight, normal(8), tolerance=0)


def test_a_failed_check_ends_a_loop_that_the_host_runs():
    table, start = np.int32([1, 900]), np.zeros(3, np.int32)

    @ms.jit(input_signature=open_sizes(table, start))
    def walk(table, at):
        for _ in range(2**50):
            at = table[at]
        return at

    # The table leads out of itself at the third step, and the host would need years to queue them all.
    with pytest.raises(IndexError, match="index 900 is out"):
        walk(*tensors(table, start))
