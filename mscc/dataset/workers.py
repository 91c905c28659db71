"""Applies a function to rows on several threads or processes, and keeps their order.

Row `i` always goes to worker `i % count`, so a worker's own state does not depend on timing.
"""

from __future__ import annotations

import contextlib
import os
import pickle
import queue
import random
import signal
import socket
import stat
import sys
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Any, NoReturn, Protocol

import numpy as np

from mscc.dataset import config
from mscc.dataset.rows import is_pil
from mscc.dataset.runs import Failure, Run, Stopped, lock_of

Task = Callable[[Any], Any]
Mapper = Callable[[Iterable[Any]], Iterator[Any]]

# How many rows share the cost of one message. A batch goes alone.
ROWS_PER_MESSAGE = 8
# The bytes that a row and its result must have before threads gain more than they lose by contending for the GIL.
_WORTH_THREADS = 32 << 10
_OPEN_FILES = "/proc/self/fd"


class _Worker(Protocol):
    def send(self, items: list[Any]) -> None: ...
    def receive(self) -> list[Any]: ...


class _Dealer:
    """Gives each worker one message at a time, so neither side can block while the other is writing."""

    def __init__(self, run: Run, workers: Sequence[_Worker], rows_per_message: int) -> None:
        self._run, self._workers, self._round = run, workers, len(workers) * rows_per_message
        self._busy: set[_Worker] = set()

    def _exchange(self, items: list[Any]) -> list[Any]:
        """Starts a round, and returns the results of the one before."""
        step, parts = len(self._workers), []
        for at, worker in enumerate(self._workers):
            if worker in self._busy:
                parts.append(worker.receive())
                self._busy.remove(worker)
            if self._run.is_stopped:
                raise Stopped
            if share := items[at::step]:
                worker.send(share)
                self._busy.add(worker)
        return [parts[at % step][at // step] for at in range(sum(map(len, parts)))]

    def __call__(self, items: Iterable[Any]) -> Iterator[Any]:
        self._exchange([])  # `take` may have cut the last pass short.
        items = iter(items)
        while True:
            following: list[Any] = []
            try:
                following.extend(islice(items, self._round))
            except Exception:
                # The rows before an error still arrive.
                yield from self._exchange(following) + self._exchange([])
                raise
            yield from self._exchange(following)
            if not following:
                return


class _Thread:
    def __init__(self, run: Run, task: Task) -> None:
        self._inbox: queue.SimpleQueue[list[Any] | None] = queue.SimpleQueue()
        self._outbox: queue.SimpleQueue[list[Any] | BaseException] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._serve, args=(run, task), name="mscc-dataset-worker", daemon=True)
        self._run = run
        self._thread.start()
        run.closers.append(self._close)
        if run.is_stopped:
            self._close()

    def _serve(self, run: Run, task: Task) -> None:
        try:
            while (items := self._inbox.get()) is not None:
                self._outbox.put([task(item) for item in items if not run.is_stopped])
            raise Stopped
        except BaseException as error:
            self._outbox.put(error)

    def send(self, items: list[Any]) -> None:
        self._inbox.put(items)

    def receive(self) -> list[Any]:
        if isinstance(results := self._outbox.get(), BaseException):
            raise results
        return results

    def _close(self) -> None:
        self._inbox.put(None)
        self._run.join(self._thread)


def serially(task: Task) -> Mapper:
    return lambda items: map(task, items)


def on_threads(run: Run, task: Task, workers: int, rows_per_message: int) -> Mapper:
    return _Dealer(run, [_Thread(run, task) for _ in range(workers)], rows_per_message)


def _bytes_in(value: Any) -> int:
    if isinstance(value, list | tuple):
        return sum(map(_bytes_in, value))
    return int(value.width * value.height * len(value.getbands()) if is_pil(value) else getattr(value, "nbytes", 0))


def on_threads_if_large(run: Run, task: Task, workers: int, rows_per_message: int) -> Mapper:
    """Chooses by the size of the first row and its result.

    Not by their time: threads read ahead, which changes how earlier and later code take turns at `np.random`.
    """
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    workers = min(workers, cpus)
    if workers == 1 or not run.has_workers:
        return serially(task)
    chosen: Mapper | None = None

    def mapper(items: Iterable[Any]) -> Iterator[Any]:
        nonlocal chosen
        items = iter(items)
        if chosen is None:
            if (item := next(items, None)) is None:
                return
            result = task(item)
            is_large = _bytes_in((item, result)) >= _WORTH_THREADS
            chosen = on_threads(run, task, workers, rows_per_message) if is_large else serially(task)
            yield result
        yield from chosen(items)

    return mapper


def may_share(run: Run, asked: int | None) -> bool:
    """Tells whether threads may be in the user's code together. Under a seed they would race for `np.random`."""
    return run.has_workers and run.seed is None and (asked or 1) > 1


def may_fork(run: Run) -> bool:
    return run.has_workers and config.get_multiprocessing_start_method() == "fork" and os.path.isdir(_OPEN_FILES)


def _offsets_of_open_files() -> dict[int, tuple[int, int]]:
    """Returns the access mode and the offset of each regular file that is open for reading, and is not the output."""
    import fcntl

    files, outputs = {}, set()
    for descriptor in sorted(map(int, os.listdir(_OPEN_FILES))):
        with contextlib.suppress(OSError):
            status, flags = os.fstat(descriptor), fcntl.fcntl(descriptor, fcntl.F_GETFL)
            identity, mode = (status.st_dev, status.st_ino), flags & os.O_ACCMODE
            if descriptor in (1, 2):
                outputs.add(identity)
            if stat.S_ISREG(status.st_mode) and mode != os.O_WRONLY and identity not in outputs:
                files[descriptor] = mode | flags & os.O_APPEND, os.lseek(descriptor, 0, os.SEEK_CUR)
    return files


def _reopen(files: dict[int, tuple[int, int]]) -> None:
    """A fork shares each file's offset, so one worker's `seek` would move another's `read`."""
    for descriptor, (mode, offset) in files.items():
        with contextlib.suppress(OSError):
            own = os.open(f"{_OPEN_FILES}/{descriptor}", mode)
            os.lseek(own, offset, os.SEEK_SET)
            os.dup2(own, descriptor, os.get_inheritable(descriptor))
            os.close(own)


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, OSError, ValueError):
            stream.flush()


def _write(channel: socket.socket, message: Any) -> None:
    data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
    channel.sendall(len(data).to_bytes(8, "little"))
    channel.sendall(data)


def _read_bytes(channel: socket.socket, size: int) -> bytearray:
    rest = memoryview(data := bytearray(size))
    while rest:
        if not (received := channel.recv_into(rest, 0, socket.MSG_WAITALL)):
            raise EOFError
        rest = rest[received:]
    return data


def _read(channel: socket.socket) -> Any:
    return pickle.loads(_read_bytes(channel, int.from_bytes(_read_bytes(channel, 8), "little")))


# A worker ends when its channel closes, as it does if the parent is killed. So no other worker may hold a copy.
_parent_ends: weakref.WeakSet[socket.socket] = weakref.WeakSet()


class _Process:
    def __init__(self, run: Run, task: Task, seed: int) -> None:
        self._channel, other_end = socket.socketpair()
        for end in (self._channel, other_end):
            end.settimeout(None)  # Programs that download their data often set a default.
        _parent_ends.add(self._channel)
        files = _offsets_of_open_files()
        _flush()
        # Another iterator's thread may be drawing, and its lock would stay locked in the child.
        with np.random.get_bit_generator().lock:  # type: ignore[attr-defined]
            self._pid = os.fork()
        if self._pid == 0:
            self._serve(other_end, task, seed, files)
        other_end.close()
        self._run = run
        run.closers.append(self._close)

    @staticmethod
    def _serve(channel: socket.socket, task: Task, seed: int, files: dict[int, tuple[int, int]]) -> NoReturn:
        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
            for end in list(_parent_ends):
                end.close()
            _reopen(files)
            random.seed(seed)
            np.random.seed(seed % 2**32)
            while True:
                results = [task(item) for item in _read(channel)]
                _flush()
                try:
                    _write(channel, results)
                except (pickle.PickleError, TypeError, AttributeError) as error:
                    _write(channel, Failure("a worker process cannot send its result", error))
        finally:
            os._exit(0)

    @contextlib.contextmanager
    def _while_alive(self) -> Iterator[None]:
        try:
            yield
        except (EOFError, OSError):
            if self._run.is_stopped:
                raise Stopped from None
            raise RuntimeError(
                f"a dataset's worker process ({self._pid}) has ended: it crashed, exited, or was killed for lack of "
                "memory; with `python_multiprocessing=False` its code runs in this process"
            ) from None

    def send(self, items: list[Any]) -> None:
        with self._while_alive():
            _write(self._channel, items)

    def receive(self) -> list[Any]:
        with self._while_alive():
            results: list[Any] | Failure = _read(self._channel)
        if isinstance(results, Failure):
            raise results.error()
        return results

    def _close(self) -> None:
        with contextlib.suppress(OSError):
            if os.waitpid(self._pid, os.WNOHANG)[0] == 0:
                os.kill(self._pid, signal.SIGKILL)
                os.waitpid(self._pid, 0)
        self._channel.close()


_pools = count()


def on_processes(run: Run, task: Task, workers: int, rows_per_message: int, user_code: Sequence[Any]) -> Mapper:
    """Forks at once. Each worker seeds `random` and `np.random` with the seed plus its number, as in MindSpore."""
    seed = run.seed
    if seed is None:
        # This follows `np.random.seed`, and draws nothing from that sequence.
        state = pickle.dumps((next(_pools), np.random.get_state(legacy=False)))
        seed = random.Random(state).getrandbits(32)
    with contextlib.ExitStack() as held:
        for code in sorted(user_code, key=id):
            held.enter_context(lock_of(code))  # No child gets an object that another iterator is halfway through.
        return _Dealer(run, [_Process(run, task, seed + at) for at in range(workers)], rows_per_message)
