"""What a freestanding library cannot do is refused at its line, and the remedy that is named then works."""

import numpy as np
import pytest
from support.command_line import compile_to, error_of, mscc, write_program
from support.firmware import Call, run_calls

PROGRAM = """
ms.communication.init()

def grows(x):
    hidden = ops.sort(x)[0]  # grows
    return ops.cumsum(hidden, 0).max()

def halve(x, rate):
    while x.sum() > 1:  # slope
        x = ops.sin(x) * rate
    return x.sum()

def slope(x, rate):
    return ms.grad(halve, 1)(x, rate)

def ramp(x, n):
    return ops.sort(ops.sin(ops.arange(n) * x))[0].sum()  # counted

def counted(x, n):
    return ramp(x, n)

def capped(x, n):
    return ramp(x, min(n, 100)) + ramp(x, n.clamp(0, 50)) + ramp(x, min(30, int(n)))

def repeat(x, n):
    for _ in range(min(n, 100)):
        x = ops.sin(x)
    return x

def repeated(x, n):
    return ms.grad(repeat)(x, n)

def floored(x, n):
    return ops.sort(ops.sin(ops.arange(max(n, 100)) * x))[0].sum()  # floored

def masked(x):
    return ops.sort(x[x > 0])[0].sum()

def recurs(n):
    return n if n < 2 else recurs(n - 1) + recurs(n - 2)  # recurs

def prints(x):
    print(x)  # prints
    return x

def shares(x):
    return ops.AllReduce()(x)  # shares

def huge(x):
    return ops.sort(x)[0].sum()

def init(x):
    return x
"""
FLAGS = ("--freestanding", "--emit-only")


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return write_program(tmp_path_factory.mktemp("refusals") / "program.py", PROGRAM)


def refusal_of(program, entry, *flags):
    folder = program.parent / "refused"
    text = error_of(mscc("compile", program, "-o", folder, f"--entry={entry}", *FLAGS, *flags))
    assert not folder.exists()
    return text


@pytest.mark.parametrize(
    ("entry", "remedy"),
    [
        ("grows(f32[N])", "`N<=16`"),
        ("slope(f32[3], f32[])", "--max-trips N"),
        ("counted(f32[], i64[])", "`min(n, 100)`"),
        ("floored(f32[], i32[])", "`min(n, 100)`"),
        ("recurs(i32[])", "Write it as a loop"),
        ("prints(f32[3])", "Return the values instead"),
        ("shares(f32[3])", "Leave the communication out"),
    ],
)
def test_a_refusal_has_its_line_and_a_remedy(program, entry, remedy):
    marker = f"# {entry.partition('(')[0]}"
    (line,) = (at for at, text in enumerate(program.read_text().splitlines(), 1) if text.endswith(marker))

    text = refusal_of(program, entry)

    assert f"program.py:{line}," in text and remedy in text


def test_the_remedies_work(program, tmp_path):
    entries = "grows(f32[N<=16])", "slope(f32[3], f32[])", "capped(f32[], i32[])", "masked(f32[9])"
    entries += ("repeated(f32[], i32[])",)
    folder = compile_to(tmp_path / "bounded", program, *entries, flags=(*FLAGS, "--max-trips=8"))
    calls, x = [], np.float32(0.3)
    for n in (-1, 7, 100, 2**31 - 1):
        total = sum(np.sin(np.arange(min(n, cap)) * x).sum() for cap in (100, 50, 30))
        value, slope = float(x), 1.0
        for _ in range(min(n, 100)):
            value, slope = np.sin(value), slope * np.cos(value)
        calls.append(Call("capped", [x, np.int32(n)], [np.float32(total)]))
        calls.append(Call("repeated", [x, np.int32(n)], [np.float32(slope)]))

    for call, outcome in zip(calls, run_calls(folder, "host", calls, "-O0"), strict=True):
        assert outcome.status == 0, outcome.text
        np.testing.assert_allclose(outcome.outputs, call.outputs, 1e-5, 1e-5)


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (["huge(f32[N<=1000000000])"], "has at most 1024 MiB"),
        (["init(f32[3])"], "an entry cannot be called `init`"),
        (["huge(f32[3])", "--threads=2"], "is for one core"),
        (["huge(f32[3])", "--target=cuda"], "is for one core"),
    ],
)
def test_other_refusals(program, arguments, problem):
    assert problem in refusal_of(program, *arguments)


def test_the_command_names_the_lines_that_use_float64(tmp_path):
    program = write_program(tmp_path / "wide.py", "def step(x):\n    y = np.sin(x)\n    return y * np.hanning(8)\n")

    done = mscc("compile", program, "-o", tmp_path / "wide", "--entry=step(f32[8])", "--freestanding", "--emit-only")

    assert "emulate slowly, at `wide.py:6`\n" in done.stdout
