"""Built libraries, kept under the hash of everything that went into them."""

from __future__ import annotations

import atexit
import functools
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from mscc.codegen import data_directory
from mscc.toolchain.pipeline import Target


def wanted_cache_directory() -> Path:
    """MSCC_CACHE_DIR, or `mscc` in the user's cache."""
    named = os.environ.get("MSCC_CACHE_DIR")
    return Path(named or os.path.join(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "mscc"))


def cache_directory() -> Path:
    """If the wanted one cannot be written, a folder for this process alone."""
    directory = wanted_cache_directory()
    try:
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return _temporary_directory()
    return directory.absolute() if os.access(directory, os.W_OK) else _temporary_directory()


@functools.cache
def _temporary_directory() -> Path:
    directory, owner = tempfile.mkdtemp(prefix="mscc-"), os.getpid()

    @atexit.register
    def remove() -> None:
        if os.getpid() == owner:  # Not in a forked child.
            shutil.rmtree(directory, ignore_errors=True)

    return Path(directory)


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


@functools.cache
def _runtime_digest() -> str:
    return _digest(b"".join(path.read_bytes() for path in sorted(data_directory("runtime_cpp").rglob("*.h"))))


def cached_library(files: dict[str, str], target: Target) -> Path:
    """The library built from the first of `files`; the others are headers that it includes."""
    recipe = target.recipe()
    inputs = (files, recipe, _runtime_digest())
    library = cache_directory() / f"{_digest(ascii(inputs).encode())}.so"
    checksum = library.with_suffix(".sum")
    try:
        # Loading a damaged library could end the process.
        if checksum.read_bytes() == _digest(library.read_bytes()).encode():
            return library
    except OSError:
        pass
    with tempfile.TemporaryDirectory(prefix="build-", dir=library.parent) as name:
        folder = Path(name)
        for file, text in files.items():
            (folder / file).write_text(text, encoding="utf-8")
        recipe.build(folder / next(iter(files)), data_directory("runtime_cpp"), folder / "library")
        (folder / "checksum").write_text(_digest((folder / "library").read_bytes()))
        os.replace(folder / "library", library)
        os.replace(folder / "checksum", checksum)
    return library
