"""What a rebuild takes over from the folder that it replaces: everything that mscc did not put there.

A build lists the files that it wrote, with their checksums, so the next can tell them from the user's own.
"""

from __future__ import annotations

import hashlib
import itertools
import os
import shlex
import shutil
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from mscc.formats.replacing import copy_access

RECORD, WEIGHTS = "generated.sha256", "weights.safetensors"


def write_record(folder: Path, known: Mapping[str, str], *, without: Collection[str] = ()) -> None:
    """Lists the files of a fresh folder, as `sha256sum` would. Those in `known` are not read again."""
    names = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    lines = [f"{known.get(name) or _digest(folder / name)}  {name}\n" for name in names if name not in without]
    (folder / RECORD).write_text("".join(lines), encoding="utf-8", newline="\n")


class EarlierBuild:
    """Describes a folder that is about to be replaced.

    `usual` names the files that mscc may have written there, for a folder without a record of them. `disposable` are
    those that are made from the others, whoever made them.
    """

    def __init__(self, folder: Path, usual: Collection[str], disposable: Collection[str]) -> None:
        self._folder, self._disposable = folder, {RECORD, *disposable}
        self._has_record = (folder / RECORD).is_file()
        self._digests: dict[str, str | None] = dict.fromkeys(set(usual) - {WEIGHTS})
        if self._has_record:
            lines = (folder / RECORD).read_text(encoding="utf-8", errors="replace").splitlines()
            self._digests = {name: digest for digest, _, name in (line.partition("  ") for line in lines)}

    def hands_on_weights(self, fresh: Path, source: Path | None) -> bool:
        """Returns whether the new weights stem from the user's own in the folder, and so are the only copy of those.

        It raises if the user's weights would give way to others. `source` is the file that the new ones came from.
        """
        old = self._folder / WEIGHTS
        if not os.path.lexists(old) or self._is_generated(WEIGHTS):
            return False
        if source is not None and old.is_file() and (old.samefile(source) or source.resolve() == self._folder):
            return True
        digest = _digest(old)
        if not self._has_record or (digest is not None and source is not None and digest == _digest(source)):
            return False
        if digest == _digest(fresh / WEIGHTS):
            return True
        raise FileExistsError(
            f"{old} {'is a link to' if old.is_symlink() else 'holds'} weights that mscc did not put there, such as "
            f"trained ones, and a rebuild would replace them; keep them with --weights {shlex.quote(str(old))}, "
            "or move the file away first"
        )

    def carry_over(self, fresh: Path) -> list[str]:
        """Fills the new folder with the user's files, and gives it the old permissions.

        A file of the user's that is in the way of a new one goes into a backup folder. Returns the paths there.
        """
        backups = (f"backup-{number}" for number in itertools.count(1))
        backup = next(name for name in backups if not os.path.lexists(self._folder / name))
        moved, folders = [], [(self._folder, fresh)]
        for name in self._entries(self._folder):
            old, new = self._folder / name, fresh / name
            if _is_folder(old):
                if new.is_file():
                    raise FileExistsError(f"{old} is a folder, where mscc writes a file; move it away first")
                if new.exists() or not self._holds_only_generated(name):
                    new.mkdir(exist_ok=True)
                    folders.append((old, new))
                continue
            if new.is_file() and old.is_file():
                copy_access(old, new)
            if self._is_generated(name):
                continue
            if new.is_file() and name != RECORD and _digest(old) == _digest(new):
                new.unlink()
            if new.exists():
                new = fresh / backup / name
                new.parent.mkdir(parents=True, exist_ok=True)
                moved.append(f"{backup}/{name}")
                if old.is_symlink():
                    new.symlink_to(os.path.realpath(old))
                    continue
            _link_or_copy(old, new)
        # Last, since a folder may be read-only.
        for old, new in reversed(folders):
            copy_access(old, new)
        return moved

    def _entries(self, folder: Path) -> Iterator[str]:
        """Yields everything below it, each folder before its contents."""
        for path in sorted(folder.iterdir()):
            if os.path.ismount(path):
                raise OSError(f"{path} is a mount point, inside a folder that is replaced as a whole; unmount it first")
            if path != self._folder / "__pycache__":
                yield path.relative_to(self._folder).as_posix()
                if _is_folder(path):
                    yield from self._entries(path)

    def _is_generated(self, name: str) -> bool:
        path = self._folder / name
        if path.is_symlink():
            return False
        return name in self._disposable or (name in self._digests and self._digests[name] in (None, _digest(path)))

    def _holds_only_generated(self, name: str) -> bool:
        inside = list(self._entries(self._folder / name))
        return bool(inside) and all(
            self._holds_only_generated(each) if _is_folder(self._folder / each) else self._is_generated(each)
            for each in inside
        )


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _digest(path: Path) -> str | None:
    if not path.is_file():
        return None
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()


def _link_or_copy(old: Path, new: Path) -> None:
    """With a hard link it stays the same file: its owner and other names stay, and a program writing to it goes on."""
    try:
        os.link(old, new, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(old, new, follow_symlinks=False)
        if not old.is_symlink():
            copy_access(old, new)
