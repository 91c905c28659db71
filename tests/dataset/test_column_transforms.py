"""The transforms for any column, and those for text."""

import numpy as np
import pytest

import mscc as ms
import mscc.dataset as ds
from mscc.dataset import text, transforms

GRID = np.arange(6).reshape(2, 3)
VOCAB = text.Vocab.from_list(["un", "##want", "##ed", "run", ","], ["[UNK]"])


@pytest.mark.parametrize(
    ("transform", "inputs", "expected"),
    [
        (transforms.TypeCast(ms.uint8), [[1.7, 3]], [np.uint8([1, 3])]),
        (transforms.OneHot(3), [np.uint32(1)], [np.uint32([0, 1, 0])]),
        (transforms.OneHot(2, 0.5), [[[0], [1]]], [[[0.75, 0.25], [0.25, 0.75]]]),
        (transforms.Fill(2.7), [[1, 2]], [[2, 2]]),
        (transforms.Slice([1, 0], [2, 0]), [GRID], [[[5, 3], [2, 0]]]),
        (transforms.Slice(..., -1), [GRID], [[[2], [5]]]),
        (transforms.PadEnd([3, 2], 9), [GRID], [[[0, 1], [3, 4], [9, 9]]]),
        (transforms.PadEnd([2], "<pad>"), [["a"]], [["a", "<pad>"]]),
        (transforms.Mask(transforms.Relational.GT, 1), [[1, 2]], [[False, True]]),
        (transforms.Concatenate(0, [0], [9]), [[1], [2]], [[0, 1, 2, 9]]),
        (transforms.Unique(), [[3, 1, 3, 2]], [[3, 1, 2], np.int32([0, 1, 0, 2]), np.int32([2, 1, 1])]),
        (transforms.Compose([transforms.Duplicate(), np.multiply]), [3], [9]),
        (transforms.RandomApply([np.negative, np.sign], 1.0), [5], [-1]),
        (transforms.RandomApply([np.negative], 0.0), [5], [5]),
        (text.PythonTokenizer(str.split), [b"a bc"], [["a", "bc"]]),
        (text.WhitespaceTokenizer(True), [" é b"], [["é", "b"], np.uint32([1, 4]), np.uint32([3, 5])]),
        (text.UnicodeCharTokenizer(), ["é中"], [["é", "中"]]),
        (text.BasicTokenizer(True), ["Hé, 中文[CLS]"], [["he", ",", "中", "文", "[CLS]"]]),
        (text.BertTokenizer(VOCAB, lower_case=True), ["UNwanted, runs"], [["un", "##want", "##ed", ",", "[UNK]"]]),
        (text.Lookup(VOCAB, "[UNK]"), [["run", "walk"]], [np.int32([4, 0])]),
        (text.AddToken("<s>"), [[["a"], ["b"]]], [[["<s>", "a"], ["<s>", "b"]]]),
        (text.Truncate(2), [GRID], [[[0, 1], [3, 4]]]),
        (text.TruncateSequencePair(3), [[1, 2, 3], [4, 5, 6]], [[1, 2], [4]]),
        (text.ToNumber(ms.int8), [["1", "-2"]], [np.int8([1, -2])]),
    ],
)
def test_a_transform_gives_its_columns(transform, inputs, expected):
    results = transform(*map(np.array, inputs))
    for result, wanted in zip(results if isinstance(results, tuple) else [results], expected, strict=True):
        np.testing.assert_array_equal(result, np.array(wanted), strict=True)


def test_each_random_combination_has_all_its_outcomes():
    ms.set_seed(0)
    steps = [lambda x: x + 1, lambda x: x * 3]
    for kind, outcomes in (
        (transforms.RandomChoice, {2, 3}),
        (transforms.RandomOrder, {6, 4}),
        (transforms.RandomApply, {6, 1}),
    ):
        assert {int(kind(steps)(np.array(1))) for _ in range(50)} == outcomes


def test_a_composition_returns_a_tuple_where_mindspores_does():
    assert transforms.Compose([transforms.RandomOrder([abs])])(np.array(-1)) == (1,)


def test_a_vocabulary_orders_words_by_their_counts():
    dataset = ds.NumpySlicesDataset(["d a c a", "c b"]).map(text.WhitespaceTokenizer())
    vocab = text.Vocab.from_dataset(dataset, top_k=3, special_tokens=["<unk>"], special_first=False)
    assert vocab.vocab() == {"a": 0, "c": 1, "b": 2, "<unk>": 3}
    assert (vocab.tokens_to_ids(["c", "d"]), vocab.ids_to_tokens(2)) == ([1, -1], "b")
    with pytest.raises(RuntimeError, match="'d' is not in the vocabulary"):
        text.Lookup(vocab)("d")


def test_a_label_out_of_range_is_an_error():
    with pytest.raises(RuntimeError, match="3 classes"):
        transforms.OneHot(3)(np.array([0, 3]))
