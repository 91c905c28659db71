"""Random programs of nested branches and loops, compiled with their gradients and under vmap, against eager mode.

Eagerly, Python itself takes the branches and the tape holds no control flow, so the two share none of the stager,
the structured rules, the memory plan or the generated code.
"""

import importlib.util
import os
import random

import numpy as np
import pytest
from compiler_checks import arrays, assert_close

import mscc as ms

PROGRAMS = int(os.environ.get("MSCC_TEST_PROGRAMS", "12"))
FIRST = int(os.environ.get("MSCC_TEST_FIRST_PROGRAM", "0"))
EXAMPLES = 3


class Writer:
    """Writes a function of two vectors and a matrix, in which `a`, `b` and `c` are vectors and `s` is a scalar.

    Its steps shrink differences, so that rounding errors do not grow from trip to trip.
    """

    def __init__(self, seed, width):
        self.rng, self.width, self.loops = random.Random(seed), width, 0
        self.uses_matrix = seed % 4 >= 2

    def vector(self, depth=2):
        pick = self.rng.choice
        if depth == 0 or self.rng.random() < 0.2:
            return pick("abc")
        x, y = self.vector(depth - 1), self.vector(depth - 1)
        forms = [f"ops.sin({x} + 1)", f"({x} * 0.6 - {y} * 0.3)", f"ops.tanh({x} * {y} + s)", f"{x}[::-1]"]
        return pick([*forms, f"({x} - {y}.mean())", *[f"ops.tanh(w @ {x})"] * self.uses_matrix])

    def condition(self):
        pick = self.rng.choice
        test = pick(["s > 0.21", f"{pick('abc')}.sum() < 0.13", f"{pick('abc')}[0] > {pick('abc')}[-1] + 0.017"])
        return f"({test} {pick(['and', 'or'])} not {self.condition()})" if self.rng.random() < 0.2 else test

    def block(self, depth, counter):
        return [line for _ in range(self.rng.randint(1, 3)) for line in self.statement(depth, counter)]

    def statement(self, depth, counter):
        pick, roll = self.rng.choice, self.rng.random()

        def nested(counter):
            return [f"    {line}" for line in self.block(depth - 1, counter)]

        if depth and roll < 0.25:
            return [f"if {self.condition()}:", *nested(counter), *(["else:", *nested(counter)] * (roll < 0.12))]
        if depth and roll < 0.5:
            self.loops += 1
            i = f"i{self.loops}"
            if roll < 0.38:
                return [f"for {i} in range({pick([2, 9])}):", *nested(i)]
            return [f"{i} = 0", f"while {self.condition()} and {i} < 3:", f"    {i} += 1", *nested(i)]
        if roll > 0.88:
            leave = pick(["break", "continue"] * bool(counter) + [f"return {self.vector(1)} * 1, s"])
            return [f"if {self.condition()}:", f"    {leave}"]
        target, other = self.rng.sample("abc", 2)
        index = f"{counter} % {self.width}" if counter else -1
        return pick(
            [
                [f"{target} = {self.vector()} * 0.9"],
                [f"{target}, {other} = {other}, {target}"],
                [f"s = ops.cos(s * 0.5 + {self.vector(1)}.mean() * 0.5)"],
                [f"{target} = {target} * 1", f"{target}[{index}] = ops.sin({other}[0] + s)"],
                [f"{target}[1:] = {other}[:-1] * 0.5"],
            ]
        )

    def source(self):
        body = ["a, b, c, s = x * 1, y * 1, x * y, x[0]", *self.block(3, ""), *self.block(3, ""), "return a + b * c, s"]
        return "from mscc import ops\ndef program(x, y, w):\n" + "".join(f"    {line}\n" for line in body)


@pytest.mark.parametrize("seed", range(FIRST, FIRST + PROGRAMS))
def test_a_random_program_and_its_transforms_match_eager_mode(seed, tmp_path):
    width = (3, 11)[seed % 2]
    path = tmp_path / "program.py"
    path.write_text(Writer(seed, width).source())
    spec = importlib.util.spec_from_file_location("program", path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    rng = np.random.default_rng(seed)
    xs, ys, w = (ms.Tensor(rng.standard_normal(shape)) for shape in [(EXAMPLES, width)] * 2 + [(width, width)])

    both = ms.value_and_grad(module.program, (0, 1, 2))
    expected = [arrays(both(x, y, w)) for x, y in zip(xs, ys, strict=True)]
    values, gradients = ([np.stack(each) for each in zip(*part, strict=True)] for part in zip(*expected, strict=True))
    if seed % 3 == 0:
        compiled = ms.jit(both)
        assert_close([compiled(x, y, w) for x, y in zip(xs, ys, strict=True)], expected, 1e-7)
    elif seed % 3 == 1:
        assert_close(ms.jit(ms.vmap(both, (0, 0, None)))(xs, ys, w), (values, gradients), 1e-7)
    else:
        outside = ms.jit(ms.value_and_grad(ms.vmap(module.program, (0, 0, None)), (0, 1, 2)))
        assert_close(outside(xs, ys, w), (values, *gradients[:2], gradients[2].sum(0)), 1e-7)
