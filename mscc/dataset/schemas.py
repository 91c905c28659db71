"""The declared types and shapes of columns."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import numpy as np

from mscc.dtype import string
from mscc.ir import DType


def column_dtype(dtype: Any) -> np.dtype[Any]:
    """Takes a tensor's dtype, `mscc.string`, NumPy's dtype or a name."""
    if dtype is None:
        raise TypeError("expected a dtype, but got None")
    if dtype is string or (isinstance(dtype, str) and dtype == "string"):
        return np.dtype(str)
    return dtype.numpy if isinstance(dtype, DType) else np.dtype(dtype)


def matches(actual: np.dtype[Any], declared: np.dtype[Any]) -> bool:
    return actual.kind in "SU" if declared.kind in "SU" else actual == declared


class Schema:
    """Names columns and gives their types and shapes, by `add_column` or from a JSON file."""

    def __init__(self, schema_file: str | None = None) -> None:
        self.columns: dict[str, tuple[np.dtype[Any], list[int] | None]] = {}
        self.num_rows = 0
        if schema_file:
            try:
                self.from_json(json.loads(Path(schema_file).read_bytes()))
            except (OSError, ValueError, LookupError, TypeError) as error:
                raise ValueError(f"cannot read the schema {schema_file}: {error!r}") from None

    def add_column(self, name: str, de_type: Any, shape: list[int] | None = None) -> None:
        """Adds a column. A size of -1 varies."""
        self.columns[name] = column_dtype(de_type), None if shape is None else list(shape)

    def parse_columns(self, columns: dict[str, Any] | list[dict[str, Any]]) -> None:
        """Replaces its columns by these, each of which has a "type" and may have a "shape"."""
        self.columns = {}
        for name, column in (
            columns.items() if isinstance(columns, dict) else ((each["name"], each) for each in columns)
        ):
            self.add_column(name, column["type"], column.get("shape"))

    def from_json(self, json_obj: dict[str, Any]) -> None:
        """Takes the "columns" and the "numRows" of a dict."""
        self.parse_columns(json_obj["columns"])
        self.num_rows = int(json_obj.get("numRows", 0))
