"""Writes an output folder. It appears whole or not at all, and replaces only a folder that mscc wrote."""

from __future__ import annotations

import contextlib
import ctypes
import hashlib
import json
import keyword
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from importlib import resources
from pathlib import Path
from typing import Any

from mscc.codegen.package import copied_modules
from mscc.data_files import data_directory
from mscc.formats.safetensors import encode_weights
from mscc.ir import Weight
from mscc.ir.dtypes import Array
from mscc.toolchain.rebuild import WEIGHTS, EarlierBuild, write_record

# NAME.h would hide a system header, libNAME.so a system library, and NAME_OK or NAME_create is already in POSIX.
_TAKEN_IN_C = """alloca cpuid ctype endian fcntl features float inttypes limits malloc memory pthread stdarg stdbool
    stddef stdint stdio stdlib strings unistd wchar c m f r w x sem timer"""
_TAKEN_IN_CMAKE = "all clean help install preinstall test edit_cache rebuild_cache list_install_components"
_TAKEN = {"mscc", "numpy", *_TAKEN_IN_C.split(), *_TAKEN_IN_CMAKE.split(), *sys.stdlib_module_names, *keyword.kwlist}
# Folders from before builds kept a record of their files have these headers directly under `include/mscc/`.
_UNRECORDED_HEADERS = """approximation arithmetic base bfloat c_api collectives cpu_count elementwise erf examples
    exp_log gemm gemm_driver gemm_kernel gemm_pack gemm_plan gemm_product half interrupt logic model mpi_job
    number_format pool processor products program python_bridge report reserve reserve_products routines simd state
    support support_table timing trig vector weights_file cuda/half cuda/host_products"""


def package_name(folder: Path) -> str:
    """Checks that mscc may write `folder`, and returns its name."""
    name = Path(os.path.abspath(folder)).name
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name):
        raise ValueError(
            f"the output folder's name, `{name}`, becomes a Python package and a C prefix; "
            "use letters, digits and underscores, and start with a letter"
        )
    if name in _TAKEN:
        raise ValueError(
            f"the output folder's name, `{name}`, already means something in Python, C or CMake; "
            f"choose another, such as `{name}_net`"
        )
    if folder.exists() and not (folder.is_dir() and (manifest_in(folder) or not any(folder.iterdir()))):
        raise FileExistsError(f"{folder} exists, and mscc did not write it; choose another -o, or remove it yourself")
    if Path.cwd().is_relative_to(folder.resolve()):
        raise ValueError(f"the folder `{name}` is replaced as a whole, so run mscc from outside it")
    return name


def manifest_in(folder: Path) -> dict[str, Any] | None:
    """Returns the folder's manifest, or None unless mscc wrote the folder."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("generator") == "mscc" else None


def write_package(
    folder: Path,
    files: Mapping[str, str],
    weights: Mapping[Weight, Array],
    library: Path | None,
    *,
    weights_source: Path | None = None,
) -> list[str]:
    """What the user added to an earlier build of the folder, such as a saved state, stays.

    Returns the paths within it of the user's files that had to move. `weights_source` is the file behind `weights`.
    """
    name = package_name(folder)
    folder = folder.resolve()
    with _parents_of(folder), _workspace(folder.parent, name) as workspace:
        fresh, old = workspace / "new", workspace / "old"
        if "__init__.py" in files:
            _copy_runtime(fresh, is_cuda=f"{name}.cu" in files)
        else:
            _copy_headers(fresh, without=("cpu", "cuda", "host", "mpi"))
        for file, text in files.items():
            (fresh / file).write_text(text, encoding="utf-8", newline="\n")
        if library is not None:
            shutil.copy(library, fresh / f"lib{name}.so")
        known = {WEIGHTS: _write_weights(fresh / WEIGHTS, weights)}
        if not folder.exists():
            write_record(fresh, known)
            fresh.rename(folder)
            return []
        earlier = _earlier_build(folder, name)
        write_record(fresh, known, without=[WEIGHTS] if earlier.hands_on_weights(fresh, weights_source) else [])
        moved = earlier.carry_over(fresh)
        if not _exchange(folder, fresh):
            try:
                folder.rename(old)
                fresh.rename(folder)
            except BaseException:
                if old.exists() and not folder.exists():
                    old.rename(folder)
                raise
        return moved


def _write_weights(path: Path, weights: Mapping[Weight, Array]) -> str:
    """Returns the file's checksum."""
    digest = hashlib.sha256()
    with path.open("wb") as file:
        for piece in encode_weights(weights):
            file.write(piece)
            digest.update(piece)
    return digest.hexdigest()


def _earlier_build(folder: Path, name: str) -> EarlierBuild:
    manifest, runtime = manifest_in(folder) or {}, data_directory("runtime_cpp")
    listed = manifest.get("files")
    usual = [file for file in listed if isinstance(file, str)] if isinstance(listed, list) else []
    usual += [f"include/{path.relative_to(runtime).as_posix()}" for path in runtime.rglob("*.h")]
    usual += [f"include/mscc/{header}.h" for header in _UNRECORDED_HEADERS.split()]
    # The folder may have been renamed since.
    libraries = [f"lib{stem}{suffix}" for stem in (name, manifest.get("name")) for suffix in (".so", ".dylib")]
    return EarlierBuild(folder, usual, libraries)


@contextlib.contextmanager
def _workspace(parent: Path, name: str) -> Iterator[Path]:
    """Makes a private folder. To remove a file, TemporaryDirectory may change its mode, which its hard links share."""
    workspace = Path(tempfile.mkdtemp(prefix=f".{name}-", dir=parent))
    try:
        yield workspace
    finally:
        for folder, _, _ in os.walk(workspace):
            with contextlib.suppress(OSError):
                os.chmod(folder, 0o700)
        shutil.rmtree(workspace, ignore_errors=True)


def _exchange(first: Path, second: Path) -> bool:
    """Swaps the folders in one step, so that not even a kill leaves one missing. False where the system cannot."""
    rename, working_directory, exchange = getattr(ctypes.CDLL(None), "renameat2", None), -100, 2
    return bool(rename and not rename(working_directory, bytes(first), working_directory, bytes(second), exchange))


def _import_copies(line: re.Match[bytes]) -> bytes:
    return b"from . import " + b", ".join(b"_%s as %s" % (name, name) for name in line[1].split(b", "))


def _copy_headers(folder: Path, *, without: Sequence[str]) -> None:
    headers, unused = data_directory("runtime_cpp") / "mscc", shutil.ignore_patterns(*without)
    shutil.copytree(headers, folder / "include" / "mscc", ignore=unused, copy_function=shutil.copyfile)


def _copy_runtime(folder: Path, *, is_cuda: bool) -> None:
    _copy_headers(folder, without=("freestanding",) if is_cuda else ("freestanding", "cuda"))
    for module, file in copied_modules(is_cuda=is_cuda).items():
        text = resources.files("mscc").joinpath(f"runtime/{module}.py").read_bytes()
        (folder / file).write_bytes(re.sub(rb"(?m)^from mscc\.runtime import (.+)$", _import_copies, text))


@contextlib.contextmanager
def _parents_of(folder: Path) -> Iterator[None]:
    """Makes the missing parents, and takes them away again on failure."""
    missing = [parent for parent in folder.parents if not parent.exists()]
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        yield
    except BaseException:
        for parent in missing:
            with contextlib.suppress(OSError):
                parent.rmdir()
        raise
