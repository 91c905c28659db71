"""Transforms of strings, and of sequences of tokens."""

from __future__ import annotations

from typing import Any

import numpy as np

from mscc.dataset import arguments
from mscc.dataset.schemas import column_dtype
from mscc.dataset.text.vocabulary import strings
from mscc.ir.dtypes import Array


def to_str(array: Array, encoding: str = "utf8") -> Array:
    """Decodes an array of bytes."""
    return np.char.decode(array, encoding)


def to_bytes(array: Array, encoding: str = "utf8") -> Array:
    """Encodes an array of strings."""
    return np.char.encode(array, encoding)


class AddToken:
    """Adds a token at the beginning or the end of the last axis."""

    def __init__(self, token: str, begin: bool = True) -> None:
        self.token, self.begin = token, arguments.flag("begin", begin)

    def __call__(self, data: Any) -> Array:
        tokens = np.atleast_1d(strings(data, "AddToken"))
        added = np.full((*tokens.shape[:-1], 1), self.token)
        return np.concatenate([added, tokens] if self.begin else [tokens, added], axis=-1)


class Truncate:
    """Cuts the last axis to at most `max_seq_len`."""

    def __init__(self, max_seq_len: int) -> None:
        self.max_seq_len = arguments.integer("max_seq_len", max_seq_len, 1)

    def __call__(self, data: Any) -> Array:
        return np.asarray(data)[..., : self.max_seq_len].copy()


class TruncateSequencePair:
    """Shortens the longer of two sequences until they have at most `max_length` elements together."""

    def __init__(self, max_length: int) -> None:
        self.max_length = arguments.integer("max_length", max_length, 0)

    def __call__(self, first: Any, second: Any) -> tuple[Array, Array]:
        kept = min(len(second), max(self.max_length // 2, self.max_length - len(first)))
        return np.array(first[: self.max_length - kept]), np.array(second[:kept])


class ToNumber:
    """Parses each string as a number of this dtype."""

    def __init__(self, data_type: Any) -> None:
        self.data_type = column_dtype(data_type)

    def __call__(self, data: Any) -> Array:
        texts, parse = strings(data, "ToNumber"), int if self.data_type.kind in "iu" else float
        try:
            return np.array([parse(text) for text in texts.ravel().tolist()], self.data_type).reshape(texts.shape)
        except (ValueError, OverflowError) as error:
            raise RuntimeError(f"ToNumber cannot make {self.data_type} of a string: {error}") from None
