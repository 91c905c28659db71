"""Chooses a package's transient state, such as a cache: no file holds it, and its elements all start with one value."""

from __future__ import annotations

import difflib
import fnmatch
import gc
from collections.abc import Sequence

import numpy as np

from mscc.formats.matching import listing
from mscc.formats.records import bytes_of
from mscc.ir.dtypes import Array
from mscc.nn import Cell
from mscc.staging.export import Exported

# Comparing this many elements at a time takes little memory, and soon ends for an ordinary weight.
_BLOCK = 1 << 16


def choose_transient(exported: Exported, patterns: Sequence[str] = ()) -> Exported:
    """Marks the weights that the shell-style patterns match, and the buffers that are not persistent.

    Such a buffer with unequal elements, as a table of sines has, stays in the file: nothing else could make it again.
    """
    names = [weight.name for weight in exported.tensors]
    chosen = {name for pattern in patterns for name in _matches(pattern, names)}
    buffers = _buffers_not_persistent()
    for weight, tensor in exported.tensors.items():
        if weight.name in chosen or (id(tensor) in buffers and fill_of(tensor._concrete()) is not None):
            weight.fill = bytes(weight.type.dtype.itemsize)
    return exported


def settle_fills(exported: Exported) -> Exported:
    """Gives each marked weight the value that its tensor holds, once no checkpoint can have a say in that."""
    arrays = {weight: tensor._concrete() for weight, tensor in exported.tensors.items() if weight.fill is not None}
    for weight, array in arrays.items():
        weight.fill = fill_of(array)
    if unequal := [weight.name for weight in arrays if weight.fill is None]:
        raise ValueError(
            f"--transient cannot leave out {listing(unequal)}: transient state starts with one value in every element, "
            "such as zero; narrow the pattern, or clear that state before the import ends"
        )
    return exported


def fill_of(array: Array) -> bytes | None:
    """Returns the bytes that every element has, or each part of a complex128, or None if they differ."""
    if not array.size:
        return bytes(array.itemsize)
    bits = np.frombuffer(bytes_of(array), f"u{min(array.itemsize, 8)}")
    is_uniform = all((bits[start : start + _BLOCK] == bits[0]).all() for start in range(0, bits.size, _BLOCK))
    return bits[:1].tobytes() if is_uniform else None


def _matches(pattern: str, names: Sequence[str]) -> list[str]:
    # A name may have brackets, which mean something else in a pattern.
    if found := [name for name in names if name == pattern or fnmatch.fnmatchcase(name, pattern)]:
        return found
    stem = pattern.strip("*")
    nearest = [name for name in names if stem in name][:3] or difflib.get_close_matches(stem, names, cutoff=0)
    hint = f"the nearest are {listing(nearest)}" if nearest else "the entries use none"
    raise ValueError(f"--transient {pattern!r} matches no weight's whole name; {hint}")


def _buffers_not_persistent() -> set[int]:
    """Returns their ids. Cells are looked for everywhere, since one may be held by a closure or any other object."""
    cells = [thing for thing in gc.get_objects() if issubclass(type(thing), Cell)]
    buffers = [(id(vars(cell).get(name)), persists) for cell in cells for name, persists in cell._buffers.items()]
    return {each for each, _ in buffers} - {each for each, persists in buffers if persists}
