"""One freestanding library, on the host, a Cortex-M4 and a 32-bit RISC-V, against NumPy."""

import re
from pathlib import Path

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from support.command_line import compile_to, output_of, run
from support.firmware import BOARDS, Call, compiled_for, run_calls

ENTRIES = (
    "dense(f32[B<=9,37])",
    "convolve(f32[2,3,9,11])",
    "batched(f32[2,5,K<=40], f32[2,7,K])",
    "quantized(f32[5,96])",
    "integers(u8[5,70])",
    "spectrum(f32[2,40])",
    "solve(f32[4,4], f32[4])",
    "slope(f32[3], f32[])",
    "recurrent(f32[2,4], f32[2,4])",
    "capped(f32[3], i32[], i32[])",
    "order(f32[N<=30])",
    "stream(f32[1], i32[])",
    "train(f32[6,7], f32[6,5])",
)
MAX_TRIPS = 20


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    flags = ("--freestanding", "--emit-only", f"--max-trips={MAX_TRIPS}")
    program = Path(__file__).with_name("program.py")
    return compile_to(tmp_path_factory.mktemp("boards") / "kinds", program, *ENTRIES, flags=flags)


def windows(x, stride=1):
    return sliding_window_view(x, (3, 3), (2, 3))[:, :, ::stride, ::stride]


def expected_calls():
    rng = np.random.default_rng(0)
    shapes = (22, 37), (3, 22), (22,), (6, 3, 3, 3), (6, 1, 3, 3), (70, 96), (40, 33)
    first, second, bias, filters, depthwise, narrow, halves = (rng.normal(0, 0.3, shape) for shape in shapes)
    codes, learned = rng.integers(-128, 128, (70, 34)), rng.normal(0, 0.3, (5, 7))

    def drawn(*shape):
        return rng.normal(size=shape).astype(np.float32)

    def call(entry, inputs, *outputs, dims=()):
        narrowed = {"f": np.float32, "c": np.complex64, "i": np.int32}
        return Call(entry, inputs, [np.asarray(x, narrowed[np.asarray(x).dtype.kind]) for x in outputs], dims)

    for rows in (0, 1, 6, 9):
        scores = np.exp(np.tanh((x := drawn(rows, 37)) @ first.T + bias) @ second.T)
        yield call("dense", [x], scores / scores.sum(1, keepdims=True), dims=(rows,))
    padded = np.pad(x := drawn(2, 3, 9, 11), [(0, 0), (0, 0), (1, 1), (1, 1)])
    hidden = np.maximum(np.einsum("nchwij,fcij->nfhw", windows(padded, 2), filters), 0)
    yield call("convolve", [x], np.einsum("nchwij,cij->nchw", windows(hidden), depthwise[:, 0]).mean((2, 3)))
    for depth in (0, 3, 40):
        a, b = drawn(2, 5, depth), drawn(2, 7, depth)
        yield call("batched", [a, b], a @ b.swapaxes(1, 2), dims=(depth,))
    yield call("quantized", [x := drawn(5, 96)], x @ narrow.T, x[:, :40] @ halves.astype(np.float16))
    x = rng.integers(0, 256, (5, 70))
    yield call("integers", [x.astype(np.uint8)], (x - 3) @ codes // 5 + 1)
    yield call("spectrum", [x := drawn(2, 40)], abs(np.fft.rfft(x)), np.fft.fft(x[:, :15] * 1j))
    a, b = (root := drawn(4, 4)) @ root.T + np.eye(4, dtype=np.float32), drawn(4)
    yield call("solve", [a, b], np.linalg.solve(a, b))
    for total, trips in ((0.75, 0), (6.0, 3), (0.9 * 2**MAX_TRIPS, MAX_TRIPS)):
        yield call("slope", [np.full(3, total / 3, np.float32), np.float32(0.5)], total * trips * 0.5 ** (trips - 1))
    x, rates = drawn(2, 4), np.tanh(drawn(2, 4))
    yield call("recurrent", [x, rates], x @ np.arange(16).reshape(4, 4) / 16 * 12 * rates**11 + 2 * rates)
    for count in (0, 4, 2**31 - 3):
        grown = np.concatenate([x := drawn(3), *[x[:2]] * (count % 3)])
        total = np.arange(min(count, 6)).cumsum().sum() + grown.cumsum().sum() + x[0]
        yield call("capped", [x, np.int32(count), np.int32(7)], total)
    for size in (1, 30):
        yield call("order", [x := drawn(size)], np.sort(x), np.cumsum(x), x[x > 0], dims=(size,))
    history = np.zeros(6)
    for at in (5, -2, 3):
        history = np.append(history[1:], sample := drawn(1))
        yield call("stream", [sample, np.int32(at)], history @ np.arange(6) + history[at])
        yield Call("stream", [sample, np.int32(6)], [np.float32("nan")])
    velocity = 0
    for _ in range(3):
        error = (x := drawn(6, 7)) @ learned.T - (y := drawn(6, 5))
        yield call("train", [x, y], np.mean(error**2))
        velocity = 0.9 * velocity + 2 * error.T @ x / error.size
        learned = learned - 0.1 * velocity


def check_entries(folder, board, *flags, library=None):
    calls = list(expected_calls())
    endless = Call("slope", [np.ones(3, np.float32), np.float32(1)], [np.float32(0)])
    too_many = Call("dense", [np.zeros((10, 37), np.float32)], [np.zeros((10, 3), np.float32)], (10,))
    cramped = Call("order", [ones := np.ones(4, np.float32)], [ones, ones, ones[:3]], (4,))

    outcomes = run_calls(folder, board, [endless, too_many, cramped, *calls], *flags, library=library)

    assert [each.status for each in outcomes[:3]] == [9, 4, 10]
    assert re.fullmatch(r"program\.py:\d+: this loop did not end within 20 trips", outcomes[0].text)
    assert outcomes[2].outputs[2].shape == (4,)
    for call, outcome in zip(calls, outcomes[3:], strict=True):
        if call.entry == "stream" and call.inputs[1] == 6:  # The next call shows that it changed no state.
            assert outcome.status == 3 and "IndexError" in outcome.text
            continue
        assert outcome.status == 0, (call.entry, outcome.text)
        for at, (got, wanted) in enumerate(zip(outcome.outputs, call.outputs, strict=True)):
            # A code of 8 bits is within 0.4% of its block's largest weight.
            tolerance = 0.08 if (call.entry, at) == ("quantized", 0) else 2e-5
            np.testing.assert_allclose(got, wanted, 0 if got.dtype.kind == "i" else 1e-5, tolerance, err_msg=call.entry)


def test_every_kind_of_entry_is_right_on_the_host(folder):
    check_entries(folder, "host", "-O1")


@pytest.mark.slow
@pytest.mark.parametrize("board", ["cortex_m4", "rv32"])
def test_every_kind_of_entry_is_right_on_a_microcontroller_and_needs_no_float64(folder, board):
    library = compiled_for(folder, board)

    check_entries(folder, board, library=library)

    tool = BOARDS[board].compiler[0].removesuffix("gcc")
    needed = output_of(run(f"{tool}nm", "--undefined-only", "--format=just-symbols", library)).split()
    # These are the C library's string and float32 functions, and 64-bit integers for the program's own int64.
    allowed = r"mem\w+|str(cmp|len)|\w+f|__aeabi_(u?ldivmod|u?l2f|f2u?lz)|__\w+di[23]|__float(un)?disf|__fix\w*sfdi"
    assert [name for name in needed if not re.fullmatch(allowed, name) or "printf" in name or "df" in name] == []
    _, data, bss, *_ = output_of(run(f"{tool}size", library)).splitlines()[1].split()
    assert (data, bss) == ("0", "0")
    if board == "cortex_m4":
        assert "smlad" in output_of(run(f"{tool}objdump", "-d", library))
