"""Reads an ONNX file and the tensors that it holds or points to."""

from __future__ import annotations

from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from mscc.ir import DType, dtypes
from mscc.ir.dtypes import Array
from mscc.names import pytorch_advice

_DTYPES: dict[int, DType] = {onnx.helper.np_dtype_to_tensor_dtype(dtype.numpy): dtype for dtype in dtypes.ALL}
# What a file holds, if it starts like this.
_OTHER_FILES = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    b"PK\x03\x04": f"a zip archive. If PyTorch saved it: {pytorch_advice()}",
    b"\x80\x02\x8a\x0a": f"a PyTorch checkpoint; {pytorch_advice()}",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"<!doctype html": "a web page; download the raw file",
    b"<html": "a web page; download the raw file",
}


def read_model(path: Path) -> onnx.ModelProto:
    if not path.is_file():
        raise FileNotFoundError(f"{path} is a folder, not an ONNX file" if path.is_dir() else f"{path} does not exist")
    data = path.read_bytes()
    for start, kind in _OTHER_FILES.items():
        if data[:64].lstrip().lower().startswith(start.lower()):
            raise ValueError(f"{path} is not an ONNX file, but {kind}")
    if data[4:8] == b"ORTM":
        raise ValueError(f"{path} is not an ONNX file, but in ONNX Runtime's own format; use the file it was made from")
    try:
        model = onnx.load_model_from_string(data)
    except DecodeError:
        raise ValueError(f"{path} is not an ONNX file, or is damaged or cut short") from None
    if not (model.HasField("graph") and model.opset_import):
        missing = "graph" if not model.HasField("graph") else "opset"
        raise ValueError(f"{path} is not an ONNX file, or is cut short: it has no {missing}")
    return model


def damaged(path: Path, problem: str) -> ValueError:
    return ValueError(f"{path} is a damaged ONNX file: {problem}")


def dtype_of(element_type: int) -> DType | None:
    return _DTYPES.get(element_type)


def type_name(element_type: int) -> str:
    is_known = element_type in TensorProto.DataType.values()
    return str(TensorProto.DataType.Name(element_type)).lower() if is_known else f"type {element_type}"


def narrow_type(element_type: int) -> tuple[DType, int] | None:
    """For a type that only quantization uses, returns a dtype that holds its values exactly, and an integer's bits."""
    name = type_name(element_type)
    if name in ("int4", "uint4", "int2", "uint2"):
        return dtypes.uint8 if name.startswith("u") else dtypes.int8, int(name[-1])
    return (dtypes.float32, 0) if name.startswith(("float4", "float6", "float8")) else None


def read_tensor(tensor: TensorProto, name: str, path: Path) -> Array:
    """Returns the contents of a tensor of the model at `path`."""
    if tensor.data_location == TensorProto.EXTERNAL:
        raw_data = _external_bytes(tensor, name, path)
        tensor = TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw_data)
    try:
        if min(tensor.dims, default=0) < 0:
            raise ValueError("a size is negative")
        array: Array = numpy_helper.to_array(tensor)
    except (ValueError, TypeError, KeyError) as error:
        raise damaged(path, f"its tensor {name!r} cannot be read: {error}") from None
    narrow = narrow_type(tensor.data_type)
    return array.astype(narrow[0].numpy) if narrow else array


def read_sparse(sparse: onnx.SparseTensorProto, name: str, path: Path) -> Array:
    values, indices = (read_tensor(each, name, path) for each in (sparse.values, sparse.indices))
    try:
        dense = np.zeros(tuple(sparse.dims), values.dtype)
        coordinates = np.unravel_index(indices, dense.shape) if indices.ndim == 1 else tuple(indices.T)
        dense.flat[np.ravel_multi_index(coordinates, dense.shape)] = values.reshape(len(indices))
    except (ValueError, TypeError, MemoryError) as error:
        raise damaged(path, f"its tensor {name!r} cannot be read: {error}") from None
    return dense


def _external_bytes(tensor: TensorProto, name: str, path: Path) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location, where = entries.get("location", ""), f"{path} keeps its tensor {name!r} in"
    if not location or "\0" in location or not all(entries.get(key, "0").isdecimal() for key in ("offset", "length")):
        raise damaged(path, f"it does not say where its tensor {name!r} is")
    file = (path.parent / location).resolve()
    # A download cache links both the model and its data into one folder elsewhere.
    is_link = (path.parent / location).is_symlink() and len(Path(location).parts) == 1
    is_beside = is_link and file.parent == path.resolve().parent
    if Path(location).is_absolute() or not (file.is_relative_to(path.parent.resolve()) or is_beside):
        raise ValueError(
            f"{where} {location!r}, which leads outside the model's folder; "
            "mscc reads an ONNX file's external data only from within that folder"
        )
    if not file.is_file():
        raise FileNotFoundError(f"{where} {location!r}, which is missing; copy that file along with the ONNX file")
    offset, size = int(entries.get("offset", 0)), file.stat().st_size
    length = int(entries.get("length", max(size - offset, 0)))
    if offset + length > size:
        raise ValueError(f"{where} {location!r}, which is cut short: it has {size} bytes, and needs {offset + length}")
    with open(file, "rb") as stream:
        stream.seek(offset)
        return stream.read(length)
