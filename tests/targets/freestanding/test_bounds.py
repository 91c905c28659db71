"""The ways in which a program can bound a size that comes from its data."""

import pytest

import mscc as ms
from mscc import ops
from mscc.codegen.freestanding.memory import place_memory
from mscc.staging.export import Request, export
from mscc.toolchain.pipeline import lower_freestanding


def asserted(n):
    assert n <= 40
    return n


def counted(n):
    count = 0
    for step in range(40):
        if n > step:
            count += 1
    return count


def doubled(n):
    size = 5
    for _ in range(n % 3):
        size *= 2
    return size


def capped_on_one_path(n):
    return min(n, 40) if n % 2 else n


def stack_bytes(size_of):
    def scan(n):
        return ops.cumsum(ops.arange(size_of(int(n))), 0).sum()

    exported = export([Request("scan", scan, [ms.Tensor(shape=[], dtype=ms.int32)])])
    return place_memory(lower_freestanding(exported.entries, {}))


BOUNDED = {
    "min": (lambda n: min(n, 40), 40),
    "min of a sum": (lambda n: min(int((ops.arange(90) * n).sum()), 40), 40),
    "min after a branch": (lambda n: min(n * n if n > 3 else -n, 40), 40),
    "abs": (lambda n: abs(n % 7 - 40), 40),
    "clamp": (lambda n: int(ops.clamp(ms.Tensor(n, ms.int32), 0, 40)), 40),
    "remainder": (lambda n: int(ms.Tensor(n, ms.int32) % 41), 40),
    "mask": (lambda n: n & 31, 31),
    "byte": (lambda n: int(ms.Tensor(n).astype(ms.uint8)), 255),
    "scaled": (lambda n: int(n % 21 * 1.7), 34),
    "assert": (asserted, 40),
    "count": (counted, 40),
    "growth": (doubled, 20),
}


@pytest.mark.parametrize("way", BOUNDED)
def test_there_is_room_for_the_largest_size_and_little_more(way):
    size_of, largest = BOUNDED[way]
    # The scan has an operand and a result of int64.
    assert 16 * largest <= stack_bytes(size_of) <= 2 * 16 * largest + 64


@pytest.mark.parametrize("size_of", [lambda n: max(n, 40), lambda n: 40 - min(n, 40), capped_on_one_path])
def test_a_size_without_a_bound_is_refused_at_its_line(size_of):
    with pytest.raises(ValueError, match=r"(?s)nothing bounds.*test_bounds\.py:\d+"):
        stack_bytes(size_of)
