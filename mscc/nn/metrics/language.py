"""Scores for language models and translations."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from mscc.ir.dtypes import Array
from mscc.nn.metrics.metric import Ratio, Summing
from mscc.ops.operands import check_choice

_LEAST_PROBABILITY = 1e-10


class Perplexity(Ratio):
    """Computes `exp` of the mean cross-entropy, from probabilities along the last axis and their labels."""

    def __init__(self, ignore_label: int | None = None) -> None:
        super().__init__()
        self.ignore_label = ignore_label

    def _summary(self, probabilities: Array, label: Array) -> Any:
        rows, classes = probabilities.reshape(-1, probabilities.shape[-1]), label.astype(np.int64).ravel()
        if len(rows) != len(classes):
            raise RuntimeError(f"there are probabilities for {len(rows)} positions, but {len(classes)} labels")
        counted = np.flatnonzero(classes != self.ignore_label)
        chosen = rows[counted, classes[counted]].astype(np.float64)
        return -np.log(np.maximum(chosen, _LEAST_PROBABILITY)).sum(), len(counted)

    def eval(self) -> float:
        return math.exp(super().eval())


def _grams(words: Sequence[Any], length: int) -> Counter[tuple[Any, ...]]:
    return Counter(tuple(words[start : start + length]) for start in range(len(words) - length + 1))


class BleuScore(Summing):
    """Computes BLEU from sentences, each a list of words, and a list of reference sentences for each."""

    _takes = ("the candidates", "their references")

    def __init__(self, n_gram: int = 4, smooth: bool = False) -> None:
        super().__init__()
        check_choice("n_gram", n_gram, 1, 2, 3, 4)
        self.n_gram, self.smooth = n_gram, smooth

    def _prepared(self, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        return inputs

    def _summary(self, candidates: Any, references: Any) -> Any:
        """Returns the references' length beside the candidates', and then each length's matches beside its grams."""
        if len(candidates) != len(references):
            raise ValueError(f"there are {len(candidates)} candidates, but references for {len(references)}")
        counts = np.zeros((1 + self.n_gram, 2))
        for words, options in zip(candidates, references, strict=True):
            counts[0] += len(options[np.argmin([abs(len(each) - len(words)) for each in options])]), len(words)
            for length in range(1, self.n_gram + 1):
                own, allowed = _grams(words, length), Counter[tuple[Any, ...]]()
                for option in options:
                    allowed |= _grams(option, length)
                counts[length] += (own & allowed).total(), own.total()
        return counts

    def eval(self) -> float:
        (wanted, written), (matches, grams) = self._totals()[0], self._totals()[1:].T
        if not matches.all():
            return 0.0
        brevity = min(0, 1 - wanted / written)
        return math.exp(brevity + np.log((matches + self.smooth) / (grams + self.smooth)).mean())
