"""Calls a library that mscc generated. A generated package carries a copy of this file, so it needs only NumPy.

The structs mirror `python_bridge.h`.
"""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` wraps it in enums, which cost microseconds.
import builtins
import contextlib
import ctypes
import functools
import itertools
import json
import os
import threading
import weakref
import zlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import CFUNCTYPE, POINTER, PYFUNCTYPE, c_char_p, c_int, c_int64, c_void_p, py_object
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mscc.runtime import dlpack

Array = NDArray[Any]
# Takes an entry's inputs and gives its outputs, or None unless they are contiguous and of exactly the right types.
Builtin = Callable[..., "tuple[Array, ...] | None"]

_PYTHON_FUNCTIONS = (
    "PyCFunction_NewEx",
    "PyObject_GetBuffer",
    "PyBuffer_Release",
    "PyObject_CallFunctionObjArgs",
    "PyTuple_New",
    "PyTuple_GetItem",
    "PyTuple_SetItem",
    "PyLong_FromLongLong",
    "PyLong_AsVoidPtr",
    "Py_IncRef",
    "Py_DecRef",
    "PyErr_Clear",
    "PyEval_SaveThread",
    "PyEval_RestoreThread",
    "PyGILState_Ensure",
    "PyGILState_Release",
    "PyErr_Occurred",
)
ERRORS: dict[int, type[BaseException]] = {
    -1: KeyboardInterrupt,
    1: ValueError,
    2: MemoryError,
    3: IndexError,
    5: OSError,
    6: RecursionError,
    7: OSError,
    8: RuntimeError,
    9: RuntimeError,
    12: RuntimeError,
}
# This is more than a pthread_mutex_t takes on any system.
_Lock = ctypes.c_uint64 * 16


class Bridge(ctypes.Structure):
    _fields_ = (
        ("new_builtin", PYFUNCTYPE(py_object, py_object)),
        ("init_lock", CFUNCTYPE(None, c_void_p)),
        ("lock", CFUNCTYPE(c_int, c_void_p)),
        ("unlock", CFUNCTYPE(c_int, c_void_p)),
        ("set_weight", PYFUNCTYPE(None, c_void_p, c_int, c_void_p)),
        ("set_host", PYFUNCTYPE(None, c_void_p, py_object)),
        ("run", PYFUNCTYPE(ctypes.c_bool, c_void_p, c_void_p, c_void_p)),
        ("error", PYFUNCTYPE(c_char_p, c_void_p)),
        ("error_type", PYFUNCTYPE(c_char_p, c_void_p)),
        ("published", PYFUNCTYPE(POINTER(c_int64), c_void_p)),
    )


class _Binding(ctypes.Structure):
    _fields_ = (
        ("model", c_void_p),
        ("lock", c_void_p),
        ("allocate", py_object),
        ("raise_error", py_object),
        ("patience", py_object),
        ("dtypes", POINTER(py_object)),
        ("shapes", POINTER(py_object)),
        ("entry", c_int),
    )


def function_of(library: ctypes.CDLL, name: str, result: Any, *parameters: Any) -> Any:
    return CFUNCTYPE(result, *parameters)((name, library))


def connect(library: ctypes.CDLL, symbol: str) -> Bridge:
    addresses = [ctypes.cast(getattr(ctypes.pythonapi, name), c_void_p) for name in _PYTHON_FUNCTIONS]
    api = (c_void_p * (len(addresses) + 1))(*addresses, id(None))
    bridge: Bridge = function_of(library, symbol, POINTER(Bridge), c_void_p)(api).contents
    return bridge


def array_at(address: int | None, dtype: Any, shape: Sequence[int]) -> Array:
    """Return a view of the library's memory."""
    size = int(np.prod(shape)) * np.dtype(dtype).itemsize
    data = (ctypes.c_char * size).from_address(address) if address and size else bytearray()
    return np.frombuffer(data, dtype).reshape(shape)


def _patience() -> int:
    """Return how many interrupts end a call from this thread. It is two if the program has its own handler."""
    handler = _signal.getsignal(_signal.SIGINT)
    if not callable(handler) or threading.get_ident() != threading.main_thread().ident:
        return 0
    return 1 if handler is _signal.default_int_handler else 2


_handles: weakref.WeakSet[Handle] = weakref.WeakSet()


def _renew_locks() -> None:
    """A forked child lacks the threads that held them."""
    for handle in _handles:
        handle.renew_lock()


os.register_at_fork(after_in_child=_renew_locks)


class Handle:
    """Owns a native model. Calls from several threads take turns."""

    def __init__(self, bridge: Bridge, address: int, destroy: Callable[[int], None]) -> None:
        self.bridge = bridge
        self.address = address
        self._destroy = destroy
        self._lock = _Lock()
        self.renew_lock()
        _handles.add(self)

    def renew_lock(self) -> None:
        self.bridge.init_lock(self._lock)

    def __del__(self) -> None:
        self._destroy(self.address)

    @contextlib.contextmanager
    def locked(self) -> Iterator[None]:
        try:
            self.bridge.lock(self._lock)  # Ctrl-C is raised once it is held.
            yield
        finally:
            self.bridge.unlock(self._lock)

    def raise_error(self, status: int) -> None:
        error = ERRORS.get(status) or getattr(builtins, self.bridge.error_type(self.address).decode())
        raise error() if status < 0 else error(self.bridge.error(self.address).decode(errors="replace"))

    def binding(self, entry: int, outputs: Sequence[tuple[Any, Sequence[Any] | None]]) -> _Binding:
        """`outputs` gives each one's dtype and shape."""
        objects: Any = py_object * len(outputs)
        dtypes, shapes = objects(), objects()
        for position, (dtype, shape) in enumerate(outputs):
            dtypes[position] = np.dtype(dtype)
            if shape is not None and all(isinstance(size, int) for size in shape):
                shapes[position] = tuple(shape)
        lock = ctypes.addressof(self._lock)
        return _Binding(self.address, lock, np.empty, self.raise_error, _patience, dtypes, shapes, entry)

    def builtin(self, entry: int, outputs: Sequence[tuple[Any, Sequence[Any] | None]]) -> Builtin:
        binding = self.binding(entry, outputs)
        builtin: Builtin = self.bridge.new_builtin((ctypes.addressof(binding), binding))
        return builtin


def _load_library(path: Path, name: str, build_id: str, mode: int) -> ctypes.CDLL:
    def is_this_build(library: ctypes.CDLL) -> bool:
        symbol = f"{name}_build_id"
        return hasattr(library, symbol) and function_of(library, symbol, c_char_p)() == build_id.encode()

    advice = "build it with CMake (BUILD_SHARED_LIBS=ON) and put it there"
    if not path.exists() and path.with_suffix(".dylib").exists():  # As CMake names it on macOS.
        path = path.with_suffix(".dylib")
    if not path.exists():
        raise OSError(f"{path} is missing; {advice}")
    library = ctypes.CDLL(str(path), mode)
    if not is_this_build(library):
        import shutil  # These two would delay every start.
        import tempfile

        # For a path that it has loaded before, the system gives the same library, even if the file is new.
        with tempfile.NamedTemporaryFile(prefix=f"{build_id}-", suffix=".so") as copy:
            shutil.copyfile(path, copy.name)
            library = ctypes.CDLL(copy.name, mode)
    if not is_this_build(library):
        raise OSError(f"{path} was built from other sources than those beside it; {advice}")
    return library


def read_manifest(text: bytes, folder: Path, build_id: str, digest: int) -> dict[str, Any]:
    """It gives the sizes of the arrays that the library fills, so it must say just what it said when it was written."""
    try:
        manifest = json.loads(text)
        is_intact = zlib.crc32(json.dumps(manifest, sort_keys=True).encode()) == digest
    except (ValueError, RecursionError):
        manifest, is_intact = None, False
    if not isinstance(manifest, dict) or (not is_intact and manifest.get("build_id", build_id) == build_id):
        raise OSError(f"{folder / 'manifest.json'} is damaged or has been edited; compile the package again")
    if not is_intact:
        raise OSError(f"{folder} was compiled again after it was imported; reload it with importlib.reload")
    return manifest


class _Package:
    """The manifest and the library in one folder."""

    def __init__(self, folder: Path, build_id: str, digest: int) -> None:
        self.manifest = read_manifest((folder / "manifest.json").read_bytes(), folder, build_id, digest)
        name = self.manifest["name"]
        # Open MPI's plugins need its symbols, and all of mscc's libraries in a process share one communicator.
        mode = ctypes.RTLD_GLOBAL if self.manifest.get("uses_mpi") else ctypes.DEFAULT_MODE
        library = self.library = _load_library(folder / f"lib{name}.so", name, build_id, mode)
        self.create = function_of(library, f"{name}_create", c_int, c_char_p, POINTER(c_void_p))
        self.save = function_of(library, f"{name}_save", c_int, c_void_p, c_char_p)
        self.load_state = function_of(library, f"{name}_load_state", c_int, c_void_p, c_char_p)
        self.get_state = function_of(library, f"{name}_get_state", c_int, c_void_p, c_char_p, c_void_p, c_int64)
        self.set_state = function_of(library, f"{name}_set_state", c_int, c_void_p, c_char_p, c_void_p, c_int64)
        self.reset_state = function_of(library, f"{name}_reset_state", c_int, c_void_p)
        self.destroy = function_of(library, f"{name}_destroy", None, c_void_p)
        self._last_error = function_of(library, f"{name}_last_error", c_char_p)

    @functools.cached_property
    def bridge(self) -> Bridge:
        """Do not use this until `create` has found that this processor can run the library."""
        return connect(self.library, f"{self.manifest['name']}_python_bridge")

    def check(self, status: int) -> None:
        if status:
            raise ERRORS[status](self._last_error().decode(errors="replace"))


_FOLDER = Path(__file__).absolute().parent
_open_package = functools.cache(_Package)


class PackagedModel:
    """The base of a generated package's `Model`."""

    _build_id: str
    _manifest_digest: int

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        package = self._package = _open_package(_FOLDER, self._build_id, self._manifest_digest)
        address = c_void_p()
        if path is None and not package.manifest["embed_weights"]:
            path = _FOLDER / "weights.safetensors"
        package.check(self._create(None if path is None else _c_path(path), address))
        self._handle = Handle(package.bridge, address.value or 0, package.destroy)
        entries = package.manifest["entries"]
        self._builtins = [
            with_published(self._handle, entry, self._handle.builtin(number, types_of(entry["outputs"])))
            for number, entry in enumerate(entries)
        ]
        # Where bfloat16 goes in or out, the arguments never fit as they are.
        self._calls: list[Builtin] = [
            (lambda *arguments: None) if any(map(_is_bfloat16, entry["inputs"] + entry["outputs"])) else builtin
            for entry, builtin in zip(entries, self._builtins, strict=True)
        ]

    def _create(self, path: bytes | None, address: c_void_p) -> int:
        return int(self._package.create(path, address))

    def __reduce__(self) -> Any:
        raise TypeError("a Model cannot be copied or pickled; call save(path), and then Model(path)")

    def state_dict(self) -> dict[str, Array]:
        """Return a copy of each weight, by name."""
        with self._handle.locked():
            return {spec["name"]: _for_python(spec, self._weight(spec)) for spec in self._package.manifest["weights"]}

    def _weight(self, spec: dict[str, Any]) -> Array:
        package, array = self._package, np.empty(spec["shape"], stored_as(spec))
        package.check(package.get_state(self._handle.address, spec["name"].encode(), array.ctypes.data, array.nbytes))
        return array

    def set_state(self, values: Mapping[str, Any]) -> None:
        """Replaces the weights that `values` names. If one of them does not fit, none changes."""
        specs = {spec["name"]: spec for spec in self._package.manifest["weights"]}
        if unknown := [name for name in values if name not in specs]:
            parts = f"; it is quantized, as `{unknown[0]}.codes` and `{unknown[0]}.scales`"
            is_quantized = "quantized" in specs.get(f"{unknown[0]}.codes", ())
            raise KeyError(f"the model has no weight `{unknown[0]}`{parts if is_quantized else ''}")
        arrays = {name: conform("set_state", specs[name], value, {}) for name, value in values.items()}
        for name, array in arrays.items():
            is_scales = name.endswith(".scales") and "quantized" in specs.get(name.removesuffix("scales") + "codes", ())
            if is_scales and not np.isfinite(_for_python(specs[name], array)).all():
                raise ValueError(f"`{name}` cannot have a scale that is not finite")
        handle, package = self._handle, self._package

        def write(name: str, array: Array) -> None:
            package.check(package.set_state(handle.address, name.encode(), array.ctypes.data, array.nbytes))

        with handle.locked():
            # The first write to a weight takes memory for `reset_state`, so that write must change nothing.
            for name in arrays if len(arrays) > 1 else ():
                write(name, self._weight(specs[name]))
            for name, array in arrays.items():
                write(name, array)

    def reset_state(self) -> None:
        """Puts every weight back to what it was when this model was made."""
        with self._handle.locked():
            self._package.check(self._package.reset_state(self._handle.address))

    def load_state(self, path: str | os.PathLike[str]) -> None:
        """Replaces every weight with that in a file. If the file is bad, none changes."""
        with self._handle.locked():
            self._package.check(self._package.load_state(self._handle.address, _c_path(path)))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the state as safetensors, whole or not at all. `Model(path)` resumes from it."""
        with self._handle.locked():
            self._package.check(self._package.save(self._handle.address, _c_path(path)))

    def _convert_and_call(self, number: int, arguments: list[Any]) -> tuple[Array, ...]:
        entry, dims = self._package.manifest["entries"][number], dict[str, int]()
        arrays = [
            conform(entry["name"], spec, value, dims) for spec, value in zip(entry["inputs"], arguments, strict=True)
        ]
        outputs = self._builtins[number](*arrays)
        assert outputs is not None
        return tuple(map(_for_python, entry["outputs"], outputs))


def _c_path(path: str | os.PathLike[str]) -> bytes:
    if b"\0" in (encoded := os.fsencode(path)):
        raise ValueError("a path cannot hold a null byte")
    return encoded


def types_of(specs: Sequence[dict[str, Any]]) -> list[tuple[Any, Sequence[Any] | None]]:
    """Return each one's dtype and shape. One whose size depends on data has no shape."""
    return [(stored_as(spec), None if None in spec["shape"] else spec["shape"]) for spec in specs]


def with_published(handle: Handle, entry: dict[str, Any], call: Builtin) -> Builtin:
    """Wrap `call` to fetch the outputs whose size depends on data. The model holds those until its next call."""
    if all(shape is not None for _, shape in types_of(entry["outputs"])):
        return call

    def call_and_fetch(*arguments: Any) -> tuple[Array, ...] | None:
        def fetch(spec: dict[str, Any]) -> Array:
            address, *shape = (next(words) for _ in range(1 + len(spec["shape"])))
            return array_at(address, stored_as(spec), shape).copy()

        with handle.locked():
            if (outputs := call(*arguments)) is None:
                return None
            words = map(handle.bridge.published(handle.address).__getitem__, itertools.count())
            return tuple(fetch(spec) if x is None else x for spec, x in zip(entry["outputs"], outputs, strict=True))

    return call_and_fetch


def made_once(make: Callable[[], PackagedModel]) -> Callable[[], PackagedModel]:
    """Several first callers may each make a model, but all get the same. A lock could be held across a fork."""
    first: dict[None, PackagedModel] = {}
    return functools.cache(lambda: first.setdefault(None, make()))


def _is_bfloat16(spec: dict[str, Any]) -> bool:
    """NumPy has no such dtype. The library takes and gives its bits, and the package's user sees float32."""
    return bool(spec["dtype"] == "bfloat16")


def stored_as(spec: dict[str, Any]) -> Any:
    return np.uint16 if _is_bfloat16(spec) else spec["dtype"]


def _widened(bits: Array) -> Array:
    """Return the float32 values of bfloat16's bits."""
    return np.asarray(bits.astype(np.uint32) << np.uint32(16)).view(np.float32)


def _for_python(spec: dict[str, Any], stored: Array) -> Array:
    return _widened(stored) if _is_bfloat16(spec) else stored


def _bfloat16_bits(wide: Array) -> Array:
    """Rounds float64 once, to nearest even."""
    with np.errstate(all="ignore"):
        spacing = np.ldexp(1.0, np.maximum(np.frexp(wide)[1], -125) - 8)
        rounded = np.array(np.rint(wide / spacing) * spacing, np.float32)
    return np.array(rounded.view(np.uint32) >> np.uint32(16), np.uint16)


def conform(entry: str, spec: dict[str, Any], value: Any, dims: dict[str, int]) -> Array:
    """Return `value` as the array that `spec` describes. Floats may be rounded, but no integer changes."""
    what = f"{entry}(): `{spec['name']}`"
    if dlpack.is_producer(value):
        array, holds_bits = dlpack.read(value, what)
    elif holds_bits := (array := np.asarray(value)).dtype.name == "bfloat16":
        array = array.view(np.uint16)
    if holds_bits and _is_bfloat16(spec):
        check_shape(what, spec, array.shape, dims)
        return np.require(array, requirements=("C", "A"))
    if holds_bits:
        array = _widened(array)
    dtype: np.dtype[Any] = np.dtype(np.float64 if _is_bfloat16(spec) else spec["dtype"])
    allowed = {"b": "b", "i": "biu", "u": "biu", "f": "biuf", "c": "biufc"}[dtype.kind]
    if array.dtype.kind not in allowed and array.size:
        raise TypeError(f"{what} must hold {spec['dtype']}, not {array.dtype}")
    converted = np.require(array, dtype, ("C", "A"))
    if (
        dtype.kind in "iu"
        and array.size
        and not (np.iinfo(dtype).min <= int(array.min()) and int(array.max()) <= np.iinfo(dtype).max)
    ):
        raise OverflowError(f"{what} has values that do not fit {dtype}")
    check_shape(what, spec, array.shape, dims)
    return _bfloat16_bits(converted) if _is_bfloat16(spec) else converted


def check_shape(what: str, spec: dict[str, Any], shape: Sequence[int], dims: dict[str, int]) -> None:
    """Also note the sizes of the dims that it meets first."""
    known = [f"{size}={dims[size]}" if size in dims else str(size) for size in spec["shape"]]
    expected = [
        dims.setdefault(size, given) if isinstance(size, str) else size
        for size, given in zip(spec["shape"], shape, strict=False)
    ]
    if len(shape) != len(spec["shape"]) or expected != list(shape):
        raise ValueError(f"{what} must have shape [{', '.join(known)}], not {list(shape)}")
