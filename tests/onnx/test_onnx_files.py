"""A file that mscc cannot use is refused with its cause."""

import gzip
import itertools

import numpy as np
import onnx
import pytest
from support.onnx_checks import model_of, normal, saved

import mscc.onnx

W = normal(4, 3)
LINEAR = "g (float[n, 4] x) => (float[n, 3] y) { y = MatMul(x, w) }"


@pytest.fixture
def split(tmp_path):
    """A model in a folder of its own, with its weight in `model.data`."""
    (tmp_path / "net").mkdir()
    path = tmp_path / "net/model.onnx"
    onnx.save(model_of(LINEAR, w=W), path, save_as_external_data=True, location="model.data", size_threshold=0)
    return path


def point_to(path, location):
    model = onnx.load(path, load_external_data=False)
    next(each for each in model.graph.initializer[0].external_data if each.key == "location").value = location
    path.write_bytes(model.SerializeToString())


def weight_of(path):
    return mscc.onnx.load(path).trainable_params()[0].asnumpy()


def test_external_data_is_read_also_through_a_download_caches_links(split, tmp_path):
    (tmp_path / "snapshot").mkdir()
    for name in ("model.onnx", "model.data"):
        (tmp_path / "snapshot" / name).symlink_to(split.parent / name)
    np.testing.assert_array_equal(weight_of(split), W)
    np.testing.assert_array_equal(weight_of(tmp_path / "snapshot/model.onnx"), W)
    point_to(split, "./model.data")
    np.testing.assert_array_equal(weight_of(tmp_path / "snapshot/model.onnx"), W)


def test_a_missing_or_short_data_file_is_named(split):
    split.with_suffix(".data").write_bytes(bytes(10))
    with pytest.raises(ValueError, match=r"'model\.data', which is cut short"):
        mscc.onnx.load(split)
    split.with_suffix(".data").unlink()
    with pytest.raises(FileNotFoundError, match=r"'model\.data', which is missing"):
        mscc.onnx.load(split)


@pytest.mark.parametrize("location", ["../outside.data", "{folder}/outside.data", "link.data"])
def test_data_outside_the_folder_is_refused(split, tmp_path, location):
    split.with_suffix(".data").rename(tmp_path / "outside.data")
    (split.parent / "link.data").symlink_to(tmp_path / "outside.data")
    point_to(split, location.format(folder=tmp_path))
    with pytest.raises(ValueError, match="outside the model's folder"):
        mscc.onnx.load(split)


def test_a_file_cut_anywhere_is_refused(tmp_path):
    path = saved(tmp_path, LINEAR, w=W)
    whole = path.read_bytes()
    # The last bytes import a domain that the graph does not use.
    for length in range(len(whole) - len("local") - 6):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match=r"model\.onnx is .*ONNX file"):
            mscc.onnx.load(path)


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
        (b"\n<!DOCTYPE html>", "a web page"),
        (b"PK\x03\x04", r"torch\.onnx\.export"),
        (gzip.compress(b"model"), "gzip"),
        (b"\x80\x02\x8a\x0al\xfc\x9cF", r"torch\.onnx\.export"),
        (b"\x14\0\0\0ORTM", "ONNX Runtime's own format"),
    ],
    ids=["lfs", "html", "zip", "gzip", "pickle", "ort"],
)
def test_another_kind_of_file_is_named(tmp_path, contents, cause):
    (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(ValueError, match=cause):
        mscc.onnx.load(tmp_path / "model.onnx")


def test_all_that_is_unsupported_is_listed_at_once(tmp_path):
    text = """g (float[4] x, bool c) => (float[4] y) {
        [first] a = local.Mystery(x)  [second] b = local.Mystery(a)
        y = If(c) <then_branch = t () => (float[4] p) { [nested] p = local.Riddle(b) },
                   else_branch = e () => (float[4] q) { [odd] q = Relu<leak=1>(b) }> }"""
    with pytest.raises(NotImplementedError) as raised:
        mscc.onnx.load(saved(tmp_path, text))
    assert str(raised.value).splitlines()[1:4] == [
        "  Relu with the attribute `leak`: odd",
        "  local.Mystery: first, second",
        "  local.Riddle: nested",
    ]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("{ y = Add(x, ghost) }", "reads 'ghost'"),
        ("{ y = Add(x, z)  z = Neg(y) }", "nothing before it computes"),
        ("{ y = Add(x) }", "wrong number of inputs"),
        ("{ y = Concat(x, x) }", "lacks its attribute `axis`"),
        ("{ z = Neg(x) }", "nothing computes its output 'y'"),
        (
            '{ y = local.F(x) } <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }',
            "nests graphs and functions",
        ),
    ],
)
def test_a_graph_that_makes_no_sense_is_refused(tmp_path, body, cause):
    with pytest.raises(ValueError, match=cause):
        mscc.onnx.load(saved(tmp_path, f"g (float[4] x) => (float[4] y) {body}"))


def test_a_changed_byte_is_read_or_refused_by_the_files_name(tmp_path):
    text = """g (float[4] x) => (float[4] y) { k = Constant<value_float=2.0>()  h = local.F(x)  y = Mul(h, k) }
        <domain: "local", opset_import: ["" : 21]> F (a) => (b) { b = LeakyRelu<alpha=0.5>(a) }"""
    whole, path = model_of(text).SerializeToString(), tmp_path / "model.onnx"
    for at, byte in itertools.product(range(len(whole)), (b"\0", b"\xff")):
        path.write_bytes(whole[:at] + byte + whole[at + 1 :])
        try:
            assert len(mscc.onnx.load(path).input_types) <= 1
        except (ValueError, NotImplementedError) as error:
            assert "model.onnx" in str(error)


@pytest.mark.parametrize(("sound", "unsound"), [([1, 11], [1, 12]), ([[0, 1], [3, 2]], [[0, 1], [-1, 2]])])
def test_a_sparse_tensors_indices_are_checked(tmp_path, sound, unsound):
    def weight_with(indices):
        model, values = model_of(LINEAR), onnx.numpy_helper.from_array(np.float32([5, 7]), "w")
        sparse = onnx.helper.make_sparse_tensor(values, onnx.numpy_helper.from_array(np.int64(indices)), [4, 3])
        model.graph.sparse_initializer.append(sparse)
        onnx.save(model, tmp_path / "model.onnx")
        return weight_of(tmp_path / "model.onnx")

    np.testing.assert_array_equal(weight_with(sound), [[0, 5, 0], [0, 0, 0], [0, 0, 0], [0, 0, 7]])
    with pytest.raises(ValueError, match="damaged ONNX file: its tensor 'w'"):
        weight_with(unsound)
