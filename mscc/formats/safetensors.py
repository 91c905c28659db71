"""safetensors: the length of a JSON header in 8 bytes, that header, and then the tensors end to end.

Checkpoints, a package's weights file and the generated `save` all take their header from here.
"""

from __future__ import annotations

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from mscc.formats.quantized import layout_text, with_decoded
from mscc.formats.records import Damaged, Record, bytes_of, check_sum
from mscc.ir import TensorType, Weight, dtypes
from mscc.ir.dtypes import Array

_DTYPES = {dtype.short_name.upper(): dtype for dtype in dtypes.ALL}
_INTEGERS = {name for name, dtype in _DTYPES.items() if dtype.is_integer}
_METADATA = "__metadata__"
# The length of a header of less than 4 GiB, and its start.
_START = re.compile(rb".{4}\0{4}[ \t\r\n]*\{", re.DOTALL)
_PACKAGE_METADATA = {"mscc_format_version": "1"}
# The polynomial of CRC-32, and the polynomial 1, with the lowest power in the highest bit.
_POLYNOMIAL, _ONE = 0xEDB88320, 0x80000000


def header_pieces(weights: Sequence[Weight], metadata: Mapping[str, str] = _PACKAGE_METADATA) -> list[str]:
    """Returns the header, cut after each tensor, for weights that lie end to end in this order."""

    def member(name: str, value: Any) -> str:
        return f"{json.dumps(name)}:{json.dumps(value, separators=(',', ':'))}"

    pieces, offset = ["{" + member(_METADATA, metadata).removesuffix("}")], 0
    pieces += ("," + member(weight.name, layout_text(weight.layout)) for weight in weights if weight.layout)
    pieces[-1] += "}"
    for weight in weights:
        dtype, size = weight.type.dtype, weight.type.size
        assert isinstance(size, int)
        end = offset + size * dtype.itemsize
        record = {"dtype": dtype.short_name.upper(), "shape": weight.type.shape, "data_offsets": (offset, end)}
        pieces.append("," + member(weight.name, record))
        offset = end
    # Spaces bring the data to a multiple of 8 bytes.
    return [*pieces, "}" + " " * (-(sum(map(len, pieces)) + 1) % 8)]


def encode_weights(
    weights: Mapping[Weight, Array], metadata: Mapping[str, str] = _PACKAGE_METADATA
) -> Iterator[bytes | memoryview]:
    """Yields the pieces of a file with the weights in this order."""
    header = "".join(header_pieces(list(weights), metadata)).encode()
    yield len(header).to_bytes(8, "little") + header
    yield from map(bytes_of, weights.values())


def encode(values: Mapping[str, Array | str], *, with_checksum: bool) -> Iterator[bytes | memoryview]:
    """Yields the pieces of a checkpoint."""
    weights = {}
    for name, value in values.items():
        if isinstance(value, str) or name == _METADATA:
            raise TypeError(f'safetensors cannot hold `{name}`, a string or a reserved name; use format="ckpt"')
        weights[Weight(name, TensorType.of(value))] = value
    # With the widest elements first, every tensor is aligned.
    weights = dict(sorted(weights.items(), key=lambda item: (-item[1].itemsize, item[0].name)))
    metadata = {"format": "ms"}
    if with_checksum:
        records = [
            Record(weight.name, weight.type.dtype.short_name.upper(), array.shape, bytes_of(array))
            for weight, array in weights.items()
        ]
        metadata = {"crc_num": str(_checksum(records)), **metadata}
    return encode_weights(weights, metadata)


def is_one(contents: bytes) -> bool:
    """Returns whether a file begins as safetensors does."""
    return _START.match(contents) is not None


def is_from_package(contents: memoryview) -> bool:
    """Returns whether a package wrote this file, which must be sound."""
    return _PACKAGE_METADATA.keys() <= set(_split(contents)[0].get(_METADATA) or ())


def names_in(contents: memoryview) -> list[str]:
    """Returns the names of the tensors in a file, which must be sound."""
    return [name for name in _split(contents)[0] if name != _METADATA]


def decode(contents: memoryview, is_wanted: Callable[[str], bool]) -> tuple[dict[str, Array | str], bool]:
    """Returns the wanted tensors, as views unless they are quantized, and whether the file has a checksum."""
    header, data = _split(contents)
    metadata = header.pop(_METADATA, None) or {}
    if not isinstance(metadata, dict):
        raise Damaged("its metadata is not a JSON object")
    records, offset = [], 0
    for (begin, end), name in sorted((_span(name, entry), name) for name, entry in header.items()):
        if begin != offset:
            raise Damaged(f"the data of `{name}` starts at byte {begin}, but the data before it ends at {offset}")
        if end > len(data):
            raise Damaged(f"it is cut short inside `{name}`, which lacks {end - len(data)} bytes")
        records.append(Record(name, header[name]["dtype"], header[name]["shape"], data[begin:end]))
        offset = end
    if offset != len(data):
        raise Damaged(f"{len(data) - offset} bytes follow its last tensor")
    if "crc_num" in metadata:
        check_sum(metadata["crc_num"], str(_checksum(records)))
    if _PACKAGE_METADATA.keys() <= metadata.keys():
        values = with_decoded({record.name: record.array(_DTYPES) for record in records}, metadata, is_wanted)
    else:
        values = {record.name: record.array(_DTYPES) for record in records if is_wanted(record.name)}
    return dict(values), "crc_num" in metadata


def _split(contents: memoryview) -> tuple[dict[str, Any], memoryview]:
    end = 8 + int.from_bytes(contents[:8], "little")
    if len(contents) > 8 and contents[8] not in b"{ \t\r\n":
        raise Damaged("it is not a safetensors file")
    if end > len(contents):
        raise Damaged("it is cut short inside its header")
    try:
        header = json.loads(str(contents[8:end], "utf-8"), object_pairs_hook=without_repeats)
    except (ValueError, RecursionError) as error:
        raise Damaged(f"its header is not valid: {error}") from None
    if not isinstance(header, dict):
        raise Damaged("its header is not a JSON object")
    return header, contents[end:]


def without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Makes a JSON object, and refuses one that has a name twice."""
    members: dict[str, Any] = {}
    for name, value in pairs:
        if name in members:
            raise ValueError(f"`{name}` appears twice")
        name.encode()  # JSON can spell half of a surrogate pair, which is no text.
        members[name] = value
    return members


def _span(name: str, entry: Any) -> tuple[int, int]:
    def are_sizes(items: Any) -> bool:
        return isinstance(items, list) and all(type(item) is int and 0 <= item < 2**63 for item in items)

    match entry:
        case {"dtype": str(), "shape": shape, "data_offsets": [begin, end]}:
            if are_sizes(shape) and are_sizes([begin, end]) and begin <= end:
                return begin, end
    raise Damaged(f"its header does not give `{name}` a valid dtype, shape and place")


def _checksum(records: Sequence[Record]) -> int:
    """Computes MindSpore's checksum over each name and its data; an integer scalar n counts as n zero bytes."""
    crc = 0
    for record in sorted(records, key=lambda record: record.name):
        crc = zlib.crc32(record.name.encode(), crc)
        is_count = not record.shape and record.dtype_name in _INTEGERS and record.array(_DTYPES) >= 0
        crc = _after_zeros(crc, int(record.array(_DTYPES))) if is_count else zlib.crc32(record.data, crc)
    return crc


def _after_zeros(crc: int, count: int) -> int:
    """Returns `zlib.crc32(bytes(count), crc)` for any count: each zero byte multiplies the register by x ** 8."""
    register, factor = crc ^ 0xFFFFFFFF, _ONE >> 8
    while count:
        if count & 1:
            register = _product(register, factor)
        factor, count = _product(factor, factor), count >> 1
    return register ^ 0xFFFFFFFF


def _product(a: int, b: int) -> int:
    product = 0
    for power in range(32):
        if a & (_ONE >> power):
            product ^= b
        b = (b >> 1) ^ (_POLYNOMIAL if b & 1 else 0)
    return product
