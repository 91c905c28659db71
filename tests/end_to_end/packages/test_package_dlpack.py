"""A package reads other libraries' arrays where they lie."""

import numpy as np
import pytest
from support.command_line import compile_to, load, write_program
from support.dlpack_checks import LegacyProducer, Producer, needs_versions, read_only

import mscc as ms

pytestmark = needs_versions
SINGLES, HALVES = np.float32([1, 2, 3]), np.array([0.5, -1, 4], ms.bfloat16.numpy)


@pytest.fixture(scope="module")
def package(tmp_path_factory):
    directory = tmp_path_factory.mktemp("dlpack")
    program = write_program(directory / "model.py", "def add(x, y):\n    return x + y\n")
    return load(compile_to(directory / "adder", program, "add(f32[N], bf16[N])"))


def test_an_array_of_the_right_dtype_is_not_copied(package):
    model, addresses = package.Model(), []
    call = model._builtins[0]
    model._builtins[0] = lambda *arrays: (addresses.extend(each.ctypes.data for each in arrays), call(*arrays))[1]
    result = model.add(Producer(read_only(SINGLES)), LegacyProducer(HALVES))
    assert np.from_dlpack(result).tolist() == [1.5, 1, 7]
    assert addresses == [SINGLES.ctypes.data, HALVES.ctypes.data]


def test_any_other_is_converted_or_refused_as_numpys_is(package):
    assert package.add(Producer(HALVES), Producer(SINGLES[::-1])).tolist() == [3.5, 1, 5]
    assert package.add(ms.Tensor(SINGLES), Producer(HALVES[::-1])).tolist() == [5, 1, 3.5]
    assert package.add(HALVES, HALVES).tolist() == [1, -2, 8]
    with pytest.raises(ValueError, match=r"`y` must have shape \[N=3\], not \[2\]"):
        package.add(SINGLES, Producer(HALVES[:2]))
