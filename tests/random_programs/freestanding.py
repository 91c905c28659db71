"""Builds many entries into one freestanding library for the host, and calls them through its C API."""

import ctypes
import json
from contextlib import nullcontext

import numpy as np

from mscc.aot.quantized import Quantizing, quantize_weights
from mscc.codegen.freestanding import freestanding_files
from mscc.codegen.freestanding.memory import place_memory
from mscc.data_files import data_directory
from mscc.passes.iteration_limit import limit_trips
from mscc.staging.export import export
from mscc.toolchain.compiler import Recipe, find_compiler
from mscc.toolchain.freestanding import FREESTANDING_FLAGS
from mscc.toolchain.pipeline import lower_freestanding

_GUARD_BYTES, _FILL = 256, 0x7F


class Unbounded(Exception):
    """The compiler has found no bound for an entry's memory."""


class CallFailed(AssertionError):
    """An entry has returned an error code."""


def exported_alone(request, max_trips):
    """Stages it with weights of its own, as `mscc compile` would. A refusal here spares the rest of its batch."""
    exported = quantize_weights(export([request]), Quantizing(), nullcontext)
    exported.entries = [limit_trips(entry, max_trips) for entry in exported.entries]
    for weight in exported.tensors:
        weight.name = f"{request.name}.{weight.name}"
    module = lower_freestanding(exported.entries, exported.weights)
    try:
        place_memory(module)
    except ValueError as refusal:
        raise Unbounded(str(refusal)) from None
    return exported


def build(exports, folder, flags):
    entries = [entry for each in exports for entry in each.entries]
    signatures = [signature for each in exports for signature in each.signatures]
    values = {weight: x for each in exports for weight, x in each.weights.items()}
    module = lower_freestanding(entries, values)
    for name, text in freestanding_files("batch", "batch.py", module, signatures, (), values, None)[0].items():
        (folder / name).write_text(text)
    own = ("-std=c++17", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror", *FREESTANDING_FLAGS, *flags)
    Recipe(find_compiler().command, "", own).build(
        folder / "batch.cpp", data_directory("runtime_cpp"), folder / "batch.so"
    )


class _Guarded:
    """Holds bytes that are not clear, between guards."""

    def __init__(self, size, offset=0):
        self._all = np.full(offset + size + 2 * _GUARD_BYTES, _FILL, np.uint8)
        self._start = offset + _GUARD_BYTES
        self.bytes = self._all[self._start : -_GUARD_BYTES]
        self.address = ctypes.c_void_p(self._all.ctypes.data + self._start)

    def check(self, what):
        if (self._all[: self._start] != _FILL).any() or (self._all[-_GUARD_BYTES:] != _FILL).any():
            raise RuntimeError(f"the call wrote outside {what}")


def _address(array):
    return ctypes.c_void_p(array.ctypes.data)


class Model:
    """Runs what `build` left in a folder."""

    def __init__(self, folder):
        manifest = json.loads((folder / "manifest.json").read_text())
        self._entries, self._state = ({each["name"]: each for each in manifest[key]} for key in ("entries", "state"))
        self._library = ctypes.CDLL(str(folder / "batch.so"))
        self._library.batch_error_text.restype = ctypes.c_char_p
        self._memory, self._model = _Guarded(manifest["model_bytes"], offset=1), ctypes.c_void_p()
        size = ctypes.c_size_t(manifest["model_bytes"])
        assert not self._library.batch_init(self._memory.address, size, ctypes.byref(self._model))

    def _invoke(self, function, *arguments):
        status = self._library[f"batch_{function}"](self._model, *arguments)
        self._memory.check("the model's block")
        if status:
            raise CallFailed(f"status {status}: {self._library.batch_error_text(self._model).decode()}")

    def state(self, entry, name, initial):
        """Returns a weight's value, which is `initial` if the entry does not write it."""
        if (name := f"{entry}.{name}") not in self._state:
            return initial
        found = np.empty_like(initial)
        self._invoke("get_state", name.encode(), _address(found), ctypes.c_int64(found.nbytes))
        return found

    def call(self, entry, inputs, shapes):
        """The C API tells only how many elements an output has, so `shapes` are those to expect."""
        declared, sizes = self._entries[entry], {}
        for spec, x in zip(declared["inputs"], inputs, strict=True):
            sizes.update(zip(spec["shape"], x.shape, strict=True))
        dims = [ctypes.c_int64(sizes[name]) for name in declared["dims"]]
        counts = np.zeros(len(inputs) + len(shapes) + 1, np.int64)
        self._invoke(f"{entry}_counts", *dims, _address(counts))
        arguments, outputs = [*dims, *map(_address, inputs)], []
        for spec, expected, count in zip(declared["outputs"], shapes, counts[len(inputs) : -1], strict=True):
            is_sized_by_data, dtype = None in spec["shape"], np.dtype(spec["dtype"])
            count = int(np.prod(expected) if is_sized_by_data else count)
            pairs = zip(spec["shape"], expected, strict=True)
            shape = np.array([own if isinstance(own, int) else size for own, size in pairs], np.int64)
            outputs.append((room := _Guarded(count * dtype.itemsize), dtype, shape))
            arguments += [room.address, ctypes.c_int64(count), _address(shape)] if is_sized_by_data else [room.address]
        self._invoke(entry, *arguments)
        for room, _, _ in outputs:
            room.check("an output")
        return [room.bytes.view(dtype).reshape(shape) for room, dtype, shape in outputs]
