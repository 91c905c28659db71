"""Builds small C++ programs against the runtime headers, for each instruction set this host can run."""

import functools
import os
import shlex
import shutil
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest

RUNTIME = Path(__file__).resolve().parents[2] / "runtime_cpp"
COMPILER = tuple(shlex.split(os.environ.get("CXX") or "c++"))
FLAGS = (
    *("-std=c++17", "-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-exceptions", "-fno-rtti"),
    *("-Wall", "-Wextra", "-Werror", "-Wno-psabi", "-pthread"),
)


@dataclass(frozen=True)
class Level:
    """A compiler and an instruction set. `runner` goes in front of an executable built for it."""

    name: str
    compiler: tuple[str, ...]
    flags: tuple[str, ...] = ()
    runner: tuple[str, ...] = ()


LEVELS = {
    level.name: level
    for level in [
        Level("baseline", COMPILER),
        Level("avx2", COMPILER, ("-march=x86-64-v3",)),
        Level("avx512", COMPILER, ("-march=x86-64-v4",)),
        Level("host", COMPILER, ("-march=native",)),
        Level("clang", ("clang++",), ("-march=native",)),
        Level("aarch64", ("aarch64-linux-gnu-g++",), ("-static",), ("qemu-aarch64",)),
    ]
}
REQUIRED_MACROS = {
    "avx2": {"__AVX2__", "__FMA__", "__F16C__", "__BMI2__"},
    "avx512": {"__AVX512F__", "__AVX512VL__", "__AVX512BW__", "__AVX512DQ__", "__AVX512CD__"},
}


@functools.cache
def predefined_macros(level: Level) -> frozenset[str]:
    """Empty if the compiler rejects the level's flags."""
    command = [*level.compiler, *level.flags, "-x", "c++", "-dM", "-E", os.devnull]
    return frozenset(subprocess.run(command, capture_output=True, text=True).stdout.split())


def find_level(name: str) -> Level:
    level = LEVELS[name]
    for tool in (level.compiler[0], *level.runner[:1]):
        if not shutil.which(tool):
            pytest.skip(f"{tool} is not installed")
    if level.flags == ("-march=native",) and not predefined_macros(level):
        return Level(name, level.compiler)
    return level


@pytest.fixture(scope="session", params=["baseline", "avx2", "avx512"])
def level(request) -> Level:
    """Each level that runs here. Parametrise it indirectly to get "host", "clang" or "aarch64"."""
    required = REQUIRED_MACROS.get(request.param)
    if required and not required <= predefined_macros(LEVELS["host"]):
        pytest.skip(f"this processor lacks {request.param}")
    return find_level(request.param)


@pytest.fixture(scope="session")
def build_native(tmp_path_factory):
    """Compiles a source file, once per session, to a shared library or an executable, and gives its path.

    `level` is a `Level` or the name of one. Naming one that the host cannot run is fine for checking that it builds.
    """

    @functools.cache
    def compile_once(source: Path, level: Level, shared: bool, extra_flags: tuple[str, ...]):
        if not predefined_macros(level):
            pytest.skip(f"{level.compiler[0]} cannot target {level.name}")
        output = tmp_path_factory.mktemp(level.name) / (source.stem + (".so" if shared else ""))
        kind = ("-shared", "-fPIC") if shared else ()
        command = [*level.compiler, *FLAGS, *level.flags, *kind, f"-I{RUNTIME}", str(source), *extra_flags]
        result = subprocess.run([*command, "-o", str(output)], capture_output=True, text=True)
        return output, result  # A failure is cached too, or every test would wait for it again.

    def build(source_path, level, shared=True, extra_flags=()) -> Path:
        level = find_level(level) if isinstance(level, str) else level
        output, result = compile_once(Path(source_path), level, shared, tuple(extra_flags))
        assert result.returncode == 0, f"{shlex.join(result.args)}\n{result.stderr[:6000]}"
        return output

    return build
