"""Functions, containers, strings, classes and exceptions mean under `jit` what they mean in Python."""

import contextlib
import functools
import itertools
import math
from collections import OrderedDict, defaultdict, deque, namedtuple
from dataclasses import dataclass, replace
from types import SimpleNamespace

import numpy as np
import pytest
from support.jit_checks import VECTORS, Cases, assert_same, check, floats

import mscc as ms
from mscc import Parameter, jit, ops

programs = Cases()
Point = namedtuple("Point", "x y")


@dataclass
class State:
    position: ms.Tensor
    steps: int = 0


@dataclass(frozen=True)
class Frozen:
    position: ms.Tensor


class Doubling:
    def __setattr__(self, name, value):
        super().__setattr__(name, value * 2)


@ms.jit_class
class Shape:
    sides = 3

    def __init__(self, size):
        self.__size = size

    @property
    def size(self):
        return self.__size

    @size.setter
    def size(self, size):
        self.__size = size if size.sum() > 0 else -size

    def area(self):
        return self.size * self.sides

    def __add__(self, other):
        return type(self)(self.size + other.size)

    def __call__(self, x):
        return x + self.size


class Square(Shape):
    sides = 4

    def area(self):
        return super().area() + 1

    @classmethod
    def unit(cls):
        return cls(floats(1, 1, 1))

    @staticmethod
    def clip(x):
        return x if x[0] < 5 else x * 0


class Scaled:
    def __init__(self, state):
        self.state = state

    def __enter__(self):
        self.state["scale"] *= 2
        return self.state

    def __exit__(self, kind, error, traceback):
        self.state["scale"] += 1
        return kind is KeyError


@programs
def arguments_and_closures(x):
    def combine(a, /, b=2, *rest, scale=1, **named):
        return (a + b + sum(rest)) * scale + named.get("shift", 0)

    named = {"scale": 2, "shift": x}
    late = [lambda: x * i for i in range(3)]  # noqa: B023
    early = [lambda i=i: x * i for i in range(3)]
    return combine(x), combine(*[x, 1, x, 3], **named), late[0](), early[1]()


@programs
def unpacking(x):
    first, *rest = x
    (a, b), c = (first, rest), {**dict.fromkeys("k", x), "j": 1}
    del c["j"]
    return a, b, c, [*x, *b], (y := x + 1), y


@programs
def comprehensions(x):
    positive = [item for item in x if item > 0]
    return positive, {i: x * i for i in range(3) if i}, {i % 2 for i in range(5)}, [(i, j) for i in "ab" for j in x]


@programs
def built_ins(x):
    return (
        (len(x), abs(x), sum(x), max(x[0], x[1]), min(x), int(x[0]), float(x[1]), bool(x[2]), round(float(x[0]))),
        (isinstance(int(x[0]), int), divmod(int(x[0]), 3), math.sqrt(abs(float(x[0]))), x[0] in [x[1], 1.0]),
        list(map(lambda v: v if v > 0 else -v, x)),  # noqa: C417
        functools.reduce(lambda a, b: a if a > b else b, x),
        sorted([3, 1, 2], key=lambda v: -v),
        list(itertools.accumulate(x)),
    )


@programs
def filter_on_tensors(x):
    return list(filter(lambda v: v > 0, x))


@programs
def strings(x):
    template = "{} and {n}"
    return f"{x.shape} {x[0]:.2f} {int(x[1]):>4}", template.format(x, n=3), "total " + str(x.sum())


@programs
def classes(x):
    square = Square(x) + Square.unit()
    square.size = square.size - 2
    return square.area(), square(x), Square.clip(x), square


@programs
def objects_cross_branches_and_loops(x):
    state = State(x)
    while state.position[0] < 4:
        state = State(state.position + 1, state.steps + 1)
        if state.position[1] > 3:
            state.steps += 10
    return state, Point(x, 1) if x[0] > 0 else Point(-x, 2)


@programs
def frozen_records_and_own_setattr(x):
    frozen, doubling = Frozen(x), Doubling()
    doubling.value = x
    while frozen.position[0] < 3:
        frozen = replace(frozen, position=frozen.position + 1)
        doubling.value = frozen.position
    return frozen, doubling


@programs
def run_time_numbers_as_keys(x):
    key, with_nan = int(x[0] > 0), x * floats(1, math.nan, 1)
    found = {0: x, 1: -x}[key], {0: "no"}.get(key), int(x[0]) in range(10**9, 0, -3)
    return found, max(with_nan), math.isnan(with_nan[1]), ms.Tensor([i / 2 for i in range(key + 1)])


@programs
def standard_containers(x):
    groups, window = defaultdict(list), deque(maxlen=2)
    for i, item in enumerate(x):
        groups[i % 2].append(item)
        window.append(item)
    return groups, window, OrderedDict(b=x, a=1), SimpleNamespace(x=x)


@programs
def context_managers(x):
    state = {"scale": 1}

    def scaled():
        with Scaled(state) as entered:
            if x[0] > 0:
                return x * entered["scale"]
        return x

    with Scaled(state):
        state["missing"]
    with contextlib.suppress(ZeroDivisionError):
        state["scale"] //= 0
    return scaled(), state


@programs
def try_around_compile_time_code(x):
    try:
        y = x.reshape(2, 2)
    except ValueError as error:
        y = x * len(type(error).__name__)
    else:
        y = None
    return y + 1 if x[0] > 0 else y


@programs
def generator_functions(x):
    def powers(count):
        for k in range(count):
            yield x**k

    return [each if each[0] > 1 else -each for each in powers(3)]


@programs
def match_statement(x):
    def describe(thing):
        match thing:
            case None | False:
                return x * 0
            case [first, *rest] if first.sum() > 0:
                return first * len(rest)
            case {"scale": scale, **others}:
                return x * scale + len(others)
            case Point(a, y=1 | 2 as b):
                return a + b
            case int(count):
                return x + count
            case _:
                return x - 1

    things = (None, [x, 1, 2], {"scale": 3, "k": 0}, Point(-x, 2), int(x[0]), "text")
    return [describe(thing) for thing in things]


@programs.each
def test_program_means_what_it_means_in_python(function):
    check(function)


def test_each_result_is_the_callers_own():
    @jit
    def f(x):
        return {1}, np.zeros(2), [1], zip([1, 2], x, strict=False), {"a": x}.values(), lambda k: x * k

    for x in VECTORS[:3]:
        members, array, items, pairs, values, scale = f(x)
        assert_same((members, array, items), ({1}, np.zeros(2), [1]))
        assert_same((list(pairs), list(values), scale(2)), ([(1, x[0]), (2, x[1])], [x], x * 2))
        members.add(2)
        items.append(2)
        array += 1


def test_prints_come_in_order_on_every_call(capsys):
    def f(x):
        print("start", x.shape)
        while x[0] < 3:
            x = x + 1
            if x[1] > 2:
                print(f"x is {x}", x[0], sep="; ")
        print("end")

    compiled = jit(f)
    for x in VECTORS:
        f(x)
        expected = capsys.readouterr().out
        compiled(x)
        assert capsys.readouterr().out == expected


class Diverged(Exception):
    pass


def test_raise_and_assert_keep_their_type_and_message():
    @jit
    def f(x):
        assert x[2] != 0, "no slope"
        while x[0] < 5:
            x = x + 2
            if x[1] < 4:
                raise Diverged(f"at {int(x[0])}")
        return x

    assert_same(f(floats(1, 2, 3)), floats(5, 6, 7))
    with pytest.raises(AssertionError, match="no slope"):
        f(floats(0, 0, 0))
    with pytest.raises(Diverged) as raised:
        f(floats(-4, 1, -2))
    assert str(raised.value) == "at -2"


def test_failed_call_changes_no_parameter():
    weight = Parameter(floats(0, 0, 0))

    @jit
    def step(x):
        ops.assign_add(weight, x)
        if weight.sum() < 0:
            raise ValueError("negative")
        ops.assign_add(weight, x)

    step(floats(1, 1, 1))
    with pytest.raises(ValueError, match="negative"):
        step(floats(-9, 0, 0))
    assert weight.tolist() == [2, 2, 2]


def test_catching_a_run_time_error_is_refused_at_the_try():
    @jit
    def f(x):
        try:  # This line.
            if x[0] > 0:
                raise ValueError
        except ValueError:
            return -x
        return x

    with pytest.raises(NotImplementedError, match=r"(?s)with `if` instead.*# This line"):
        f(VECTORS[0])


def test_compile_error_shows_the_chain_of_calls():
    def inner(x):
        return x.reshape(2, 2)

    with pytest.raises(ValueError, match=r"(?s)cannot be reshaped.*x.reshape\(2, 2\).*inner\(x\) \+ 1"):
        jit(lambda x: inner(x) + 1)(VECTORS[0])


def test_products_of_a_loop_index_do_not_wrap_silently():
    with pytest.raises(OverflowError):
        jit(lambda n: [i * 10**9 * 10**9 * 10**9 for i in range(n)])(ms.Tensor(2))


def test_run_time_ints_follow_python_or_raise():
    def f(a, b):
        return a // b, a % b, a / b, a * b, -(a**2)

    compiled = jit(f)
    for pair in [(7, -2), (-7, 2), (2**30, 3)]:
        assert_same(compiled(*ms.mutable(pair)), f(*pair))
    with pytest.raises(ZeroDivisionError):
        compiled(*ms.mutable((1, 0)))
    with pytest.raises(OverflowError):
        compiled(*ms.mutable((2**40, 2**40)))
