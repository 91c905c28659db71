"""The C++ compiler, and the CPUs that it can build for."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import signal
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path


class ToolchainError(RuntimeError):
    """The machine cannot build what was asked for."""


@dataclass(frozen=True)
class CpuLevel:
    name: str
    vector_bytes: int
    flags: tuple[str, ...]
    # The compiler's macros that show that a machine has it.
    macros: tuple[str, ...]

    def recipe(self) -> Recipe:
        return find_compiler().recipe(self)


_AVX2 = ("__AVX2__", "__FMA__", "__BMI2__", "__F16C__")
# Best first. `generic` leaves 16-byte vectors to whatever the compiler targets.
CPU_LEVELS = {
    level.name: level
    for level in (
        CpuLevel(
            "avx512",
            64,
            ("-march=x86-64-v4",),
            (*_AVX2, *(f"__AVX512{set_}__" for set_ in ("F", "BW", "CD", "DQ", "VL"))),
        ),
        CpuLevel("avx2", 32, ("-march=x86-64-v3",), _AVX2),
        CpuLevel("sse2", 16, ("-march=x86-64",), ("__x86_64__",)),
        CpuLevel("neon", 16, (), ("__aarch64__",)),
        CpuLevel("generic", 16, (), ()),
    )
}

# Contraction could round one value in two ways, so that `x - max(x)` misses zero. The runtime asks for FMA by name.
CODE_FLAGS = ("-O2", "-ffp-contract=off", "-fno-math-errno", "-fno-exceptions", "-fno-rtti", "-Wno-psabi")
# In GCC 12 this pass can move a use of a splatted integer above its definition, and then crash.
_GCC_FLAGS = ("-fno-tree-pre",)
_LIBRARY_FLAGS = ("-std=c++17", "-shared", "-fPIC", "-pthread", "-fvisibility=hidden", "-pipe")
_LINUX_FLAGS = ("-Wl,--as-needed", "-s")
_HOW_TO_GET_ONE = "Install GCC 11+ or Clang 14+ (on Debian or Ubuntu: `apt install g++`), or name one in CXX."


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    # The macros that it defines for this machine.
    macros: frozenset[str]

    def can_target(self, cpu: CpuLevel) -> bool:
        return cpu.name == "generic" or ("__aarch64__" if cpu.name == "neon" else "__x86_64__") in self.macros

    def recipe(self, cpu: CpuLevel) -> Recipe:
        if not self.can_target(cpu):
            raise ToolchainError(
                f"`{shlex.join(self.command)}` cannot build for {cpu.name}; name a cross-compiler in CXX"
            )
        own = () if "__clang__" in self.macros else _GCC_FLAGS
        flags = (*_LIBRARY_FLAGS, *CODE_FLAGS, *own, *cpu.flags, *(_LINUX_FLAGS if sys.platform == "linux" else ()))
        return Recipe(self.command, self.version, flags)


@dataclass(frozen=True)
class Recipe:
    """How one source file becomes a shared library."""

    command: tuple[str, ...]
    version: str
    flags: tuple[str, ...]

    def build(self, source: Path, include: Path, library: Path) -> None:
        command = [*self.command, *self.flags, f"-I{include.absolute()}", str(source.absolute()), "-o", str(library)]
        done = subprocess.run(command, capture_output=True, text=True, errors="replace", stdin=subprocess.DEVNULL)
        if done.returncode != 0 or not library.exists():
            summary = f"`{shlex.join(self.command)}` {_failure(done.returncode)} while building {source.name}"
            raise ToolchainError("\n".join([summary, *done.stderr.splitlines()[:30]]))


def _failure(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"failed with status {status}" if status else "wrote no library"


def find_compiler() -> Compiler:
    """The compiler in CXX, or else the first on PATH."""
    return _find(os.environ.get("CXX", ""), os.environ.get("PATH"))


@functools.cache
def _find(named: str, path: str | None) -> Compiler:
    candidates = [command_words(named)] if named.strip() else [["c++"], ["g++"], ["clang++"]]
    for program, *options in candidates:
        if found := shutil.which(program, path=path):
            return _probe((found, *options))
    problem = f"CXX names `{named}`, which was not found" if named.strip() else "no C++ compiler was found"
    raise ToolchainError(f"{problem}. {_HOW_TO_GET_ONE}")


def command_words(command: str) -> list[str]:
    """A compiler is named by a path, which may have spaces or quotes in it, or as a shell would read it."""
    try:
        return [command] if os.path.isfile(command) else shlex.split(command)
    except ValueError:
        return [command]


def _probe(command: tuple[str, ...]) -> Compiler:
    problem = ""
    # Cross-compilers, and some on Arm, do not know `native`.
    for machine in (["-march=native"], []):
        try:
            done = subprocess.run(
                [*command, *machine, "-dM", "-E", "-x", "c++", "-"],
                input="",
                capture_output=True,
                text=True,
                errors="replace",
            )
        except OSError as error:
            problem = str(error)
            break
        macros = {words[1]: words[-1] for line in done.stdout.splitlines() if len(words := line.split(maxsplit=2)) > 1}
        if done.returncode == 0 and "__GNUC__" in macros:
            return Compiler(command, macros.get("__VERSION__", "").strip('"'), frozenset(macros))
        problem = done.stderr.strip().partition("\n")[0]
    raise ToolchainError(
        f"`{shlex.join(command)}` is not a working C++ compiler{f' ({problem})' if problem else ''}. {_HOW_TO_GET_ONE}"
    )


def resolve_cpu(name: str = "native") -> CpuLevel:
    """The level with this name. `native` is the best that this machine has."""
    if name == "native":
        macros = find_compiler().macros
        return next(level for level in CPU_LEVELS.values() if macros.issuperset(level.macros))
    if name not in CPU_LEVELS:
        raise ToolchainError(f"unknown CPU level `{name}`; choose from native, {', '.join(CPU_LEVELS)}")
    return CPU_LEVELS[name]
