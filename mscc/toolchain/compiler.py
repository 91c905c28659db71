"""The C++ compiler, and the CPUs that it can build for."""

from __future__ import annotations

import contextlib
import errno
import functools
import hashlib
import os
import shlex
import shutil
import signal
import struct
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol, runtime_checkable

from mscc.toolchain.cpu_count import usable_cpus


class ToolchainError(RuntimeError):
    """The machine cannot build what was asked for."""


@runtime_checkable
class Splittable(Protocol):
    """Generated text that can be laid out as several sources, which link into the same library."""

    def parts(self, limit: int) -> list[str]: ...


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
# Each compiler process may take some hundreds of megabytes.
_MAX_PARTS = 8
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT)
_HOW_TO_GET_ONE = "Install GCC 11+ or Clang 14+ (on Debian or Ubuntu: `apt install g++`), or name one in CXX."


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    # The macros that it defines for this machine.
    macros: frozenset[str]
    # Differs whenever what it builds might: after an update, or on a processor with other features.
    identity: str

    def can_target(self, cpu: CpuLevel) -> bool:
        return cpu.name == "generic" or ("__aarch64__" if cpu.name == "neon" else "__x86_64__") in self.macros

    def recipe(self, cpu: CpuLevel) -> Recipe:
        if not self.can_target(cpu):
            raise ToolchainError(
                f"`{shlex.join(self.command)}` cannot build for {cpu.name}; name a cross-compiler in CXX"
            )
        own = () if "__clang__" in self.macros else _GCC_FLAGS
        flags = (*_LIBRARY_FLAGS, *CODE_FLAGS, *own, *cpu.flags, *(_LINUX_FLAGS if sys.platform == "linux" else ()))
        return Recipe(self.command, self.identity, flags)


@dataclass(frozen=True)
class Recipe:
    """Describes how one source file becomes a shared library."""

    command: tuple[str, ...]
    identity: str
    flags: tuple[str, ...]
    # What follows the source on the command line.
    libraries: tuple[str, ...] = ()

    def build(self, source: Path, include: Path, library: Path, generated: Splittable | None = None) -> None:
        """Build `source`, in parts beside it if it holds the text of a large `generated`.

        A full disk is an OSError, and any other failure is the compiler's.
        """
        source, flags = source.absolute(), (*self.flags, f"-I{include.absolute()}")
        parts = generated.parts(min(usable_cpus(), _MAX_PARTS)) if generated else []
        inputs = [source]
        if len(parts) > 1:
            jobs, own = {}, without_linker_flags(flags)
            for number, part in enumerate(parts):
                file = source.with_suffix(f".{number}.cpp")
                file.write_text(part, encoding="utf-8")
                jobs[file.with_suffix(".o")] = [*own, "-c", str(file)]
            self._run_together(source, jobs)
            inputs = list(jobs)
        self._run_together(source, {library: [*flags, *map(str, inputs), *self.libraries]})

    def _complaints(self, process: subprocess.Popen[bytes]) -> bytes:
        """Waits for a compiler."""
        return process.communicate()[1]

    def _run_together(self, source: Path, jobs: dict[Path, list[str]]) -> None:
        """Each job is a file to make, with the arguments for it. A failure or an interrupt ends the others."""
        # So a compiler that is killed leaves its files in one place, and its complaint of a full disk can be read.
        environment = {**os.environ, "TMPDIR": str(source.parent), "LC_ALL": "C"}
        name, processes = f"`{shlex.join(self.command)}`", []
        with contextlib.ExitStack() as running:
            for output, arguments in jobs.items():
                command, nothing = [*self.command, *arguments, "-o", str(output)], subprocess.DEVNULL
                try:
                    process = subprocess.Popen(
                        command, stdin=nothing, stdout=nothing, stderr=subprocess.PIPE, env=environment
                    )
                except OSError as error:
                    raise ToolchainError(f"{name} could not be started: {error.strerror}") from None
                processes.append(running.enter_context(process))
                running.callback(process.kill)
            for output, process in zip(jobs, processes, strict=True):
                lines = self._complaints(process).decode(errors="replace").splitlines()
                if process.returncode == 0 and _is_whole(output):
                    continue
                for code in _NO_ROOM:
                    # An indented line is one of the source, which may say anything.
                    if any(os.strerror(code) in line and not line.startswith(" ") for line in lines):
                        raise OSError(code, os.strerror(code), str(output))
                summary = f"{name} {_failure(process.returncode)} while building {source.name}"
                raise ToolchainError("\n".join([summary, *lines[:30]]))


def without_linker_flags(flags: Sequence[str]) -> list[str]:
    return [flag for flag in flags if flag not in ("-shared", *_LINUX_FLAGS)]


def _is_whole(output: Path) -> bool:
    """A 64-bit ELF file ends with the table of its sections. Of another format, only an empty file is doubted."""
    if not output.is_file():
        return False
    with output.open("rb") as file:
        header = file.read(64)
    if len(header) < 64 or not header.startswith(b"\x7fELF\2\1"):
        return len(header) == 64 and any(header)
    table, entry_size, count = struct.unpack_from("<Q10xHH", header, 40)
    return bool(table + entry_size * count <= output.stat().st_size)


def _failure(status: int) -> str:
    if status < 0:
        return f"was ended by signal {-status} ({signal.strsignal(-status)})"
    return f"failed with status {status}" if status else "wrote no library, or only part of one,"


def program_identity(program: str) -> str:
    """Changes when the program is replaced, as its version may not after a distribution's patch."""
    status = os.stat(program)
    return f"{status.st_size} {int(status.st_mtime)}"


def find_compiler() -> Compiler:
    """Returns the compiler in CXX, or else the first on PATH."""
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
            definitions = hashlib.sha256(ascii(sorted(done.stdout.splitlines())).encode()).hexdigest()
            identity = f"{program_identity(command[0])} {definitions}"
            return Compiler(command, macros.get("__VERSION__", "").strip('"'), frozenset(macros), identity)
        problem = done.stderr.strip().partition("\n")[0]
    raise ToolchainError(
        f"`{shlex.join(command)}` is not a working C++ compiler{f' ({problem})' if problem else ''}. {_HOW_TO_GET_ONE}"
    )


def resolve_cpu(name: str = "native") -> CpuLevel:
    """Returns the level with this name. `native` is the best that this machine has."""
    if name == "native":
        macros = find_compiler().macros
        return next(level for level in CPU_LEVELS.values() if macros.issuperset(level.macros))
    if name not in CPU_LEVELS:
        raise ToolchainError(f"unknown CPU level `{name}`; choose from native, {', '.join(CPU_LEVELS)}")
    return CPU_LEVELS[name]
