"""Keeps what the back end generated from some IR, so that a later process need neither run nor import it.

The back end is a function of its inputs and of mscc's own code, and the key is a digest of both. The C++ compiler is no
part of it: a memo holds source text, for which `cache.py` finds the library by its own key.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib.util
import io
import os
import pickle
import stat
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from mscc.data_files import PACKAGE_DIRECTORY, data_directory
from mscc.ir.limits import deep_recursion
from mscc.toolchain import cache_folder
from mscc.toolchain.fingerprint import Fingerprint, Opaque
from mscc.version import IMPORTED_AT

T = TypeVar("T")

# Every other variable whose name starts with MSCC_ is in the key.
_UNREAD_SETTINGS = ("MSCC_CACHE_DIR", "MSCC_CACHE_SIZE", "MSCC_NUM_THREADS")
# Only embedded weights make more text than this, and their memo would crowd out libraries.
_MAX_BYTES = 1 << 25
# Some file systems round a file's times down by this many seconds.
_TIME_RESOLUTION = 2
_CHECKSUM_BYTES = 32


@deep_recursion()
def memoized(inputs: object, generate: Callable[[], T], is_usable: Callable[[T], bool]) -> T:
    """Returns `generate()`, or what that gave for equal `inputs` before, if it still `is_usable`.

    `generate` must read nothing but `inputs`. Its result may refer to objects of their IR, such as weights and
    actions; a result from the cache has the caller's own in their places.
    """
    if os.environ.get("MSCC_VERIFY_IR") or (compiler := _compiler_digest()) is None:
        return generate()
    settings = sorted(
        (name, os.environ[name]) for name in os.environ if name.startswith("MSCC_") and name not in _UNREAD_SETTINGS
    )
    try:
        fingerprint = Fingerprint((inputs, compiler, settings))
    except Opaque:
        return generate()
    key = fingerprint.digest[:32]
    for folder in cache_folder.candidate_folders():
        if (data := _read(folder, key)) is not None:
            found: T = _Unpickler(data, fingerprint).load()
            if is_usable(found):
                return found
    generated = generate()
    # Modules and templates are loaded as they are needed, so the check follows their use.
    if (data := _pickled(generated, fingerprint)) is not None and _sources_are_as_imported():
        _store(key, data)
    return generated


def _files_under(folder: str | Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        entries = sorted(listing, key=lambda entry: entry.name)
    for entry in entries:
        if not entry.name.startswith(".") and entry.name not in ("__pycache__", "_data"):
            yield from _files_under(entry.path) if entry.is_dir() else [entry]


def _sources() -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Yields each of mscc's modules and templates, with its path within its tree."""
    for root in (PACKAGE_DIRECTORY, data_directory("templates")):
        prefix = str(root)
        yield from ((file.path.removeprefix(prefix), file) for file in _files_under(root))


def _sources_are_as_imported() -> bool:
    """After an upgrade or an edit, a process that was already running has other code than the files show."""
    try:
        return max(file.stat().st_ctime for _, file in _sources()) < IMPORTED_AT - _TIME_RESOLUTION
    except OSError:
        return False


@functools.cache
def _compiler_digest() -> str | None:
    """Returns a digest of the code that makes up the back end. None if this process may be running other code."""
    digest = hashlib.sha256(ascii((sys.version, np.__version__)).encode())
    # Their first files state their versions, and to import them would take longer than all the rest.
    libraries = (importlib.util.find_spec(name) for name in ("jinja2", "ml_dtypes"))
    try:
        files = [(spec.name, spec.origin) for spec in libraries if spec and spec.origin]
        for name, path in (*files, *((name, file.path) for name, file in _sources())):
            with open(path, "rb", buffering=0) as file:
                contents = file.read()
            digest.update(ascii((name, len(contents))).encode() + contents)
    except OSError:
        return None
    return digest.hexdigest() if _sources_are_as_imported() else None


class _Pickler(pickle.Pickler):
    def __init__(self, file: io.BytesIO, fingerprint: Fingerprint) -> None:
        super().__init__(file, pickle.HIGHEST_PROTOCOL)
        self._numbers = {id(each): number for number, each in enumerate(fingerprint.objects)}

    def persistent_id(self, thing: object) -> int | None:
        return self._numbers.get(id(thing))


class _Unpickler(pickle.Unpickler):
    def __init__(self, data: bytes, fingerprint: Fingerprint) -> None:
        super().__init__(io.BytesIO(data))
        self._objects = fingerprint.objects

    def persistent_load(self, number: int) -> Any:
        return self._objects[number]


def _pickled(generated: object, fingerprint: Fingerprint) -> bytes | None:
    try:
        _Pickler(file := io.BytesIO(), fingerprint).dump(generated)
    except (pickle.PicklingError, AttributeError, TypeError):  # It holds something such as a closure.
        return None
    return file.getvalue() if file.tell() <= _MAX_BYTES else None


def _checksum(key: str, packed: bytes) -> bytes:
    return hashlib.sha256(key.encode() + packed).digest()


def _read(folder: Path, key: str) -> bytes | None:
    """A pickle can run code, as a library can. So it must be whole, and out of other users' reach."""
    path = folder / f"{key}.memo"
    try:
        status = path.lstat()
        if not stat.S_ISREG(status.st_mode):
            return None
        cache_folder.make_private(folder)
        with open(os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            status = os.fstat(file.fileno())
            if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
                return None
            checksum, packed = file.read(_CHECKSUM_BYTES), file.read()
    except OSError:
        return None
    if checksum != _checksum(key, packed):
        return None
    with contextlib.suppress(OSError):  # A cache that is read-only still serves.
        os.utime(path)
    return zlib.decompress(packed)


def _store(key: str, data: bytes) -> None:
    """Writes the memo whole, into the first folder that takes it. Without one, the next start is only slower."""
    packed, limit = zlib.compress(data, 1), cache_folder.size_limit()
    for folder in cache_folder.candidate_folders():
        with contextlib.suppress(OSError):
            cache_folder.make_private(folder)
            with cache_folder.locked(folder, key, wait=False) as is_free:
                if is_free:  # Otherwise another process is writing the same.
                    _replace(folder / f"{key}.memo", _checksum(key, packed) + packed)
            cache_folder.trim(folder, limit)
            return


def _replace(path: Path, contents: bytes) -> None:
    descriptor, partial = tempfile.mkstemp(prefix=f"{path.stem}.build-", dir=path.parent)
    try:
        with open(descriptor, "wb") as file:
            file.write(contents)
        if path.is_dir():
            cache_folder.remove_path(path)
        os.replace(partial, path)
    finally:
        Path(partial).unlink(missing_ok=True)
