"""The cache of built libraries: its key, its bound, its privacy, and every way in which a build can go wrong."""

import ctypes
import errno
import fcntl
import os
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner
from support.command_line import (
    CXX,
    compile_to,
    contents,
    fake_compiler,
    load,
    output_of,
    require,
    run,
    write_program,
)

from mscc.cli import main
from mscc.toolchain import CPU_LEVELS, ToolchainError, cache, compiler, find_compiler
from mscc.toolchain.cache import cached_library
from mscc.toolchain.mpi import WithMpi

GENERIC = CPU_LEVELS["generic"]
SOURCE = 'extern "C" __attribute__((visibility("default"))) int answer() {{ return {}; }}'
# For a process of its own. It says when it is about to ask the cache, and then gives the answer and its folder.
ASK = f"""
import ctypes
from mscc.toolchain import CPU_LEVELS, cache
print(flush=True)
library = cache.cached_library({{"answer.cpp": {SOURCE.format(42)!r}}}, CPU_LEVELS["generic"])
print(ctypes.CDLL(str(library)).answer(), library.parent)
"""
# Shell text that sets `out` to the file that a compiler is to write.
FIND_OUTPUT = 'for out in "$@"; do :; done'
USER = f"user-{os.geteuid()}"


def library_of(expression, target=GENERIC):
    return cached_library({"answer.cpp": SOURCE.format(expression)}, target)


def answer_of(expression):
    return ctypes.CDLL(str(library_of(expression))).answer()


def kinds_in(folder):
    return sorted(path.suffix.partition("-")[0] for path in folder.iterdir())


def wait_until(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def command(*arguments):
    result = CliRunner().invoke(main, arguments)
    return result.exit_code, result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.setenv("MSCC_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.delenv("MSCC_CACHE_SIZE", raising=False)
    return tmp_path / "cache" / USER


@pytest.fixture
def spare(tmp_path):
    return tmp_path / "tmp" / f"mscc-{USER}"


@pytest.fixture
def count_builds(tmp_path, monkeypatch):
    """The compiler also runs the shell text in the file `meanwhile`, while there is one."""
    log, meanwhile = tmp_path / "builds", tmp_path / "meanwhile"
    log.touch()
    on_build = f"echo >> '{log}'; {FIND_OUTPUT}; if [ -e '{meanwhile}' ]; then . '{meanwhile}'; fi"
    monkeypatch.setenv("CXX", str(fake_compiler(tmp_path / "my compiler", on_build)))
    return lambda: len(log.read_text())


@pytest.fixture
def hold_builds(tmp_path, count_builds):
    """A build writes the start of its library and then waits, until the function that this gives is called."""
    meanwhile = tmp_path / "meanwhile"
    meanwhile.write_text(f"printf '\\177ELF' > \"$out\"; while [ -e '{meanwhile}' ]; do sleep 0.05; done")
    yield meanwhile.unlink
    meanwhile.unlink(missing_ok=True)


@pytest.fixture
def start():
    started = []

    def start_one(*arguments):
        options = {"stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        started.append(subprocess.Popen([sys.executable, *map(str, arguments)], **options))
        return started[-1]

    yield start_one
    for process in started:
        process.kill()
        process.stdout.close()
        process.wait()


def test_the_same_source_is_built_once(count_builds):
    assert [answer_of(1), answer_of(2), answer_of(1)] == [1, 2, 1]
    assert count_builds() == 2


def test_options_in_cxx_reach_the_compiler_and_the_key(monkeypatch):
    for value in (3, 4):
        monkeypatch.setenv("CXX", shlex.join([*CXX, f"-DVALUE={value}"]))
        assert answer_of("VALUE") == value


def test_a_compiler_that_is_replaced_under_its_name_builds_afresh(tmp_path, monkeypatch):
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    for value in (5, 66):
        fake_compiler(tmp_path / "c++", f'set -- -DVALUE={value} "$@"')
        compiler._find.cache_clear()  # As in a new process.
        assert answer_of("VALUE") == value


def test_the_key_follows_the_features_of_the_processor(tmp_path, monkeypatch):
    """One home serves two machines, and the same command builds for whichever it runs on."""
    (tmp_path / "c++").write_text(f'#!/bin/sh\nexec {shlex.join(CXX)} -D__FEATURE__="$MACHINE" "$@"\n')
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    for machine in (7, 8):
        monkeypatch.setenv("MACHINE", str(machine))
        compiler._find.cache_clear()
        assert answer_of("__FEATURE__") == machine


def test_each_level_has_its_own_library():
    if not find_compiler().can_target(CPU_LEVELS["avx2"]):
        pytest.skip("this is not x86-64")
    libraries = [library_of("__BIGGEST_ALIGNMENT__", CPU_LEVELS[name]) for name in ("sse2", "avx2")]
    assert libraries[0] != libraries[1]


def test_the_key_follows_the_runtime(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "data_directory", lambda name: tmp_path / "runtime")
    (tmp_path / "runtime/mscc").mkdir(parents=True)
    for value in (9, 10):
        (tmp_path / "runtime/mscc/value.h").write_text(str(value))
        cache._runtime_digest.cache_clear()
        assert answer_of('\n#include "mscc/value.h"\n') == value


def test_the_key_follows_the_sources_of_prebuilt_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "data_directory", lambda name: tmp_path)
    for value in (11, 12):
        (tmp_path / "part.cpp").write_text(str(value))
        cache._runtime_digest.cache_clear()
        assert answer_of('\n#include "part.cpp"\n') == value


@pytest.mark.parametrize("variable", ["NVCC_CCBIN", "COMPILER_PATH", "SDKROOT"])
def test_the_key_follows_the_compilers_environment(tmp_path, monkeypatch, variable):
    (tmp_path / "c++").write_text(f'#!/bin/sh\nexec env -u {variable} {shlex.join(CXX)} -DVALUE="${variable}" "$@"\n')
    (tmp_path / "c++").chmod(0o755)
    monkeypatch.setenv("CXX", str(tmp_path / "c++"))
    for value in (13, 14):
        monkeypatch.setenv(variable, str(value))
        assert answer_of("VALUE") == value


def test_the_key_follows_the_header_of_an_mpi_that_is_replaced(tmp_path, monkeypatch):
    (tmp_path / "mpicc").write_text(f"#!/bin/sh\necho cc -I{tmp_path} -lm\n")
    (tmp_path / "mpicc").chmod(0o755)
    monkeypatch.setenv("MPICC", str(tmp_path / "mpicc"))
    for value in (15, 16):
        (tmp_path / "mpi.h").write_text(str(value))
        library = library_of("\n#include <mpi.h>\n", WithMpi(CPU_LEVELS["generic"]))
        assert ctypes.CDLL(str(library)).answer() == value


def flip_a_bit(library):
    data = bytearray(library.read_bytes())
    data[len(data) // 2] ^= 1
    library.write_bytes(data)


@pytest.mark.parametrize(
    "damage",
    [
        lambda library: library.write_bytes(library.read_bytes()[:2000]),
        lambda library: library.write_bytes(bytes(library.stat().st_size)),
        flip_a_bit,
        lambda library: library.unlink(),
        lambda library: library.unlink() or (library / "inner").mkdir(parents=True),
        lambda library: library.with_suffix(".sum").unlink(),
        lambda library: library.with_suffix(".sum").write_bytes(b"\xff"),
    ],
    ids=["cut", "zeroed", "flipped", "removed", "a folder", "unchecked", "bad checksum"],
)
def test_a_damaged_entry_is_built_again_once(count_builds, damage, folder):
    damage(library_of(5))
    assert (answer_of(5), library_of(5).parent, count_builds()) == (5, folder, 2)


def test_threads_share_one_build(count_builds, folder):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer_of, [6] * 4)) == [6] * 4
    assert (count_builds(), kinds_in(folder)) == (1, [".so", ".sum"])


def test_eight_processes_share_one_build(count_builds, hold_builds, start, folder):
    processes = [start("-c", ASK) for _ in range(8)]
    assert [process.stdout.readline() for process in processes] == ["\n"] * 8
    wait_until(count_builds)
    hold_builds()
    assert [process.stdout.read() for process in processes] == [f"42 {folder}\n"] * 8
    assert (count_builds(), kinds_in(folder)) == (1, [".so", ".sum"])


def test_one_who_waits_takes_over_from_a_killed_build(count_builds, hold_builds, start, folder):
    first = start("-c", ASK)
    wait_until(count_builds)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(answer_of, 42)
        first.kill()  # Its compiler lives on, and writes when it is let go.
        wait_until(lambda: count_builds() == 2)
        hold_builds()
        assert waiting.result() == 42
    assert (answer_of(42), count_builds()) == (42, 2)


@pytest.mark.slow
def test_a_killed_compile_leaves_the_package_and_its_litter_goes(tmp_path, count_builds, start, folder, request):
    program = write_program(tmp_path / "model.py", "def f(x):\n    return x + 1")
    before = contents(compile_to(tmp_path / "out/net", program, "f(f32[])", flags=["--emit-only"]).parent)
    let_go = request.getfixturevalue("hold_builds")
    process = start("-m", "mscc", "compile", program, "-o", tmp_path / "out/net", "--entry=f(f32[2])")
    wait_until(count_builds)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    # It was killed while linking, by when the support code that all packages share was a whole entry.
    assert (contents(tmp_path / "out"), kinds_in(folder)) == (before, [".build", ".lock", ".so", ".sum"])
    let_go()
    assert (answer_of(1), kinds_in(folder), contents(tmp_path / "tmp")) == (1, [".so", ".so", ".sum", ".sum"], {})


def test_clearing_spares_a_build_under_way_and_other_files(count_builds, folder, request):
    size = library_of(1).stat().st_size
    (folder / "notes.so").write_text("mine")
    assert command("cache") == (0, f"{folder}: 1 library, {size / 1000:.0f} KB of at most 500.0 MB\n")
    let_go = request.getfixturevalue("hold_builds")
    with ThreadPoolExecutor(1) as pool:
        building = pool.submit(answer_of, 2)
        wait_until(lambda: count_builds() == 2)
        outcome, left = command("cache", "--clear"), kinds_in(folder)
        let_go()
        assert building.result() == 2
    assert outcome == (0, f"{folder}: removed 1 library, {size / 1000:.0f} KB\n")
    assert (left, (folder / "notes.so").read_text()) == ([".build", ".lock", ".so"], "mine")


def test_a_file_system_without_locks_still_builds_and_clears(monkeypatch, folder):
    def refuse(descriptor, operation):
        raise OSError(errno.ENOLCK, "No locks available")

    monkeypatch.setattr(fcntl, "flock", refuse)
    assert (answer_of(3), kinds_in(folder)) == (3, [".so", ".sum"])
    assert (command("cache", "--clear")[0], kinds_in(folder)) == (0, [])


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ('echo half > "$out"; kill -SEGV $$', "ended by signal 11"),
        ('echo half > "$out"; echo "internal compiler error" >&2; exit 4', "status 4(?s:.*)internal compiler error"),
        ("exit 0", "wrote no library"),
        (f'{shlex.join(CXX)} "$@"; head -c 3000 "$out" > "$out.cut"; mv "$out.cut" "$out"; exit 0', "only part"),
    ],
    ids=["signal", "internal error", "nothing", "cut"],
)
def test_a_compiler_that_crashes_leaves_nothing(tmp_path, count_builds, folder, fault, message):
    (tmp_path / "meanwhile").write_text(fault)
    with pytest.raises(ToolchainError, match=message):
        library_of(4)
    assert (kinds_in(folder), count_builds()) == ([], 1)
    (tmp_path / "meanwhile").unlink()
    assert answer_of(4) == 4


def test_a_compile_error_shows_the_compilers_words(folder):
    with pytest.raises(ToolchainError, match="never_declared"):
        library_of("never_declared /* No space left on device */")
    assert not contents(folder)


def test_a_full_disk_sends_the_build_elsewhere_or_is_named(tmp_path, count_builds, folder, spare):
    full = 'echo half > "$out"; echo "ld: final link failed: No space left on device" >&2; exit 1'
    (tmp_path / "meanwhile").write_text(full)
    with pytest.raises(ToolchainError, match=r"MSCC_CACHE_DIR\n.*: No space left on device"):
        library_of(8)
    assert kinds_in(folder) == kinds_in(spare) == []
    (tmp_path / "meanwhile").write_text(f"case \"$out\" in '{folder}'*) {full};; esac")
    assert (answer_of(8), kinds_in(folder), kinds_in(spare)) == (8, [], [".so", ".sum"])


def on_own_disk(place, options, script):
    """Runs shell text with a new, small file system at `place`, which nothing else sees."""
    require("unshare")
    place.mkdir(exist_ok=True)
    mounted = "unshare", "--map-root-user", "--mount", "sh", "-ec"
    mount = f"mount -t tmpfs -o {options} none {shlex.quote(str(place))}"
    if run(*mounted, mount).returncode:
        pytest.skip("this user cannot mount a file system of its own")
    return run(*mounted, f"{mount}; {script}", PYTHON=sys.executable, ASK=ASK, PLACE=place)


@pytest.mark.slow
@pytest.mark.parametrize("options", ["size=4k", "size=12k", "ro", "noexec"])
def test_a_real_home_that_is_full_or_read_only(tmp_path, monkeypatch, options):
    for name in ("MSCC_CACHE_DIR", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    done = on_own_disk(tmp_path / "home", options, 'HOME=$PLACE "$PYTHON" -c "$ASK"; find "$PLACE" -type f')
    assert output_of(done) == f"\n42 {tmp_path}/tmp/mscc-user-0\n"


@pytest.mark.slow
def test_a_cache_that_has_become_read_only_still_serves(tmp_path, count_builds):
    script = '"$PYTHON" -c "$ASK"; mount --options-mode ignore -o remount,bind,ro "$PLACE"; "$PYTHON" -c "$ASK"'
    assert output_of(on_own_disk(tmp_path / "cache", "size=1m", script)) == f"\n42 {tmp_path}/cache/user-0\n" * 2
    assert count_builds() == 1


@pytest.mark.slow
def test_a_real_full_disk_leaves_the_old_package(tmp_path):
    text = "w = ms.Parameter(ops.ones({}))\ndef f(x):\n    return x + w.sum()"
    small, large = (write_program(tmp_path / f"model{size}.py", text.format(size)) for size in (3, 10**6))
    script = f"""build() {{ "$PYTHON" -m mscc compile "$1" -o "$PLACE/net" --entry='f(f32[])'; }}
        build '{small}'; cp -R "$PLACE" '{tmp_path}/before'; build '{large}' || cp -R "$PLACE" '{tmp_path}/after'"""
    done = on_own_disk(tmp_path / "disk", "size=2m", script)
    assert "No space left on device" in done.stderr and "Traceback" not in done.stderr
    assert contents(tmp_path / "after") == contents(tmp_path / "before")
    assert load(tmp_path / "after/net").f(np.float32(1)) == 4


@pytest.mark.parametrize("home", ["absent", "relative"])
def test_a_missing_home_is_not_made(tmp_path, monkeypatch, spare, home):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("MSCC_CACHE_DIR")
    monkeypatch.setenv("XDG_CACHE_HOME", "")
    monkeypatch.setenv("HOME", str(tmp_path / home) if home == "absent" else home)
    assert (library_of(7).parent, os.listdir(tmp_path)) == (spare, ["tmp"])


def test_a_cache_that_cannot_be_made_does_not_stop_a_build(folder, spare):
    folder.parent.write_text("a file is in the way")
    assert (answer_of(7), kinds_in(spare)) == (7, [".so", ".sum"])


def test_only_its_user_can_reach_the_cache(folder):
    folder.mkdir(parents=True)
    for each in (folder, folder.parent):
        each.chmod(0o777)
    assert library_of(1).parent == folder
    assert [stat.S_IMODE(each.stat().st_mode) for each in (folder, folder.parent)] == [0o700, 0o777]


def test_a_folder_that_is_a_link_or_anothers_is_never_used(tmp_path, monkeypatch, folder, spare):
    library = library_of(1)
    folder.rename(tmp_path / "elsewhere")
    folder.symlink_to(tmp_path / "elsewhere")
    assert library_of(1) == spare / library.name
    # To the next user, both folders that bear that user's number were made by someone else.
    other = os.geteuid() + 1
    for prepared in (folder.with_name(f"user-{other}"), spare.with_name(f"mscc-user-{other}")):
        shutil.copytree(spare, prepared)
    monkeypatch.setattr(os, "geteuid", lambda: other)
    with pytest.raises(ToolchainError, match="another user"):
        library_of(1)


def test_the_libraries_unused_longest_make_room(monkeypatch, folder):
    libraries = [library_of(number) for number in range(3)]
    for age, library in zip((3000, 2000, 1000), libraries, strict=True):
        os.utime(library, (time.time() - age,) * 2)
    library_of(0)
    monkeypatch.setenv("MSCC_CACHE_SIZE", f"{3.5 * libraries[0].stat().st_size / 1000}K")
    libraries.append(library_of(3))
    assert [library.exists() for library in libraries] == [True, False, True, True]
    # What was handed out a moment ago may be about to be loaded.
    monkeypatch.setenv("MSCC_CACHE_SIZE", "0")
    assert answer_of(4) == 4
    assert [library.exists() for library in libraries] == [True, False, False, True]
    assert kinds_in(folder) == [".so"] * 3 + [".sum"] * 3


def test_a_bad_limit_is_refused(monkeypatch):
    monkeypatch.setenv("MSCC_CACHE_SIZE", "plenty")
    assert command("cache") == (1, "Error: MSCC_CACHE_SIZE is a size such as 200M or 2G, not `plenty`\n")


def test_the_doctor_says_what_to_mend(tmp_path, monkeypatch, folder, spare, count_builds):
    def verdicts():
        status, report = command("doctor")
        return status, {line[:14].strip(): line[14:22].strip() for line in report.splitlines()}, report

    monkeypatch.setenv("CUDACXX", "no-such-nvcc")
    monkeypatch.setenv("MSCC_CUDA_EMULATE", "0")
    monkeypatch.setenv("MSCC_NUM_THREADS", "many")
    folder.parent.write_text("a file is in the way")
    status, found, report = verdicts()
    assert (status, found["C++ compiler"], found["CPU"], found["cache"]) == (0, "ok", "warning", "warning")
    assert all(part in report for part in (str(spare), "Not a directory", "MSCC_CACHE_DIR", "unset it", "CUDACXX"))

    shutil.rmtree(spare)
    (tmp_path / "meanwhile").write_text("echo 'stdio.h: No such file' >&2; exit 1")
    status, found, report = verdicts()
    assert (status, found["C++ compiler"]) == (1, "FAILED")
    assert "stdio.h" in report and "name another in CXX" in report

    shutil.rmtree(spare)
    Path(spare).write_text("and here too")
    assert verdicts()[1]["cache"] == "FAILED"
