"""NumPy programs keep their meaning when they are staged: aliases, loops, arguments, gradients and packages."""

import math
import warnings

import numpy as np
import pytest
from support.numpy_checks import assert_same_as_numpy, check_against_numpy

import mscc as ms
from mscc import Tensor, ops
from mscc import primitives as p
from mscc.aot.entries import entry_request
from mscc.aot.user_module import import_file
from mscc.functional.subprograms import Interpreted
from mscc.staging.export import export

X = np.linspace(-1, 2, 12) ** 3
START = np.array([1.0, 0.0])


@pytest.fixture
def with_callbacks():
    warnings.simplefilter("ignore", ms.CallbackWarning)


def lowpass(x):
    y = np.zeros(len(x))
    for i in range(1, len(x)):
        y[i] = 0.9 * y[i - 1] + 0.1 * x[i]
    return y


def heat(x):
    u = x.copy()
    inner = u[1:-1]
    for _ in range(30):
        inner += 0.1 * (u[2:] - 2 * inner + u[:-2])
        u[0] = u[1]
    return u


def double_buffer(x):
    old, new = x.copy(), np.zeros(12)
    for _ in range(11):
        new[1:-1] = 0.5 * (old[2:] + old[:-2])
        old, new = new, old
    return old, new


def runge_kutta(x):
    def slope(y):
        return np.array([y[1], -np.sin(y[0]) + x[0] * y[1]])

    y, path, time = START, [START], np.float32(0)
    for _ in range(20):
        k1 = slope(y)
        y = y + 0.1 * slope(y + 0.05 * k1)
        time += 0.1
        path.append(y)
    return np.array(path), time


def kalman(x):
    state, covariance, step = np.zeros(2), np.eye(2), np.array([[1, 0.1], [0, 1]])
    estimates, likelihood = np.empty((len(x), 2)), 0.0
    for k, z in enumerate(x):
        state, covariance = step @ state, step @ covariance @ step.T + 0.01 * np.eye(2)
        spread = covariance[:1, :1] + 0.5
        gain = covariance[:, :1] @ np.linalg.inv(spread)
        likelihood -= (z - state[0]) ** 2 / spread[0, 0]
        state += gain[:, 0] * (z - state[0])
        covariance -= gain @ covariance[:1]
        estimates[k] = state
    return estimates, likelihood


def rows_of_a_table(x):
    table = np.ones((12, 2))
    for row, value in zip(table, x, strict=True):
        row *= value
    return table


def pairs_in_a_list(x):
    found = []
    for value in x:
        if value > 0:
            found.append([value, 1])
    return np.array(found), np.mean([np.cos(k) * x[k] for k in range(12)])


def newton(x):
    root, steps = np.ones(2), 0
    while np.abs(root**2 - x[-2:]).max() > 1e-9:
        root = (root + x[-2:] / root) / 2
        steps += 1
    return root, steps


LOOPS = [lowpass, heat, double_buffer, runge_kutta, kalman, rows_of_a_table, pairs_in_a_list, newton]


@pytest.mark.parametrize("function", LOOPS)
def test_a_loop_over_arrays_is_native(function):
    call = check_against_numpy(function, X)

    assert call.stage.hints.prefers_unrolling is False
    assert any(op.operator is p.loop for op in call.entry.function.body.walk())


def alias_made_before_the_write(x):
    a = np.zeros((2, 3))
    same, flat, column = [a], a.reshape(-1), a.T[1]
    a[0] = x[:3]
    column += 1
    flat[-1] = x[5]
    return same[0], flat, column


def write_under_a_condition(x):
    counts = np.zeros(2, int)
    if x[0] < 0:
        counts[1] += 1
    return counts


def either_array(x):
    a, b = np.zeros(2), np.ones(2)
    chosen = a if x[0] > 0 else b
    chosen += x[1]
    return a, b


def view_of_a_constant(x):
    table = np.arange(6.0).reshape(3, 2)
    row = table[x.argmin()]
    table[0, 0] = 7
    return row * 1


def scalars_are_values(x):
    first = total = x[0]
    total += 1
    x[0] = 5
    x[1:] -= x[:-1]
    x[x < 0] = 0
    return first, total


def recursive(x):
    return x if x.sum() < 1 else recursive(x / 2) + 1


@pytest.mark.parametrize(
    "function",
    [
        alias_made_before_the_write,
        write_under_a_condition,
        either_array,
        view_of_a_constant,
        scalars_are_values,
        recursive,
    ],
)
def test_aliases_and_views_are_numpys(function):
    check_against_numpy(function, X)


def view_that_leaves_a_branch(x):
    part = x[:2] if x[0] < 0 else x[2:4]
    x[0] = 9
    return part * 1


def ravel_that_may_copy(x):
    flat = x.reshape(3, 4).T.ravel()
    flat[0] = 9
    return flat


def unknown_function(x):
    y = np.exp(x)
    y += np.i0(np.sin(y))
    return y.view(np.int64) > 0


@pytest.mark.usefixtures("with_callbacks")
@pytest.mark.parametrize("function", [view_that_leaves_a_branch, ravel_that_may_copy, unknown_function])
def test_what_cannot_be_compiled_still_gives_numpys_result(function):
    check_against_numpy(function, X, is_compiled=False)


def test_numpy_makes_arrays_of_tensors_and_a_tensor_beside_one_stays_a_tensor():
    def mixed(x):
        e = np.exp(x)
        return e, e.sum(), x * np.sum(e.astype(np.float64)), e + x, ops.sin(e), Tensor([e[0], e[1]])

    x = Tensor(X, ms.float32)
    staged = Interpreted(mixed)

    for got, expected in zip(staged(x), mixed(x), strict=True):
        assert type(got) is type(expected)
        assert_same_as_numpy(np.asarray(got), np.asarray(expected))
    assert not staged.variants()[0].staged.stage.calls_back


def test_array_arguments_are_inputs_of_one_compiled_variant():
    compiled = ms.jit(kalman)

    for x in (X, X + 1, X + 2, np.tile(X, 2)[::2]):
        assert_same_as_numpy(compiled(x), kalman(x))
    assert len(compiled.variants()) == 1


def test_an_argument_that_is_changed_and_returned_is_the_callers_array():
    def double(x):
        x *= 2
        return x

    whole = np.ones(4)
    part = whole[::2]

    assert Interpreted(double)(part) is part
    assert whole.tolist() == [2, 1, 2, 1]


def test_an_argument_whose_contents_python_needs_is_a_constant():
    call = check_against_numpy(
        lambda x, order: x.reshape(3, 4).transpose(order), X, np.array([1, 0]), is_compiled=False
    )

    assert not call.stage.calls_back
    assert call.stage.hints.constant_arguments == {1}


def rotated(x):
    c, s = np.cos(x[2]), np.sin(x[2])
    return np.sum(np.array([[c, -s], [s, c]]) @ x[:2])


def solved(x):
    return np.linalg.solve(np.eye(12) + np.outer(x, x), x)[0]


def filtered(x):
    return np.sum(lowpass(x) ** 2)


def slopes(function, x, step=1e-6):
    return np.array([(function(x + step * each) - function(x - step * each)) / (2 * step) for each in np.eye(len(x))])


@pytest.mark.parametrize("function", [rotated, solved, filtered])
def test_numpy_code_has_its_gradient_however_it_is_asked_for(function):
    gradients = [
        Interpreted(ms.grad(function))(Tensor(X)).asnumpy(),
        ms.grad(Interpreted(function))(Tensor(X)).asnumpy(),
        ms.grad(function)(Tensor(X)).asnumpy(),
        ms.vmap(ms.grad(function))(Tensor(X[None])).asnumpy()[0],
        ms.grad(function)(X),
    ]

    for gradient in gradients:
        assert type(gradient) is np.ndarray
        np.testing.assert_allclose(gradient, slopes(function, X), atol=1e-7)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.convolve(x, x[:3], "same")[1],
        lambda x: kalman(x)[1],
        lambda x: heat(x)[3],
        lambda x: float(x[1]) * math.sin(x[0]),
    ],
)
def test_the_gradient_by_an_array_follows_views_and_python_floats(function):
    np.testing.assert_allclose(ms.grad(function)(X), slopes(function, X), atol=1e-6)


def test_an_eager_gradient_through_numpy_never_repeats_an_effect():
    calls = []

    def logged(x):
        calls.append(1)
        return filtered(x)

    with pytest.raises(NotImplementedError, match="no gradient passes through NumPy"):
        ms.grad(logged)(Tensor(X))
    assert calls == [1]


@pytest.mark.parametrize(
    ("header", "body", "dtype"),
    [
        ("", "x * np.float64(2)", ms.float64),
        ("import mscc", "x * np.float64(2)", ms.float32),
        ("", "x.relu() * np.float64(2)", ms.float32),
    ],
)
def test_a_packages_arguments_are_arrays_in_a_file_that_has_only_numpy(tmp_path, monkeypatch, header, body, dtype):
    monkeypatch.setattr("sys.path", [])
    monkeypatch.setattr("mscc.compat.install", lambda: None)
    (file := tmp_path / "only_numpy.py").write_text(f"import numpy as np\n{header}\ndef f(x):\n    return {body}\n")

    exported = export([entry_request("f", import_file(file).f, (Tensor(shape=[None], dtype=ms.float32),))])

    assert exported.entries[0].outputs[0].dtype is dtype


def looked_up(labels):
    names = {np.int64(3): 0.5, 2: 1.5}
    return names[labels[0]], names.get(labels[1], -1.0), labels[2] in names, f"{np.float32(labels[0]) / 7}"


def counted(labels):
    counts = {}
    for label in labels:
        counts[label] = counts.get(label, 0) + 1
    return list(counts.items()), len(set(labels)), {(3, 0): 1}.get(tuple(labels[:2]))


@pytest.mark.usefixtures("with_callbacks")
@pytest.mark.parametrize("function", [looked_up, counted])
def test_a_scalar_is_a_key_by_its_value(function):
    check_against_numpy(function, np.array([3, 0, 2, 2]), is_compiled=function is looked_up)


def repeated_in_a_list(x):
    rows = [np.zeros(2)] * 2
    rows[0][0] = x[0]
    return np.array(rows), 2 * [x[1]], ({"a": x} | {"b": x})["b"] * 1


def test_a_list_of_arrays_is_repeated_without_python():
    check_against_numpy(repeated_in_a_list, X)


def either_size(x):
    whole = x * 2
    chosen = whole if x[0] < 0 else np.ones(3)
    chosen += 1
    return whole


def written_behind_either_size(x):
    whole = x * 2
    chosen = whole if x[0] < 0 else x[:3] * 2
    whole += 1
    return chosen


def written_and_grown(x):
    first = grown = x * 2
    while grown.sum() < 70:
        grown += 1
        grown = np.append(grown, 1)
    return first


def one_array_or_two_sizes(x):
    if x[0] < 0:
        first = second = x * 2
    else:
        first, second = x[:2] * 2, x[:3] * 2
    first += 1
    return second


@pytest.mark.parametrize(
    "function", [either_size, written_behind_either_size, written_and_grown, one_array_or_two_sizes]
)
def test_an_array_whose_size_a_condition_decides_keeps_its_other_names(function):
    check_against_numpy(function, X, is_compiled=False)


def grown_and_then_written(x):
    found = np.array([])
    while found.sum() < 20:
        found = np.append(found, x[-1])
    found /= found.sum()
    return found


def test_an_array_that_a_loop_has_grown_can_be_written():
    check_against_numpy(grown_and_then_written, X)


def view_that_python_takes(x):
    y = np.exp(x)
    bits, (_, row) = y[1:].view(np.int64), np.unstack(y.reshape(2, 6))
    y[1] = 1
    row[0] = 2
    return y, bits[:6] * 1


def written_by_an_iterator(x):
    y = np.exp(x)
    for element in np.nditer(y, op_flags=["readwrite"]):
        element[...] = 2 * element
    return y


def asks_about_memory(x):
    y = np.exp(x)
    return np.shares_memory(y, y[1:]), y[1:].base is y, y[::2].strides


@pytest.mark.usefixtures("with_callbacks")
@pytest.mark.parametrize("function", [view_that_python_takes, written_by_an_iterator, asks_about_memory])
def test_a_callback_shares_the_memory_of_the_array_that_it_is_given(function):
    staged = Interpreted(function)

    for x in (X, X + 1):
        assert_same_as_numpy(staged(Tensor(x)), function(x))


@pytest.mark.usefixtures("with_callbacks")
def test_an_eager_gradient_does_not_drop_what_a_compiled_function_left_to_numpy():
    def lowest(x):
        return np.linalg.eigh(x[:4].reshape(2, 2))[0][0]

    np.testing.assert_allclose(ms.grad(Interpreted(lowest))(Tensor(X)).asnumpy(), slopes(lowest, X), atol=1e-7)
    with pytest.raises(NotImplementedError, match="no gradient passes through NumPy"):
        ms.grad(Interpreted(lambda x: np.i0(x)[1]))(Tensor(X))


@pytest.mark.usefixtures("with_callbacks")
def test_a_function_that_mscc_lacks_does_not_compile_again_for_each_signal():
    def power(x):
        return np.abs(np.i0(x * np.hanning(12))) ** 2

    staged = Interpreted(power)

    for shift in range(5):
        assert_same_as_numpy(staged(X + shift), power(X + shift))
    assert len(staged.variants()) == 2
