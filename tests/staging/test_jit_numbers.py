"""A Python number means the same under `jit`, whatever it is joined with and however long the loop is."""

import math
import operator
import sys

import numpy as np
import pytest
from support.jit_checks import COUNTS, VECTORS, Cases, assert_same, check, floats, operations

import mscc as ms
from mscc import Tensor, jit
from mscc.staging.export import Request, export

same_as_python = Cases()


@same_as_python
def sentinel_beside_a_byte(x):
    found = -1
    if x.sum() > 0:
        found = x.abs().max().astype(ms.uint8)
    return found, found - 1


@same_as_python
def floor_beside_a_half(x):
    spread = x.sum().astype(ms.float16)
    return x / (spread if spread > 0 else 1e-8)


@same_as_python
def int_or_float_factor(x):
    return Tensor([16_777_217]) * (1 if x.sum() > 0 else 0.5)


@same_as_python
def numpy_scalars_keep_their_type(x):
    return np.float32(1) if x.sum() > 0 else np.float32(2), True if x[0] > 0 else 2


@same_as_python
def running_factorial(x):
    total, factorial = x * 0, 1
    for k in range(1, 26):
        factorial *= k
        total = total + x / factorial
    return total


@same_as_python
def powers_of_two_under_a_condition(x):
    total = x * 0
    for k in range(70):
        if x[k % 3] > 0:
            total = total + x / 2**k
    return total


@same_as_python
def overflow_after_the_loop(x):
    scale = 1
    for _ in range(20):
        scale, x = scale * 5, x + 1
    return x / (scale * scale)


@same_as_python
def negative_powers(x):
    for digit in range(12):
        x = x + 10**-digit + pow(2, 3 - digit)
    return x


@same_as_python
def large_range(x):
    for k in range(2**40, 2**40 + 12):
        x = x + k * k % 7
    return x


@same_as_python
def list_written_ahead(x):
    widths = list(range(12))
    for position, width in enumerate(widths):
        if position + 1 < len(widths):
            widths[position + 1] += width
        x = x + width
    return x


@same_as_python
def list_grown_while_walked(x):
    sizes = list(range(12))
    for size in sizes:
        if len(sizes) < 15:
            sizes.append(size * 3)
        x = x + size
    return x


@same_as_python
def list_changed_after_it_was_zipped(x):
    sizes = list(range(12))
    pairs, backwards = zip(sizes, range(12), strict=True), reversed(sizes)
    sizes[5] = 100
    for (size, position), other in zip(pairs, backwards, strict=True):
        x = x + size * position + other
    return x


@same_as_python.each
def test_numbers_keep_their_value_and_type(function):
    check(function)


def test_a_list_that_grows_at_run_time_keeps_its_ints_and_its_floats():
    def halves(count):
        items = [0]
        for _ in range(count):
            items.append(items[-1] + 0.5)
        return items, Tensor(items).astype(ms.float32)

    check(halves, COUNTS)


def test_a_total_stays_an_int_if_the_loop_makes_no_iteration():
    def total(count):
        result = 0
        for step in range(count):
            result = result + VECTORS[0] * step
        return result

    check(total, COUNTS)


def test_a_loop_whose_products_fit_stays_rolled():
    def mix(x):
        state = 1
        for _ in range(300):
            state = (state * 1103515245 + 12345) % 2**31
            x = x + state % 3
        return x

    assert operations(check(mix))["loop"] == 1


EDGES = [0, 1, -1, 2, 63, 64, 3_037_000_500, 2**62, sys.maxsize - 1, sys.maxsize, -sys.maxsize, -sys.maxsize - 1]


def outcome(function, *args):
    try:
        return function(*args)
    except (ArithmeticError, ValueError) as error:
        return type(error)


@pytest.mark.parametrize("name", "add sub mul floordiv mod lshift rshift pow".split())
def test_an_int_is_exact_or_overflows(name):
    function = getattr(operator, name)
    compiled = jit(lambda a, b: function(a.item(), b.item()))
    for a in EDGES:
        for b in EDGES if name not in ("lshift", "pow") else (-1, 0, 1, 2, 62, 63, 64, 2000):
            expected = outcome(function, a, b)
            if isinstance(expected, int) and not -(2**63) <= expected < 2**63:
                expected = OverflowError
            expected = pytest.approx(expected) if isinstance(expected, float) else expected
            assert outcome(compiled, Tensor(a), Tensor(b)) == expected, (a, b)


@pytest.mark.parametrize(
    "function",
    [lambda n: n + 1, lambda n: -(-n - 1), lambda n: abs(-n - 1), lambda n: (n if n > 0 else 3) + 1],
)
def test_the_largest_int_does_not_wrap(function):
    compiled = jit(lambda n: function(n.item()))
    assert compiled(Tensor(5)) == 6
    with pytest.raises(OverflowError):
        compiled(Tensor(sys.maxsize))


def test_floats_raise_what_python_raises():
    functions = [lambda x: x**-1, lambda x: x**2, lambda x: 10.0**x, math.exp, math.sin, round]
    compiled = jit(lambda x, which: [lambda f=f: f(float(x)) for f in functions][which]())
    for which, function in enumerate(functions):
        for x in (0.0, 1.5, 1e3, math.inf, math.nan) + (1e200,) * (function not in (round, math.sin)):
            actual = outcome(compiled, Tensor(x, ms.float64), Tensor(which))
            assert actual == pytest.approx(outcome(function, x), nan_ok=True), (which, x)


def test_comparisons_are_exact():
    def compare(n, x, unsigned):
        n, x = n.item(), x.item()
        return n == x, n < x, x <= n, n < 2**70, n > -(2**70), unsigned > n, unsigned == n, unsigned > -1

    unsigned = Tensor(np.array([0, 2**64 - 1], np.uint64))
    pairs = [(2**53 + 1, 2.0**53), (sys.maxsize, 2.0**63), (-1, -1.0), (0, math.nan)]
    compiled = jit(compare)
    for n, x in pairs:
        *numbers, above, equal, above_minus_one = compiled(Tensor(n), Tensor(x, ms.float64), unsigned)
        assert numbers == [n == x, n < x, x <= n, True, True]
        assert (above.tolist(), equal.tolist()) == ([n < 0, True], [n == 0, False])
        assert above_minus_one.tolist() == [True, True]


def test_an_unsigned_item_does_not_turn_negative():
    bucket = jit(lambda key: key.item() % 10)
    assert bucket(Tensor(np.uint64(2**63 - 1))) == 7
    with pytest.raises(OverflowError, match="9223372036854775813"):
        bucket(Tensor(np.uint64(2**63 + 5)))


def test_a_callbacks_int_that_is_too_wide_names_its_line():
    sizes = iter([2.0, 2.0**70])
    scaled = jit(lambda x: x * (int(next(sizes)) % 7))
    with pytest.warns(match="calls back"):
        assert scaled(Tensor(3)) == 6
    with pytest.raises(OverflowError, match=r"must fit 64 bits\n.*test_jit_numbers.py:\d+"):
        scaled(Tensor(3))


def test_a_batch_takes_the_tensors_type_only_where_the_number_fits():
    rows = Tensor(np.array([[1, 2], [250, 3]], np.uint8))
    assert_same(ms.vmap(lambda row: row.max() if row.max() > 200 else 0)(rows), Tensor(np.uint8([0, 250])))
    assert_same(ms.vmap(lambda x: 1 if x > 1 else 0.5)(floats(1, 2)), floats(0.5, 1))
    with pytest.raises(NotImplementedError, match="-1"):
        ms.vmap(lambda row: row.max() if row.max() > 200 else -1)(rows)


def test_a_signature_is_refused_if_it_cannot_hold_the_number():
    pixels = Tensor(shape=[2], dtype=ms.uint8)
    export([Request("f", lambda row: row.max() if row.max() > 200 else 0, [pixels])])
    with pytest.raises(NotImplementedError, match="one signature"):
        export([Request("f", lambda row: row.max() if row.max() > 200 else -1, [pixels])])


def test_an_inverted_int_may_need_one_more_bit():
    with pytest.raises(OverflowError):
        jit(lambda x: (~-~-~-~int(x.sum() > 0)) ** 40)(VECTORS[0])


def test_an_eager_batch_returns_what_a_parameter_held_before_it_was_written():
    weight = ms.Parameter(floats(1))

    def step(x):
        old = weight.copy()
        weight.add_(1)
        return old, x

    assert_same(ms.vmap(step, out_axes=(None, 0))(floats(5, 6))[0], floats(1))


def test_an_integer_parameter_converts_to_an_index():
    position = ms.Parameter(ms.Tensor(2, ms.int32))

    assert ms.jit(lambda x: x[int(position)] * int(position))(ms.Tensor([1.0, 2.0, 3.0])) == 6
