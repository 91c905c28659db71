"""The folder that holds built libraries: where it is, who may use it, its locks, and how it is kept small.

Each library has a key, and the folder holds `KEY.so` with its checksum in `KEY.sum`. A memo of generated code has a key
of its own, and is `KEY.memo`. While either is being made there are also `KEY.lock` and a workspace, `KEY.build-*`.
Nothing else in the folder is ever touched.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import shutil
import stat
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from mscc.toolchain.compiler import ToolchainError

_DEFAULT_LIMIT = "500M"
_UNITS = {"": 1, "K": 10**3, "M": 10**6, "G": 10**9, "T": 10**12}
_OURS = re.compile(r"([0-9a-f]{32})\.(so|sum|memo|lock|build-\w+)")
_FINISHED = (".so", ".sum", ".memo")
# A process that was given a library this recently may not have loaded it yet.
_IN_USE_SECONDS = 60
# Where the file system has no locks, only its age shows that a build has died.
_ABANDONED_SECONDS = 24 * 3600


def size_limit() -> int:
    """Returns the cache's limit in bytes."""
    text = os.environ.get("MSCC_CACHE_SIZE") or _DEFAULT_LIMIT
    if not (found := re.fullmatch(r"([0-9]{1,18}(?:\.[0-9]+)?) *([KMGT]?)B?", text.strip().upper())):
        raise ToolchainError(f"MSCC_CACHE_SIZE is a size such as 200M or 2G, not `{text}`")
    return int(float(found[1]) * _UNITS[found[2]])


def wanted_folder() -> Path | None:
    """Returns this user's part of MSCC_CACHE_DIR, or of the usual place.

    None if that is in a home that does not exist.
    """
    named, usual = os.environ.get("MSCC_CACHE_DIR"), os.environ.get("XDG_CACHE_HOME", "")
    if not named and not os.path.isabs(usual):
        home = os.path.expanduser("~")
        if not (os.path.isabs(home) and os.path.isdir(home)):
            return None
        usual = os.path.join(home, ".cache")
    return Path(named or os.path.join(usual, "mscc"), f"user-{os.geteuid()}").absolute()


def candidate_folders() -> Iterator[Path]:
    """Returns the folders that could hold the cache, best first.

    The one among the temporary files still lets a user's processes share their builds.
    """
    if wanted := wanted_folder():
        yield wanted
    with contextlib.suppress(FileNotFoundError):
        yield Path(tempfile.gettempdir(), f"mscc-user-{os.geteuid()}")


def make_private(folder: Path) -> None:
    """Makes sure that the folder exists, and that only this user can put code there. Raises if it cannot serve."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.geteuid():
        raise PermissionError(errno.EACCES, "It is a link, or belongs to another user", str(folder))
    if os.statvfs(folder).f_flag & getattr(os, "ST_NOEXEC", 0):
        raise PermissionError(errno.EACCES, "Its file system does not let code run (noexec)", str(folder))
    if status.st_mode & 0o077:
        folder.chmod(status.st_mode & 0o700)


def writable_folder() -> tuple[Path | None, list[str]]:
    """Returns the folder that a build would go to now, and what is wrong with the better ones."""
    problems = [] if wanted_folder() else ["~/.cache: There is no home folder"]
    for folder in candidate_folders():
        try:
            make_private(folder)
            with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
                trial.write(bytes(1 << 16))
        except OSError as error:
            problems.append(f"{folder}: {error.strerror}")
        else:
            return folder, problems
    return None, problems


@contextlib.contextmanager
def locked(folder: Path, key: str, *, wait: bool) -> Iterator[bool]:
    """Gives whether the key is now this thread's. The system frees the lock of a process that dies."""
    path = folder / f"{key}.lock"
    while True:
        is_new = not path.exists()
        descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)
        try:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            except BlockingIOError:
                is_free = False
            except OSError:  # This file system has no locks. Builds may then be repeated, but each is still whole.
                is_free = wait or is_new or time.time() - os.fstat(descriptor).st_mtime > _ABANDONED_SECONDS
            else:
                is_free = True
                if not _is_at(descriptor, path):  # The holder before removed the file.
                    continue
            try:
                yield is_free
            finally:
                if is_free:
                    path.unlink(missing_ok=True)
            return
        finally:
            with contextlib.suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_UN)  # Closing is not enough if another thread has forked.
            os.close(descriptor)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


@dataclass
class Stored:
    """Holds what the folder holds under one key."""

    key: str
    names: list[str]
    size: int = 0
    # When its library or its memo was last used. None if it has neither.
    used: float | None = None

    @property
    def is_memo(self) -> bool:
        return f"{self.key}.memo" in self.names


def contents(folder: Path) -> list[Stored]:
    names = defaultdict(list)
    for name in os.listdir(folder):
        if found := _OURS.fullmatch(name):
            names[found[1]].append(name)
    everything = [Stored(key, own) for key, own in names.items()]
    for stored in everything:
        with contextlib.suppress(FileNotFoundError):
            status = os.lstat(f"{folder}/{stored.key}.{'memo' if stored.is_memo else 'so'}")
            stored.size, stored.used = status.st_size, status.st_mtime
    return everything


def _remove(folder: Path, stored: Stored, *, keep: tuple[str, ...] = ()) -> bool:
    """Removes a library or a memo, unless it is being made."""
    with locked(folder, stored.key, wait=False) as is_free:
        for name in stored.names if is_free else ():
            if not name.endswith((".lock", *keep)):
                remove_path(folder / name)
        return is_free


def remove_path(path: Path) -> None:
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def trim(folder: Path, limit: int) -> None:
    """Removes what dead builds left, and then what has gone unused longest, down to `limit` bytes."""
    everything = contents(folder)
    total = sum(stored.size for stored in everything)
    for stored in sorted(everything, key=lambda stored: stored.used or 0):
        # A clock that was wrong must not keep a library for ever.
        is_idle = stored.used is not None and abs(time.time() - stored.used) > _IN_USE_SECONDS
        if is_idle and total > limit:
            total -= stored.size * _remove(folder, stored)
        elif any(not name.endswith(_FINISHED) for name in stored.names):
            _remove(folder, stored, keep=_FINISHED)


def clear(folder: Path) -> list[Stored]:
    """Gives the libraries and memos that it removed. Builds that are under way go on."""
    return [stored for stored in contents(folder) if _remove(folder, stored) and stored.used is not None]
