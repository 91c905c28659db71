"""The sources that read files, and what they say about files that are missing or damaged."""

import gzip
import struct

import numpy as np
import pytest

import mscc.dataset as ds

IMAGES = np.random.default_rng(0).integers(256, size=(4, 28, 28), dtype=np.uint8)
IDX_IMAGES = struct.pack(">4I", 2051, 4, 28, 28) + IMAGES.tobytes()
IDX_LABELS = struct.pack(">2I", 2049, 4) + bytes([3, 1, 3, 0])
TRAIN = {"train-images-idx3-ubyte": IDX_IMAGES, "train-labels-idx1-ubyte": IDX_LABELS}


def write(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def rows(dataset):
    found = [[column.tolist() for column in row] for row in dataset.create_tuple_iterator(None, 1, True)]
    assert len(found) == len(dataset)
    return found


def test_mnist_is_read_plain_or_gzipped(tmp_path):
    test = {"t10k-images.idx3-ubyte.gz": gzip.compress(IDX_IMAGES), "t10k-labels.idx1-ubyte": IDX_LABELS}
    write(tmp_path, {**TRAIN, **test, "train-images-idx3-ubyte.gz": b"", "._train-images-idx3-ubyte": b""})
    for usage in ("train", "test"):
        ((images, labels),) = ds.FashionMnistDataset(tmp_path, usage, shuffle=False).batch(9)
        assert np.array_equal(images.asnumpy(), IMAGES[..., None]) and labels.tolist() == [3, 1, 3, 0]
    dataset = ds.MnistDataset(str(tmp_path))
    assert (len(dataset), dataset.output_types()) == (8, [np.uint8, np.uint32])
    assert [label for _, label in rows(ds.MnistDataset(tmp_path, sampler=ds.PKSampler(2)))] == [0, 0, 1, 1, 3, 3]


def test_cifar_has_its_channels_last(tmp_path):
    image = np.random.default_rng(0).integers(256, size=(3, 32, 32), dtype=np.uint8)
    write(tmp_path, {"ten/data_batch_1.bin": b"\7" + image.tobytes(), "hundred/test.bin": b"\2\x63" + image.tobytes()})
    assert rows(ds.Cifar10Dataset(tmp_path / "ten", "train")) == [[image.transpose(1, 2, 0).tolist(), 7]]
    assert rows(ds.Cifar100Dataset(tmp_path / "hundred").project(["fine_label", "coarse_label"])) == [[99, 2]]


def test_a_folder_of_images_leaves_out_what_file_managers_add(tmp_path, caplog):
    litter = [
        ".DS_Store",
        "dog/Thumbs.db",
        "dog/._a.jpg",
        "__MACOSX/dog/a.jpg",
        ".ipynb_checkpoints/a.jpg",
        "notes.txt",
    ]
    write(tmp_path, {"dog/a.jpg": b"\1", "dog/B.JPG": b"\2", "cat/c.png": b"\3", **dict.fromkeys(litter, b"")})
    dataset = ds.ImageFolderDataset(tmp_path, shuffle=False)
    assert rows(dataset) == [[[3], 0], [[2], 1], [[1], 1]]
    assert (dataset.batch(2).num_classes(), dataset.batch(2).get_class_indexing()) == (2, {"cat": 0, "dog": 1})
    chosen = ds.ImageFolderDataset(tmp_path, extensions=[".jpg"], class_indexing={"dog": 7}, decrypt=lambda _: b"\5")
    assert rows(chosen) == [[[5], 7]] and "B.JPG" in caplog.text
    with pytest.raises(RuntimeError, match=r"dog/B\.JPG: ZeroDivisionError"):
        rows(dataset.map(abs, "label").project("image").map(lambda image: 1 // (int(image[0]) - 2)))


def test_text_files_take_turns_and_are_sharded_in_runs(tmp_path):
    write(tmp_path, {"a.txt": b"\xef\xbb\xbfa1\r\n\na2\na3\n", "b.txt": "b1\né".encode()})

    def lines(**options):
        return " ".join(text for (text,) in rows(ds.TextFileDataset(str(tmp_path / "*.txt"), **options)))

    assert lines(shuffle=False, num_parallel_workers=2) == "a1 b1 a2 é a3"
    assert lines(shuffle=False, num_parallel_workers=1, num_shards=2, shard_id=1) == "b1 é a1"
    assert sorted(lines().split()) == ["a1", "a2", "a3", "b1", "é"]


def test_csv_columns_have_the_types_of_their_defaults(tmp_path):
    path = write(tmp_path, {"t.csv": b'x,y,z\n1,2.5,"a,\n""b"""\n\n,4,\n'}) / "t.csv"
    dataset = ds.CSVDataset(path, column_defaults=[-1, 0.0, ""], shuffle=False)
    assert rows(dataset) == [[1, 2.5, 'a,\n"b"'], [-1, 4, ""]]
    assert (dataset.get_col_names(), dataset.output_types()[:2]) == (["x", "y", "z"], [np.int32, np.float32])
    assert rows(ds.CSVDataset(path, column_names=["a", "b", "c"], shuffle=False))[0] == ["x", "y", "z"]


@pytest.mark.parametrize(
    ("source", "files", "message"),
    [
        (ds.MnistDataset, {"train-images-idx3-ubyte": IDX_IMAGES}, "train-labels-idx1-ubyte is missing"),
        (ds.MnistDataset, {**TRAIN, "train-images-idx3-ubyte": IDX_IMAGES[:-1]}, "idx3-ubyte is truncated"),
        (ds.MnistDataset, {**TRAIN, "train-images-idx3-ubyte": gzip.compress(IDX_IMAGES)[:99]}, "ubyte is truncated"),
        (ds.MnistDataset, {**TRAIN, "train-labels-idx1-ubyte": b"<html>Not found"}, "idx1-ubyte is damaged.*html"),
        (ds.MnistDataset, {**TRAIN, "train-labels-idx1-ubyte": b"\0\0\10\1\0\0\0\0"}, "4 images.*0 labels"),
        (ds.MnistDataset, {f"MNIST/raw/{name}": data for name, data in TRAIN.items()}, "MNIST/raw, so give that"),
        (ds.MnistDataset, {"MNIST_Data.zip": b""}, r"unpack MNIST_Data\.zip"),
        (ds.Cifar10Dataset, {"data_batch_1.bin": bytes(3000)}, r"data_batch_1\.bin is truncated"),
        (ds.Cifar10Dataset, {"test_batch.bin": b"\xff" * 3073}, r"test_batch\.bin is damaged"),
        (ds.Cifar10Dataset, {"data_batch_1": b""}, "Python version"),
        (ds.ImageFolderDataset, {"train/dog/a.jpg": b""}, "should be .*train"),
        (ds.ImageFolderDataset, {"a.jpg": b""}, "a folder for each class"),
        (lambda at: ds.ImageFolderDataset(at, extensions=["jpg"]), {"dog/a.JPG": b""}, r"files have \['\.JPG'\]"),
        (lambda at: ds.TextFileDataset(at / "t"), {"t": b"a\n\xff\n"}, "t:2 is not UTF-8"),
        (lambda at: ds.CSVDataset(at / "t"), {"t": b"a,b\n1,2\n3\n"}, "t:3 has 1 fields"),
        (lambda at: ds.CSVDataset(at / "t"), {"t": b'a\n"1\n'}, "t:2 is damaged"),
        (lambda at: ds.CSVDataset(at / "t", column_defaults=[0]), {"t": b"a\nx\n"}, "t:2 does not fit"),
    ],
)
def test_a_bad_file_is_named(tmp_path, source, files, message):
    with pytest.raises(RuntimeError, match=message):
        rows(source(write(tmp_path, files)))


def test_what_is_absent_is_named(tmp_path):
    for source in (ds.MnistDataset, ds.ImageFolderDataset, ds.TextFileDataset):
        with pytest.raises(ValueError, match="absent"):
            source(tmp_path / "absent")
    dataset = ds.ImageFolderDataset(write(tmp_path, {"dog/a.jpg": b"\1"}))
    assert len(dataset) == 1
    (tmp_path / "dog/a.jpg").unlink()
    with pytest.raises(RuntimeError, match=r"cannot read the image .*a\.jpg"):
        rows(dataset)


def test_files_as_spreadsheets_and_browsers_leave_them(tmp_path, caplog):
    long = "x" * 200_000
    write(tmp_path, {"mac": b"a,b\r1,2\r,\r", "stray": b"a\rb\nc\n", "long": f"a\n{long}".encode(), "de": b"a;b\n1;2"})
    assert rows(ds.CSVDataset(tmp_path / "mac", column_defaults=[7, 8], shuffle=False)) == [[1, 2], [7, 8]]
    assert "mac:3 has only delimiters" in caplog.text
    assert rows(ds.TextFileDataset(tmp_path / "mac", shuffle=False)) == [["a,b"], ["1,2"], [","]]
    assert rows(ds.TextFileDataset(tmp_path / "stray", shuffle=False)) == [["a\rb"], ["c"]]
    assert rows(ds.CSVDataset(tmp_path / "long")) == [[long]]
    with pytest.raises(RuntimeError, match="give `field_delim=';'`"):
        rows(ds.CSVDataset(tmp_path / "de", column_defaults=[0, 0]))
    write(tmp_path, dict.fromkeys(["test_batch.bin", "test_batch (1).bin"], bytes(3073)))
    write(tmp_path, TRAIN | {f"Copy of {name}": data for name, data in TRAIN.items()})
    assert (len(ds.Cifar10Dataset(tmp_path)), len(ds.MnistDataset(tmp_path))) == (2, 8)
    assert "(1).bin; if that is a copy" in caplog.text and "Copy of train-images" in caplog.text
