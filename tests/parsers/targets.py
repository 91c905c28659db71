"""What must hold for any input of each parser that mscc has in Python, and the inputs that a fuzzer starts from."""

import io
import json
import tracemalloc
import zlib
from pathlib import Path

import ml_dtypes
import numpy as np
import safetensors

from mscc.aot.entries import parse_entries
from mscc.formats import ckpt, files
from mscc.formats import safetensors as own_safetensors
from mscc.runtime.native import read_manifest
from mscc.tensors.tensor import Tensor

# `weights_reader.cpp` expects these.
WEIGHTS = {
    "w": np.arange(6, dtype=np.float32).reshape(2, 3),
    "é😀\n": np.array([True, False]),
    "step": np.array(7, np.int64),
    "none": np.zeros((0, 2), ml_dtypes.bfloat16),
}
MANIFEST = {"build_id": "b", "name": "net", "entries": [{"outputs": [{"dtype": "float32", "shape": [10, "B"]}]}]}
FORMATS = {"ckpt": ckpt, "safetensors": own_safetensors}


def encoded(format, values, with_checksum=False):
    return b"".join(FORMATS[format].encode(values, with_checksum=with_checksum))


def described(values):
    return {name: x if isinstance(x, str) else (x.dtype, x.shape, x.tobytes()) for name, x in values.items()}


def read_checkpoint(format, data):
    """It is refused by name, or it survives a round trip. Either way, the memory taken follows the file's size."""
    tracemalloc.start()
    try:
        values = files.read(io.BytesIO(data), format)
    except ValueError as error:
        assert str(error).startswith("cannot load"), error
        return None
    finally:
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 200 * len(data) + (1 << 20)
    if values:
        assert described(files.read(io.BytesIO(encoded(format, values, True)), format)) == described(values)
    return values


def check_ckpt(data):
    read_checkpoint("ckpt", data)


def check_safetensors(data):
    """Where the format's own library reads the file too, it finds the same."""
    values = read_checkpoint("safetensors", data)
    try:
        theirs = dict(safetensors.deserialize(data))
    except safetensors.SafetensorError:
        return
    for name, value in (values or {}).items():
        assert list(value.shape) == theirs[name]["shape"]
        assert value.dtype == bool or value.tobytes() == theirs[name]["data"]


def spelled(type):
    if isinstance(type, Tensor):
        sizes = (str(size) if isinstance(size, int) else size.name or "None" for size in type._declared[1])
        return f"{type.dtype.short_name}[{','.join(sizes)}]"
    return f"({','.join(map(spelled, type))})"


def check_entry(data):
    """It is refused with the text quoted, or it reads back the same from its plainest spelling."""
    try:
        ((name, types),) = parse_entries([data.decode(errors="surrogateescape")])
    except ValueError as error:
        assert str(error).startswith("cannot read --entry"), error
        str(error).encode()
        return
    if types is not None:
        ((same_name, same_types),) = parse_entries([name + spelled(types)])
        assert (same_name, spelled(same_types)) == (name, spelled(types))


def check_manifest(data):
    try:
        manifest = read_manifest(data, Path("net"), "b", zlib.crc32(json.dumps(MANIFEST, sort_keys=True).encode()))
    except OSError:
        return
    assert manifest == MANIFEST


# For each: the check, and its seeds.
TARGETS = {
    "entry": (check_entry, [b"net.predict(f32[B,48], (i64[], (bool[3,],)), bfloat16[0])", "größe".encode()]),
    "ckpt": (check_ckpt, [encoded("ckpt", WEIGHTS | {"note": "hé"}, checked) for checked in (False, True)]),
    "safetensors": (check_safetensors, [encoded("safetensors", WEIGHTS, checked) for checked in (False, True)]),
    "manifest": (check_manifest, [json.dumps(MANIFEST, indent=1).encode()]),
}
