"""Writes an output folder. It appears whole or not at all, and replaces only a folder that mscc wrote."""

from __future__ import annotations

import contextlib
import ctypes
import json
import keyword
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator, Mapping
from importlib import resources
from pathlib import Path
from typing import Any

from mscc.codegen import data_directory
from mscc.codegen.package import copied_modules
from mscc.formats.safetensors import encode_weights
from mscc.ir import Weight
from mscc.ir.dtypes import Array

# NAME.h would hide a system header, libNAME.so a system library, and NAME_OK or NAME_create is already in POSIX.
_TAKEN_IN_C = """alloca cpuid ctype endian fcntl features float inttypes limits malloc memory pthread stdarg stdbool
    stddef stdint stdio stdlib strings unistd wchar c m f r w x sem timer"""
_TAKEN_IN_CMAKE = "all clean help install preinstall test edit_cache rebuild_cache list_install_components"
_TAKEN = {"mscc", "numpy", *_TAKEN_IN_C.split(), *_TAKEN_IN_CMAKE.split(), *sys.stdlib_module_names, *keyword.kwlist}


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
    """None unless mscc wrote the folder."""
    try:
        manifest = json.loads((folder / "manifest.json").read_bytes())
    except (OSError, ValueError, RecursionError):
        return None
    return manifest if isinstance(manifest, dict) and manifest.get("generator") == "mscc" else None


def write_package(
    folder: Path, files: Mapping[str, str], weights: Mapping[Weight, Array], library: Path | None
) -> None:
    """What the user added to an earlier build of the folder, such as a saved state, stays."""
    name = package_name(folder)
    folder = folder.resolve()
    with _parents_of(folder), tempfile.TemporaryDirectory(prefix=f".{name}-", dir=folder.parent) as workspace:
        fresh, old = Path(workspace, "new"), Path(workspace, "old")
        _copy_runtime(fresh, is_cuda=f"{name}.cu" in files)
        for file, text in files.items():
            (fresh / file).write_text(text, encoding="utf-8", newline="\n")
        with (fresh / "weights.safetensors").open("wb") as weights_file:
            weights_file.writelines(encode_weights(weights))
        if library is not None:
            shutil.copy(library, fresh / f"lib{name}.so")
        if not folder.exists():
            fresh.rename(folder)
            return
        _carry_over(folder, fresh)
        if _exchange(folder, fresh):
            return
        try:
            folder.rename(old)
            fresh.rename(folder)
        except BaseException:
            if old.exists() and not folder.exists():
                old.rename(folder)
            raise


def _exchange(first: Path, second: Path) -> bool:
    """In one step, so that not even a kill leaves the folder missing. False where the system cannot."""
    rename, working_directory, exchange = getattr(ctypes.CDLL(None), "renameat2", None), -100, 2
    return bool(rename and not rename(working_directory, bytes(first), working_directory, bytes(second), exchange))


def _copy_runtime(folder: Path, *, is_cuda: bool) -> None:
    headers, unused = data_directory("runtime_cpp") / "mscc", None if is_cuda else shutil.ignore_patterns("cuda")
    shutil.copytree(headers, folder / "include" / "mscc", ignore=unused, copy_function=shutil.copyfile)
    for module, file in copied_modules(is_cuda=is_cuda).items():
        text = resources.files("mscc").joinpath(f"runtime/{module}.py").read_bytes()
        own = text.replace(b"from mscc.runtime import native", b"from . import _native as native")
        (folder / file).write_bytes(own)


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


def _carry_over(old: Path, fresh: Path) -> None:
    generated = {"__pycache__"}
    if manifest := manifest_in(old):
        name = manifest.get("name")
        endings = (".cpp", ".cu", ".h", ".hpp", "_avx2.cpp", "_avx512.cpp", "_weights.inc")
        generated |= {f"lib{name}.so", "_device.py", *(f"{name}{ending}" for ending in endings)}
    for path in old.iterdir():
        target = fresh / path.name
        if path.name in generated or target.exists():
            continue
        if path.is_dir() and not path.is_symlink():
            shutil.copytree(path, target, symlinks=True)
        else:
            shutil.copy2(path, target, follow_symlinks=False)
