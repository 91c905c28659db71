"""A long loop with a known length becomes a native loop, unless that would change what it means."""

import numpy as np
from support.jit_checks import VECTORS, Cases, assert_same, check, floats, operations, ramp

from mscc import Tensor, jit, nn, ops

rolled, unrolled = Cases(), Cases()


@rolled
def index_is_used_in_arithmetic(x):
    total = 0
    for t in range(5, 100, 3):
        total = total + x * (t % 4) / (t + 1)
    return total, t


@rolled
def python_numbers_are_carried(x):
    rate, steps = 1.0, 0
    while steps < 50:
        x = x + rate
        rate *= 0.9
        steps += 1
    return x, rate, steps


@rolled
def first_trip_is_special(x):
    previous = None
    for t in range(30):
        x = x + 1 if t % 2 or previous is None else x - previous * 0.1
        previous = x
    return x


@rolled
def outputs_are_collected(x):
    outputs = []
    for row in ramp(20, 3):
        x = x * 0.5 + row
        outputs.append(x)
    return ops.stack(outputs), ops.cat(outputs), outputs[3], outputs[-2:], len(outputs), outputs


@rolled
def buffer_is_filled(x):
    buffer = ops.zeros((40, 3))
    for t in range(1, 40):
        buffer[t] = buffer[t - 1] * 0.5 + x
    return buffer


@rolled
def tensor_condition_ends_it(x):
    for t in range(1000):  # noqa: B007
        x = x + 1
        if x.sum() > 60:
            break
    return x, t


@rolled
def count_becomes_a_size(x):
    count = 0
    for _ in range(12):
        x, count = x + 1, count + 1
    return ops.ones((count, 3)) * x, [0] * count


@rolled
def list_of_numbers_is_walked(x):
    for coefficient in [0.5 * k for k in range(20)]:
        x = x * 0.1 + coefficient
    return x


@rolled
def number_stays_a_number_on_the_first_trip(x):
    total = 1000
    for _ in range(12):
        x = x + (total + 1)
        total = x[0].astype("int8") * 0
    return x


@unrolled
def numpy_scalar_is_carried(x):
    scale = np.float32(0.1)
    for _ in range(10):
        scale = scale * np.float32(1.1)
        x = x + scale
    return x, scale


@unrolled
def index_picks_python_objects(x):
    steps = [ops.sin, ops.cos, ops.tanh] * 4
    for i in range(12):
        x = steps[i](x)
    return x


@unrolled
def index_goes_to_numpy(x):
    for i in range(12):
        x = x + float(np.sin(i))
    return x


@unrolled
def index_makes_keys(x):
    table = {}
    for i in range(10):
        table[f"step{i}"] = x + i
    return table


@unrolled
def strings_are_used_afterwards(x):
    names = []
    for i in range(10):
        x = x + 1
        names.append(f"step{i}")
    return x, "-".join(names).upper()


@unrolled
def shapes_grow(x):
    for i in range(1, 11):
        x = ops.cat([x, x[:i]])[: i + 3]
    return x


@unrolled
def items_are_written_afterwards(x):
    buffers = [x * i for i in range(10)]
    grid = [[x[0] + i, i] for i in range(10)]
    buffers[2][0] = 99
    grid[3][1] = -1
    return buffers, grid


@unrolled
def one_buffer_is_appended_again_and_again(x):
    seen, buffer = [], x * 1
    for i in range(10):
        buffer[0] = i
        seen.append(buffer)
    return seen


@unrolled
def appended_tensor_is_written_on_the_next_trip(x):
    seen, x = [], x * 1
    for _ in range(10):
        x[0] = 0
        x = x + 1
        seen.append(x)
    return seen


@unrolled
def iterator_is_resumed(x):
    pairs = enumerate(range(20))
    for i, _ in pairs:
        x = x + 1
        if i == 11:
            break
    return x, list(pairs)


@rolled.each
def test_loop_is_rolled(function):
    assert operations(check(function))["loop"]


@unrolled.each
def test_loop_that_cannot_be_rolled_is_unrolled(function):
    check(function, VECTORS[:2])


def test_program_is_as_large_for_ten_thousand_iterations_as_for_ten():
    def simulate(x, trips):
        for t in range(trips):
            x = x + 0.001 * (t % 3 - x)
        return x

    compiled, sizes = jit(simulate), []
    for trips in (10, 10_000):
        expected = simulate(np.array([1, 2, 3], np.float32), trips)
        assert_same(compiled(floats(1, 2, 3), trips), Tensor(expected))
        sizes.append(operations(compiled))
    assert sizes[0] == sizes[1]


def test_layers_are_picked_by_index_and_by_name():
    class Deep(nn.Cell):
        def __init__(self):
            super().__init__()
            self.layers = nn.CellList([nn.Dense(3, 3) for _ in range(9)])
            for i in range(9):
                setattr(self, f"scale{i}", 1 + i / 10)

        def construct(self, x):
            for i in range(len(self.layers)):
                x = self.layers[i](x) * getattr(self, f"scale{i}")
            return x

    check(Deep(), [ramp(2, 3)])
