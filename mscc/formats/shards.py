"""Reads a checkpoint that is split into safetensors shards, as Hugging Face's hub has large ones.

Its index is JSON with a `weight_map`, which gives for each tensor the file beside the index that holds it.
"""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

from mscc.formats import safetensors
from mscc.formats.records import Damaged
from mscc.ir.dtypes import Array

_HEAD_BYTES = 64


def is_index(name: str, contents: bytes) -> bool:
    """Returns whether a file is an index, or is meant as one. A .ckpt may begin with a newline and a brace too."""
    if safetensors.is_one(contents):
        return False
    head = contents[:_HEAD_BYTES]
    text = "".join(head.decode(json.detect_encoding(head), "ignore").split())
    is_json = text.startswith('{"') and text.isprintable()
    return name.endswith(".json") or (is_json and (head[:1] != b"\n" or b'"weight_map"' in contents))


def read(
    index: Path, contents: bytes, is_wanted: Callable[[str], bool], contents_of: Callable[[str], bytes]
) -> tuple[dict[str, Array | str], bool]:
    """Returns the wanted tensors, and whether their shards all have a checksum. No other shard is opened."""
    places = _weight_map(contents)
    shards: dict[str, set[str]] = {}
    for name in filter(is_wanted, places):
        shards.setdefault(places[name], set()).add(name)
    folder = _folder_of(index, shards)
    if missing := [shard for shard in shards if not os.path.lexists(folder / shard)]:
        others = f", and so are {len(missing) - 1} more" if len(missing) > 1 else ""
        raise Damaged(f"its shard {missing[0]!r} is missing from {folder.absolute()}{others}")
    values: dict[str, Array | str] = {}
    holders: dict[str, str] = {}
    has_checksum = True
    for shard, names in shards.items():
        try:
            held = memoryview(contents_of(str(folder / shard)))
            found, is_checked = safetensors.decode(held, names.__contains__)
        except Damaged as error:
            raise Damaged(f"its shard {shard}: {error}") from None
        if lacking := names - found.keys():
            raise Damaged(f"its shard {shard} lacks `{min(lacking)}`, which the index says is there")
        for name in safetensors.names_in(held):
            if (first := holders.setdefault(name, shard)) != shard:
                raise Damaged(
                    f"`{name}` is in two of its shards, {first} and {shard}; they may be from different saves"
                )
        values |= found
        has_checksum &= is_checked
    return {name: values[name] for name in places if name in values}, has_checksum


def _weight_map(contents: bytes) -> dict[str, str]:
    try:
        parsed: Any = json.loads(contents, object_pairs_hook=safetensors.without_repeats)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"it is not valid JSON: {error}") from None
    places = parsed.get("weight_map") if isinstance(parsed, dict) else None
    if not (isinstance(places, dict) and all(isinstance(shard, str) for shard in places.values())):
        raise Damaged('it is not an index of shards, which has a "weight_map" from names to files')
    for shard in places.values():
        # A shard may be a link that leads out of the folder, as each in the hub's cache does.
        if os.path.isabs(shard) or ".." in Path(shard).parts:
            raise Damaged(f"its shard {shard!r} is outside its folder, and is not read")
    return {name: os.path.normpath(shard) for name, shard in places.items()}


def _folder_of(index: Path, shards: Collection[str]) -> Path:
    """Returns the folder with the shards: that of the index, or of another name that it has."""

    def has_shards(folder: Path) -> bool:
        return any(os.path.lexists(folder / shard) for shard in shards)

    names = list(_names_behind(index))
    if nearest := next((name.parent for name in names if has_shards(name.parent)), None):
        return nearest
    # The hub's cache keeps each file in `blobs`, under its hash, and links to it from each snapshot.
    blob = index.resolve()
    links = blob.parent.parent.glob("snapshots/**/*.index.json") if blob.parent.name == "blobs" else ()
    found = sorted(link for link in links if Path(os.path.realpath(link)) == blob and has_shards(link.parent))
    if len({tuple(os.path.realpath(link.parent / shard) for shard in shards) for link in found}) > 1:
        raise Damaged(f"it is the index of several snapshots, whose shards differ; name one, such as {found[0]}")
    return found[0].parent if found else index.parent


def _names_behind(path: Path) -> Iterator[Path]:
    """Yields a file's path, and then each that a symbolic link leads on to."""
    yield path
    while path.is_symlink():
        yield (path := path.parent / path.readlink())
