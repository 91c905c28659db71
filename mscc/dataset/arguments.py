"""Checks of the arguments that many datasets and transforms take."""

from __future__ import annotations

from typing import Any

import numpy as np

Columns = str | list[str] | tuple[str, ...]


def integer(name: str, value: Any, least: int, most: int | None = None) -> int:
    if not isinstance(value, int | np.integer) or isinstance(value, bool):
        raise TypeError(f"`{name}` must be an int, not {type(value).__name__}")
    if value < least or (most is not None and value > most):
        bounds = f"at least {least}" if most is None else f"from {least} to {most}"
        raise ValueError(f"`{name}` must be {bounds}, but is {value}")
    return int(value)


def optional_integer(name: str, value: Any, least: int) -> int | None:
    return None if value is None else integer(name, value, least)


def count_or_all(name: str, value: Any) -> int:
    """Checks a count for which -1 and None mean that there is no limit."""
    if value is not None and integer(name, value, -1) == 0:
        raise ValueError(f"`{name}` must be positive, or -1 for no limit")
    return -1 if value is None else int(value)


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, bool | np.bool_ | None):
        raise TypeError(f"`{name}` must be a bool, not {type(value).__name__}")
    return bool(value)


def function(name: str, value: Any) -> Any:
    if not callable(value):
        raise TypeError(f"`{name}` must be callable, but is a {type(value).__name__}")
    return value


def column_names(name: str, value: Any) -> list[str]:
    """Returns the names as a list, which is empty for None."""
    if value is None:
        return []
    names = list(value) if isinstance(value, list | tuple) else [value]
    if not all(isinstance(each, str) for each in names):
        raise TypeError(f"`{name}` must be a column's name or a list of names, but is {value!r}")
    if not (names and all(names)) or len(set(names)) < len(names):
        raise ValueError(f"`{name}` must have names that are distinct and not empty, but is {value!r}")
    return names


def positions(operation: str, wanted: list[str], names: list[str]) -> list[int]:
    """Returns where the wanted columns are among a dataset's."""
    for name in wanted:
        if name not in names:
            raise RuntimeError(f"`{operation}` asks for the column {name!r}, but the dataset's columns are {names}")
    return [names.index(name) for name in wanted]


def distinct(operation: str, names: list[str]) -> list[str]:
    if len(set(names)) < len(names):
        raise RuntimeError(f"`{operation}` would give two columns one name: {names}; rename one of them first")
    return names


def shard(num_shards: Any, shard_id: Any, error: type[Exception] = RuntimeError) -> tuple[int, int]:
    if (num_shards is None) != (shard_id is None):
        raise error("`num_shards` and `shard_id` must be given together")
    if num_shards is None:
        return 1, 0
    return integer("num_shards", num_shards, 1), integer("shard_id", shard_id, 0, num_shards - 1)
