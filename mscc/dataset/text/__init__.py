"""Vocabularies, tokenizers and other transforms for columns of strings."""

from mscc.dataset.text.sequences import AddToken, ToNumber, Truncate, TruncateSequencePair, to_bytes, to_str
from mscc.dataset.text.tokenizers import (
    BasicTokenizer,
    BertTokenizer,
    NormalizeForm,
    PythonTokenizer,
    UnicodeCharTokenizer,
    WhitespaceTokenizer,
    WordpieceTokenizer,
)
from mscc.dataset.text.vocabulary import Lookup, Vocab
from mscc.names import explains_missing_names

__all__ = [
    "AddToken",
    "BasicTokenizer",
    "BertTokenizer",
    "Lookup",
    "NormalizeForm",
    "PythonTokenizer",
    "ToNumber",
    "Truncate",
    "TruncateSequencePair",
    "UnicodeCharTokenizer",
    "Vocab",
    "WhitespaceTokenizer",
    "WordpieceTokenizer",
    "to_bytes",
    "to_str",
]

__getattr__ = explains_missing_names(globals())
