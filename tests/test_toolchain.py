"""Finding the compiler, the build cache, and writing a folder whole or not at all."""

import ctypes
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from command_line import CXX, contents, fake_compiler

from mscc.toolchain import CPU_LEVELS, ToolchainError, find_compiler, resolve_cpu
from mscc.toolchain.cache import cached_library
from mscc.toolchain.package import write_package

GENERIC = CPU_LEVELS["generic"]


def library_of(expression):
    source = f'extern "C" __attribute__((visibility("default"))) int answer() {{ return {expression}; }}'
    return cached_library({"answer.cpp": source}, GENERIC)


def answer_of(expression):
    return ctypes.CDLL(str(library_of(expression))).answer()


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("MSCC_CACHE_DIR", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def count_builds(tmp_path, monkeypatch):
    log = tmp_path / "builds"
    monkeypatch.setenv("CXX", str(fake_compiler(tmp_path / "my compiler", f"echo >> '{log}'")))
    return lambda: len(log.read_text())


def test_the_same_source_is_built_once(count_builds):
    assert [answer_of(1), answer_of(2), answer_of(1)] == [1, 2, 1]
    assert count_builds() == 2


def test_options_in_cxx_reach_the_compiler_and_the_cache_key(monkeypatch):
    for value in (3, 4):
        monkeypatch.setenv("CXX", shlex.join([*CXX, f"-DVALUE={value}"]))
        assert answer_of("VALUE") == value


@pytest.mark.parametrize(
    "damage",
    [
        lambda library: library.write_bytes(library.read_bytes()[:2000]),
        lambda library: library.write_bytes(bytes(library.stat().st_size)),
        lambda library: library.unlink(),
        lambda library: library.with_suffix(".sum").unlink(),
    ],
    ids=["cut", "zeroed", "removed", "unchecked"],
)
def test_a_damaged_cache_entry_is_built_again(count_builds, damage):
    damage(library_of(5))
    assert (answer_of(5), count_builds()) == (5, 2)


def test_builds_of_one_source_may_race(cache):
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(answer_of, [6] * 4)) == [6] * 4
    assert sorted(path.suffix for path in cache.iterdir()) == [".so", ".sum"]


def test_a_cache_that_cannot_be_made_does_not_stop_a_build(cache):
    cache.write_text("a file is in the way")
    assert answer_of(7) == 7


def test_a_compile_error_shows_the_compilers_words_and_caches_nothing(cache):
    with pytest.raises(ToolchainError, match="never_declared"):
        library_of("never_declared")
    assert not contents(cache)


def test_cxx_that_cannot_be_split_is_a_toolchain_error(monkeypatch):
    monkeypatch.setenv("CXX", "it's-absent")
    with pytest.raises(ToolchainError, match="it's-absent"):
        find_compiler()


def test_another_architecture_needs_a_cross_compiler():
    other = "avx2" if resolve_cpu().name == "neon" else "neon"
    with pytest.raises(ToolchainError, match="cross-compiler"):
        cached_library({"empty.cpp": ""}, resolve_cpu(other))


def test_native_is_the_best_level_that_the_kernel_reports():
    facts = Path("/proc/cpuinfo")
    flags = set(facts.read_text().split()) if facts.exists() else set()
    if "sse2" not in flags:
        pytest.skip("this is not Linux on x86-64")
    assert resolve_cpu().name == ("avx512" if "avx512vl" in flags else "avx2" if "avx2" in flags else "sse2")


def write(folder, text, library=None):
    write_package(folder, {"manifest.json": '{"generator": "mscc"}', "net.cpp": text}, {}, library)


def test_a_failure_while_writing_removes_the_new_parents_too(tmp_path):
    with pytest.raises(OSError):
        write(tmp_path / "a/b/net", "", library=tmp_path / "absent.so")
    assert not contents(tmp_path)


def test_a_failure_between_the_two_renames_restores_the_old_folder(tmp_path, monkeypatch):
    write(tmp_path / "net", "old")
    before, rename = contents(tmp_path), Path.rename

    def rename_all_but_the_new(path, target):
        if (path / "net.cpp").read_text() == "new":
            raise KeyboardInterrupt
        return rename(path, target)

    monkeypatch.setattr(Path, "rename", rename_all_but_the_new)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "net", "new")
    assert contents(tmp_path) == before


def test_a_link_to_the_folder_stays_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "net").symlink_to("real")
    write(tmp_path / "net", "new")
    assert (tmp_path / "net").is_symlink() and (tmp_path / "real/net.cpp").read_text() == "new"
