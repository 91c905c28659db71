"""A warm start finds generated code by a digest of the staged IR, and never finds another program's."""

import os
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from support.command_line import contents, output_of, run, write_program

import mscc as ms
from mscc import aot, ops
from mscc import primitives as p
from mscc.codegen import PackageOptions
from mscc.ir import Block, Builder, Value, building
from mscc.ir.dims import Range
from mscc.primitives import REGISTRY, Elementwise
from mscc.staging.entry import stage_call
from mscc.toolchain import cache_folder, memo
from mscc.toolchain.fingerprint import Fingerprint, Opaque


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.delenv("MSCC_VERIFY_IR")
    monkeypatch.setenv("MSCC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(memo, "IMPORTED_AT", time.time() + 60)
    memo._compiler_digest.cache_clear()
    yield cache_folder.wanted_folder()
    memo._compiler_digest.cache_clear()


def entry_of(shift=0.0, table=(1, 2, 3), error=ValueError, message="bad", name="w", axis=0, swapped=False):
    weight, table = ms.Parameter(np.ones(3, np.float32), name=name), np.array(table, np.float32)

    def function(x, y):
        if x.sum() > 9:
            raise error(message)
        first, second = (y, x) if swapped else (x, y)
        return (ops.det(first) - second * weight * ms.Tensor(table) + shift).cumsum(axis)

    arguments = ops.ones((3, 3)), ops.ones((3, 3))
    return stage_call(function, arguments, {}, {}, allows_callbacks=False).entry


def test_a_digest_follows_everything_in_the_ir_and_nothing_else():
    assert Fingerprint(entry_of()).digest == Fingerprint(entry_of()).digest

    edited = [entry_of() for _ in range(6)]
    edited[0].weights[0].reports_writes = False
    edited[1].weights[0].field_of_the_future = 1
    edited[2].inputs[0].range = Range(likely=7)
    edited[3].inputs[0].serial = edited[3].inputs[1].serial + 1
    edited[4].inputs[0].name = "other"
    last = edited[5].function.body.ops[-1]
    last.location = replace(last.location, line=1)
    choices = {"shift": -0.0, "table": (1, 2, 4), "error": KeyError, "message": "sad", "name": "v", "axis": 1}
    staged = [entry_of(**{name: value}) for name, value in {**choices, "swapped": True}.items()]
    atoms = [1, 1.0, True, "1", b"1", (1,), [1], {1}, {1: 1}, np.int64(1), np.array(1), np.array([1]), np.int32(1)]
    everything = [entry_of(), *edited, *staged, *atoms]
    assert len({Fingerprint(each).digest for each in everything}) == len(everything)


def test_what_may_hide_state_has_no_digest(monkeypatch):
    monkeypatch.setitem(REGISTRY, "tanh", p.tanh)
    for thing in (lambda: 1, object(), np.array([None]), Elementwise("tanh", (ms.float32,), np.sin), Opaque()):
        with pytest.raises(Opaque):
            Fingerprint([thing])


def remember(inputs, value):
    return memo.memoized(inputs, lambda: value, lambda old: True)


def test_a_memo_gives_the_callers_own_objects_and_the_checks_that_a_pass_added(folder):
    with building(Builder(block := Block())):
        p.require(Value(p.FLAG), IndexError, "too ", Value(p.INDEX))
    added = block.ops[0].regions[1].ops[-1].attrs["action"]
    first, second = entry_of(), entry_of()
    remember(first, (first.weights[0], added))

    weight, action = remember(second, None)
    assert weight is second.weights[0]
    with pytest.raises(IndexError, match="too 7"):
        action.run([np.array(7)])
    assert memo.memoized(second, lambda: "fresh", lambda old: False) == remember(second, None) == "fresh"


def test_what_cannot_be_digested_or_stored_is_generated_each_time(folder):
    assert [remember(len, 1), remember(len, 2)] == [1, 2]
    assert [remember("closure", lambda: 1)(), remember("closure", lambda: 2)()] == [1, 2]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-1]),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"?"),
        lambda path: path.write_bytes(b""),
        lambda path: path.chmod(0o666),
        lambda path: path.unlink() or (path / "inner").mkdir(parents=True),
        lambda path: path.symlink_to(path.rename(path.with_suffix(".other"))),
    ],
    ids=["cut", "changed", "empty", "open to others", "a folder", "a link"],
)
def test_a_doubtful_memo_is_a_miss_and_is_replaced(folder, damage):
    remember("key", 1)
    damage(*folder.iterdir())
    assert [remember("key", 2), remember("key", 3)] == [2, 2]


def test_the_key_follows_settings_and_sources_and_an_outdated_process_keeps_out(folder, tmp_path, monkeypatch):
    def in_new_process(value):
        memo._compiler_digest.cache_clear()
        return remember("key", value)

    (tmp_path / "sources").mkdir()
    monkeypatch.setattr(memo, "PACKAGE_DIRECTORY", tmp_path / "sources")
    assert in_new_process(1) == 1
    monkeypatch.setenv("MSCC_NUM_THREADS", "7")
    assert in_new_process(2) == 1
    monkeypatch.setenv("MSCC_SETTING_OF_THE_FUTURE", "1")
    assert in_new_process(3) == 3
    for value in (4, 5):
        (tmp_path / "sources/pass.py").write_text(str(value))
        assert [in_new_process(value), in_new_process(0)] == [value, value]

    monkeypatch.setattr(memo, "IMPORTED_AT", time.time() - 60)
    assert [remember("other", 6), remember("other", 7), in_new_process(8)] == [6, 7, 8]


def test_memos_count_towards_the_bound_and_are_cleared(folder, monkeypatch):
    remember("old", os.urandom(1000))
    (old,) = folder.iterdir()
    os.utime(old, (time.time() - 1000,) * 2)
    old.with_suffix(".build-killed").write_text("half")
    monkeypatch.setenv("MSCC_CACHE_SIZE", "1.5K")
    remember("new", os.urandom(1000))
    assert [path.suffix for path in folder.iterdir()] == [".memo"] and not old.exists()
    assert len(cache_folder.clear(folder)) == 1 and not contents(folder)


def test_a_package_is_generated_once_and_takes_the_weights_of_the_day(folder, tmp_path, monkeypatch):
    lowered, lower_entries = [], aot.package.lower_entries
    monkeypatch.setattr(aot.package, "lower_entries", lambda *x, **y: lowered.append(1) or lower_entries(*x, **y))

    def build(value, **options):
        weight, choice = ms.Parameter(np.float32([value]), name="w"), aot.TargetChoice("cpu", "generic")
        request = aot.entry_request("f", lambda x: x * weight, (ms.Tensor(shape=(None,), dtype=ms.float32),))
        arguments = lambda: aot.stage_requests([request], choice), "model.py", choice, PackageOptions(**options)
        return contents(aot.build_package(tmp_path / "net", *arguments, emit_only=True).folder)

    first, again, other = build(1), build(1), build(2)
    assert (again, other["net.cpp"], len(lowered)) == (first, first["net.cpp"], 1)
    assert other["weights.safetensors"].endswith(np.float32(2).tobytes())
    assert build(1, embed_weights=True)["net_weights.inc"] != build(2, embed_weights=True)["net_weights.inc"]


def test_a_second_process_runs_without_the_back_end(tmp_path):
    text = """
        import sys, warnings
        warnings.simplefilter("ignore")
        scale, log = float(sys.argv[1]), sys.stdout
        weight, calls = ms.Parameter(np.full((40, 40), scale)), ms.Parameter(np.float32(0))

        @ms.jit(input_signature=ms.Tensor(shape=(None, 40), dtype=ms.float64))
        def step(x):
            assert x.min() >= 0, "negative"
            ops.assign_add(calls, 1)
            log.write("called ")
            y = (x @ weight.T)[:, 0]
            return y[y > 0]

        print(step(ms.Tensor(np.eye(2, 40) * [[1], [0]])), calls.asnumpy())
        try:
            step(ms.Tensor(-np.ones((3, 40))))
        except AssertionError as error:
            print(str(error).split()[0], "mscc.kernels" in sys.modules or "jinja2" in sys.modules)
    """
    # The sources may have been checked out a moment ago.
    start = "import runpy, mscc.compat; mscc.version.IMPORTED_AT += 60; mscc.compat.install(); runpy.run_path('p.py')"
    write_program(tmp_path / "p.py", text)
    outputs = [output_of(run(sys.executable, "-c", start, scale, cwd=tmp_path, MSCC_VERIFY_IR="")) for scale in (2, 3)]
    assert outputs[0].startswith("called [2.] 1.0\nnegative")
    assert outputs[1] == "called [3.] 1.0\nnegative False\n"
