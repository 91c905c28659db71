"""Branches, loops and recursion on tensors become native control flow."""

import pytest
from support.jit_checks import COUNTS, VECTORS, Cases, assert_same, check, floats, operations, ramp

import mscc as ms
from mscc import Tensor, jit, ops

branching, looping, counted, recursive = Cases(), Cases(), Cases(), Cases()


@branching
def elif_chain_with_early_returns(x):
    if x.sum() > 10:
        return x * 2
    elif x.sum() > 0:
        if x[0] < 1:
            return -x
        x = x + 1
    return x - 5


@branching
def short_circuits_and_chained_comparisons(x):
    a = x * 2 if 0 < x.sum() < 10 and not x[0] > 2 else x
    return a, x[0] > 0 or x[1], x[0] and x[2], not x[1]


@branching
def guarded_index_is_not_evaluated(x):
    i = x[0].astype(ms.int64)
    return x[i] if i >= 0 and i < 3 and x[i] > 0 else x[0]


@branching
def arms_hold_python_values(x):
    if x.sum() > 0:
        count, scale, name, flag = 1, 0.5, "up", True
    else:
        count, scale, name, flag = 2, 1.5, None, False
    return count + 1, x * scale, name, flag, name is None


@branching
def arms_differ_in_size(x):
    y = x[:2] if x.sum() > 0 else ops.cat([x, x])
    return y * 2, y.shape, y.sum()


@branching
def arms_differ_in_rank_and_dtype(x):
    y = x.reshape(1, 3) if x.sum() > 0 else x.astype(ms.int32)
    return y + 1, y.ndim


@branching
def arms_choose_a_function(x):
    act = ops.relu if x.sum() > 0 else (lambda v: v * 3) if x[0] < 0 else ops.exp
    return act(x)


@branching
def arms_change_containers(x):
    items, table = [x], {"a": x}
    if x.sum() > 0:
        items.append(x * 2)
        table["b"] = x + 1
    else:
        items[0] = -x
    return items, len(items), table, "b" in table, table.get("b", x)


@branching
def callee_writes_to_an_enclosing_variable(x):
    total = x

    def add(amount):
        nonlocal total
        total = total + amount

    if x[0] > 0:
        add(1)
    add(10)
    return total


@branching
def list_is_indexed_by_a_tensor(x):
    at = (x[0] > 0).astype(ms.int64) + (x[1] > 0)
    items = [x, x * 2, x * 3]
    items[at] = items[at] + 1
    return items, (10, 20, 30)[at], [ops.sin, ops.cos, ops.tanh][at](x)


@branching
def finally_runs_on_every_way_out(x):
    seen = [x]

    def inner():
        try:
            if x.sum() > 0:
                return x * 2
            seen[0] = seen[0] + 1
        finally:
            seen[0] = seen[0] * 10
        return x

    return inner(), seen


@looping
def while_with_break_continue_and_else(x):
    steps = 0
    while x.sum() < 40:
        steps += 1
        x = x + 3
        if x[0] < 2:
            continue
        if x[1] > 11:
            break
        x = x * 1.5
    else:
        x = -x
    return x, steps


@looping
def return_from_nested_loops(x):
    while x[0] < 20:
        for j in range(3):
            if x[j] > 9:
                return x, j
            x = x + 1
    return x * 0, -1


@looping
def while_true(x):
    while True:
        x = x + 4
        if x.sum() > 30:
            return x


@looping
def break_passes_through_finally(x):
    done = 0
    while x[0] < 10:
        try:
            x = x + 2
            if x[1] > 5:
                break
            if x[2] > 3:
                continue
            x = x + 0.5
        finally:
            done += 1
    return x, done


@looping
def list_grows_in_a_while(x):
    steps = [x]
    while x.sum() < 20:
        x = x + 2
        steps.append(x)
    return ops.stack(steps), len(steps), steps[-1], steps


@looping
def list_grows_under_a_condition(x):
    kept = []
    while x[0] < 9:
        x = x + 1
        if x[0] % 2 < 1:
            kept.append((x, x.sum()))
    return kept, len(kept), bool(kept)


@looping
def list_is_read_while_it_grows(x):
    terms = [x[0] * 0, x[0] * 0 + 1]
    while terms[-1] < x.sum():
        terms.append(terms[-1] + terms[-2])
    return terms, sum(terms)


@looping
def tensor_grows_in_a_loop(x):
    while x.sum() < 12:
        x = ops.cat([x, floats(5)])
    return x


@looping
def variable_starts_as_none(x):
    best = None
    while x[0] < 5:
        x = x + 1
        if best is None or x[1] > best:
            best = x[1]
    return best


@looping
def containers_are_carried(x):
    state = {"x": x, "pair": (0, [x[0]])}
    while state["x"][0] < 5:
        state["x"] = state["x"] + 1
        state["pair"] = (state["pair"][0] + 1, [state["pair"][1][0] * 2])
    return state


@looping
def variables_swap(x):
    a, b = x, x * 2 + 1
    while a[0] + b[0] < 30:
        a, b = b, a + 7
    return a, b


@looping
def list_of_run_time_length_is_one_of_several_results(x):
    kept = []
    while x[0] < 3:
        x = x + 1
        kept.append(x)
    if x[1] > 4:
        if x[2] > 4:
            kept.append(x * 2)
        return kept
    return None


@looping
def one_arm_builds_a_list_of_run_time_length(x):
    if x[0] > 0:
        items = []
        while x[0] < 4:
            x = x + 1
            items.append(x)
    else:
        items = [x]
    return len(items), items[-1] + 1 if items else x


@counted
def range_of_a_tensor(n):
    total = Tensor(0)
    for i in range(n):
        for j in range(i, 0, -2):
            total = total + i * j
    return total


@counted
def first_trip_binds_a_variable(n):
    for i in range(n + 1):
        total = n * 1 if i == 0 else total + i  # noqa: F821
    return total


@counted
def for_else(n):
    for i in range(2, n):
        if n % i == 0:
            found = i
            break
    else:
        found = -1
    return found


@counted
def comprehensions_over_a_run_time_range(n):
    return [i * i for i in range(n) if i % 3], sum(i for i in range(n)), any(i > 5 for i in range(n))


@counted
def enumerate_zip_and_reversed(n):
    total = 0
    for k, (i, row) in enumerate(zip(reversed(range(n)), ramp(5, 2), strict=False), 1):
        total = total + k * i * int(row[1])
    return total


@recursive
def factorial(n):
    return n * 0 + 1 if n <= 1 else n * factorial(n - 1)


@recursive
def fibonacci(n):
    if n < 2:
        return n
    return fibonacci(n - 1) + fibonacci(n - 2)


@recursive
def is_even(n):
    return True if n == 0 else is_odd(n - 1)


def is_odd(n):
    return False if n == 0 else is_even(n - 1)


@recursive
def depth_is_a_python_number(n, depth=0):
    return depth_is_a_python_number(n // 2, depth + 1) if n > 0 else depth


@recursive
def recursion_writes_to_outer_state(n):
    calls, marks = 0, ops.zeros(13)

    def visit(k):
        nonlocal calls
        calls += 1
        marks[k] += 1
        if k > 1:
            visit(k // 2)
            visit(k // 3)

    visit(n)
    return calls, marks


@recursive
def recursion_inside_a_loop(n):
    def count(k):
        total = 1
        for i in range(k // 2):
            total += count(i)
        return total

    return count(int(n))


@branching.each
def test_branch_is_native(function):
    assert operations(check(function))["cond"]


@looping.each
def test_loop_is_native(function):
    assert operations(check(function))["loop"]


@counted.each
def test_counted_loop_is_native(function):
    assert operations(check(function, COUNTS))["loop"]


@recursive.each
def test_recursion_is_native(function):
    used = operations(check(function, COUNTS))
    assert used["call"] or used["effectful_call"]


def test_recursion_sorts_a_tensor_in_place():
    def quicksort(a, low, high):
        if low < high:
            split = low
            for j in range(low, high):
                if a[j] < a[high]:
                    a[split], a[j] = a[j], a[split]
                    split += 1
            a[split], a[high] = a[high], a[split]
            quicksort(a, low, split - 1)
            quicksort(a, split + 1, high)

    x = floats(5, 3, 9, 1, 7, 2, 8)
    jit(quicksort)(x, ms.mutable(0), ms.mutable(6))
    assert x.tolist() == [1, 2, 3, 5, 7, 8, 9]


def test_endless_recursion_raises_recursion_error():
    def descend(n):
        return n if n == 0 else descend(n - 1) + 1

    compiled = jit(descend)
    with pytest.raises(RecursionError):
        compiled(Tensor(-1))
    assert compiled(Tensor(50)).item() == 50


def test_variable_that_one_arm_binds_raises_only_on_the_other():
    @jit
    def f(x):
        if x.sum() > 0:
            y = x * 2
        return y

    assert_same(f(VECTORS[0]), VECTORS[0] * 2)
    with pytest.raises(UnboundLocalError):
        f(VECTORS[1])


def test_all_stops_at_the_first_false_item():
    def f(x):
        return all(x[i] > 0 for i in (x[1].astype(ms.int64), x[2].astype(ms.int64)))

    check(f, [floats(1, 2, 1), floats(-1, 0, 99)])


def test_many_early_returns_grow_the_program_linearly():
    def size(count):
        def f(x):
            for step in range(count):
                if x[0] > step:
                    if x[1] > step:
                        return x
                    x = x * 2
            return -x

        return operations(check(f)).total()

    assert size(8) < 2.5 * size(4)
