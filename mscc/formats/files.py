"""Reads and writes a checkpoint in either format, and tells by its contents what a file is."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path

from mscc.formats import ckpt, safetensors, shards
from mscc.formats.records import Damaged
from mscc.formats.replacing import write_whole
from mscc.ir.dtypes import Array
from mscc.names import pytorch_advice

_FORMATS = {"ckpt": ckpt, "safetensors": safetensors}
# How the files begin that are often taken for a checkpoint.
_MISTAKES = {
    b"PK\x03\x04": f"it is a zip archive, such as PyTorch writes; convert it to safetensors, or {pytorch_advice()}",
    b"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": f"it is a PyTorch pickle; convert it to safetensors, or {pytorch_advice()}",
    b"version https://git-lfs": "it is only a Git LFS pointer; fetch the file itself with `git lfs pull`",
}


class Entries(dict[str, Array | str]):
    """Holds a checkpoint's values by name."""

    # Whether the file is the weights or the saved state of a generated package.
    is_from_package = False


def format_of(name: str, chosen: str | None = None) -> str:
    """Returns the chosen format, or else the one that a file's suffix implies."""
    if chosen is None:
        return "safetensors" if name.endswith(".safetensors") else "ckpt"
    if chosen not in _FORMATS:
        raise ValueError(f'format cannot be {chosen!r}; choose "ckpt" or "safetensors"')
    return chosen


def read(
    source: str | io.BytesIO,
    format: str | None = None,
    is_wanted: Callable[[str], bool] = lambda name: True,
    *,
    expects_checksum: bool = False,
) -> Entries:
    """Returns the wanted entries; the arrays are read-only. A checksum is checked if there is one.

    A path may also be that of an index of shards, or of a folder with one index or one safetensors file.
    """
    if isinstance(source, str) and os.path.isdir(source):
        source = _checkpoint_in(source)
    name, entries = source if isinstance(source, str) else "the BytesIO", Entries()
    try:
        contents = _contents_of(source)
        if isinstance(source, str) and format != "ckpt" and shards.is_index(name, contents):
            values, has_checksum = shards.read(Path(source), contents, is_wanted, _contents_of)
        else:
            format = format_of(name, format or ("safetensors" if safetensors.is_one(contents) else None))
            values, has_checksum = _FORMATS[format].decode(memoryview(contents), is_wanted)
            entries.is_from_package = format == "safetensors" and safetensors.is_from_package(memoryview(contents))
        # Nothing else shows that MindSpore's .ckpt was cut between two records, whereas safetensors has an index.
        if expects_checksum and not has_checksum and format == "ckpt":
            raise Damaged(
                "it has no checksum, so it is cut short or was saved without one; "
                "if it was saved without, leave out crc_check"
            )
    except Damaged as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    if expects_checksum and not has_checksum:
        warnings.warn(f"{name} has no checksum to check", stacklevel=3)
    entries.update(values)
    return entries


def write(name: str, format: str, values: Mapping[str, Array | str], *, with_checksum: bool) -> None:
    write_whole(name, _FORMATS[format].encode(values, with_checksum=with_checksum))


def _contents_of(source: str | io.BytesIO) -> bytes:
    if isinstance(source, str) and not os.path.isfile(source):
        if os.path.islink(source) and not os.path.exists(source):
            raise Damaged(f"it is a link to {os.readlink(source)}, which does not exist")
        raise ValueError(f"the checkpoint {source} {'is not a file' if os.path.exists(source) else 'does not exist'}")
    contents = Path(source).read_bytes() if isinstance(source, str) else source.getvalue()
    if not contents:
        raise Damaged("it is empty")
    for start, problem in _MISTAKES.items():
        if contents.startswith(start):
            raise Damaged(problem)
    return contents


def _checkpoint_in(folder: str) -> str:
    found = sorted(Path(folder).glob("*.safetensors.index.json")) or sorted(Path(folder).glob("*.safetensors"))
    if len(found) != 1:
        choices = f", such as {found[0]}" if found else ""
        raise ValueError(f"the checkpoint {folder} is not a file; name one{choices}")
    return str(found[0])
