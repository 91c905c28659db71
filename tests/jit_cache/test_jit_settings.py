"""Settings in any ordinary object compile without a callback, and a change to them is never missed."""

import argparse
import array
import collections
import configparser
import contextlib
import contextvars
import dataclasses
import decimal
import enum
import fractions
import functools
import itertools
import json
import math
import operator
import os
import pathlib
import re
import statistics
import types
import typing

import numpy as np
import pytest
from support.jit_checks import VECTORS, Cases, assert_same, check, operations

import mscc as ms
from mscc import Tensor, jit, nn, ops

# Each gives a function, and a change after which its answer is another.
changes = Cases()
X = VECTORS[0]


class Scale(nn.Cell):
    def __init__(self):
        super().__init__()
        self.factor = 2

    def construct(self, x):
        return x * self.factor


@changes
def poured_into_a_cell(patch):
    net = Scale()
    return lambda x: net(x), lambda: vars(net).update(factor=3)


@changes
def set_behind_a_layers_back(patch):
    layer = nn.LeakyReLU(0.5)
    return lambda x: layer(-x), lambda: object.__setattr__(layer, "alpha", 0.25)


@changes
def chain_map(patch):
    settings = collections.ChainMap({}, {"gain": 2})
    return lambda x: x * settings["gain"] * settings.get("other", 1), lambda: settings.update(gain=3)


@changes
def user_containers(patch):
    table, items = collections.UserDict(gain=2), collections.UserList([1, 2])
    return lambda x: x * sum(value for _, value in table.items()) * sum(items), lambda: items.append(4)


@changes
def views_of_a_dict(patch):
    stored = {"limit": 2.0}
    proxy, values = types.MappingProxyType(stored), stored.values()
    return lambda x: x * proxy["limit"] + sum(values), lambda: stored.update(limit=5.0)


@changes
def ini_file(patch):
    settings = configparser.ConfigParser()
    settings["filter"] = {"gain": "2"}
    return lambda x: x * settings.getfloat("filter", "gain"), lambda: settings.set("filter", "gain", "3")


@changes
def environment(patch):
    patch.setenv("GAIN", "2")
    return lambda x: x * float(os.environ.get("GAIN", 1)) * int(os.getenv("NO_SUCH", 1)), lambda: patch.setenv(
        "GAIN", "3"
    )


@changes
def context_variable(patch):
    gain = contextvars.ContextVar("gain", default=2)
    return lambda x: x * gain.get(), lambda: gain.set(3)


@changes
def buffers(patch):
    samples, raw = array.array("f", [1, 2, 3]), bytearray([1, 2])
    return lambda x: x * Tensor(np.array(samples, np.float32)) + raw[0], lambda: samples.reverse() or raw.reverse()


@changes
def object_array(patch):
    table = np.array([[1], None], object)
    return lambda x: x * table[0][0], lambda: table[0].insert(0, 5)


@changes
def record_array(patch):
    table = np.rec.array([(2.0, 1)], [("gain", "f8"), ("count", "i4")])
    return lambda x: x * float(table[0]["gain"]), lambda: table.gain.fill(3)


@changes
def tag_on_a_parameter(patch):
    weight = ms.Parameter(X)
    return lambda x: x * getattr(weight, "rate", 1), lambda: setattr(weight, "rate", 0.25)


@changes
def cleared_cache(patch):
    settings = {"base": 2}
    table = functools.lru_cache(lambda count: Tensor([float(settings["base"] ** k) for k in range(count)]))
    return lambda x: x * table(3), lambda: settings.update(base=3) or table.cache_clear()


@changes
def dict_with_attributes(patch):
    class Settings(dict):
        __getattr__ = dict.__getitem__
        __setattr__ = dict.__setitem__

    settings = Settings(gain=2)
    return lambda x: x * settings.gain, lambda: setattr(settings, "gain", 3)


@changes
def attribute_that_hides_a_fallback(patch):
    class Settings:
        def __getattr__(self, name):
            return 2

    settings = Settings()
    return lambda x: x * settings.gain, lambda: setattr(settings, "gain", 3)


@changes
def method_under_super(patch):
    class Base:
        def cost(self, x):
            return x * 2

    class Padded(Base):
        def cost(self, x):
            return super().cost(x) + 1

    model = Padded()
    return lambda x: model.cost(x), lambda: setattr(Base, "cost", lambda self, x: x * 10)


@changes
def another_class(patch):
    first, second = (
        type(name, (), {"__call__": call}) for name, call in [("A", lambda s, x: x), ("B", lambda s, x: -x)]
    )
    model = first()
    return lambda x: model(x), lambda: setattr(model, "__class__", second)


@changes
def keywords_of_a_partial(patch):
    clip = functools.partial(ops.clamp, max=2)
    return lambda x: clip(x), lambda: clip.keywords.update(max=1)


@changes
def slots_through_asdict(patch):
    settings = dataclasses.make_dataclass("Settings", ["gain"], slots=True)(2)
    return lambda x: x * dataclasses.asdict(settings)["gain"], lambda: setattr(settings, "gain", 3)


@changes
def class_attribute_in_a_generator(patch):
    class Steps:
        size = 2

        def __iter__(self):
            yield from (self.size, self.size + 1)

    steps = Steps()
    return lambda x: x * math.prod(steps) * sum(steps), lambda: setattr(Steps, "size", 5)


@changes
def patched_operator(patch):
    return lambda x: ops.relu(x), lambda: patch.setattr(ops, "relu", ops.tanh)


@changes
def patched_layer(patch):
    layer = nn.ReLU()
    return lambda x: layer(x), lambda: patch.setattr(type(layer), "construct", lambda self, x: -x)


@changes
def context_setting(patch):
    return lambda x: x * (ms.get_context("max_call_depth") or 1), lambda: ms.set_context(max_call_depth=3)


@changes
def bound_method_as_a_key(patch):
    ranks = {1: 1, 2: 2}
    return lambda x: x * sorted([1, 2], key=ranks.get)[0], lambda: ranks.update({1: 5})


@changes
def attribute_of_an_enum_member(patch):
    level = enum.Enum("Level", "LOW").LOW
    level.gain = 2
    return lambda x: x * level.gain, lambda: setattr(level, "gain", 3)


@changes
def formatted_settings(patch):
    settings = {"gain": 2}
    return lambda x: x * int("%(gain)s" % settings), lambda: settings.update(gain=3)  # noqa: UP031


@changes
def registered_implementation(patch):
    gain = functools.singledispatch(lambda thing: 2)
    return lambda x: x * gain("name"), lambda: gain.register(str, lambda thing: 3)


@changes
def decimal_precision(patch):
    return lambda x: x * float(decimal.Decimal(1) / 3), lambda: patch.setattr(decimal.getcontext(), "prec", 1)


@changes.each
def test_a_change_is_seen(function, monkeypatch):
    f, change = function(monkeypatch)
    compiled, before = jit(f), f(X)
    assert_same([compiled(X), compiled(X), compiled(X)], [before] * 3)
    assert len(compiled.variants()) == 1
    change()
    assert (f(X) != before).any()
    assert_same(compiled(X), f(X))


class Mode(enum.Enum):
    FAST = 2
    SLOW = 3

    @property
    def gain(self):
        return self.value * 2


@dataclasses.dataclass(frozen=True)
class Config:
    mode: Mode = Mode.FAST
    sizes: list = dataclasses.field(default_factory=lambda: [1, 2])
    folder: pathlib.Path = pathlib.Path("runs/a.b")


class Point(typing.NamedTuple):
    x: float
    y: float = 2.0


CONFIG, OPTIONS = Config(), argparse.Namespace(rate=0.5, name="w3")
ordinary = Cases()


@ordinary
def records_and_enums(x):
    other = dataclasses.replace(CONFIG, mode=Mode(3))
    return x * other.mode.gain * Config().sizes[1] * Point(1.0)._replace(y=3).y, other == CONFIG, repr(other)


@ordinary
def text_and_paths(x):
    digits = int(re.search(r"\d", OPTIONS.name).group())
    return x * digits, (CONFIG.folder / "c").parent.suffix, os.path.join("a", "b"), json.dumps(vars(OPTIONS))


@ordinary
def numerics(x):
    window = np.linspace(0, 1, 3) @ np.linalg.inv(np.eye(3) * 2) + np.finfo(np.float32).eps
    mean = statistics.mean([1, 2, 6]) + float(fractions.Fraction(1, 4)) + math.comb(4, 2)
    with np.errstate(all="ignore"):
        return x * Tensor(np.vectorize(lambda v: v + 1)(window), ms.float32) + mean


@ordinary
def tools(x):
    pairs = sorted(itertools.product([2, 1], "ab"), key=operator.itemgetter(0))
    counts = collections.Counter(letter for _, letter in pairs)
    total = functools.reduce(operator.add, itertools.accumulate([x, x, x]))
    with contextlib.nullcontext(2) as factor:
        return typing.cast(Tensor, total) * counts["a"] * counts["z"] + factor, pairs


@ordinary
def generators_step_by_step(x):
    def widths(start):
        while True:
            yield start
            start *= 2

    for position, width in zip(range(3), widths(2), strict=False):
        x = x * width + position
    return x, list(itertools.islice(widths(3), 2))


@ordinary.each
def test_ordinary_python_needs_no_callback(function):
    check(function)


def test_a_setting_that_is_put_back_needs_no_callback():
    dropout = nn.Dropout(p=0.5).set_train()

    @dataclasses.dataclass(slots=True)
    class Gain:
        value: float

    def predict(x):
        dropout.set_train(False)
        try:
            return dropout(x) * (Gain(2) if x.sum() > 0 else Gain(3)).value
        finally:
            dropout.set_train(True)

    ms.set_context(jit_syntax_level=ms.STRICT)
    check(predict)
    with pytest.raises(NotImplementedError, match=r"(?s)`dropout.training` lies outside.*set_train"):
        jit(lambda x: dropout.set_train(False)(x))(X)


def test_a_cache_is_not_filled_for_an_arm_that_is_not_taken():
    settings = {"gain": 2}
    gain = functools.cache(lambda name: settings[name])
    f = jit(lambda x: x * gain("gain") if x.sum() < 0 else x)
    assert_same(f(X), X)
    settings["gain"] = 3
    assert_same(f(-X), -X * 3)
    settings["gain"] = 4
    assert_same((f(-X), operations(f)["callback"]), (-X * 3, 0))


def test_a_store_to_one_key_leaves_a_loop_over_the_dict_alone():
    totals = collections.OrderedDict(a=X, b=X)
    add = jit(lambda name, x: totals.__setitem__(name, totals[name] + x))
    with pytest.warns(ms.CallbackWarning):
        for name in totals:
            add(name, X)
    assert_same(dict(totals), {"a": X * 2, "b": X * 2})
