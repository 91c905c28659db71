"""A target is a value: other figures give other code and the same numbers, and the staged program knows of none."""

from dataclasses import replace

import numpy as np
import pytest
from support.compiler_checks import Lowered, assert_close, doubles, single

import mscc as ms
from mscc import ops
from mscc.codegen import hosted_source
from mscc.ir import InvalidIR, Symbol, dtypes, format_function
from mscc.ir.dims import Range
from mscc.ir.ranges import common_divisor, is_multiple, likely, range_of, upper_bound
from mscc.jit_cache.program import build_executable
from mscc.passes.manager import optimize
from mscc.staging.entry import stage_call
from mscc.targets.cpu.target import CpuTarget
from mscc.tensors import context
from mscc.toolchain import pipeline


def staged(function, *args):
    return stage_call(function, args, {}, {}, allows_callbacks=False).entry


def test_a_target_with_32_bit_counters_and_no_vectors(monkeypatch):
    def layer(x, w):
        return ops.softmax(x @ w, -1).sum(0)

    small = replace(CpuTarget(), index_type=dtypes.int32, vector_bytes=0)
    monkeypatch.setattr(pipeline, "target_of", lambda platform: small)
    args = single(300, 9), single(9, 21)
    source = hosted_source(Lowered(layer, *args).module)
    assert "for (int32_t" in source and "for (int64_t" not in source and "Vec<" not in source
    weights = np.exp(np.matmul(*doubles(*args)))
    assert_close(ms.jit(layer)(*args), (weights / weights.sum(1, keepdims=True)).sum(0), 1e-5)


def test_the_staged_program_is_the_same_for_every_target():
    def halvings(x):
        while x > 1:
            x = x / 2
        return x

    def program(xs, image, filters):
        return ms.vmap(halvings)(xs), ops.conv2d(image, filters)

    texts = set()
    for device in ("CPU", "GPU"):
        context.settings["device_target"] = device
        texts.add(format_function(staged(program, single(99), single(1, 16, 5, 5), single(32, 16, 3, 3)).function))
    assert len(texts) == 1


def test_the_manager_visits_callees_and_names_a_pass_that_breaks_the_program():
    def countdown(x, count):
        return x if count == 0 else countdown(x + 1, count - 1)

    def drop_operations(unit, target):
        if not unit.keeps_derived:
            unit.function.body.ops.clear()
        return False

    class Faulty(CpuTarget):
        passes = (drop_operations,)

    with pytest.raises(InvalidIR, match="after the pass drop_operations"):
        optimize([staged(countdown, single(3), ms.Tensor(2))], Faulty())


def test_ranges_hold_for_every_value_of_the_symbols():
    a, b, unknown = Symbol(), Symbol(), Symbol()
    a.range, b.range = Range(4, 20, divisor=4, likely=8), Range(-3, 5)
    for polynomial in (lambda x, y: 6 * x + 8, lambda x, y: x * y - 2 * x, lambda x, y: 7 - y * y):
        known = range_of(polynomial(a.dim, b.dim))
        values = [polynomial(x, y) for x in range(4, 21, 4) for y in range(-3, 6)]
        assert known.least <= min(values) and max(values) <= known.most
        assert all(value % known.divisor == 0 for value in values)
    assert (likely(3 * a.dim), upper_bound(3 * a.dim), upper_bound(a.dim * unknown.dim)) == (24, 60, None)
    assert is_multiple(6 * a.dim + 8, 8) and not is_multiple(a.dim + b.dim, 2)
    assert common_divisor(6 * a.dim * b.dim, 4 * a.dim) == 2 * a.dim


def test_a_program_for_placeholders_checks_the_limits_that_its_code_relies_on():
    def doubled(x):
        return (x * 2).sum() * x

    entry = staged(doubled, ms.Tensor(shape=[ms.Symbol(max=32, divisor=8)], dtype=ms.float32))
    executable = build_executable(entry)
    assert_close(executable.call(np.ones(24, np.float32))[0], np.full(24, 48))
    for size, reason in ((40, "32 at most"), (12, "divided by 8")):
        with pytest.raises(ValueError, match=reason):
            executable.call(np.ones(size, np.float32))
