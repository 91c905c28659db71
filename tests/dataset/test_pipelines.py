"""What sources, samplers and operations give. The orders under a seed are those that MindSpore 2.10 printed."""

import copy
import itertools

import numpy as np
import pytest

import mscc as ms
import mscc.dataset as ds
from mscc.dataset.twisters import Twister, long_words


def numbers(count=7, name="a", **options):
    return ds.NumpySlicesDataset(list(range(count)), [name], **({"shuffle": False} if not options else options))


def table():
    return ds.NumpySlicesDataset({"a": [1, 2, 3], "b": [4, 5, 6], "c": [7, 8, 9]}, shuffle=False)


def ragged():
    return ds.GeneratorDataset(lambda: (np.arange(1, size + 1) for size in (1, 4, 2, 3, 1)), "a")


def rows(dataset):
    found = [[column.tolist() for column in row] for row in dataset.create_tuple_iterator(None, 1, True)]
    assert len(found) == len(dataset)
    return found


def values(dataset):
    return [row[0] for row in rows(dataset)]


def epochs(dataset, count=2):
    iterator = dataset.create_tuple_iterator(num_epochs=count, output_numpy=True)
    return [[row[0].tolist() for row in iterator] for _ in range(count)]


def test_the_twisters_give_the_words_that_the_cpp_standard_requires():
    assert next(itertools.islice(Twister(5489)._words, 9999, None)) == 4123659995
    assert next(itertools.islice(long_words(5489), 9999, None)) == 9981545732273789042


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: numbers(shuffle=True), [[3, 6, 0, 2, 5, 1, 4], [3, 4, 0, 1, 2, 5, 6]]),
        (lambda: numbers(8, shuffle=True), [[3, 1, 0, 5, 2, 6, 4, 7], [3, 7, 2, 0, 6, 5, 1, 4]]),
        (lambda: numbers(shuffle=True, num_samples=5), [[3, 0, 4, 5, 2], [6, 6, 3, 1, 6]]),
        (lambda: numbers(shuffle=True, num_shards=3, shard_id=2), [[2, 4, 6], [0, 4, 1]]),
        (lambda: numbers(sampler=ds.SubsetRandomSampler([1, 2, 5, 6], 3)), [[5, 2, 1], [1, 2, 5]]),
        (
            lambda: numbers(sampler=ds.WeightedRandomSampler([0.1, 0.5, 0, 2, 1], 6)),
            [[1, 4, 1, 3, 3, 0], [1, 4, 1, 3, 3, 0]],
        ),
        (lambda: numbers(sampler=ds.WeightedRandomSampler([0.1, 0.5, 0.3, 2, 1], 3, False)), [[3, 2, 4], [3, 2, 4]]),
        (lambda: numbers().shuffle(3), [[2, 1, 3, 4, 6, 0, 5], [0, 1, 3, 2, 5, 6, 4]]),
        (lambda: numbers(10).split([0.7, 0.3])[1], [[7, 0, 4], [7, 0, 4]]),
    ],
)
def test_a_seed_gives_mindspores_order(make, expected):
    ms.set_seed(3)
    assert epochs(make()) == epochs(make()) == expected


def test_without_a_seed_each_iterator_has_its_own_order():
    dataset = numbers(50, shuffle=None)
    first, second = values(dataset), values(dataset)
    assert first != second and sorted(first) == sorted(second) == list(range(50))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"shuffle": False, "num_shards": 3, "shard_id": 2}, [2, 5, 1]),
        ({"shuffle": False, "num_shards": 9, "shard_id": 8}, [1]),
        ({"shuffle": False, "num_shards": 2, "shard_id": 1, "num_samples": 2}, [1, 3]),
        ({"sampler": ds.DistributedSampler(3, 0, False, offset=1)}, [2, 5]),
        ({"sampler": ds.SequentialSampler(5, 4)}, [5, 6]),
        ({"sampler": ds.WeightedRandomSampler([0, 0, 1], 3)}, [2, 2, 2]),
        ({"sampler": [3, 1, 1]}, [3, 1, 1]),
        ({"sampler": (index for index in (4, 2))}, [4, 2]),
    ],
)
def test_samplers_choose_rows(options, expected):
    assert values(numbers(**options)) == expected


def test_shuffled_shards_cover_the_rows_in_every_epoch_without_a_seed():
    shards = [epochs(numbers(12, num_shards=3, shard_id=rank)) for rank in range(3)]
    for epoch in zip(*shards, strict=True):
        assert sorted(itertools.chain(*epoch)) == list(range(12))


def test_a_users_sampler_is_copied_for_each_iterator_and_may_have_a_child():
    class Alternate(ds.Sampler):
        def __init__(self):
            self.first = 0

        def __iter__(self):
            return iter(range(self.first, self.dataset_size, 2))

        def reset(self):
            self.first += 1

    dataset = numbers(sampler=ds.SequentialSampler(1))
    dataset.add_sampler(Alternate())
    assert epochs(dataset) == epochs(dataset) == [[1, 3, 5], [2, 4, 6]]
    assert len(dataset) == 3 and dataset[1] == (3,)


@pytest.mark.parametrize("prepare", [lambda each: each, lambda each: each.map(lambda a: a).shuffle(5)])
def test_the_parts_of_a_split_stay_apart_though_the_source_shuffles(prepare):
    train, test = (epochs(part, 3) + epochs(part) for part in prepare(numbers(40, shuffle=True)).split([0.7, 0.3]))
    assert len(train[0]) == 28 and train[0] != train[1]
    assert all(sorted(first + second) == list(range(40)) for first in train for second in test)


def test_a_part_can_be_sharded():
    first, second = numbers(10).split([3, 7], randomize=False)
    second.use_sampler(ds.DistributedSampler(2, 1, shuffle=False))
    assert (values(first), values(second)) == ([0, 1, 2], [4, 6, 8, 3])


def test_every_kind_of_source_can_be_read_twice():
    class Stream:
        def __iter__(self):
            return iter([(0, "x"), (1, "yz")])

    for source in (
        Stream(),
        Stream().__iter__,
        iter(Stream()),
        (row for row in Stream()),
        zip([0, 1], ["x", "yz"], strict=True),
    ):
        dataset = ds.GeneratorDataset(source, ["number", "word"], shuffle=False)
        assert rows(dataset) == rows(copy.deepcopy(dataset)) == [[0, "x"], [1, "yz"]]


def test_iterators_give_tensors_strings_and_dicts():
    dataset = ds.GeneratorDataset(
        lambda: ((at / 2, "ab"[: at + 1], {"k": at}) for at in range(2)), ["x", "s", "d"]
    ).batch(2)
    ((x, s, d),) = dataset
    assert (x.dtype, x.tolist(), s.asnumpy().tolist(), d["k"].dtype) == (ms.float64, [0, 0.5], ["a", "ab"], ms.int64)
    assert isinstance(s, np.ndarray) and list(next(dataset.create_dict_iterator())) == ["x", "s", "d"]
    assert dataset.output_shapes()[:2] == [[2], [2]] and dataset.output_types() == [np.float64, np.dtype(str), object]
    iterator = dataset.create_tuple_iterator(["x"], num_epochs=1)
    assert [len(row) for row in iterator] == [1]
    with pytest.raises(RuntimeError, match="num_epochs=1"):
        next(iterator)


@pytest.mark.parametrize(
    ("make", "names", "first"),
    [
        (lambda t: t.map(lambda a: a * 2), "abc", [2, 4, 7]),
        (lambda t: t.map(lambda c, a: (c, -a), ["c", "a"], ["x", "y"]), "ybx", [-1, 4, 7]),
        (lambda t: t.map(lambda b: (b, -b), "b", ["x", "y"]), "xyac", [4, -4, 1, 7]),
        (lambda t: t.map([lambda c, a: [c, a], ds.transforms.Slice(0)], ["c", "a"], "x"), "xb", [[7], 4]),
        (lambda t: t.map(lambda a: -a, "a", "b"), "bc", [-1, 7]),
        (lambda t: t.project(["c", "a"]).rename("a", "z"), "cz", [7, 1]),
        (lambda t: t.filter(lambda b: b > 4, "b").zip(numbers(name="d")), "abcd", [2, 5, 8, 0]),
        (
            lambda t: t.batch(2, per_batch_map=lambda b, _: np.array(b[:1]), input_columns="b"),
            "abc",
            [[1, 2], [4], [7, 8]],
        ),
        (lambda t: t.batch(2, per_batch_map=lambda a, b, c, _: c, output_columns="x"), "x", [[7, 8]]),
    ],
)
def test_columns_go_where_mindspore_puts_them(make, names, first):
    dataset = make(table())
    assert (dataset.get_col_names(), rows(dataset)[0]) == (list(names), first)


@pytest.mark.parametrize(
    ("make", "expected"),
    [
        (lambda: numbers(3).repeat(2).batch(4), [[0, 1, 2, 0], [1, 2]]),
        (lambda: numbers(3).batch(2, True).repeat(2), [[0, 1], [0, 1]]),
        (lambda: numbers().batch(lambda info: info.get_batch_num() + 1), [[0], [1, 2], [3, 4, 5], [6]]),
        (lambda: numbers(2).repeat().skip(1).take(4), [1, 0, 1, 0]),
        (lambda: numbers().skip(9).repeat(), []),
        (lambda: ds.GeneratorDataset(itertools.count, "a").take(2), [0, 1]),
        (lambda: numbers(3).flat_map(lambda a: numbers(int(a) + 1)) + numbers(1), [0, 0, 1, 0, 1, 2, 0]),
        (lambda: ragged().padded_batch(2, True, pad_info={}), [[[1, 0, 0, 0], [1, 2, 3, 4]], [[1, 2, 0], [1, 2, 3]]]),
        (lambda: ragged().take(2).padded_batch(2, pad_info={"a": ([2], -1)}), [[[1, -1], [1, 2]]]),
        (
            lambda: ragged().bucket_batch_by_length(["a"], [4, 6], [3, 2, 1], None, {"a": ([None], 9)}, True),
            [[[1, 9, 9], [1, 2, 9], [1, 2, 3]], [[1, 9, 9]], [[1, 2, 3, 4, 9]]],
        ),
        (lambda: ds.GeneratorDataset(range(5), "a", batch_sampler=[[4, 1], [2]]), [[4, 1], [2]]),
        (lambda: ds.GeneratorDataset(range(5), "a", batch_sampler=[[4, 1]], collate_fn=sum), [5]),
    ],
)
def test_operations_arrange_rows(make, expected):
    assert values(make()) == expected


def test_a_concatenation_is_sharded_or_interleaved():
    def joined(sampler):
        dataset = numbers(4) + ds.PaddedDataset([{"a": np.array(9)}]) + numbers(2).map(lambda a: a + 7)
        dataset.use_sampler(sampler)
        return values(dataset)

    assert [joined(ds.DistributedSampler(3, rank, False)) for rank in range(3)] == [[0, 3, 8], [1, 9], [2, 7]]
    assert sorted(joined(ds.RandomSampler())) == [0, 1, 2, 3, 7, 8, 9]


def test_queries_and_resuming():
    ms.set_seed(3)
    dataset = numbers(shuffle=True).batch(2, per_batch_map=lambda a, info: np.array(a) + 10 * info.get_epoch_num())
    whole = epochs(dataset, 3)
    assert [min(itertools.chain(*epoch)) for epoch in whole] == [0, 10, 20]
    dataset.set_init_step(5)
    iterator = dataset.create_tuple_iterator(num_epochs=3)
    assert [[row[0].tolist() for row in iterator] for _ in range(2)] == [whole[1][1:], whole[2]]
    repeated = dataset.repeat(3)
    assert (len(repeated), repeated.get_batch_size(), repeated.get_repeat_count()) == (12, 2, 3)
    assert ragged().output_shapes(estimate=True) == [[None]] and ragged().num_classes() is None


def test_random_sources_follow_their_declaration():
    schema = ds.Schema()
    schema.add_column("x", ms.float16, [2, 3])
    schema.add_column("y", "uint8", [1])
    dataset = ds.RandomDataset(4, schema)
    assert (dataset.output_shapes(), dataset.output_types()) == ([[2, 3], [1]], [np.float16, np.uint8])
    assert rows(dataset) == rows(dataset) and rows(dataset)[0] != rows(dataset)[1]
    assert ds.FakeImageDataset(3, (4, 5, 3)).batch(3).output_shapes() == [[3, 4, 5, 3], [3]]


@pytest.mark.parametrize(
    ("make", "error", "message"),
    [
        (lambda: table().map(abs, "image"), RuntimeError, r"'image'.*\['a', 'b', 'c'\]"),
        (lambda: table().map(lambda a: (a, a)), RuntimeError, "2 values.*output_columns"),
        (lambda: table().map(lambda a: None), RuntimeError, "NoneType"),
        (lambda: table().map(lambda a: next(iter(()))), RuntimeError, "StopIteration"),
        (lambda: table().map(ds.transforms.Duplicate), ValueError, r"Duplicate\(\)"),
        (lambda: ragged().batch(2), RuntimeError, r"int64\[1\].*int64\[4\].*padded_batch"),
        (lambda: table().zip(table()), RuntimeError, "rename"),
        (lambda: table() + numbers(), RuntimeError, "columns"),
        (lambda: numbers(sampler=[7]), RuntimeError, "row 7"),
        (lambda: numbers(sampler=ds.RandomSampler(), shuffle=True), ValueError, "leave out"),
        (lambda: ds.GeneratorDataset([(1, 2)], "a"), RuntimeError, "2 values"),
        (lambda: ds.GeneratorDataset([1.5], "a", [ms.int32]), RuntimeError, "float64.*int32"),
        (lambda: ds.GeneratorDataset(itertools.count, "a", num_shards=2, shard_id=0), ValueError, "__getitem__"),
        (lambda: numbers().split([3, 3]), RuntimeError, "7 rows"),
    ],
)
def test_mistakes_are_explained(make, error, message):
    with pytest.raises(error, match=message):
        next(iter(make()))


@pytest.mark.parametrize(("mode", "expected"), [("SKIP", [1, 3]), ("REPLACE", [1, 1, 1, 3])])
def test_bad_rows_can_be_skipped_or_replaced(mode, expected, caplog):
    ds.config.set_error_samples_mode(ds.config.ErrorSamplesMode[mode])
    assert epochs(numbers(4).map(lambda a: int(a) // (int(a) % 2)), 1) == [expected]
    assert "row 2: ZeroDivisionError" in caplog.text


def epochs_of(dataset, count):
    iterator = dataset.create_tuple_iterator(output_numpy=True)
    return [[row[0].tolist() for row in iterator] for _ in range(count)]


@pytest.mark.parametrize(
    "arrange",
    [
        lambda rows: rows,
        lambda rows: rows.shuffle(5).batch(2, drop_remainder=True),
        lambda rows: rows.repeat(2),
        lambda rows: rows.map(abs).split([6, 3])[0],
    ],
)
def test_a_resumed_iterator_goes_on_as_one_that_never_stopped(arrange):
    ds.config.set_seed(4)
    dataset = arrange(ds.NumpySlicesDataset(np.arange(9)))
    _, _, third, fourth = epochs_of(dataset, 4)
    dataset.set_init_step(2 * len(dataset) + 1)
    assert epochs_of(dataset, 2) == [third[1:], fourth]


def test_the_shards_of_a_concatenation_hold_each_chosen_row_once():
    def shard(number):
        chosen = ds.NumpySlicesDataset(np.arange(8), sampler=[1, 3, 5])
        both = chosen + ds.NumpySlicesDataset(np.arange(10, 50)).map(abs)
        both.use_sampler(ds.DistributedSampler(2, number, shuffle=False))
        (rows,) = epochs_of(both, 1)
        assert len(rows) == len(both)
        return rows

    assert sorted(shard(0) + shard(1)) == [1, 3, 5, *range(10, 50)]


def test_an_iterable_that_loses_rows_is_named(caplog):
    class Once:
        def __init__(self):
            self.rows = iter(range(5))

        def __iter__(self):
            return self

        def __next__(self):
            return next(self.rows)

    class Miscounted(Once):
        def __len__(self):
            return 6

    ds.config.set_debug_mode(True)
    assert epochs_of(ds.GeneratorDataset(Once(), "a"), 2) == [[0, 1, 2, 3, 4], []]
    assert [message.split(";")[0] for message in caplog.messages] == ["`Once` gave no rows"]
    dataset = ds.GeneratorDataset(Once(), "a")
    assert [len(dataset) for _ in dataset] == [4] and "`Once` is its own iterator" in caplog.text
    with pytest.raises(RuntimeError, match="`Miscounted` gave 5 rows, but its `__len__` is 6"):
        list(ds.GeneratorDataset(Miscounted(), "a"))
