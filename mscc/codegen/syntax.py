"""Emits names, types, numbers and text as C++. Whatever comes from the user passes through here."""

from __future__ import annotations

import math
import re
from collections import ChainMap
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from mscc.ir import DType, Location
from mscc.ir.dtypes import HALVES, float32, float64, int32
from mscc.loops.ir import HALF_NAMES
from mscc.primitives import REGISTRY

_KEYWORDS = """alignas alignof and and_eq asm auto bitand bitor bool break case catch char class compl concept const
    consteval constexpr constinit const_cast continue co_await co_return co_yield decltype default delete do double
    dynamic_cast else enum explicit export extern false float for friend goto if inline int long mutable namespace new
    noexcept not not_eq nullptr operator or or_eq private protected public register reinterpret_cast requires restrict
    return short signed sizeof static static_assert static_cast struct switch template this thread_local throw true try
    typedef typeid typename typeof union unsigned using virtual void volatile while xor xor_eq"""
_LOWERCASE_MACROS = """errno linux unix i386 stdin stdout stderr complex imaginary noreturn sched_priority
    math_errhandling issubnormal alloca offsetof sigmask strdupa strndupa"""
_USED_BY_GENERATED_CODE = """model frame status tile matmul epilogue batch sizes views dims tensors mscc generated
    half copy partition min max round_up round_down lanes_before report load store load_strided store_strided splat ramp
    first_lanes to_float to_half round_to_half to_bool from_bool infinity not_a_number matmul_into matmul_tiles
    map_examples reduce_add reduce_multiply reduce_maximum reduce_minimum reduce_logical_and reduce_logical_or Model
    Frame Range Tile Matmul prefetch BatchAxis View Vec Entry Site Program TensorSpec bfloat to_bfloat
    round_to_bfloat Patch patch prologue fill_a fill_b read_a read_b derive multiply_add exchange gpu gpu_frame ceil_div
    guard arena arena_bytes cpu steps prefix_scan constant_power runs view Run IndexedView load_every load_transposed
    store_interleaved linalg multiply_small NarrowArray narrow_array narrow_a narrow_b Packing packing_of
    store_transposed byte_kernels byte_packing_of fourier scalar Offset check_room raise_error"""
_RESERVED = {*f"{_KEYWORDS} {_LOWERCASE_MACROS} {_USED_BY_GENERATED_CODE}".split(), *REGISTRY}
# This matches types, vector aliases, the runtime's constants, and the families of macros in system headers.
_RESERVED_PATTERN = re.compile(
    r"(u?int\d+|char\d+|wchar|size)_t|[a-z]\d*x\d+|maskx\d+|k[A-Z]\w*|(sa|si|st|sigev)_\w+|[LP]_\w+"
    r"|va_(start|arg|copy|end)|pthread_\w+|hto[bl]e\d+|[bl]e\d+toh|cuda[A-Z]\w*|(is|to)ascii"
)


def identifier(name: str) -> str:
    """Return a name that is safe in C and C++, and as near to `name` as may be."""
    ascii_name = "".join(c if c.isascii() else f"u{ord(c):04x}" for c in name)
    safe = re.sub(r"[\W_]+", "_", ascii_name).strip("_") or "v"
    if (len(safe) > 2 and safe[:2].isupper()) or safe == "I":
        safe = safe.lower()  # It could be any header's macro.
    if safe[0].isdigit():
        safe = f"v{safe}"
    return f"{safe}_" if safe in _RESERVED or _RESERVED_PATTERN.fullmatch(safe) else safe


def outer_name(name: str) -> str:
    """Name a C++ namespace or method. Only the language and the system's headers can get in its way."""
    is_taken = name in (*_KEYWORDS.split(), *_LOWERCASE_MACROS.split(), "std", "main", "assert", "NULL", "EOF")
    return f"{name}_" if is_taken or re.fullmatch(r"(u?int\d+|size)_t", name) else name


class Namer:
    """Gives out identifiers that differ from all others in scope."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._uses: ChainMap[str, int] = ChainMap({}, dict.fromkeys(taken, 1))

    def fresh(self, wanted: str) -> str:
        name = stem = identifier(wanted)
        while name in self._uses:
            self._uses[stem] += 1
            name = f"{stem.rstrip('_')}_{self._uses[stem]}"
        self._uses[name] = 1
        return name

    @contextmanager
    def scope(self) -> Iterator[None]:
        outer, self._uses = self._uses, self._uses.new_child()
        yield
        self._uses = outer


def scalar_type(dtype: DType) -> str:
    named = {**HALF_NAMES, float32: "float", float64: "double"}
    return named.get(dtype, "bool" if dtype.is_bool else f"{dtype.name}_t")


def vector_type(dtype: DType, lanes: int) -> str:
    return f"{'mask' if dtype.is_bool else dtype.short_name}x{lanes}"


def element_format(dtype: DType) -> str:
    return f"{{'{dtype.numpy.kind}', {dtype.itemsize}}}"


def literal(value: Any, dtype: DType) -> str:
    """Emit a constant of exactly this type, as overloads need."""
    type_name = scalar_type(dtype)
    if dtype.is_bool:
        return "true" if value else "false"
    if dtype in HALVES:
        return f"{type_name}{{{int(np.array(value, dtype.numpy).view(np.uint16)):#06x}}}"
    if dtype.is_float:
        if not math.isfinite(value):
            return f"{'-' if value < 0 else ''}{'not_a_number' if math.isnan(value) else 'infinity'}<{type_name}>"
        return f"{np.float32(value)!s}f" if dtype is float32 else repr(float(value))
    value = int(np.array(int(value) % 2**64, np.uint64).astype(dtype.numpy))
    digits = "INT64_MIN" if value == -(2**63) else f"{value}{'u' if value >= 2**63 else ''}"
    return digits if dtype is int32 and value != -(2**31) else f"{type_name}{{{digits}}}"


def braces(items: Iterable[str]) -> str:
    return f"{{{', '.join(items)}}}"


def string(text: str) -> str:
    """Emit a string literal. Octal escapes have a fixed length, and an escaped `?` starts no trigraph."""
    special = {ord("\n"): "\\n", ord('"'): '\\"', ord("\\"): "\\\\", ord("?"): "\\?"}
    data = text.encode(errors="replace")
    return (
        '"' + "".join(special.get(byte) or (chr(byte) if 32 <= byte < 127 else f"\\{byte:03o}") for byte in data) + '"'
    )


def comment(text: str) -> str:
    """Make text safe after `//`, where a backslash or trigraph at the end would swallow the next line."""
    printable = "".join(c if c.isprintable() else " " for c in text)
    return re.sub(r"(\\|\?\?/|\s)+$", "", printable)


def where(location: Location | None, *, quotes_source: bool) -> str:
    """Emit the literal that ends an error message. A library that goes to others must not hold its source."""
    if location is None:
        return string("")
    return string(f"\n{(location if quotes_source else replace(location, text='')).excerpt()}")
