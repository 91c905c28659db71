"""Transforms that cut a string into tokens."""

from __future__ import annotations

import enum
import re
import string
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from mscc.dataset import arguments
from mscc.dataset.text.vocabulary import Vocab, strings
from mscc.ir.dtypes import Array

# A token, and where it starts and ends in bytes of UTF-8.
_Token = tuple[str, int, int]
_SPECIAL = r"\[(?:CLS|SEP|UNK|PAD|MASK|unused\d+)\]"
_IDEOGRAPH = re.compile("[\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U0002ceaf\U0002f800-\U0002fa1f]")


class NormalizeForm(enum.IntEnum):
    NONE = 0
    NFC = 1
    NFKC = 2
    NFD = 3
    NFKD = 4


class PythonTokenizer:
    """Applies your own function from a string to a list of tokens."""

    def __init__(self, tokenizer: Callable[[str], list[str]]) -> None:
        self.pyfunc = arguments.function("tokenizer", tokenizer)

    def __call__(self, in_array: Any) -> Array:
        texts = strings(in_array, "PythonTokenizer")
        tokens = np.array([self.pyfunc(text) for text in texts.ravel().tolist()], str)
        return tokens.reshape(texts.shape + tokens.shape[1:])


def _located(pieces: list[str]) -> Iterator[_Token]:
    """Yields the consecutive pieces of a text, with their places."""
    start = 0
    for piece in pieces:
        yield piece, start, (start := start + len(piece.encode()))


class _Tokenizer:
    def __init__(self, with_offsets: bool = False) -> None:
        self.with_offsets = arguments.flag("with_offsets", with_offsets)

    def _tokens(self, text: str) -> Iterator[_Token]:
        raise NotImplementedError

    def __call__(self, data: Any) -> Any:
        texts = strings(data, type(self).__name__)
        if texts.ndim > isinstance(self, WordpieceTokenizer):
            raise RuntimeError(f"{type(self).__name__} takes one string, not an array of shape {list(texts.shape)}")
        found = [token for text in texts.ravel().tolist() for token in self._tokens(text)]
        tokens, starts, ends = zip(*(found or [("", 0, 0)]), strict=True)
        if self.with_offsets:
            return np.array(tokens), np.array(starts, np.uint32), np.array(ends, np.uint32)
        return np.array(tokens)


class WhitespaceTokenizer(_Tokenizer):
    """Cuts at white space. With offsets, it also gives where each token starts and ends, in bytes."""

    def _tokens(self, text: str) -> Iterator[_Token]:
        return (token for token in _located(re.findall(r"\s+|\S+", text)) if not token[0].isspace())


class UnicodeCharTokenizer(_Tokenizer):
    """Makes a token of each character."""

    def _tokens(self, text: str) -> Iterator[_Token]:
        return _located(list(text))


def _stands_alone(character: str) -> bool:
    is_punctuation = character in string.punctuation or unicodedata.category(character).startswith("P")
    return is_punctuation or _IDEOGRAPH.match(character) is not None


class BasicTokenizer(_Tokenizer):
    """Cuts as BERT does: at white space, and around punctuation and CJK characters. Lower case also drops accents."""

    def __init__(
        self,
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self.lower_case, self.keep_whitespace = lower_case, keep_whitespace
        self.normalization_form, self.preserve_unused_token = NormalizeForm(normalization_form), preserve_unused_token

    def _cut(self, text: str) -> list[str]:
        if self.lower_case:
            folded = unicodedata.normalize("NFD", unicodedata.normalize("NFKC", text).casefold())
            text = "".join(each for each in folded if unicodedata.category(each) != "Mn")
        elif self.normalization_form is not NormalizeForm.NONE:
            form: Any = self.normalization_form.name
            text = unicodedata.normalize(form, text)
        # Control characters become spaces, which frees one of them to mark the cuts.
        spaced = (" " if unicodedata.category(each) in ("Cc", "Cf") else each for each in text)
        marked = "".join(f"\0{each}\0" if _stands_alone(each) else each for each in spaced)
        return re.findall(r"\s+|[^\s\0]+", marked)

    def _tokens(self, text: str) -> Iterator[_Token]:
        parts = re.split(f"({_SPECIAL})", text) if self.preserve_unused_token else [text]
        pieces = [piece for at, part in enumerate(parts) for piece in ([part] if at % 2 else self._cut(part))]
        return (token for token in _located(pieces) if self.keep_whitespace or not token[0].isspace())


class WordpieceTokenizer(_Tokenizer):
    """Cuts each word into the longest pieces that the vocabulary has, or else gives the unknown token."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        if not isinstance(vocab, Vocab):
            raise TypeError(f"`vocab` must be a Vocab, not {type(vocab).__name__}")
        self.vocab, self.suffix_indicator, self.unknown_token = vocab, suffix_indicator, unknown_token
        self.max_bytes_per_token = arguments.integer("max_bytes_per_token", max_bytes_per_token, 0)

    def _tokens(self, text: str) -> Iterator[_Token]:
        pieces: list[str] = []
        rest, size = text, len(text.encode())
        while rest and size <= self.max_bytes_per_token:
            mark = self.suffix_indicator if pieces else ""
            if not (end := next((end for end in range(len(rest), 0, -1) if mark + rest[:end] in self.vocab._ids), 0)):
                break
            pieces.append(rest[:end])
            rest = rest[end:]
        if rest:
            return iter([(self.unknown_token or text, 0, size)])
        return (
            (self.suffix_indicator + piece if start else piece, start, end) for piece, start, end in _located(pieces)
        )


class BertTokenizer(_Tokenizer):
    """Applies a BasicTokenizer and then a WordpieceTokenizer."""

    def __init__(
        self,
        vocab: Vocab,
        suffix_indicator: str = "##",
        max_bytes_per_token: int = 100,
        unknown_token: str = "[UNK]",
        lower_case: bool = False,
        keep_whitespace: bool = False,
        normalization_form: NormalizeForm = NormalizeForm.NONE,
        preserve_unused_token: bool = True,
        with_offsets: bool = False,
    ) -> None:
        super().__init__(with_offsets)
        self._words = BasicTokenizer(lower_case, keep_whitespace, normalization_form, preserve_unused_token)
        self._pieces = WordpieceTokenizer(vocab, suffix_indicator, max_bytes_per_token, unknown_token)

    def _tokens(self, text: str) -> Iterator[_Token]:
        for word, first, _ in self._words._tokens(text):
            yield from ((piece, first + start, first + end) for piece, start, end in self._pieces._tokens(word))
