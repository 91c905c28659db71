"""The fuzzers' checks hold for their seeds, for each one-byte change to those, and for what has gone wrong before."""

import ctypes
import json
from pathlib import Path

import pytest
from support.command_line import CXX, compile_to, load, output_of, run, write_program
from targets import MANIFEST, TARGETS, WEIGHTS, check_entry, encoded

from mscc.aot.entries import parse_entries
from mscc.codegen import data_directory

BAD_FILE = 5


@pytest.mark.parametrize("name", TARGETS)
def test_seeds_and_their_neighbours(name):
    check, seeds = TARGETS[name]
    seed = seeds[0]
    check(seed)
    for position in range(len(seed)):
        check(seed[:position] + bytes([seed[position] ^ (1 << position % 8)]) + seed[position + 1 :])


@pytest.mark.parametrize("text", [b"f(\xc3)", b"f(f32[\x1b[2J])"])
def test_what_cannot_be_printed_is_escaped_in_the_message(text):
    check_entry(text)
    with pytest.raises(ValueError) as caught:
        parse_entries([text.decode(errors="surrogateescape")])
    assert str(caught.value).isprintable()


def test_an_entrys_name_is_read_as_python_reads_it():
    assert [name for name, _ in parse_entries(["gro\u0308ße(f32[])", "\ufb01t"])] == ["größe", "fit"]


@pytest.mark.parametrize(
    "text", [b"", b"[]", b"[" * 100_000, b"\xff", json.dumps(MANIFEST).replace("10", "1").encode()]
)
def test_a_damaged_manifest(text):
    TARGETS["manifest"][0](text)


@pytest.mark.slow
def test_a_manifest_may_be_laid_out_anew_but_cannot_shrink_an_output(tmp_path):
    program = write_program(tmp_path / "model.py", "def count():\n    return ops.arange(1000)")
    folder = compile_to(tmp_path / "net", program, "count()")
    path = folder / "manifest.json"
    text = json.dumps(json.loads(path.read_bytes()), indent="\t", sort_keys=True).replace("\n", "\r\n")
    path.write_bytes(text.replace("\t1000", "\t1").encode())
    with pytest.raises(OSError, match=r"manifest\.json is damaged or has been edited"):
        load(folder).count()
    path.write_bytes(text.encode("utf-8-sig"))
    assert load(folder).count().tolist() == list(range(1000))


@pytest.fixture(scope="module")
def read_in_c(tmp_path_factory):
    library, source = tmp_path_factory.mktemp("reader") / "reader.so", Path(__file__).with_name("weights_reader.cpp")
    output_of(run(*CXX, "-std=c++17", "-shared", "-fPIC", f"-I{data_directory('runtime_cpp')}", source, "-o", library))
    read_weights = ctypes.CDLL(str(library)).read_weights

    def read(old=b"", new=b""):
        whole = encoded("safetensors", WEIGHTS)
        end = 8 + int.from_bytes(whole[:8], "little")
        assert old in whole[8:end]
        header, out = whole[8:end].rstrip().replace(old, new, 1), ctypes.create_string_buffer(34)
        data = len(header).to_bytes(8, "little") + header + whole[end:]
        return read_weights(data, ctypes.c_size_t(len(data)), out) or out.raw

    return read


@pytest.mark.parametrize(
    ("old", "new"), [(b"", b""), (b'"w"', b'"\\u0077" '), (b"\\u00e9\\ud83d\\ude00", "é😀".encode())]
)
def test_the_c_reader_takes_any_spelling_of_a_name(read_in_c, old, new):
    assert read_in_c(old, new) == b"".join(array.tobytes() for array in WEIGHTS.values())


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (b'"w"', b'"w\\u0000ide"'),
        (b"[8,32]", b"[8,9,32]"),
        (b'"w":', b'"w":{"dtype":"F32","shape":[2,3],"data_offsets":[0,24]},"w":'),
        (b"]}}", b"]}}\0 and more"),
        (b"[8,32]", b"[8,99999999999999999999]"),
    ],
    ids=["zero in a name", "three offsets", "a name twice", "zero in the header", "huge offset"],
)
def test_the_c_reader_refuses_a_header_that_could_mean_two_things(read_in_c, old, new):
    assert read_in_c(old, new) == BAD_FILE
