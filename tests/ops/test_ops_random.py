"""Random operators: their distributions, and the sequences that they draw from."""

import math

import numpy as np
import pytest
from support.cases.random import DRAWS
from support.cases.table import Case, assert_matches

import mscc as ms
from mscc import Tensor, ops


@pytest.fixture(autouse=True)
def seeded():
    ms.set_seed(7)


@pytest.mark.parametrize("name", DRAWS)
def test_draws_have_their_mean_and_variance(name):
    args, mean, variance = DRAWS[name]
    draw = Case(name, None, args)

    first, second = (draw.run(draw.tensors()).asnumpy().astype(float) for _ in range(2))

    assert (first != second).any()
    assert first.mean() == pytest.approx(mean, abs=4 * math.sqrt(variance / first.size))
    assert first.var() == pytest.approx(variance, rel=0.1)


@pytest.mark.parametrize("rate", [3, 12])
def test_poisson_numbers_have_each_count_as_often_as_they_should(rate):
    counts = np.bincount(ops.poisson((40000,), rate).asnumpy().astype(int), minlength=25)[:25]

    expected = np.array([40000 * math.exp(-rate) * rate**k / math.factorial(k) for k in range(25)])
    assert (np.abs(counts - expected) < 4 * np.sqrt(expected) + 1).all()


def test_cauchy_numbers_have_their_quartiles():
    numbers = ops.zeros(20000).cauchy(1, 2).asnumpy()

    assert np.quantile(numbers, [0.25, 0.5, 0.75]) == pytest.approx([-1, 1, 3], abs=0.15)


def test_without_replacement_nothing_repeats_and_weights_decide_the_order():
    chosen = ops.multinomial(Tensor([[1.0, 0, 3]] * 5000), 2, False).asnumpy()

    assert (np.sort(chosen) == [0, 2]).all()
    assert (chosen[:, 0] == 2).mean() == pytest.approx(0.75, abs=0.03)


def test_a_short_permutation_is_padded():
    order = ops.Randperm(6, pad=-1)(Tensor([4])).tolist()

    assert sorted(order[:4]) + order[4:] == [0, 1, 2, 3, -1, -1]


def test_dropout_gives_its_mask():
    result, mask = ops.Dropout(0.8)(ops.ones(10000))

    assert_matches(result, mask / 0.8, "result")
    assert float(mask.mean()) == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize("axes", [1, 2, 3])
def test_channels_are_dropped_whole(axes):
    x = ops.ones((40, 50, *[2] * axes))
    results = [getattr(ops, f"dropout{axes}d")(x, 0.2)]
    if axes > 1:
        result, mask = getattr(ops, f"Dropout{axes}D")(0.8)(x)
        assert_matches(mask, result > 0, "mask")
        results.append(result)

    for channels in (result.asnumpy().reshape(2000, -1) for result in results):
        assert (channels == channels[:, :1]).all() and set(channels[:, 0]) == {0, 1.25}
        assert channels.mean() == pytest.approx(1, abs=0.05)


def test_uniform_numbers_never_round_up_to_their_end():
    assert float(ops.uniform((5000,), 100, 101, dtype=ms.bfloat16).max()) == 100.5


def test_an_operators_own_seed_is_a_sequence_that_others_do_not_disturb():
    first, second = ops.rand(3, seed=5).tolist(), ops.rand(3, seed=5).tolist()
    ms.set_seed(8)
    ops.rand(3), ops.rand(3, seed=6)

    assert first != second
    assert [ops.rand(3, seed=5).tolist(), ops.UniformReal(5)((3,)).tolist()] == [first, second]


def test_a_generator_can_be_seeded_and_rewound():
    generator, x = ms.Generator().manual_seed(3), ops.zeros(3)
    first, state = x.uniform(generator=generator).tolist(), generator.get_state()
    second = x.uniform(generator=generator).tolist()
    generator.seed()
    generator.set_state(state)
    ms.manual_seed(3)

    assert x.uniform(generator=generator).tolist() == second != first == x.uniform().tolist()
    assert generator.initial_seed() == ms.initial_seed() == 3


def test_compiled_code_advances_every_sequence_as_eager_code_does():
    generator = ms.Generator()

    def draw(x):
        own = ops.randn(2, seed=123456), x.uniform(generator=generator)
        return own, ops.poisson(x.shape, x), ops.multinomial(x, 4)

    def twice(function):
        ms.set_seed(1)
        generator.manual_seed(2)
        return [function(Tensor([0.5, 4, 30])) for _ in range(2)]

    assert_matches(twice(ms.jit(draw, Tensor(shape=[None], dtype=ms.float32))), twice(draw), "draws")


def test_under_vmap_each_example_draws_its_own_numbers():
    def draw(x):
        return ops.gamma((500,), x, 1), ops.rand(500, seed=654321)

    numbers, seeded = (each.asnumpy() for each in ms.vmap(draw)(Tensor([1.0, 1, 50])))

    assert numbers.mean(1) == pytest.approx([1, 1, 50], rel=0.15)
    assert (numbers[0] != numbers[1]).all() and (seeded[0] != seeded[1]).all()


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: ops.multinomial(Tensor([0.0, 0]), 1), "needs a weight"),
        (lambda: ops.multinomial(Tensor([1.0, np.nan]), 1), "finite"),
        (lambda: ops.multinomial(Tensor([1.0, 1]), 3, False), "cannot give 3 samples"),
        (lambda: ops.gamma((2,), 0, 1), "alpha must be positive"),
        (lambda: ops.poisson((2,), -1), "not negative"),
        (lambda: ops.bernoulli(ops.zeros(2), 1.5), "between 0 and 1"),
        (lambda: ops.randint(0, 300, (2,), dtype=ms.uint8), "does not fit uint8"),
        (lambda: ops.rand(2, seed=-1), "cannot be negative"),
    ],
)
def test_parameters_out_of_range_are_refused(draw, message):
    with pytest.raises(ValueError, match=message):
        draw()
