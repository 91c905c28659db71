"""A `mutable` sequence has a run-time length where that compiles, and otherwise keeps Python's meaning."""

import pytest
from support.jit_checks import assert_same, floats

import mscc as ms
from mscc import ops
from mscc.functional.subprograms import Interpreted


def sequences(kind):
    return [ms.mutable(kind(floats(at, 1) for at in range(length)), True) for length in (1, 2, 5)]


def total(items):
    result = items[0] * len(items)
    for item in items[1:]:
        result = result * 0.5 + item
    return result


def test_one_program_serves_every_length():
    compiled = ms.jit(lambda items, sizes: (total(items) * sizes[-1], len(sizes), ops.stack(items)))
    for items in sequences(tuple):
        sizes = ms.mutable([3] * (7 - len(items)), True)
        assert_same(compiled(items, sizes), compiled.python_function(items, sizes))
    assert len(compiled.variants()) == 1


def test_an_eager_gradient_reaches_each_item():
    items = sequences(tuple)[2]
    assert_same(list(ms.grad(Interpreted(total))(items)), list(ms.grad(total)(tuple(items))))


def writes_to_an_item(items):
    items[0][1] = 7
    return items[0] + items[-1]


def pops(items):
    return items.pop()


def compares_identity(items):
    return items[0] is items[-1]


def unpacks(items):
    return ops.addn([*items, items[0]]), ms.grad(total)(items), [f"{at}" for at, _ in enumerate(items)]


@pytest.mark.parametrize("function", [writes_to_an_item, pops, compares_identity, unpacks])
def test_what_needs_the_items_themselves_is_compiled_for_each_length(function):
    staged = Interpreted(function)
    for given, own in zip(sequences(list), sequences(list), strict=True):
        assert_same(staged(given), function(own))
        assert_same(list(given), list(own))


def test_unlike_items_and_no_items_have_programs_of_their_own():
    staged = Interpreted(lambda items: [each * 2 for each in items])
    for items in ([1, 2], [], [1, 2.5], [floats(1), floats(1, 2)], [True], [4]):
        assert_same(staged(ms.mutable(items, True)), [each * 2 for each in items])


def test_a_function_may_make_one_and_replace_its_items():
    def function(x, count):
        items, empty = ms.mutable([x, x * 2], True), ms.mutable([], True)
        for at in range(count):
            items.append(items[at] + 1)
            items[0] = items[-1] * 2
        sizes = ms.mutable([1, 2, 3], True)
        sizes[count % 3] = 9
        known = [ops.isconstant(each) for each in (len(sizes), sizes[0], ms.mutable(1), len(ms.mutable((1, 2))))]
        return items, tuple(sizes), known, [ops.is_dynamic_sequence_element_unknown(each) for each in (items, empty)]

    staged = Interpreted(function)
    for count in (0, 4):
        result = staged(floats(1, 2), ms.mutable(count))
        items, sizes, *_ = function(floats(1, 2), count)
        assert_same(result[0], list(items))
        assert result[1] == sizes
        assert result[2:] == ([False, False, False, True], [False, True])


def test_a_sequence_may_be_read_from_outside_the_function():
    items = sequences(list)[1]
    staged = Interpreted(lambda: (total(items), ops.stack(items), total(ms.mutable(items, True))))
    for _ in range(2):
        assert_same(staged(), staged.python_function())
        items.append(floats(4, 5))


def test_a_container_among_the_arguments_is_returned_as_itself():
    staged, table = Interpreted(lambda table, x: (x + 1, table["a"], [table])), {"a": ([1, floats(2)], 3)}
    for _ in range(2):
        _, pair, (whole,) = staged(table, floats(1))
        assert pair[0] is table["a"][0] and whole is table
