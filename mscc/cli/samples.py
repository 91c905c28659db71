"""Inputs for `mscc bench` and `mscc verify`: those that the user gives, and random ones for the rest."""

from __future__ import annotations

import re
import zipfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mscc.ir import DType
from mscc.ir.dtypes import Array
from mscc.runtime.native import conform


@dataclass
class Input:
    name: str
    dtype: DType
    # A size that is given at run time has a name.
    shape: Sequence[int | str]


class Samples:
    def __init__(self, file: Path | None, sizes: Sequence[str], seed: int) -> None:
        self._file = file
        self._given = {} if file is None else _read(file)
        self._sizes = dict(map(_parse_size, sizes))
        self._random = np.random.default_rng(seed)

    def check_names(self, entries: dict[str, list[Input]]) -> None:
        """Whatever was given must be used."""
        keys = [key for entry, inputs in entries.items() for each in inputs for key in _keys(entry, each)]
        if unused := [key for key in self._given if key not in keys]:
            known = ", ".join(dict.fromkeys(keys[1::2])) or "none"
            raise ValueError(f"{self._file} has an array `{unused[0]}`, but no input has that name; they are: {known}")
        shapes = (each.shape for inputs in entries.values() for each in inputs)
        dims = list(dict.fromkeys(size for shape in shapes for size in shape if isinstance(size, str)))
        if unused := [name for name in self._sizes if name not in dims]:
            raise ValueError(f"--size names `{unused[0]}`, but the sizes with names are: {', '.join(dims) or 'none'}")

    def draw(
        self, entry: str, inputs: Sequence[Input], usual_size: Callable[[int], int]
    ) -> tuple[list[Array], dict[str, int]]:
        """Returns the arrays, and each named size. `usual_size(n)` is for the nth name, if nothing else decides it."""
        names = dict.fromkeys(size for each in inputs for size in each.shape if isinstance(size, str))
        sizes, arrays = {name: self._sizes[name] for name in names if name in self._sizes}, {}
        for position, each in enumerate(inputs):
            if key := next((key for key in _keys(entry, each) if key in self._given), None):
                stored = "float32" if each.dtype.name == "bfloat16" else each.dtype.name
                spec = {"name": each.name, "dtype": stored, "shape": each.shape}
                arrays[position] = conform(entry, spec, self._given[key], sizes).astype(each.dtype.numpy)
        sizes = {name: sizes.get(name, usual_size(position)) for position, name in enumerate(names)}
        return [arrays[at] if at in arrays else self._make(each, sizes) for at, each in enumerate(inputs)], sizes

    def open_sizes(self, entry: str, inputs: Sequence[Input]) -> list[str]:
        """Returns the named sizes that neither `--size` nor a given array decides."""
        given = [each for each in inputs if any(key in self._given for key in _keys(entry, each))]
        decided = {*self._sizes, *(size for each in given for size in each.shape)}
        names = (size for each in inputs for size in each.shape if isinstance(size, str))
        return [name for name in dict.fromkeys(names) if name not in decided]

    def _make(self, wanted: Input, sizes: dict[str, int]) -> Array:
        """Integers are 0 or 1, which suit most labels and indices."""
        shape = [sizes[size] if isinstance(size, str) else size for size in wanted.shape]
        if wanted.dtype.is_complex:
            return np.array(self._random.standard_normal((*shape, 2)) @ [1, 1j], wanted.dtype.numpy)
        values = self._random.standard_normal(shape) if wanted.dtype.is_float else self._random.integers(0, 2, shape)
        return np.array(values, wanted.dtype.numpy)


def format_sizes(sizes: dict[str, int]) -> str:
    return " with " + ", ".join(f"{name}={size}" for name, size in sizes.items()) if sizes else ""


def _keys(entry: str, wanted: Input) -> tuple[str, str]:
    return f"{entry}.{wanted.name}", wanted.name


def _parse_size(text: str) -> tuple[str, int]:
    if not (found := re.fullmatch(r"\s*([^=\s]+)\s*=\s*([0-9]{1,18})\s*", text)):
        raise ValueError(f"cannot read --size {text!r}; write a name and a number, as in B=64")
    return found[1], int(found[2])


def _read(file: Path) -> dict[str, Array]:
    if not file.is_file():
        raise FileNotFoundError(f"{file} is not a file" if file.exists() else f"{file} does not exist")
    advice = "write it with `np.savez(path, name=array, ...)`"
    if not zipfile.is_zipfile(file):
        raise ValueError(f"{file} is not a .npz file; {advice}")
    try:
        with np.load(file, allow_pickle=False) as archive:
            arrays = dict(archive)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"cannot read {file}: {error}; {advice}") from None
    if not arrays:
        raise ValueError(f"{file} holds no arrays; {advice}")
    return arrays
