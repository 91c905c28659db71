"""Builds one entry into the cache and loads it into this process, for `@jit`."""

from __future__ import annotations

import _ctypes
import contextlib
import ctypes
import functools
import threading
from collections.abc import Callable, Iterator, Sequence
from ctypes import POINTER, c_char, c_int, c_int8, c_int64, c_void_p, py_object
from typing import TYPE_CHECKING, Any

import numpy as np

from mscc.data_files import runtime_source
from mscc.ir import Entry, Weight
from mscc.ir.dtypes import Array, bfloat16, is_bfloat16
from mscc.runtime.generated import EffectSite, Generated, generate
from mscc.runtime.native import Bridge, Builtin, Handle, array_at, connect, function_of
from mscc.toolchain import CpuLevel, Platform, resolve_cpu
from mscc.toolchain.cache import cached_library

if TYPE_CHECKING:
    from mscc.loops import Module

_PUBLISH = -1
# Calls an effect with its operands.
Around = Callable[[Callable[..., Sequence[Array]], list[Array]], Sequence[Array]]


def directly(run: Callable[..., Sequence[Array]], operands: list[Array]) -> Sequence[Array]:
    return run(operands)


class _View(ctypes.Structure):
    _fields_ = (("data", c_void_p), ("kind", c_char), ("bytes", c_int8), ("rank", c_int), ("shape", POINTER(c_int64)))

    def array(self) -> Array:
        dtype = bfloat16.numpy if self.kind == b"V" else f"{self.kind.decode()}{self.bytes}"
        return array_at(self.data, dtype, self.shape[: self.rank])


@contextlib.contextmanager
def meanwhile(cached_build: Callable[[], object]) -> Iterator[None]:
    """Fills a cache in another thread. If that fails, whoever asks the cache next meets the error."""

    def attempt() -> None:
        with contextlib.suppress(Exception):
            cached_build()

    thread = threading.Thread(target=attempt)
    with contextlib.suppress(RuntimeError):  # No thread can start while Python exits, or beyond a quota.
        thread.start()
    try:
        yield
    finally:
        if thread.ident is not None:
            thread.join()


class _SharedRuntime:
    def __init__(self, cpu: CpuLevel) -> None:
        library = ctypes.CDLL(str(cached_library(runtime_source("shared_runtime.cpp"), cpu)))
        self.bridge: Bridge = connect(library, "mscc_python_bridge")
        self.create = function_of(library, "mscc_create", c_void_p, c_void_p)
        self.destroy = function_of(library, "mscc_destroy", None, c_void_p)
        self.new_dict_guard = ctypes.PYFUNCTYPE(py_object, py_object, c_void_p)(("mscc_new_dict_guard", library))


_shared_runtime = functools.cache(_SharedRuntime)


class _Effects(threading.local):
    """Does what generated code asks of Python, and keeps the outcome until the call returns."""

    def __init__(self, sites: Sequence[EffectSite], around: Around) -> None:
        self.sites, self._around = sites, around
        self.published: list[Array] = []

    def run(self, site: int, address: int, count: int) -> None:
        views = ctypes.cast(address, POINTER(_View))
        arrays = [views[position].array() for position in range(count)]
        if site == _PUBLISH:
            self.published = [array.copy() for array in arrays]
            return
        action, operand_count = self.sites[site]
        # A raise lets no other thread pass, since the weights are rolled back only after it.
        around = self._around if action.error is None else directly
        results = around(action.run, [array.copy() for array in arrays[:operand_count]])
        for target, result in zip(arrays[operand_count:], results, strict=True):
            np.copyto(target, result)


class _HostedHandle(Handle):
    def __init__(self, runtime: _SharedRuntime, library: ctypes.CDLL, generated: Generated, around: Around) -> None:
        address = runtime.create(function_of(library, "mscc_program", c_void_p)())
        super().__init__(runtime.bridge, address, runtime.destroy)
        # A CUDA library has registered its kernels with the driver, and stays.
        self._unload = None if generated.is_cuda else functools.partial(_ctypes.dlclose, library._handle)
        if not address:
            raise MemoryError("out of memory")
        self.effects = _Effects(generated.sites, around)
        self._host = self.effects.run
        self.bridge.set_host(address, self._host)

    def __del__(self) -> None:
        self._destroy(self.address)
        if self._unload:
            self._unload()


class Executable:
    """One entry as native code. Its weights stay in their owners' arrays, which it reads and updates in place."""

    def __init__(self, program: Entry | Module, target: Platform, around: Around = directly) -> None:
        cpu = target if isinstance(target, CpuLevel) else resolve_cpu()
        with meanwhile(lambda: _shared_runtime(cpu)):
            self._generated = generated = generate(program, target)
            library = ctypes.CDLL(str(cached_library(generated.files, generated.dependencies.added_to(target))))
        self._runtime = _shared_runtime(cpu)
        self._handle = _HostedHandle(self._runtime, library, generated, around)
        self._numbers = {weight: number for number, weight in enumerate(generated.weights)}
        self._bound: dict[Weight, object] = {}
        self.source, self.watched_weights = generated.source, generated.watched_weights

        self.call: Builtin = self._handle.builtin(0, [(each.dtype.numpy, each.shape) for each in generated.outputs])
        self._publishes = any(output.shape is None for output in generated.outputs)
        self.call = self._with_published(self.call)
        if as_bits := [position for position, each in enumerate(generated.inputs) if each.dtype is bfloat16]:
            self.call = _passing_bits(self.call, as_bits)

    def _with_published(self, call: Builtin) -> Builtin:
        return _with_published(call, self._handle.effects) if self._publishes else call

    def dict_guard(self, snapshots: Sequence[tuple[dict[Any, Any], dict[Any, Any]]]) -> Callable[[], object]:
        """Return a builtin that is true while each dict has the very keys and values of the copy paired with it."""
        addresses: list[int] = []
        for live, copy in snapshots:
            addresses += (id(live), *(id(each) for item in copy.items() for each in item), 0)
        table = np.array([*addresses, 0], np.uintp)
        # The builtin keeps this tuple, and so everything that the table points to.
        owner = table.ctypes.data, table, snapshots
        guard: Callable[[], object] = self._runtime.new_dict_guard(owner, ctypes.pythonapi.PyDict_Next)
        return guard

    def bind(self, weight: Weight, array: Array) -> None:
        """Says where a weight is, or that its contents have changed."""
        assert array.flags.c_contiguous and array.flags.aligned
        self._bind(weight, array, array.ctypes.data)

    def _bind(self, weight: Weight, owner: object, address: int) -> None:
        with self._handle.locked():
            self._bound[weight] = owner
            self._handle.bridge.set_weight(self._handle.address, self._numbers[weight], address)


def _passing_bits(call: Builtin, positions: Sequence[int]) -> Builtin:
    """The buffer protocol has no code for bfloat16, so such an input is checked here and passed as uint16."""

    def checked_call(*arrays: Any) -> tuple[Array, ...] | None:
        passed = list(arrays)
        for position in positions:
            if not (isinstance(passed[position], np.ndarray) and is_bfloat16(passed[position].dtype)):
                return None
            passed[position] = passed[position].view(np.uint16)
        return call(*passed)

    return checked_call


def _with_published(call: Builtin, effects: _Effects) -> Callable[..., tuple[Array, ...] | None]:
    def call_and_collect(*arrays: Any) -> tuple[Array, ...] | None:
        outputs = call(*arrays)
        if outputs is None:
            return None
        published, effects.published = iter(effects.published), []
        return tuple(next(published) if output is None else output for output in outputs)

    return call_and_collect
