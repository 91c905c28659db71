"""An array may share its memory with a tensor at compile time, through `asnumpy` or `from_numpy`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from mscc.ir.dtypes import Array
from mscc.staging.errors import Refusal
from mscc.tensors.mutation import assign_memory
from mscc.tensors.tensor import Tensor, value_of

if TYPE_CHECKING:
    from mscc.staging.state.stage import Stage


class SharedArrays:
    def __init__(self, stage: Stage) -> None:
        self._stage = stage
        # By the id of the array that owns the memory: each tensor in it, with its part.
        self._tensors: dict[int, list[tuple[Tensor, Array]]] = {}
        self._arrays: dict[int, list[Array]] = {}
        self._stale: set[int] = set()
        self._source: Array | None = None

    def __contains__(self, thing: Any) -> bool:
        return id(thing) in self._tensors

    def add(self, tensor: Tensor, array: Array) -> None:
        owner = self._stage.owner_of_memory(array)
        self._tensors.setdefault(id(owner), []).append((tensor, array))
        self._arrays.setdefault(id(tensor), []).append(owner)

    def note_change(self, owner: Any) -> None:
        """Pass a change of the array on to its tensors."""
        self._source = owner
        try:
            for tensor, array in self._tensors.get(id(owner), ()):
                if self._stage.can_reach(tensor):
                    assign_memory(tensor, value_of(Tensor(array, tensor.dtype)))
        finally:
            self._source = None

    def note_write(self, tensor: Tensor) -> None:
        for owner in self._arrays.get(id(tensor), ()):
            if owner is not self._source:
                if id(owner) in self._stage.guards.known or any(
                    owner is each for each in self._stage.inputs.containers
                ):
                    raise Refusal(
                        "this tensor shares its memory with an array from outside the compiled function, through "
                        "`from_numpy`, and is written; call `from_numpy` outside the function"
                    )
                self._stale.add(id(owner))

    def require_current(self, thing: Any) -> None:
        if self._stale and id(self._stage.owner_of_memory(thing)) in self._stale:
            raise Refusal(
                "this array shares its memory with a tensor that has been written since; call `asnumpy` after the write"
            )
