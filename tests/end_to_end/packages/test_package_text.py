"""The text in a package's library: what it prints, and what it keeps of the program."""

import numpy as np
import pytest
from support.command_line import compile_to, load, write_program

from mscc import Tensor

PROGRAM = """
def show(floats, integers, flags, half, single):
    print([floats, (integers, {"flags": flags})], f"{half!r}", repr(single), [floats.shape[0], floats.sum() > 0])

def take(table, index, other):
    assert index != 1, "not that one"  # CONFIDENTIAL threshold
    return table[index] * 0.731 + (table + other).sum()  # CONFIDENTIAL formula
"""
ENTRIES = "show(f32[A,B,C], i64[D,E], bool[F], f16[], f64[])", "take(f32[N], i64[], f32[M])"


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("text")
    return compile_to(place / "texts", write_program(place / "model.py", PROGRAM), *ENTRIES)


@pytest.mark.parametrize("shape", [(1, 1, 1), (2, 3, 4), (2, 0, 3), (1, 2, 31), (11, 10, 12), (2, 2, 600)], ids=str)
def test_repr_of_a_tensor_is_as_in_python(folder, capfd, shape):
    rng = np.random.default_rng(shape)
    floats = np.float32(rng.standard_normal(shape) * 1e3)
    floats.ravel()[1:5] = [-np.nan, np.inf, -np.inf, -0.0][: max(floats.size - 1, 0)]
    integers = rng.integers(-(10 ** shape[0]), 10 ** shape[1], (shape[0] * shape[1], shape[2]))
    arguments = floats, integers, rng.random(floats.size) < 0.7, np.float16(0.1), np.float64(shape[2] * 1e4 / 3)

    load(folder).show(*arguments)

    floats, integers, flags, half, single = map(Tensor, arguments)
    parts = [floats, (integers, {"flags": flags})], repr(half), repr(single), [shape[0], floats.sum() > 0]
    assert capfd.readouterr().out == " ".join(map(str, parts)) + "\n"


def test_the_library_names_lines_but_holds_none_of_their_text(folder):
    with pytest.raises(IndexError, match=r"model\.py:\d+, in take$"):
        load(folder).take([1], 3, [1])
    for path in (folder / "libtexts.so", *folder.glob("*.py"), *folder.glob("*.json"), *folder.glob("*.h")):
        assert b"CONFIDENTIAL" not in path.read_bytes() and b"table[index]" not in path.read_bytes()
