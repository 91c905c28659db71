"""MindSpore's `.ckpt`: protocol-buffer records, and perhaps a checksum after them.

file:    1 record, repeated
record:  1 name, 2 tensor, 3 hash table
tensor:  1 size, repeated, 2 dtype name, 3 data

The checksum comes last, so a cut takes it away. To say that one follows, mscc writes the first record's tensor before
its name. Protocol buffers may have their fields in any order, so every reader takes that.
"""

from __future__ import annotations

import itertools
import zlib
from collections.abc import Callable, Iterator, Mapping

from mscc.formats.records import Damaged, Record, bytes_of, check_sum
from mscc.ir import dtypes
from mscc.ir.dtypes import Array
from mscc.ir.limits import MAX_RANK

_DTYPES = {str(dtype): dtype for dtype in dtypes.ALL}
# A protocol buffer cannot pass 2 GiB, so a tensor is cut into records of this many bytes.
SLICE_BYTES = 512 * 2**20
_CHECKSUM_MARK, _CHECKSUM_BYTES = b"crc_num", 10
# A field's key is its number times 8, plus 2 if a length and that many bytes follow.
_RECORD, _NAME, _TENSOR, _HASH_TABLE = 0x0A, 0x0A, 0x12, 0x1A
_SIZE, _PACKED_SIZES, _DTYPE, _DATA = 0x08, 0x0A, 0x12, 0x1A


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)


def _field(key: int, start: bytes, more: int = 0) -> bytes:
    """Returns the beginning of a field that goes on for `more` bytes after `start`."""
    return bytes([key]) + _varint(len(start) + more) + start


def _pieces(name: str, value: Array | str, *, announces_checksum: bool) -> Iterator[bytes | memoryview]:
    if isinstance(value, str):
        shape, dtype, data = (0,), "str", memoryview((value or "\0").encode("utf-32-le"))
    else:
        shape, dtype, data = value.shape, str(dtypes.from_numpy(value.dtype)), bytes_of(value)
    description = b"".join(bytes([_SIZE]) + _varint(size) for size in shape) + _field(_DTYPE, dtype.encode())
    for start in range(0, len(data) or 1, SLICE_BYTES):
        part = data[start : start + SLICE_BYTES]
        tensor = _field(_TENSOR, description + _field(_DATA, b"", len(part)), len(part))
        label = _field(_NAME, name.encode())
        before, after = (b"", label) if announces_checksum and start == 0 else (label, b"")
        yield _field(_RECORD, before + tensor, len(part) + len(after))
        yield part
        yield after


def encode(values: Mapping[str, Array | str], *, with_checksum: bool) -> Iterator[bytes | memoryview]:
    """Yields the pieces of a checkpoint."""
    crc = 0
    for number, (name, value) in enumerate(values.items()):
        # A lone value has no other to be cut off after it.
        for piece in _pieces(name, value, announces_checksum=with_checksum and number == 0 and len(values) > 1):
            crc = zlib.crc32(piece, crc) if with_checksum else 0
            yield piece
    if with_checksum:
        yield _CHECKSUM_MARK + crc.to_bytes(_CHECKSUM_BYTES, "big")


class _Reader:
    """Holds what is left of a message. It raises EOFError where that is too little."""

    def __init__(self, rest: memoryview) -> None:
        self.rest = rest

    def take(self, count: int) -> memoryview:
        if count > len(self.rest):
            raise EOFError
        taken, self.rest = self.rest[:count], self.rest[count:]
        return taken

    def number(self) -> int:
        number = 0
        for shift in range(0, 63, 7):
            (byte,) = self.take(1)
            number |= (byte & 0x7F) << shift
            if byte < 0x80:
                return number
        raise ValueError("a size is negative or too large")

    def field(self) -> memoryview:
        return self.take(self.number())


def _read_tensor(name: str, message: memoryview) -> Record:
    reader, shape, dtype, data = _Reader(message), [], "", message[:0]
    while reader.rest:
        key = reader.number()
        if key == _SIZE:
            shape.append(reader.number())
        elif key == _PACKED_SIZES:
            sizes = _Reader(reader.field())
            while sizes.rest and len(shape) <= MAX_RANK:
                shape.append(sizes.number())
        elif key == _DTYPE:
            dtype = str(reader.field(), "ascii")
        elif key == _DATA:
            data = reader.field()
        else:
            raise ValueError(f"it has an unknown field, {key >> 3}")
        if len(shape) > MAX_RANK:
            raise ValueError("it has too many dimensions")
    return Record(name, dtype, shape, data)


def _read_record(file: _Reader, previous: str | None) -> Record:
    place = "its first record" if previous is None else f"the record after `{previous}`"
    if file.take(1)[0] != _RECORD:
        if previous is None:
            raise Damaged("it is not a .ckpt file, or it is encrypted")
        raise Damaged(f"what follows `{previous}` is neither a record nor a whole checksum")
    is_cut = True
    try:
        length = file.number()
        # As much as is there is read, so that a cut record can still give its name.
        is_cut = length > len(file.rest)
        reader, name, body = _Reader(file.take(min(length, len(file.rest)))), None, None
        while reader.rest:
            key, field = reader.number(), reader.field()
            if key == _NAME:
                name = str(field, "utf-8")
                place = f"`{name}`"
            elif key in (_TENSOR, _HASH_TABLE):
                body = key, field
            else:
                raise ValueError(f"it has an unknown field, {key >> 3}")
        if is_cut or name is None or body is None:
            raise EOFError
        return _read_tensor(name, body[1]) if body[0] == _TENSOR else Record(name, "hash table", [], body[1])
    except (EOFError, ValueError) as error:
        reason = str(error) or "a part of it is missing"
        raise Damaged(f"it is cut short inside {place}" if is_cut else f"{place} is damaged: {reason}") from None


def _value_of(slices: list[Record]) -> Array | str:
    first = slices[0]
    if any((each.dtype_name, each.shape) != (first.dtype_name, first.shape) for each in slices):
        raise Damaged(f"the slices of `{first.name}` disagree about its dtype or its shape")
    data = first.data if len(slices) == 1 else memoryview(b"".join(each.data for each in slices))
    if first.dtype_name == "str":
        try:
            return str(data, "utf-32-le").rstrip("\0")
        except UnicodeDecodeError:
            raise Damaged(f"`{first.name}` is not valid text") from None
    # Older releases wrote a scalar with the one size 0.
    return Record(first.name, first.dtype_name, [] if first.shape == [0] and data else first.shape, data).array(_DTYPES)


def _announces_checksum(contents: memoryview) -> bool:
    """Returns whether a file whose first record is sound announces a checksum."""
    return _Reader(contents[1:]).field()[0] == _TENSOR


def decode(contents: memoryview, is_wanted: Callable[[str], bool]) -> tuple[dict[str, Array | str], bool]:
    """Returns views of the wanted tensors, and whether the file has a checksum."""
    file = _Reader(contents)
    records: list[Record] = []
    while file.rest:
        if len(file.rest) == len(_CHECKSUM_MARK) + _CHECKSUM_BYTES and bytes(file.rest).startswith(_CHECKSUM_MARK):
            check_sum(int.from_bytes(file.rest[-_CHECKSUM_BYTES:], "big"), zlib.crc32(contents[: -len(file.rest)]))
            break
        records.append(_read_record(file, records[-1].name if records else None))
    if records and not file.rest and _announces_checksum(contents):
        raise Damaged(f"it is cut short after `{records[-1].name}`: it was saved with a checksum, which is missing")
    values: dict[str, Array | str] = {}
    for name, slices in itertools.groupby(records, lambda record: record.name):
        if name in values:
            raise Damaged(f"`{name}` appears twice")
        if is_wanted(name):
            values[name] = _value_of(list(slices))
    return values, bool(file.rest)
