"""Looks through the folders that hold a dataset, and says what is wrong with one."""

from __future__ import annotations

import os
from collections.abc import Callable

# What file managers and archivers leave behind, besides names that start with a dot.
_LITTER = {"thumbs.db", "ehthumbs.db", "desktop.ini", "__macosx", "@eadir", "icon\r"}
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".7z", ".rar")
# How far an error message looks for the files, in levels and in folders.
_DEEPEST, _MOST_FOLDERS = 4, 200
_MOST_SHOWN = 4


def checked_folder(folder: str | os.PathLike[str]) -> str:
    if not isinstance(folder, str | os.PathLike):
        raise TypeError(f"`dataset_dir` must be a path, not {type(folder).__name__}")
    path = os.fspath(folder)
    if not os.path.isdir(path):
        problem = "is a file, not a folder" if os.path.exists(path) else "does not exist"
        where = "" if os.path.isabs(path) else f" (the working directory is {os.getcwd()})"
        raise ValueError(f"the dataset's folder {path} {problem}{where}")
    return path


def listing(folder: str) -> tuple[list[str], list[str]]:
    """Returns the sorted names of the folders and of the files in it. A broken link counts as a file."""
    try:
        with os.scandir(folder) as found:
            entries = [each for each in found if not (each.name.startswith(".") or each.name.lower() in _LITTER)]
            folders = {each.name for each in entries if each.is_dir()}
    except OSError as error:
        raise RuntimeError(f"cannot read the folder {folder}: {error.strerror}") from None
    return sorted(folders), sorted(each.name for each in entries if each.name not in folders)


def some_of(names: list[str]) -> str:
    rest = len(names) - _MOST_SHOWN
    return ", ".join(names[:_MOST_SHOWN]) + (f" and {rest} more" if rest > 0 else "")


def advice(folder: str, is_wanted: Callable[[str], bool]) -> str:
    """Returns a clause about a folder that lacks the wanted files: where they are instead, or what it holds."""
    level, holders = [folder], []
    for _ in range(_DEEPEST):
        below = [os.path.join(parent, name) for parent in level for name in listing(parent)[0]]
        level = [path for path in below[:_MOST_FOLDERS] if os.access(path, os.R_OK | os.X_OK)]
        holders += [path for path in level if any(map(is_wanted, listing(path)[1]))]
    if holders:
        return f"such files are in {some_of(holders)}, so give {'that folder' if len(holders) == 1 else 'one of those'}"
    folders, files = listing(folder)
    if archives := [name for name in files if name.lower().endswith(_ARCHIVES)]:
        return f"unpack {some_of(archives)} first"
    return f"it holds {some_of(folders + files)}" if folders or files else "it is empty"


def read_file(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError as error:
        raise RuntimeError(f"cannot read {path}: {error.strerror}") from None
