"""Reads and writes a checkpoint in either format. A written file appears whole or not at all."""

from __future__ import annotations

import io
import os
import warnings
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from mscc.formats import ckpt, safetensors
from mscc.formats.records import Damaged
from mscc.ir.dtypes import Array

_FORMATS = {"ckpt": ckpt, "safetensors": safetensors}


def format_of(name: str, chosen: str | None = None) -> str:
    """The chosen format, or else the one that a file's suffix implies."""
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
) -> dict[str, Array | str]:
    """The wanted entries; the arrays are read-only. A checksum is checked if there is one."""
    name = source if isinstance(source, str) else "the BytesIO"
    if isinstance(source, str) and not os.path.isfile(source):
        raise ValueError(f"the checkpoint {name} {'is not a file' if os.path.exists(source) else 'does not exist'}")
    contents = Path(source).read_bytes() if isinstance(source, str) else source.getvalue()
    try:
        if not contents:
            raise Damaged("it is empty")
        if contents.startswith(b"PK\x03\x04"):
            raise Damaged("it is a zip archive, such as PyTorch writes; convert it to safetensors")
        values, has_checksum = _FORMATS[format_of(name, format)].decode(memoryview(contents), is_wanted)
    except Damaged as error:
        raise ValueError(f"cannot load {name}: {error}") from None
    if expects_checksum and not has_checksum:
        warnings.warn(f"{name} has no checksum to check", stacklevel=3)
    return dict(values)


def write(name: str, format: str, values: Mapping[str, Array | str], *, with_checksum: bool) -> None:
    write_whole(name, _FORMATS[format].encode(values, with_checksum=with_checksum))


def write_whole(name: str, pieces: Iterable[Any]) -> None:
    """Writes buffers end to end."""
    path = Path(os.path.realpath(name))
    draft = path.with_name(f".mscc-{os.urandom(8).hex()}.partial")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode & 0o777)
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    except OSError as error:
        raise OSError(error.errno, error.strerror, name) from None
    finally:
        draft.unlink(missing_ok=True)
