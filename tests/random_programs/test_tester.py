"""A sample of random programs is right, and the tester notices when it is not."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from mscc.toolchain.compiler import CPU_LEVELS
from random_programs.harness import Configuration, all_targets, mismatch, runnable_levels
from random_programs.library import ms, ops
from random_programs.plan import plan_batches
from random_programs.reference import Tensor, Undecided
from random_programs.search import Batch

ROOT = Path(__file__).resolve().parents[2]
# For each: the file, a piece of it, what replaces that, and the theme and the target on which it shows.
FAULTS = {
    "a wrong slope": ("primitives/elementwise.py", "g * (1 - out * out)", "g * (1 - out)", "networks", "avx2"),
    "a lost lane": ("targets/cpu/vectorize.py", "*body(Index(left))", "*body(Index(left - 1))", "tensors", "avx512"),
    "a lost tile": (
        "passes/tiling/tiler.py",
        "value.op.operator.reduction(result, axes",
        "p.reduce_max(result, axes",
        "networks",
        "generic",
    ),
    "a lost task": ("targets/cpu/schedule.py", "task, 1, tasks.dim,", "task, 2, tasks.dim,", "tensors", "avx2"),
    "an unmasked arm": ("transforms/per_example.py", "_where(condition, first, second)", "first", "lanes", "avx2"),
    "a write before a read": ("kernels/fusion.py", "*readers.pop(buffer, ()), ", "", "control", "generic"),
    "a write that stays": ("loops/undo.py", "window.width, len", "window.width - 1, len", "state", "generic"),
    "a missing barrier": (
        "targets/cuda/persistent_driver.py",
        "not (statements and is_shared)",
        "True",
        "control",
        "cuda",
    ),
}
# These may leave every number right. Each is found by its sanitizer, which says this.
HIDDEN_FAULTS = {
    "address": ("targets/cpu/schedule.py", "Index(extent), task,", "Index(extent + 1), task,", "AddressSanitizer"),
    "thread": ("targets/cpu/schedule.py", "extent), task, tasks,", "extent), Index(0), Index(1),", "ThreadSanitizer"),
}


def fuzz(*options, root=ROOT):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join([str(root), str(ROOT / "tests")])}
    command = [sys.executable, "-m", "random_programs", "--jobs=1", *options]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)
    if "the compiler has no lib" in done.stderr:
        pytest.skip(done.stderr.strip())
    return done.returncode, done.stdout + done.stderr


def with_fault(folder, file, old, new):
    for part in ("mscc", "templates", "runtime_cpp"):
        shutil.copytree(ROOT / part, folder / part)
    text = (path := folder / "mscc" / file).read_text()
    assert text.count(old) == 1, f"{file} has changed; plant the same fault in its new text"
    path.write_text(text.replace(old, new))
    return folder


# `tests/targets/freestanding` has that target's sample.
@pytest.mark.parametrize("target", [target for target in all_targets() if target != "freestanding"])
def test_random_programs_give_what_numpy_gives(target):
    options = "--count=20", "--theme=tensor-side", f"--target={target}", f"--seed={sum(map(ord, target))}"
    status, output = fuzz(*options, "--shrink=0")
    assert status == 0 and "20  programs, of which 0 failed" in output, output


def test_random_scripts_do_what_python_does():
    status, output = fuzz("--count=30", "--theme=python-side", "--seed=1", "--shrink=0")
    assert status == 0 and "30  programs, of which 0 failed" in output, output


@pytest.mark.parametrize("count", [12, 100, 3001])
def test_a_run_of_any_length_has_both_sides_and_every_vector_width(count):
    batches = plan_batches(count, 0, 50, ["control", "objects"], all_targets())
    configurations = [batch.configuration for batch in batches if isinstance(batch, Batch)]
    on_cpu = [each for each in configurations if each.level in CPU_LEVELS]

    assert sum(batch.size for batch in batches) == count
    assert sum(batch.size for batch in batches if not isinstance(batch, Batch)) == count // 2
    assert {each.target().vector_bytes for each in on_cpu} == {16, 32, 64} and len(on_cpu) < len(configurations)
    assert {each.target().flags[: len(each.cpu.flags)] for each in on_cpu} == {
        CPU_LEVELS[name].flags for name in runnable_levels()
    }


@pytest.mark.slow
@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_found(fault, tmp_path):
    *change, theme, target = FAULTS[fault]
    options = "--count=400", "--batch-size=16", "--shrink=0", f"--theme={theme}", f"--target={target}"
    status, output = fuzz(*options, root=with_fault(tmp_path, *change))
    # An element that was never written may be used as an index before it reaches a result.
    assert status == 1 and re.search("wrong number|IndexError: index .* is out of range", output), output


@pytest.mark.slow
@pytest.mark.parametrize("sanitizer", HIDDEN_FAULTS)
def test_a_sanitizer_finds_its_planted_fault(sanitizer, tmp_path):
    *change, complaint = HIDDEN_FAULTS[sanitizer]
    options = "--count=40", "--batch-size=1", "--shrink=0", "--theme=tensors", "--target=avx2"
    root = with_fault(tmp_path, *change)
    # In some programs the fault spoils a number and the sanitizer sees nothing, which would end a whole run.
    outcomes = (fuzz(*options, f"--sanitize={sanitizer}", f"--batch={batch}", root=root) for batch in range(40))
    assert any(status == 1 and complaint in output for status, output in outcomes)


@pytest.mark.slow
def test_a_failing_program_shrinks(tmp_path):
    def lines_of_report(attempts):
        _, output = fuzz("--count=40", "--batch-size=8", "--theme=tensors", f"--shrink={attempts}", root=tmp_path)
        assert "wrong number" in output, output
        return len(re.findall("^    ", output, re.MULTILINE))

    with_fault(tmp_path, "primitives/elementwise.py", "g * x, neutral=1", "g * x, neutral=0.5")
    assert lines_of_report(12) < lines_of_report(0)


def test_the_oracles_derivatives_agree_with_finite_differences():
    """Of whole random programs, which hold derivatives in turn."""
    checked = 0
    for program, (call, *_) in (
        Batch(0, 40, ("transforms", "images", "tensors"), Configuration("avx2")).cases().values()
    ):
        floats = [at for at, x in enumerate(call.inputs) if x.dtype.kind == "f"]
        # No program writes a Parameter under a derivative, and the oracle could not follow that.
        if not floats or re.search(r"stop_gradient|assign|^ +p\d", program.source, re.MULTILINE):
            continue
        random = np.random.default_rng(0)
        start, ways = ([random.standard_normal(call.inputs[at].shape) for at in floats] for _ in range(2))

        def total(step, program=program, call=call, floats=floats, start=start, ways=ways):
            def wide(x):
                return Tensor(x, "float64" if x.dtype.kind == "f" else x.dtype)

            names = {"ms": ms, "ops": ops} | {name: wide(x) for name, x in program.initial_parameters().items()}
            exec(program.source.replace("float32", "float64"), names)
            inputs = list(map(wide, call.inputs))
            for at, x, way in zip(floats, start, ways, strict=True):
                inputs[at] = wide(x) + wide(way) * step
            return sum((ops.sin(x.astype("float64")).sum() for x in names["program"](*inputs)), step * 0)

        try:
            with np.errstate(all="ignore"):
                slope = ms.grad(total, 0)(Tensor(0, "float64")).data
                fine, coarse = (
                    (total(Tensor(step, "float64")).data - total(Tensor(-step, "float64")).data) / (2 * step)
                    for step in (1e-7, 1e-6)
                )
        except Undecided:
            continue
        if fine == pytest.approx(coarse, rel=1e-4, abs=1e-4):  # Else the program is too steep for differences.
            assert slope == pytest.approx(fine, rel=1e-4, abs=1e-4), str(program)
            checked += slope != 0
    assert checked >= 10


def test_the_oracle_allows_rounding_only_where_there_is_a_choice():
    def last_bit_is_noticed(wanted):
        return mismatch(np.nextafter(wanted.data.astype("float32"), np.float32(9)), wanted) is not None

    x, quarters = Tensor([0.1, 0.7], "float32"), Tensor([0.25, 0.5], "float32")
    assert last_bit_is_noticed(x * x + 1) and last_bit_is_noticed(quarters.sum())
    assert not last_bit_is_noticed(ops.exp(x)) and not last_bit_is_noticed(x.sum())
    assert mismatch(np.exp(x.data).astype("float32") * np.float32(1.00001), ops.exp(x))
    with pytest.raises(Undecided):
        bool(ops.log(ops.exp(x))[0] > 0.1)
