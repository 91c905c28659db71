"""Puts a new file in the place of an old one: whole or not at all, and open to nobody new."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

_ACCESS_LISTS = ("system.posix_acl_access", "system.posix_acl_default")


def write_whole(name: str, pieces: Iterable[Any]) -> None:
    """Writes buffers end to end. A symbolic link stays, and its target is replaced."""
    path = Path(os.path.realpath(name))
    draft = path.with_name(f".mscc-{os.urandom(8).hex()}.partial")
    try:
        is_replacing = os.path.lexists(path)
        if is_replacing and not path.is_file():
            raise OSError(errno.EINVAL, "Not a regular file")
        # Whoever opened the draft before it had its permissions could go on reading it.
        mode = 0o600 if is_replacing else 0o666
        with open(draft, "xb", opener=lambda file, flags: os.open(file, flags, mode)) as file:
            if is_replacing:
                copy_access(path, draft)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    finally:
        draft.unlink(missing_ok=True)


def copy_access(old: Path, new: Path) -> None:
    """Gives a file or a folder the owner, group, mode and access control lists of another, as far as this user may."""
    facts = old.stat()
    for owner in (facts.st_uid, -1):
        with contextlib.suppress(OSError):
            os.chown(new, owner, facts.st_gid)
            break
    if sys.platform == "linux":
        for name in _ACCESS_LISTS:
            with contextlib.suppress(OSError):
                os.removexattr(new, name)  # It may have inherited one from its folder.
            with contextlib.suppress(OSError):
                os.setxattr(new, name, os.getxattr(old, name))
    mode = stat.S_IMODE(facts.st_mode)
    if new.stat().st_gid != facts.st_gid:
        mode &= ~0o070 | (mode & 0o007) << 3  # Another group gets no more than everyone had.
    if stat.S_IMODE(new.stat().st_mode) != mode:  # A file system without modes may refuse any change.
        new.chmod(mode)
