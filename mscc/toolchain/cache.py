"""Built libraries, kept under the hash of everything that went into them. Each is built once, however many ask."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import os
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mscc.data_files import data_directory
from mscc.toolchain import cache_folder
from mscc.toolchain.compiler import Recipe, Splittable, ToolchainError
from mscc.toolchain.mpi import WithMpi
from mscc.toolchain.platforms import Platform

# They change what a compiler makes of the same command.
_COMPILER_SETTINGS = (
    *("CPATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "LD_RUN_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("CCC_OVERRIDE_OPTIONS", "SDKROOT", "DEVELOPER_DIR", "MACOSX_DEPLOYMENT_TARGET"),
    *("NVCC_CCBIN", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"),
)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@functools.cache
def _runtime_digest(runtime: Path) -> str:
    """Hashes the runtime's sources too, since a library may link objects that were made from them."""
    sources = sorted(path for path in runtime.rglob("*") if path.suffix in (".h", ".cpp", ".cu"))
    return _digest(ascii([(str(path.relative_to(runtime)), _digest(path.read_bytes())) for path in sources]).encode())


def _key(files: Mapping[str, str], recipe: Recipe) -> str:
    settings = [os.environ.get(name) for name in _COMPILER_SETTINGS]
    return _digest(ascii((files, recipe, settings, _runtime_digest(data_directory("runtime_cpp")))).encode())


def is_cached(files: Mapping[str, str], target: Platform | WithMpi) -> bool:
    """Tells whether `cached_library` is likely to have nothing to build."""
    key = _key(files, target.recipe())
    return any(_is_sound(folder / f"{key}.so") for folder in cache_folder.candidate_folders())


def cached_library(files: Mapping[str, str], target: Platform | WithMpi) -> Path:
    """Returns the library built from the first of `files`; the others are headers that it includes."""
    recipe, runtime, limit = target.recipe(), data_directory("runtime_cpp"), cache_folder.size_limit()
    key, problems = _key(files, recipe), []
    for folder in cache_folder.candidate_folders():
        library = folder / f"{key}.so"
        try:
            cache_folder.make_private(folder)
            if _is_sound(library):
                return library
            try:
                with cache_folder.locked(folder, key, wait=True):
                    if _is_sound(library):
                        return library
                    _build(files, recipe, runtime, library)
            finally:
                with contextlib.suppress(OSError):
                    cache_folder.trim(folder, limit)
            return library
        except OSError as error:  # The folder's fault, such as a full disk, so the next may do better.
            problems.append(f"\n  {folder}: {error.strerror}")
    raise ToolchainError(
        f"there is nowhere to build {next(iter(files))}; make room, or name a folder in MSCC_CACHE_DIR"
        + "".join(problems)
    )


def _is_sound(library: Path) -> bool:
    """Loading a damaged library could end the process. One that is there counts as used."""
    try:
        if not library.is_file() or library.lstat().st_uid != os.geteuid():
            return False
        with contextlib.suppress(OSError):  # A cache that is read-only still serves.
            os.utime(library)
        return library.with_suffix(".sum").read_bytes() == _digest(library.read_bytes()).encode()
    except OSError:
        return False


def _build(files: Mapping[str, str], recipe: Recipe, runtime: Path, library: Path) -> None:
    prefix = f"{library.stem}.build-"
    with tempfile.TemporaryDirectory(prefix=prefix, dir=library.parent, ignore_cleanup_errors=True) as name:
        workspace = Path(name)
        for file, text in files.items():
            (workspace / file).write_text(text, encoding="utf-8")
        built, checksum = workspace / "library", workspace / "checksum"
        main, text = next(iter(files.items()))
        recipe.build(workspace / main, runtime, built, text if isinstance(text, Splittable) else None)
        checksum.write_text(_digest(built.read_bytes()))
        # In this order, a process that dies between the two leaves a library that is counted, and not trusted.
        for made, place in ((built, library), (checksum, library.with_suffix(".sum"))):
            if place.is_dir():
                cache_folder.remove_path(place)
            os.replace(made, place)
