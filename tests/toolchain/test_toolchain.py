"""Finding the compiler, and writing a folder whole or not at all."""

from pathlib import Path

import pytest
from support.command_line import contents

from mscc.toolchain import ToolchainError, find_compiler, resolve_cpu
from mscc.toolchain.cache import cached_library
from mscc.toolchain.package import write_package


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
    files = {"manifest.json": '{"generator": "mscc"}', "net.cpp": text}
    write_package(folder, files, {}, library)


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

    monkeypatch.setattr("mscc.toolchain.package._exchange", lambda *folders: False)  # As on other systems.
    monkeypatch.setattr(Path, "rename", rename_all_but_the_new)
    with pytest.raises(KeyboardInterrupt):
        write(tmp_path / "net", "new")
    assert contents(tmp_path) == before


def test_a_link_to_the_folder_stays_a_link(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "net").symlink_to("real")
    write(tmp_path / "net", "new")
    assert (tmp_path / "net").is_symlink() and (tmp_path / "real/net.cpp").read_text() == "new"
