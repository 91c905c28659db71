"""Watches a program's import for reads of its Parameters and buffers.

`tied = encoder.weight.T` computes from whatever the Parameter holds at that moment. To be right under `--weights`, it
must already hold the checkpoint's value.
"""

from __future__ import annotations

import contextlib
import functools
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mscc.formats.records import bytes_of
from mscc.ir.dtypes import Array
from mscc.nn import Cell
from mscc.tensors.parameter import Parameter
from mscc.tensors.tensor import Tensor

# The name that a tensor was made with, and how many had that name before. It is the same in another import.
Label = tuple[str, int]


def checksum(array: Array) -> int:
    return zlib.crc32(bytes_of(array))


@dataclass
class Watched:
    tensor: Tensor
    label: Label
    # The checksum of what each read found.
    seen: set[int] = field(default_factory=set)


class Reads:
    """Calls `before_read` whenever a Parameter or a buffer is about to be read. That says whether the read counts."""

    def __init__(self, before_read: Callable[[Watched], bool]) -> None:
        self.watched: dict[int, Watched] = {}
        self._before_read = before_read
        self._names: Counter[str] = Counter()
        self._ignored: list[Tensor | None] = []

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Every use of a tensor's contents goes through `_concrete`. So do three things that read nothing."""
        wrappers: list[tuple[type, str, Callable[..., Any]]] = [
            (Parameter, "__init__", self._made),
            (Cell, "register_buffer", self._registered),
            (Tensor, "_concrete", self._read),
            (Tensor, "_stored", self._without_reading),
            (Parameter, "set_data", self._without_reading),
            (Parameter, "clone", self._cloned),
        ]
        with contextlib.ExitStack() as stack:
            for owner, name, wrapper in wrappers:
                original = vars(owner)[name]
                setattr(owner, name, _method(wrapper, original))
                stack.callback(setattr, owner, name, original)
            yield

    def _watch(self, tensor: Tensor, name: str) -> None:
        self.watched.setdefault(id(tensor), Watched(tensor, (name, self._names[name])))
        self._names[name] += 1

    def _made(self, init: Callable[..., None], parameter: Parameter, /, *args: Any, **kwargs: Any) -> None:
        init(parameter, *args, **kwargs)
        self._watch(parameter, parameter.name)

    def _registered(self, register: Any, cell: Cell, name: str, tensor: Any, persistent: bool = True) -> None:
        register(cell, name, tensor, persistent)
        if tensor is not None and persistent:
            self._watch(tensor, name)

    def _read(self, concrete: Callable[[Tensor], Array], tensor: Tensor) -> Array:
        watched = self.watched.get(id(tensor))
        if watched is not None and not any(each is None or each is tensor for each in self._ignored):
            with self._ignoring(None):
                if self._before_read(watched):
                    watched.seen.add(checksum(concrete(tensor)))
        return concrete(tensor)

    def _without_reading(self, method: Callable[..., Any], tensor: Tensor, /, *args: Any, **kwargs: Any) -> Any:
        with self._ignoring(tensor):
            return method(tensor, *args, **kwargs)

    def _cloned(self, clone: Callable[..., Parameter], parameter: Parameter, init: Any = "same") -> Parameter:
        with contextlib.nullcontext() if isinstance(init, str) and init == "same" else self._ignoring(None):
            return clone(parameter, init)

    @contextlib.contextmanager
    def _ignoring(self, tensor: Tensor | None) -> Iterator[None]:
        """None stands for all."""
        outer, self._ignored = self._ignored, [*self._ignored, tensor]
        try:
            yield
        finally:
            self._ignored = outer


def _method(wrapper: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(original)
    def method(*args: Any, **kwargs: Any) -> Any:
        return wrapper(original, *args, **kwargs)

    return method
