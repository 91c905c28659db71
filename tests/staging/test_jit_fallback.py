"""Libraries run at compile time on constants; what needs Python at run time becomes a callback, with a warning."""

import io
import random
import warnings
from types import SimpleNamespace

import numpy as np
import pytest
from support.jit_checks import VECTORS, Cases, assert_same, check, floats, operations

import mscc as ms
from mscc import CallbackWarning, Tensor, jit, ops

hosted = Cases()


@hosted
def numpy_on_a_tensor(x):
    return Tensor(np.sort(x.asnumpy() * 2)) + x


@hosted
def container_of_a_layer_with_random_weights(x):
    return ms.nn.SequentialCell(ms.nn.Dense(3, 2), ms.nn.Softmax())(x[None] * 0).sum().round()


@hosted
def numpy_result_is_returned(x):
    return np.cumsum(x.asnumpy()), x.tolist()


@hosted
def callback_in_a_loop(x):
    while np.linalg.norm(x.asnumpy()) < 10:
        x = x + float(np.median(x.asnumpy()) ** 2) + 1
    return x


@hosted
def array_is_given_a_run_time_value(x):
    array = np.zeros(3, np.float32)
    holder = {"array": array}
    array[1] = x.asnumpy()[0]
    return Tensor(array) + x, holder


@hosted
def array_is_filled_through_out(x):
    array = np.zeros(3, np.float32)
    np.add(x.asnumpy(), 1, out=array)
    return array


@hosted
def list_is_sorted_by_run_time_values(x):
    items = [float(item) for item in x]
    items.sort(key=lambda item: -item)
    return items, x * items[0]


@hosted
def library_calls_a_closure(x):
    shift = x.sum().item()
    return np.apply_along_axis(lambda v: v + shift, 0, x.asnumpy())


@hosted.each
def test_callback_computes_what_python_does(function):
    with pytest.warns(CallbackWarning):
        compiled = check(function)
    assert operations(compiled)["callback"]


def test_numpy_on_constants_runs_at_compile_time():
    settings = SimpleNamespace(sizes=[1, 2], tensors=[floats(1, 2, 3), floats(4, 5, 6)])

    def f(x):
        window = np.hanning(3).astype(np.float32)
        window[0] = np.prod(settings.sizes)
        constant = Tensor([1.0, 4.0, 9.0]).sqrt().asnumpy()
        y = ops.addn([x, *settings.tensors]) * Tensor(window + constant)
        return y, y, x, 3, window

    assert not operations(check(f))["callback"]


def test_one_warning_names_the_line():
    @jit
    def f(x):
        for _ in range(3):
            x = Tensor(np.flip(x.asnumpy()).copy())
        return x

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for x in (*VECTORS, floats(1, 2)):
            f(x)
    assert [(each.filename, each.lineno) for each in caught] == [
        (__file__, f.python_function.__code__.co_firstlineno + 3)
    ]


def test_strict_mode_refuses_a_callback_at_its_line():
    ms.set_context(jit_syntax_level=ms.STRICT)
    with pytest.raises(NotImplementedError, match=r"(?s)needs a Python callback.*np.sort\(x.asnumpy"):
        jit(numpy_on_a_tensor)(VECTORS[0])


def test_outside_stores_happen_on_every_call_without_recompiling():
    def run(wrap):
        state, log = SimpleNamespace(calls=0, hits=0, mean=floats(0, 0, 0), last=None), []

        @wrap
        def f(x):
            state.calls += 1
            state.mean = state.mean * 0.5 + x
            for _ in range(100):
                if x[0] > 0:
                    state.hits += 1
            state.last = x.sum()
            log.append(x[0])
            return x * state.calls

        return f, ([f(x) for x in VECTORS], state, log)

    with pytest.warns(CallbackWarning):
        compiled, actual = run(jit)
    assert_same(actual, run(lambda f: f)[1])
    assert len(compiled.variants()) == 1


@pytest.mark.filterwarnings("ignore::mscc.RecompileWarning")
def test_outside_containers_are_changed_and_read():
    def run(wrap):
        history, table, array = [], {"n": 0}, np.zeros((2, 2))

        @wrap
        def f(x):
            history.append(x)
            table["n"] += 2
            array[1][0] += 1
            return sum(history) * table["n"] + float(array.sum())

        return [f(x) for x in VECTORS[:3]], history, table, array

    with pytest.warns(CallbackWarning):
        assert_same(run(jit), run(lambda f: f))


def test_outside_variables_keep_their_parameters_and_their_sharing():
    def run(wrap):
        first, norm = ms.Parameter(floats(1, 1, 1)), ms.nn.BatchNorm1d(3)
        state = SimpleNamespace(front=first, back=ms.Parameter(floats(2, 2, 2)), a=floats(0, 0, 0), b=floats(0, 0, 0))

        @wrap
        def f(x):
            state.front += x
            state.front, state.back = state.back, state.front
            state.a[0] = 7
            seen = state.b * 1
            state.a = state.b = norm.set_train()(ops.stack([x, -x]))[0]
            return first * 1, seen, norm.set_train(False)(x[None])

        return [f(x) for x in VECTORS]

    with pytest.warns(CallbackWarning):
        assert_same(run(jit), run(lambda f: f))


def test_random_numbers_and_writes_to_files_are_not_frozen():
    file = io.StringIO()

    @jit
    def f(x):
        file.write("called ")
        return x + random.random()

    with pytest.warns(CallbackWarning):
        results = {f(VECTORS[0])[0].item() for _ in range(3)}
    assert (len(results), file.getvalue()) == (3, "called " * 3)


def test_compiling_uses_up_no_item_and_no_random_number():
    def run(wrap):
        batches, generator = iter(VECTORS), random.Random(0)
        f = wrap(lambda x: x + next(batches) * generator.random())
        return [f(x) for x in VECTORS]

    with pytest.warns(CallbackWarning):
        assert_same(run(jit), run(lambda f: f))


def test_callback_whose_result_changes_shape_is_compiled_for_any_size():
    with pytest.warns(CallbackWarning):
        check(lambda x: Tensor(np.unique(x.asnumpy())) + 1, [floats(1, 2, 3), floats(1, 1, 1), floats(1, 2, 2)] * 2)


def test_callback_that_changes_an_older_array_in_an_arm_is_refused():
    @jit
    def f(x):
        square = np.zeros((3, 3))
        if x.sum() > 0:
            np.add(x.asnumpy(), 1, square)
        return square

    with pytest.warns(CallbackWarning), pytest.raises(NotImplementedError, match=r"(?s)in place.*np.add"):
        f(VECTORS[0])


def test_gradient_through_a_callback_is_refused():
    with pytest.warns(CallbackWarning), pytest.raises(NotImplementedError, match=r"callback at .* has no gradient"):
        jit(ms.grad(numpy_on_a_tensor))(VECTORS[0])
