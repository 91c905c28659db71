"""Makes this process a rank of an MPI job."""

from __future__ import annotations

import atexit
import ctypes
from ctypes import POINTER, byref, c_char, c_char_p, c_int, c_int64, c_void_p

from mscc.data_files import data_directory
from mscc.ir.dtypes import Array, is_bfloat16
from mscc.runtime.exits import failure_status, flush_streams
from mscc.runtime.native import function_of
from mscc.toolchain import resolve_cpu
from mscc.toolchain.cache import cached_library
from mscc.toolchain.mpi import WithMpi

# These are in the order of `mpi::Kind`.
_KINDS = ("all_reduce", "all_gather", "reduce_scatter", "from_root")


class Job:
    """Making one joins the job. The process leaves it when it exits, and `mpi/exit.h` says how."""

    def __init__(self) -> None:
        source = (data_directory("runtime_cpp") / "mpi_runtime.cpp").read_text(encoding="utf-8")
        path = cached_library({"mpi_runtime.cpp": source}, WithMpi(resolve_cpu("generic")))
        # Open MPI's plugins need its symbols, and later libraries must find this one's communicator.
        library = ctypes.CDLL(str(path), ctypes.RTLD_GLOBAL)
        self._exchange = function_of(
            library, "mscc_exchange", c_char_p, c_int, c_char, c_int, c_void_p, c_void_p, c_int64, c_int
        )
        self._leave = function_of(library, "mscc_leave", None, c_int)
        facts = c_int(), c_int(), c_int()
        _check(function_of(library, "mscc_join", c_char_p, *[POINTER(c_int)] * 3)(*map(byref, facts)))
        self.rank, self.size, self.reads_gpu = facts[0].value, facts[1].value, bool(facts[2].value)
        atexit.register(self._leave_if_failed)

    def exchange(self, name: str, sent: Array, received: Array, root: int) -> None:
        kind = b"V" if is_bfloat16(sent.dtype) else sent.dtype.kind.encode()
        count = min(sent.size, received.size)
        _check(
            self._exchange(_KINDS.index(name), kind, sent.itemsize, sent.ctypes.data, received.ctypes.data, count, root)
        )

    def leave(self) -> None:
        """Waits for the other ranks."""
        flush_streams()
        self._leave(0)

    def _leave_if_failed(self) -> None:
        """Goes ahead of whatever may wait for the other ranks at exit, as mpi4py does."""
        if status := failure_status():
            flush_streams()
            self._leave(status)


def _check(problem: bytes | None) -> None:
    if problem is not None:
        raise RuntimeError(problem.decode(errors="replace"))
