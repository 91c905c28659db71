"""Products of 8-bit integers run on words of four bytes, and give exactly what int32 arithmetic gives."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from support.command_line import compile_to, load, write_program
from support.compiler_checks import Lowered

import mscc as ms
from mscc import ops
from mscc.primitives.interpreter import run_function

PROGRAM = """
    def drawn(dtype, *shape):
        return ms.Parameter(np.random.default_rng(0).integers(0, 256, shape).astype(dtype), requires_grad=False)
    def wide(x): return x.astype(ms.int32)
    rows, columns, ragged = drawn(np.uint8, 70, 41), drawn(np.uint8, 67, 72), drawn(np.int8, 69, 70)
    filters, zeros = drawn(np.int8, 40, 8, 3, 3), drawn(np.int8, 40, 1, 1, 1)
    def run(x, y, image, zero):
        return (
            (wide(x) - wide(zero)) @ (wide(rows) - 131),
            wide(y) @ wide(columns).T,
            wide(x) @ wide(ragged).T,
            ops.conv2d(wide(image) - wide(zero), wide(filters) - wide(zeros), pad_mode="same"),
        )
    def both(a, b): return wide(a) @ wide(b)
"""


def drawn(dtype, *shape):
    return np.random.default_rng(sum(shape)).integers(0, 256, shape).astype(dtype)


def wide(x):
    return x.astype(ms.int32 if isinstance(x, ms.Tensor) else np.int64)


def convolved(image, filters, padding=1):
    padded = np.pad(image, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    return np.einsum("bchwij,ocij->bohw", sliding_window_view(padded, filters.shape[2:], (2, 3)), filters)


def test_a_package_multiplies_bytes_at_any_size_and_holds_its_weights_once(tmp_path):
    entries = "run(u8[B,70], i8[B,72], u8[2,8,7,5], u8[])", "both(i8[M,K], u8[K,N])"
    folder = compile_to(tmp_path / "net", write_program(tmp_path / "net.py", PROGRAM), *entries)
    assert (folder / "net.cpp").read_text().count("byte_packing_of<") == 4
    package = load(folder)
    model = package.Model()
    stored = ms.load_checkpoint(str(folder / "weights.safetensors"), format="safetensors")
    first = {name: each.asnumpy() for name, each in stored.items()}
    image, zero = drawn(np.uint8, 2, 8, 7, 5), np.array(201, np.uint8)
    for state in (first, {name: ~values for name, values in first.items()}):
        if state is not first:
            model.set_state(state)
        np.testing.assert_equal(model.state_dict(), state)
        w = {name: wide(values) for name, values in state.items()}
        for count in (0, 1, 2, 3, 5, 31):
            x, y = drawn(np.uint8, count, 70), drawn(np.int8, count, 72)
            expected = (
                (wide(x) - 201) @ (w["rows"] - 131),
                wide(y) @ w["columns"].T,
                wide(x) @ w["ragged"].T,
                convolved(wide(image) - 201, w["filters"] - w["zeros"]),
            )
            np.testing.assert_equal(model.run(x, y, image, zero), expected)
    for m, k, n in ((3, 0, 5), (9, 1, 1), (40, 37, 1), (1, 300, 70), (50, 2101, 130)):
        a, b = drawn(np.int8, m, k), drawn(np.uint8, k, n)
        np.testing.assert_equal(model.both(a, b), wide(a) @ wide(b))
    a, b = np.full((2, 70001), -128, np.int8), np.full((70001, 3), 255, np.uint8)
    np.testing.assert_equal(model.both(a, b), (wide(a) @ wide(b)).astype(np.int32))


def test_zero_points_and_views_keep_their_meaning():
    def products(a, b, per_row, per_column, image, filters, conv=lambda x, w: ops.conv2d(x, w, pad_mode="same")):
        a, b, per_row, per_column, image, filters = map(wide, (a, b, per_row, per_column, image, filters))
        on_bytes = (
            (a - per_row) @ (b - per_column),
            (b - 300).swapaxes(1, 2) @ (a - 1).swapaxes(1, 2),
            (a[0] - 5) @ b,
            (a.reshape(-1, 37) - 9) @ b[0, :, :1],
            conv(image - 7, filters),
            conv(image[:, :3], filters[:, :3]),
        )
        # A zero point that varies along the depth, and one that no byte of padding can hold.
        return *on_bytes, (a - a[0, 0]) @ b, conv(image - 300, filters)

    arrays = drawn(np.int8, 3, 40, 37), drawn(np.uint8, 3, 37, 21), drawn(np.int8, 40, 1), drawn(np.uint8, 21)
    arrays += drawn(np.int8, 2, 12, 6, 5), drawn(np.uint8, 33, 12, 3, 3)
    lowered = Lowered(lambda *given: products(*given), *map(ms.Tensor, arrays))
    assert lowered.operations.count("matmul") == 2 and lowered.operations.count("byte_matmul") >= 6
    np.testing.assert_equal(tuple(run_function(lowered.function, arrays)), products(*arrays, conv=convolved))
