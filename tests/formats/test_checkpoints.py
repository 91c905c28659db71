"""Checkpoints: the bytes that are written, what damage does, and how values reach a network."""

import io
import json
import os
import zlib

import numpy as np
import pytest
import safetensors.numpy
from support.command_line import error_of, mscc, output_of, write_program

import mscc as ms
from mscc import nn
from mscc.formats import ckpt
from mscc.ir import dtypes

FORMATS = pytest.mark.parametrize("format", ["ckpt", "safetensors"])
# `w`, the int8 matrix [[1], [2]], spelt out by hand.
RECORD = b"\x0a\x13" + b"\x0a\x01w" + b"\x12\x0e" + b"\x08\x02\x08\x01" + b"\x12\x04Int8" + b"\x1a\x02\x01\x02"


class Net(nn.Cell):
    def __init__(self):
        super().__init__()
        self.first, self.second = nn.Dense(2, 3), nn.Dense(3, 1)


def arrays(values):
    values = values.parameters_dict() if isinstance(values, nn.Cell) else values
    return {name: value if isinstance(value, str) else value.asnumpy().copy() for name, value in values.items()}


def renamed(net, prefix):
    return {prefix + name: value for name, value in net.parameters_dict().items()}


def tensor_record(tensor):
    return b"\x0a" + bytes([len(tensor) + 5]) + b"\x0a\x01w\x12" + bytes([len(tensor)]) + tensor


def with_header(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return len(text).to_bytes(8, "little") + text + data


def entry(shape, begin, end, dtype="U8"):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


@FORMATS
def test_every_dtype_and_shape_comes_back(format, tmp_path, monkeypatch):
    monkeypatch.setattr(ckpt, "SLICE_BYTES", 100)
    saved = {
        f"{dtype}.é{shape}": ms.Tensor(np.arange(1, 1 + int(np.prod(shape))).reshape(shape) % 7, dtype)
        for dtype in dtypes.ALL
        for shape in [(), (1,), (0,), (0, 3), (130, 2)]
    }
    ms.save_checkpoint(saved, tmp_path / "all", format=format, crc_check=True)
    loaded = ms.load_checkpoint(tmp_path / f"all.{format}")
    assert {name: (each.name, each.dtype, each.shape, each.tolist()) for name, each in loaded.items()} == {
        name: (name, each.dtype, each.shape, each.tolist()) for name, each in saved.items()
    }


def test_a_ckpt_has_the_documented_bytes(tmp_path):
    ms.save_checkpoint([{"name": "w", "data": ms.Tensor([[1], [2]], ms.int8)}], tmp_path / "w", crc_check=True)
    assert (tmp_path / "w.ckpt").read_bytes() == RECORD + b"crc_num" + zlib.crc32(RECORD).to_bytes(10, "big")


def test_a_ckpt_announces_its_checksum_by_the_order_of_its_first_fields(tmp_path):
    value = ms.Tensor([[1], [2]], ms.int8)
    ms.save_checkpoint({"v": value, "w": value}, tmp_path / "two", crc_check=True)
    records = RECORD[:2] + RECORD[5:] + b"\x0a\x01v" + RECORD
    assert (tmp_path / "two.ckpt").read_bytes() == records + b"crc_num" + zlib.crc32(records).to_bytes(10, "big")
    with pytest.raises(ValueError, match="cut short after `v`"):
        ms.load_checkpoint(io.BytesIO(records[: len(RECORD)]))


def test_other_encodings_of_a_ckpt_are_read():
    def load(tensor):
        return ms.load_checkpoint(io.BytesIO(tensor_record(tensor)))["w"].tolist()

    assert load(b"\x0a\x02\x02\x01\x12\x04Int8\x1a\x02\x01\x02") == [[1], [2]]  # Packed sizes.
    assert load(b"\x08\x00\x12\x04Int8\x1a\x01\x07") == 7  # A scalar with the one size 0.


def test_data_that_ends_like_a_checksum_is_not_one(tmp_path):
    data = np.frombuffer(b"crc_num" + bytes(10), np.uint8)
    ms.save_checkpoint({"w": ms.Tensor(data)}, tmp_path / "w")
    np.testing.assert_array_equal(ms.load_checkpoint(tmp_path / "w.ckpt")["w"], data)


def test_safetensors_agree_with_the_reference_library(tmp_path):
    values = {"b": np.arange(3, dtype=np.int8), "a": np.ones((2, 2)), "epoch": np.array(70_001)}
    ms.save_checkpoint(values, tmp_path / "ours.safetensors", crc_check=True)
    np.testing.assert_equal(safetensors.numpy.load_file(tmp_path / "ours.safetensors"), values)
    with safetensors.safe_open(tmp_path / "ours.safetensors", "np") as file:
        summed = b"a" + values["a"].tobytes() + b"b" + values["b"].tobytes() + b"epoch" + bytes(70_001)
        assert file.metadata() == {"format": "ms", "crc_num": str(zlib.crc32(summed))}
    theirs = io.BytesIO(safetensors.numpy.save(values))
    np.testing.assert_equal(arrays(ms.load_checkpoint(theirs, format="safetensors")), values)


@pytest.mark.parametrize("padding", [b"", b"\t\n \r"])
def test_safetensors_are_known_by_their_contents(padding, tmp_path):
    contents = with_header(padding + json.dumps({"w": entry([2], 0, 2)}).encode(), b"\1\2")
    (tmp_path / "blob").write_bytes(contents)
    for source in (tmp_path / "blob", io.BytesIO(contents)):
        assert ms.load_checkpoint(source)["w"].tolist() == [1, 2]


def test_shards_load_through_their_index_or_their_folder(tmp_path):
    values, index = {"b": np.float32([1, 2]), "a": np.int8([3])}, tmp_path / "model.safetensors.index.json"
    for name, value in values.items():
        safetensors.numpy.save_file({name: value}, tmp_path / f"{name}.safetensors")
    with pytest.raises(ValueError, match=r"name one, such as .*a\.safetensors"):
        ms.load_checkpoint(tmp_path)
    index.write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in values}}))
    for source in (index, tmp_path):
        np.testing.assert_equal(arrays(ms.load_checkpoint(source)), values)
    safetensors.numpy.save_file(values, tmp_path / "both")
    (tmp_path / "pointer").write_text("version https://git-lfs.github.com/spec/v1\n")
    (tmp_path / "cut").write_bytes((tmp_path / "a.safetensors").read_bytes()[:-1])
    (tmp_path / "dangling").symlink_to("gone")
    for places, problem in [
        ({"a": "b.safetensors"}, "b.safetensors lacks `a`"),
        ({"a": "c.safetensors"}, "'c.safetensors' is missing"),
        ({"a": str(tmp_path / "a.safetensors")}, "outside its folder"),
        ({"a": "../a.safetensors"}, "outside its folder"),
        ({"a": "both", "b": "b.safetensors"}, "`b` is in two of its shards, both and b.safetensors"),
        ({"a": "pointer"}, "shard pointer: it is only a Git LFS pointer"),
        ({"a": "cut"}, "shard cut: it is cut short inside `a`"),
        ({"a": "dangling"}, "shard dangling: it is a link to gone, which does not exist"),
        (["a"], "not an index"),
    ]:
        index.write_text(json.dumps({"weight_map": places}))
        with pytest.raises(ValueError, match=problem):
            ms.load_checkpoint(index)


def test_the_hubs_cache_loads_through_its_links_or_its_blobs(tmp_path):
    values, blobs, snapshot = {"a": np.int8([3]), "b": np.float32([1, 2])}, tmp_path / "blobs", tmp_path / "snapshots/1"
    blobs.mkdir()
    snapshot.mkdir(parents=True)
    for name, value in values.items():
        safetensors.numpy.save_file({name: value}, blobs / name)
        (snapshot / f"{name}.safetensors").symlink_to(f"../../blobs/{name}")
    (blobs / "c").write_text(json.dumps({"weight_map": {name: f"{name}.safetensors" for name in values}}, indent=2))
    (index := snapshot / "model.safetensors.index.json").symlink_to("../../blobs/c")
    (tmp_path / "latest").symlink_to(index)

    for source in (snapshot, index, blobs / "c", tmp_path / "latest"):
        np.testing.assert_equal(arrays(ms.load_checkpoint(source)), values)
    np.testing.assert_equal(arrays(ms.load_checkpoint(blobs / "b")), {"b": values["b"]})

    (other := tmp_path / "snapshots/2").mkdir()
    (other / index.name).symlink_to("../../blobs/c")
    (other / "a.safetensors").symlink_to("../../blobs/b")
    with pytest.raises(ValueError, match="several snapshots"):
        ms.load_checkpoint(blobs / "c")


@FORMATS
@pytest.mark.parametrize("number", [0.1, 1e-50, 1e300, 1_700_000_001.25, -np.inf])
def test_an_appended_float_comes_back_exactly(format, number, tmp_path):
    ms.save_checkpoint({}, tmp_path / "a", append_dict={"best": number}, format=format)
    assert float(ms.load_checkpoint(tmp_path / f"a.{format}")["best"]) == number


def test_persistent_buffers_are_saved_and_loaded_with_or_without_a_wrapper(tmp_path):
    def with_buffers(value):
        net = Net()
        net.first.register_buffer("seen", ms.Tensor([value]))
        net.register_buffer("scratch", ms.Tensor([value]), persistent=False)
        return net

    def wrapped(net):
        return nn.WithLossCell(net, nn.MSELoss())

    for at_saving, at_loading in [(wrapped, lambda net: net), (lambda net: net, wrapped)]:
        ms.save_checkpoint(at_saving(with_buffers(7)), tmp_path / "net.ckpt")
        net, values = with_buffers(0), ms.load_checkpoint(tmp_path / "net.ckpt")
        assert ms.load_param_into_net(at_loading(net), values, strict_load=True) == ([], [])
        assert (net.first.seen.item(), net.scratch.item()) == (7, 0)
    assert ms.load_param_into_net(net, Net().parameters_dict()) == ([], [])


def test_a_nets_own_parameters_can_change_places():
    net = nn.SequentialCell(nn.Dense(1, 1, 1.0, has_bias=False), nn.Dense(1, 1, 2.0, has_bias=False))
    ms.load_param_into_net(net, {"0.weight": net[1].weight, "1.weight": net[0].weight})
    assert (net[0].weight.item(), net[1].weight.item()) == (2, 1)


def test_bfloat16_is_stored_as_its_bits_and_widens_on_loading(tmp_path):
    net = nn.Dense(1, 1, has_bias=False)
    ms.save_checkpoint({"weight": ms.Tensor([[1.5]], ms.bfloat16)}, tmp_path / "half.ckpt")
    assert (tmp_path / "half.ckpt").read_bytes().endswith(b"BFloat16\x1a\x02\xc0\x3f")
    ms.load_checkpoint(tmp_path / "half.ckpt", net)
    assert (net.weight.dtype, net.weight.item()) == (ms.float32, 1.5)
    narrow = nn.Dense(1, 1, has_bias=False, dtype=ms.bfloat16)
    ms.load_param_into_net(narrow, net.parameters_dict())
    assert (narrow.weight.dtype, narrow.weight.item()) == (ms.bfloat16, 1.5)


def test_a_huge_or_negative_counter_can_have_a_checksum(tmp_path):
    ms.save_checkpoint({"up": 2**62, "down": -2}, tmp_path / "a.safetensors", crc_check=True)
    assert arrays(ms.load_checkpoint(tmp_path / "a.safetensors")) == {"up": 2**62, "down": -2}


def test_names_are_chosen_and_extras_appended(tmp_path):
    path, extras = tmp_path / "net.ckpt", {"epoch": 3, "rate": 0.5, "done": True, "note": "héllo", "blank": ""}
    ms.save_checkpoint(Net(), path, append_dict=extras, choice_func=lambda name: name != "second.bias")
    loaded = ms.load_checkpoint_async(path).result()
    assert list(loaded) == ["first.weight", "first.bias", "second.weight", *extras]
    assert arrays({name: loaded[name] for name in extras}) == extras
    assert [loaded[name].dtype for name in ("epoch", "rate", "done")] == [ms.int64, ms.float32, ms.bool_]
    assert list(ms.load_checkpoint(path, specify_prefix=["first"], filter_prefix="first.w")) == ["first.bias"]
    assert list(ms.load_checkpoint(path, choice_func=lambda name: "bias" in name)) == ["first.bias"]
    with pytest.raises(ValueError, match=r"nothing was loaded from .*net\.ckpt"):
        ms.load_checkpoint(path, specify_prefix="third")
    with pytest.raises(ValueError, match="no checksum, so it is cut short or was saved without one"):
        ms.load_checkpoint(path, crc_check=True)


@FORMATS
def test_no_cut_and_no_flipped_bit_loads_a_wrong_number(format, tmp_path):
    path, saved = tmp_path / f"net.{format}", {"one": np.float32([1, 2]), "two": np.int16([[3], [4]])}
    ms.save_checkpoint(saved, path, crc_check=True)
    whole = path.read_bytes()
    cuts = [whole[:length] for length in range(len(whole))]
    flips = [whole[:at] + bytes([whole[at] ^ 1 << bit]) + whole[at + 1 :] for at in range(len(whole)) for bit in (0, 7)]
    survivors = []
    for contents in cuts + flips:
        try:
            survivors.append(arrays(ms.load_checkpoint(io.BytesIO(contents), format=format)))
        except ValueError as error:
            assert "cannot load" in str(error)
    # The metadata of safetensors is outside its checksum.
    assert not survivors if format == "ckpt" else len(survivors) < len('crc_num format ms "  "')
    for loaded in survivors:
        np.testing.assert_equal(loaded, saved)


@FORMATS
def test_a_cut_file_names_itself_and_the_parameter(format, tmp_path):
    path = tmp_path / f"net.{format}"
    ms.save_checkpoint(Net(), path)
    path.write_bytes(path.read_bytes()[:-3])
    with pytest.raises(ValueError, match=rf"net\.{format}: it is cut short inside `second\."):
        ms.load_checkpoint(path)


DAMAGED = [
    ("ckpt", b"PK\x03\x04 and a pickle", "zip archive"),
    ("ckpt", b"\x80\x04 a pickle", "not a .ckpt"),
    ("ckpt", b"\x0a" + b"\xff" * 8 + b"\x7f", "cut short inside its first record"),
    ("ckpt", tensor_record(b"\x08" + b"\x80" * 7 + b"\x01\x12\x04Int8\x1a\x01x"), "`w`.* bytes but has 1"),
    ("ckpt", tensor_record(b"\x12\x04Int4\x1a\x01x"), "`w` has the dtype 'Int4'"),
    ("ckpt", tensor_record(b"\x08\x01" * 40), "too many dimensions"),
    ("ckpt", b"\x0a\x05\x0a\x01w\x1a\x00", "hash table"),
    ("ckpt", RECORD + RECORD.replace(b"w", b"v") + RECORD, "`w` appears twice"),
    ("ckpt", RECORD + RECORD.replace(b"Int8", b"Bool"), "slices of `w` disagree"),
    ("ckpt", b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
    ("safetensors", with_header(b" [1]"), "not a JSON object"),
    ("safetensors", with_header({"w": entry([1], 0, 1, "F8_E4M3")}, b"x"), "'F8_E4M3'.*choice_func"),
    ("safetensors", b"\xff" * 8 + b"{}", "cut short inside its header"),
    ("safetensors", with_header(b'{"a":' + b"[" * 100_000), "header is not valid"),
    ("safetensors", with_header(b'{"a":1,"a":2}'), "`a` appears twice"),
    ("safetensors", with_header({"w": entry([2**40], 0, 2**40)}), "cut short inside `w`"),
    ("safetensors", with_header({"w": entry([2**40], 0, 1)}, b"x"), "`w`.* bytes but has 1"),
    ("safetensors", with_header({"w": entry([0, 2**62, 2**62], 0, 0)}), "`w`.* no tensor can have"),
    ("safetensors", with_header({"w": entry([-1], 0, 1)}, b"x"), "does not give `w` a valid"),
    ("safetensors", with_header({"v": entry([1], 0, 1), "w": entry([1], 0, 1)}, b"x"), "`w` starts at byte 0"),
    ("safetensors", with_header({"w": entry([1], 0, 1)}, b"xy"), "1 bytes follow"),
]


@pytest.mark.parametrize(("format", "contents", "message"), DAMAGED, ids=[case[2] for case in DAMAGED])
def test_a_file_that_lies_is_refused(format, contents, message):
    with pytest.raises(ValueError, match=message):
        ms.load_checkpoint(io.BytesIO(contents), format=format)


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "net.ckpt").write_bytes(RECORD)
    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match=r"No space.*net\.ckpt"):
        ms.save_checkpoint(Net(), tmp_path / "net.ckpt")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [RECORD]


@pytest.mark.parametrize(
    ("options", "kind", "message"),
    [
        ({"enc_key": b"0" * 16}, NotImplementedError, "encrypted"),
        ({"format": "onnx"}, ValueError, "format cannot be"),
        ({"append_dict": {"first.bias": 1}}, ValueError, "two of the values"),
        ({"append_dict": {"extra": object()}}, TypeError, "`extra` is a object"),
        ({"append_dict": {"note": "text"}, "format": "safetensors"}, TypeError, "cannot hold `note`"),
    ],
)
def test_what_cannot_be_saved_is_refused(options, kind, message, tmp_path):
    with pytest.raises(kind, match=message):
        ms.save_checkpoint(Net(), tmp_path / "net", **options)
    assert not any(tmp_path.iterdir())


def test_a_prefix_is_seen_through_but_never_guessed():
    source, net = Net(), Net()
    values = {**renamed(Net(), "moment1.network."), **renamed(source, "network.")}
    assert ms.load_param_into_net(net, values) == ([], list(values)[:4])
    np.testing.assert_equal(arrays(net), arrays(source))
    with pytest.warns(UserWarning, match="unfilled `first.weight`"):
        assert ms.load_param_into_net(net, values, strict_load=True) == (list(arrays(net)), list(values))
    with pytest.raises(RuntimeError, match=r"after both `teacher\.` and `student\.`"):
        ms.load_param_into_net(net, {**renamed(source, "teacher."), **renamed(source, "student.")})


@pytest.mark.parametrize(
    ("bias", "strict", "message"),
    [
        (np.float32([1, 2]), False, r"\[2\], but the Parameter `second.bias` is .*\[1\]"),
        (np.int32([1]), False, "is int32"),
        (np.float16([1]), True, "is float16"),
        (np.float64([1e300]), False, "cannot hold its values"),
    ],
)
def test_a_misfit_names_the_file_and_changes_nothing(bias, strict, message, tmp_path):
    net = Net()
    before = arrays(net)
    ms.save_checkpoint({**arrays(Net()), "second.bias": bias}, tmp_path / "other.ckpt")
    with pytest.raises(RuntimeError, match=rf"`second.bias` in .*other\.ckpt.*{message}"):
        ms.load_checkpoint(tmp_path / "other.ckpt", net, strict_load=strict)
    np.testing.assert_equal(arrays(net), before)


def test_compile_takes_every_weight_from_the_file_or_refuses_it(tmp_path):
    program = write_program(
        tmp_path / "model.py",
        """
        import functools

        class Net(nn.Dense):
            @functools.cached_property
            def gain(self):
                return self.bias.sum()

        net = Net(2, 1)
        optimizer = nn.Adam(net.trainable_params())

        def step(x):
            optimizer(ms.grad(net, None, optimizer.parameters)(x))
            return net(x) * net.gain
        """,
    )

    def compile_with(values):
        ms.save_checkpoint(values, tmp_path / "trained.ckpt")
        options = ["--entry=step(f32[1,2])", "--weights=trained.ckpt", "--emit-only", "--cpu=generic"]
        return mscc("compile", program, "-o", "out", *options, cwd=tmp_path)

    weight, bias = np.float16([[1, 2]]), np.float32([1234.5])
    assert "trained.ckpt has no value for `bias`; it has `offset` instead" in error_of(
        compile_with({"weight": weight, "offset": bias})
    )
    assert "has no value for" in error_of(compile_with({"weight": weight, "bias": bias, "moment1.bias": bias}))
    assert not (tmp_path / "out").exists()
    assert "the optimizer starts afresh" in output_of(compile_with({"weight": weight, "bias": bias}))
    written = safetensors.numpy.load_file(tmp_path / "out" / "weights.safetensors")
    assert written["weight"].tolist() == [[1, 2]] and written["bias"].tolist() == [1234.5]
    assert [array.item() for name, array in written.items() if "gain" in name] == [1234.5]
