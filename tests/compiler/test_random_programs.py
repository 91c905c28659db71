"""Random tensor programs, compiled at each vector width, against the same Python run on NumPy arrays.

The inputs are small whole numbers, so every result is exact whatever the order of summation.
"""

import os
import random
from dataclasses import replace

import numpy as np
import pytest

import mscc as ms
from mscc import ops
from mscc.frontend.context import cuda_target
from mscc.frontend.staged import stage_call
from mscc.runtime.hosted import Executable
from mscc.toolchain import lower_entries, resolve_cpu

PROGRAMS = int(os.environ.get("MSCC_TEST_PROGRAMS", "24"))
FIRST = int(os.environ.get("MSCC_TEST_FIRST_PROGRAM", "0"))
SIZES = (1, 2, 3, 5, 8, 17, 40, 70)
LARGEST = 40_000


class OnNumPy:
    where, maximum, cat, flip = np.where, np.maximum, staticmethod(np.concatenate), staticmethod(np.flip)

    @staticmethod
    def reduce(x, name, axes, keep):
        return getattr(np, name)(x, axes, keepdims=keep).astype(x.dtype)

    @staticmethod
    def cast(x, dtype):
        return np.asarray(x).astype(dtype)


class OnTensors:
    where, maximum, cat, flip = map(staticmethod, (ops.where, ops.maximum, ops.cat, ops.flip))

    @staticmethod
    def reduce(x, name, axes, keep):
        return {"sum": ops.sum, "max": ops.amax, "min": ops.amin}[name](x, axes, keep).astype(x.dtype)

    @staticmethod
    def cast(x, dtype):
        return x.astype(dtype)


def random_step(rng, values):
    """A function from (library, earlier values) to one more value."""
    i = rng.randrange(len(values)) if rng.random() < 0.4 else len(values) - 1
    x = values[i]
    partners = [j for j, y in enumerate(values) if y.dtype == x.dtype and y.ndim <= x.ndim]
    j = rng.choice(
        [
            j
            for j in partners
            if all(a == b or b == 1 for a, b in zip(x.shape[::-1], values[j].shape[::-1], strict=False))
        ]
    )
    dtype = rng.choice([np.float32, np.float64, np.int32, np.int64, np.int8])
    steps = [
        lambda m, v: v[i] + v[j],
        lambda m, v: (v[j] * v[i] - 3) % 7,
        lambda m, v: m.where(v[i] > v[j], v[i] - 1, m.maximum(v[j], -v[i])),
        lambda m, v: m.cast(v[i] % 5, dtype),
    ]
    if x.ndim:
        axis, name = rng.randrange(x.ndim), rng.choice(["sum", "max", "min"])
        axes = tuple(sorted(rng.sample(range(x.ndim), rng.randint(1, x.ndim))))
        order, keep = rng.sample(range(x.ndim), x.ndim), rng.random() < 0.5
        lead = (slice(None),) * axis
        window = (*lead, slice(rng.choice([None, 0, -1]), None, rng.choice([1, 2, -1, -3])))
        picks = np.array([rng.randrange(-x.shape[axis], x.shape[axis]) for _ in range(rng.choice(SIZES[:5]))])

        def written(m, v):
            y = v[i] + 0
            y[window] = m.flip(y[window], (axis,)) * 2 % 9
            y[(*lead, int(picks[0]))] = 4
            return y

        steps += [
            lambda m, v: m.reduce(v[i], name, axes, keep) % 11,
            lambda m, v: (v[i] - m.reduce(v[i], name, axes, True)) % 13,
            lambda m, v: (v[i] - m.reduce(v[i], name, (-1,), True)) % 13,
            lambda m, v: v[i].transpose(tuple(order)),
            lambda m, v: v[i].reshape(x.shape[axis], -1),
            lambda m, v: v[i][window],
            lambda m, v: v[i][(*lead, picks)],
            lambda m, v: m.cat((v[i][window], v[i] + 1), axis),
            written,
        ]
    if x.ndim > 1:
        steps += [lambda m, v: (v[i] % 3) @ (v[i] % 2).swapaxes(-1, -2) % 7] * 2
    return rng.choice(steps)


def random_program(seed):
    rng, data = random.Random(seed), np.random.default_rng(seed)
    shape = [rng.choice(SIZES[seed % 2 :]) for _ in range(rng.randint(1, 3))]
    while np.prod(shape) > LARGEST:
        shape.pop(0)
    shapes = [shape, [rng.choice([size, 1]) for size in shape], shape[-1:]]
    inputs = [data.integers(-4, 5, each).astype(np.float32) for each in shapes]
    values, steps = inputs[::-1], []
    allows_ones = seed % 2 == 0
    while len(steps) < 16:
        step = random_step(rng, values)
        value = np.asarray(step(OnNumPy, values))
        if value.size <= LARGEST and (allows_ones or 1 not in value.shape):
            steps.append(step)
            values.append(value)
    kept = [*rng.sample(range(len(values)), 4), -1]

    def program(*tensors):
        made = list(tensors[::-1])
        for step in tuple(steps):
            made.append(step(OnTensors, made))
        return [made[position] for position in tuple(kept)]

    # A size that is given at run time never broadcasts, so none may come out as 1.
    may_vary = all(1 not in value.shape for value in (inputs[0], *values[3:]))
    return program, inputs, may_vary, [values[position] for position in kept]


@pytest.mark.parametrize("seed", range(FIRST, FIRST + PROGRAMS))
def test_a_random_program_gives_what_numpy_gives(seed):
    program, inputs, may_vary, expected = random_program(seed)
    declared = {0: ms.Tensor(shape=[None, *inputs[0].shape[1:]], dtype=ms.float32)} if may_vary else {}
    staged = stage_call(program, [ms.Tensor(each) for each in inputs], {}, declared, allows_callbacks=False)
    # Vectors of any width are right on any CPU, if slow.
    is_gpu = ms.get_context("device_target") == "GPU"
    target = cuda_target() if is_gpu else replace(resolve_cpu(), vector_bytes=(16, 32, 64)[seed % 3])
    executable = Executable(lower_entries([staged.entry], target).module, target)
    for got, wanted in zip(executable.call(*inputs), expected, strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)
