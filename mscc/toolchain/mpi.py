"""The MPI library that programs with collectives are built against."""

from __future__ import annotations

import functools
import hashlib
import os
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

from mscc.toolchain.compiler import Recipe, ToolchainError, command_words, program_identity
from mscc.toolchain.cuda import CudaPlatform
from mscc.toolchain.platforms import Platform

_HOW_TO_GET_ONE = "Install mscc's `mpi` extra, which brings MPICH, or name your own MPI's mpicc in MPICC."
# MPI and `exit` keep pointers to a library's functions.
_STAYS_LOADED = ("-Wl,-z,nodelete",) if sys.platform == "linux" else ()


@dataclass(frozen=True)
class Mpi:
    command: tuple[str, ...]
    # Where its header and its library are.
    flags: tuple[str, ...]

    def identity(self) -> str:
        """Changes when another MPI is installed in this one's place, whose handles and constants may differ."""
        headers = (Path(flag.removeprefix("-I"), "mpi.h") for flag in self.flags if flag.startswith("-I"))
        contents = b"".join(header.read_bytes() for header in headers if header.is_file())
        return f"{program_identity(self.command[0])} {hashlib.sha256(contents).hexdigest()}"


def find_mpi() -> Mpi:
    """Returns the MPI of MPICC, or else of the first mpicc on PATH, or else the one beside Python."""
    return _find(os.environ.get("MPICC", ""), os.environ.get("PATH", os.defpath))


@functools.cache
def _find(named: str, path: str) -> Mpi:
    program, *options = command_words(named) if named.strip() else ["mpicc"]
    found = shutil.which(program, path=os.pathsep.join([path, os.path.dirname(sys.executable)]))
    if not found:
        problem = f"MPICC names `{named}`, which was not found" if named.strip() else "no MPI was found"
        raise ToolchainError(f"{problem}. {_HOW_TO_GET_ONE}")
    command = (found, *options)
    try:
        shown = subprocess.run([*command, "-show"], capture_output=True, text=True, stdin=subprocess.DEVNULL).stdout
        flags = tuple(word for word in shlex.split(shown) if word.startswith(("-I", "-L", "-l", "-Wl,")))
    except (OSError, ValueError):
        flags = ()
    if not any(flag.startswith("-l") for flag in flags):
        raise ToolchainError(f"`{shlex.join(command)} -show` names no MPI library. {_HOW_TO_GET_ONE}")
    return Mpi(command, flags)


@dataclass(frozen=True)
class WithMpi:
    """Builds as `target` does, and links MPI."""

    target: Platform

    def recipe(self) -> Recipe:
        recipe, flags = self.target.recipe(), (*find_mpi().flags, *_STAYS_LOADED)
        if isinstance(self.target, CudaPlatform) and not self.target.is_emulated:
            flags = tuple(flag.replace("-Wl,", "-Xlinker=", 1) for flag in flags)
        headers = tuple(flag for flag in flags if flag.startswith("-I"))
        linking = tuple(flag for flag in flags if flag not in headers)
        recipe = replace(recipe, identity=f"{recipe.identity} {find_mpi().identity()}")
        return replace(recipe, flags=(*recipe.flags, *headers), libraries=(*recipe.libraries, *linking))
