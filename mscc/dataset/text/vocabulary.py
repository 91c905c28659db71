"""Numbers for tokens."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mscc.dataset import arguments
from mscc.dataset.base import Dataset
from mscc.dataset.schemas import column_dtype
from mscc.ir import dtypes
from mscc.ir.dtypes import Array


def strings(data: Any, transform: str) -> Array:
    array = np.asarray(data)
    if array.dtype.kind not in "SU" and array.size:
        raise RuntimeError(f"{transform} takes strings, not {array.dtype}")
    return np.asarray(np.char.decode(array, "utf-8")) if array.dtype.kind == "S" else array.astype(str, copy=False)


def _one_or_all(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else results


class Vocab:
    """Gives each token an id. Make one with a `from_` method."""

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._tokens: dict[int, str] = {}

    @classmethod
    def from_dict(cls, word_dict: dict[str, int]) -> Vocab:
        """Takes each token's id."""
        vocab = cls()
        vocab._ids = {word: arguments.integer(f"word_dict[{word!r}]", at, 0) for word, at in word_dict.items()}
        vocab._tokens = {at: word for word, at in vocab._ids.items()}
        return vocab

    @classmethod
    def from_list(
        cls, word_list: Sequence[str], special_tokens: Sequence[str] | None = None, special_first: bool = True
    ) -> Vocab:
        """Numbers the words in order, after the special tokens or before them."""
        words = [*(special_tokens or ()), *word_list] if special_first else [*word_list, *(special_tokens or ())]
        if not all(isinstance(word, str) for word in words):
            raise TypeError("a vocabulary's tokens must be strings")
        if repeated := [word for word, count in Counter(words).items() if count > 1]:
            raise ValueError(f"the token {repeated[0]!r} occurs more than once")
        return cls.from_dict({word: at for at, word in enumerate(words)})

    @classmethod
    def from_file(
        cls,
        file_path: str,
        delimiter: str = "",
        vocab_size: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Takes a word from each line of a UTF-8 file: all that comes before the delimiter."""
        try:
            lines = Path(file_path).read_text("utf-8-sig").removesuffix("\n").split("\n")
            words = [line.partition(delimiter)[0] if delimiter else line for line in lines]
            return cls.from_list(words[: None if vocab_size == -1 else vocab_size], special_tokens, special_first)
        except (OSError, ValueError) as error:
            raise RuntimeError(f"cannot read the vocabulary {file_path}: {error}") from None

    @classmethod
    def from_dataset(
        cls,
        dataset: Dataset,
        columns: arguments.Columns | None = None,
        freq_range: tuple[int | None, int | None] | None = None,
        top_k: int | None = None,
        special_tokens: Sequence[str] | None = None,
        special_first: bool = True,
    ) -> Vocab:
        """Numbers the `top_k` commonest words whose counts lie in `freq_range`. Equally common ones are sorted."""
        counts: Counter[str] = Counter()
        for row in dataset.create_tuple_iterator(columns, 1, output_numpy=True):
            for column in row:
                counts.update(strings(column, "Vocab.from_dataset").ravel().tolist())
        least, most = freq_range or (None, None)
        words = [word for word, count in counts.items() if (least or 0) <= count and (most is None or count <= most)]
        words = sorted(set(words) - set(special_tokens or ()), key=lambda word: (-counts[word], word))
        return cls.from_list(words[: arguments.optional_integer("top_k", top_k, 1)], special_tokens, special_first)

    def vocab(self) -> dict[str, int]:
        """Returns each token's id."""
        return dict(self._ids)

    def tokens_to_ids(self, tokens: str | Iterable[str]) -> Any:
        """Returns the ids, or for one token its id. An unknown token has -1."""
        return _one_or_all([self._ids.get(token, -1) for token in np.ravel(np.asarray(tokens, object))])

    def ids_to_tokens(self, ids: int | Iterable[int]) -> Any:
        """Returns the tokens, or for one id its token. An unknown id has the empty string."""
        return _one_or_all([self._tokens.get(at, "") for at in np.ravel(np.asarray(ids)).tolist()])


class Lookup:
    """Replaces each token by its id. An unknown token gets that of `unknown_token`, or is an error."""

    def __init__(self, vocab: Vocab, unknown_token: str | None = None, data_type: Any = dtypes.int32) -> None:
        if not isinstance(vocab, Vocab):
            raise TypeError(f"`vocab` must be a Vocab, not {type(vocab).__name__}")
        if unknown_token is not None and unknown_token not in vocab._ids:
            raise RuntimeError(f"the `unknown_token` {unknown_token!r} is not in the vocabulary")
        self.vocab, self.unknown_token, self.data_type = vocab, unknown_token, column_dtype(data_type)

    def __call__(self, data: Any) -> Array:
        array, ids = strings(data, "Lookup"), self.vocab._ids
        unknown = None if self.unknown_token is None else ids[self.unknown_token]
        found = [ids.get(token, unknown) for token in array.ravel().tolist()]
        if None in found:
            raise RuntimeError(
                f"{str(array.flat[found.index(None)])!r} is not in the vocabulary; give an `unknown_token`"
            )
        return np.array(found, self.data_type).reshape(array.shape)
