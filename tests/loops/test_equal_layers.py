"""Equal layers become one function, whose callers each get their own values and errors."""

import numpy as np
import pytest
from support.command_line import compile_to, load, write_program
from support.compiler_checks import Lowered, assert_close, normal, tensor

import mscc as ms
from mscc import nn, ops
from mscc.codegen.program import describe_program
from mscc.loops import outlining
from mscc.loops.repeats import choose_repeats

# Narrower layers would each be one call of a kernel, and need no subroutine.
WIDTH = 33


def single(*shape, seed=0, scale=1.0):
    return tensor(normal(*shape, seed=seed) * scale, np.float32)


class Block(nn.Cell):
    def __init__(self, seed):
        super().__init__()
        self.up = ms.Parameter(single(WIDTH, 2 * WIDTH, seed=seed, scale=0.2), name="up")
        self.down = ms.Parameter(single(2 * WIDTH, WIDTH, seed=100 + seed, scale=0.2), name="down")

    def construct(self, x):
        attended = ops.softmax(x @ x.T * 0.1, -1) @ x
        return x * 0.5 + ops.tanh(attended @ self.up) @ self.down


def stack(depth):
    return nn.SequentialCell([Block(seed) for seed in range(depth)])


def by_numpy(blocks, x):
    for block in blocks:
        scores = np.exp(x @ x.T * 0.1)
        attended = scores / scores.sum(-1, keepdims=True) @ x
        x = x * 0.5 + np.tanh(attended @ block.up.asnumpy()) @ block.down.asnumpy()
    return x


def functions_of(function, *args):
    return describe_program(Lowered(function, *args).module).functions


def has_subroutine(function, *args):
    return any("MSCC_SUBROUTINE" in each.specifiers for each in functions_of(function, *args))


@pytest.mark.parametrize("rows", [5, 256])
def test_a_deeper_stack_needs_no_more_functions_and_few_more_lines(rows):
    shallow, deep = (functions_of(stack(depth), single(rows, WIDTH)) for depth in (6, 12))

    assert len(deep) == len(shallow)
    added = sum(len(each.body) for each in deep) - sum(len(each.body) for each in shallow)
    assert added <= 6 * 8  # A layer adds its two weights, a call or two with their comments, and its result.


@pytest.mark.parametrize("rows", [5, None])
def test_each_layer_uses_its_own_weights_also_after_one_changes(rows):
    net, x = stack(5), single(5, WIDTH)
    compiled = ms.jit(
        lambda x: net(x), input_signature=ms.Tensor(shape=[rows, WIDTH], dtype=ms.float32) if rows is None else None
    )
    assert_close(compiled(x), by_numpy(net, x.asnumpy().astype(float)), 2e-5)

    net[3].up.set_data(single(WIDTH, 2 * WIDTH, seed=50, scale=0.2))
    assert_close(compiled(x), by_numpy(net, x.asnumpy().astype(float)), 2e-5)


def test_the_gradient_of_a_stack_is_the_eager_one():
    net, x = stack(4), single(5, WIDTH)
    gradient = ms.grad(lambda x: (net(x) ** 2).mean(), 0, net.trainable_params())

    assert has_subroutine(gradient, x)
    assert_close(ms.jit(gradient)(x), gradient(x), 2e-5)


def test_a_cell_that_three_entries_call_is_one_function(tmp_path):
    text = """
        up, down = (ms.Parameter(np.float32(np.cos(np.arange(64).reshape(8, 8) * k))) for k in (1, 2))
        def cell(x): return ops.softmax(ops.tanh(x @ up) @ down)
        def first(x): return cell(x) @ x.T
        def second(x): return cell(x) @ x[0]
        def third(x): return cell(x).T @ x
    """
    entries = (f"{name}(f32[B,8])" for name in ("first", "second", "third"))
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "model.py", text), *entries)

    source = (folder / "net.cpp").read_text()
    assert [source.count(call) for call in ("matmul_tiles(", "void cell_tanh", "packing_of<")] == [1, 1, 1]
    x, (up, down) = normal(3, 8).astype(np.float32), (np.cos(np.arange(64).reshape(8, 8) * k) for k in (1, 2))
    y = np.exp(np.tanh(x @ up) @ down)
    y /= y.sum(-1, keepdims=True)
    net = load(folder)
    for got, expected in ((net.first(x), y @ x.T), (net.second(x), y @ x[0]), (net.third(x), y.T @ x)):
        np.testing.assert_allclose(got, expected, atol=1e-5)


def test_layers_that_take_their_own_slice_of_one_tensor_are_equal():
    def layers(depth):
        def apply(x, weights, biases):
            for layer in range(depth):
                x = ops.tanh(x @ weights[layer] + biases[layer])
            return x

        return apply

    arguments = single(3, WIDTH), single(12, WIDTH, WIDTH, scale=0.2), single(12, WIDTH, seed=1)
    shallow, deep = (len(functions_of(layers(depth), *arguments)) for depth in (5, 7))

    assert deep == shallow
    x, weights, biases = (argument.asnumpy().astype(float) for argument in arguments)
    for layer in range(7):
        x = np.tanh(x @ weights[layer] + biases[layer])
    assert_close(ms.jit(layers(7))(*arguments), x, 2e-5)


def test_a_scalar_passes_from_one_layer_to_the_next():
    def layer(x, w, total):
        x = ops.tanh(x @ w) @ w / (1 + total)
        return x, total * 0.5 + (x * x).sum()

    def network(x, a, b, c, d):
        x, first = layer(x, a, x[0, 0] ** 2)
        x, second = layer(x, b, first)
        x, third = layer(x, c, second)
        x, fourth = layer(x, d, third)
        return x, first + third + fourth

    arguments = single(3, WIDTH), *(single(WIDTH, WIDTH, seed=seed, scale=0.2) for seed in range(4))
    assert has_subroutine(network, *arguments)
    assert_close(ms.jit(network)(*arguments), network(*arguments), 2e-5)


def test_a_check_between_equal_layers_names_its_own_line():
    def network(x, a, b, limit):
        x = ops.tanh(ops.tanh(x @ a) @ b)
        assert limit > 1, "first"
        x = ops.tanh(ops.tanh(x @ a) @ b)
        assert limit > 2, "second"
        x = ops.tanh(ops.tanh(x @ a) @ b)
        assert limit > 3, "third"
        return x

    arguments = single(3, WIDTH), single(WIDTH, WIDTH, seed=1), single(WIDTH, WIDTH, seed=2)
    assert has_subroutine(network, *arguments, ms.Tensor(0))
    compiled = ms.jit(network)
    for limit, word in enumerate(["first", "second", "third"], 1):
        with pytest.raises(AssertionError, match=word):
            compiled(*arguments, ms.Tensor(limit))


def test_a_bad_index_names_the_line_of_its_own_layer():
    def network(x, w, first, second, third):
        x = ops.tanh(ops.tanh(x[first] @ w) @ w)
        x = ops.tanh(ops.tanh(x[second] @ w) @ w)
        return ops.tanh(ops.tanh(x[third] @ w) @ w)

    compiled, good, bad = ms.jit(network), ms.Tensor([2, 0, 1]), ms.Tensor([0, 1, 7])
    for position, name in enumerate(["first", "second", "third"]):
        with pytest.raises(IndexError, match=rf"x\[{name}\]"):
            compiled(single(3, WIDTH), single(WIDTH, WIDTH), *(bad if at == position else good for at in range(3)))


def test_a_failed_call_undoes_what_each_layer_wrote_to_its_cache():
    caches = [ms.Parameter(ops.zeros((4096, WIDTH)), name=f"cache{number}") for number in range(4)]
    w = single(WIDTH, WIDTH, scale=0.2)

    def step(x, at, limit):
        for cache in caches:
            x = ops.tanh(ops.tanh(x @ w) @ w)
            cache[at] = x[0]
        assert x.sum() < limit
        return x

    compiled, x = ms.jit(step), single(1, WIDTH)
    assert has_subroutine(step, x, ms.Tensor(1), ms.Tensor(0.0))
    compiled(x, ms.Tensor(1), ms.Tensor(99.0))
    with pytest.raises(AssertionError):
        compiled(x, ms.Tensor(2), ms.Tensor(-99.0))

    row = x.asnumpy()
    for cache in caches:
        row = np.tanh(np.tanh(row @ w.asnumpy()) @ w.asnumpy())
        assert_close(cache[1], row[0], 2e-5)
        assert not cache.asnumpy()[2:].any()


def test_equal_layers_inside_a_loop_are_one_function():
    net = stack(4)

    def repeated(x, count):
        while count > 0:
            x, count = net(x), count - 1
        return x

    x = single(5, WIDTH)
    assert has_subroutine(repeated, x, ms.Tensor(3))
    assert_close(ms.jit(repeated)(x, ms.Tensor(3)), by_numpy([*net] * 3, x.asnumpy().astype(float)), 2e-5)


def test_layers_with_a_branch_and_a_loop_each_become_one_call(monkeypatch):
    monkeypatch.setattr(outlining, "_MANY_CALLS", 4)
    weights = [ms.Parameter(single(WIDTH, WIDTH, seed=seed, scale=0.2), name=f"w{seed}") for seed in range(8)]

    def layers(depth):
        def apply(x, count, limit):
            total = x[0, 0]
            for w in weights[:depth]:
                x, left = ops.tanh(ops.tanh(x @ w) @ w.T), count
                if total > 0:
                    while left > 0:
                        x, left, total = ops.sin(ops.tanh(x @ w) @ w), left - 1, total - 0.4
                assert total < limit, "too large"
                total = total + 0.5
            return x, total

        return apply

    def calls(depth):
        (entry,) = (each for each in functions_of(layers(depth), *arguments) if each.name == "apply")
        return sum("model, frame" in line for line in entry.body)

    arguments = single(5, WIDTH), ms.Tensor(2), ms.Tensor(9.0)
    assert calls(8) - calls(6) == 2
    compiled = ms.jit(layers(6))
    assert_close(compiled(*arguments), layers(6)(*arguments), 1e-4)
    with pytest.raises(AssertionError, match="too large"):
        compiled(ops.zeros((5, WIDTH)), ms.Tensor(0), ms.Tensor(2.0))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("x" + "abcd" * 8 + "y", {"abcd": 8}),
        ("aab" * 5, {"aab": 5}),
        ("abcde" * 6 + "-abc", {"abcde": 6}),
        ("abcdefg-1-abcdefg", {"abcdefg": 2}),
        ("abab", {}),
    ],
)
def test_the_repeat_that_saves_most_is_chosen_first(text, expected):
    kinds = [*map(ord, text), 0]
    repeats = choose_repeats(kinds, [1] * len(kinds), lambda span: None)
    assert {text[spans[0].start : spans[0].stop]: len(spans) for spans in repeats} == expected
