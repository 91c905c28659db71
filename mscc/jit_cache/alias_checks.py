"""Refuse a call that writes to memory which it also reaches by another name, since the program assumes it does not."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np

from mscc.jit_cache.program import Program
from mscc.staging.arguments import Matched
from mscc.staging.errors import Refusal
from mscc.staging.objects.slots import ContentsSlot
from mscc.tensors.borrowing import is_borrowed
from mscc.tensors.memory import host_array, shared_on_gpu, shares_memory
from mscc.tensors.tensor import Tensor
from mscc.tensors.views import living_sources


class AliasChecks:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._staged = staged = program.staged
        self._guards = staged.stage.guards
        self._guarded_containers = [slot.holder for slot in self._guards.all if isinstance(slot, ContentsSlot)]
        self._stored_containers = [
            slot.holder for slots in staged.stored_slots for slot in slots if isinstance(slot, ContentsSlot)
        ]
        # Callbacks change these while the program runs.
        self._hosted_arrays = [each for each in staged.stage.hints.hosted.values() if isinstance(each, np.ndarray)]

    def before_call(self, found: Matched, written: list[Tensor]) -> None:
        staged = self._staged
        for tensor in written:
            if isinstance(tensor, Tensor):
                tensor._traits.require_writable()
        if staged.changed_containers or staged.stage.callbacks.reasons:
            self._require_distinct(found.containers)
        if written or staged.changed_containers or self._stored_containers or self._hosted_arrays:
            self._require_own_memory(found, written)

    def _require_distinct(self, containers: list[Any]) -> None:
        """Refuse a changed container with two names, since the function has its own copy of each argument."""
        changed = [containers[position] for position in self._staged.changed_containers]
        changed += self._stored_containers
        uses = Counter(map(id, [*containers, *self._guarded_containers]))
        if shared := [each for each in changed if uses[id(each)] > 1]:
            raise Refusal(
                f"`{self._staged.entry.name}` changes a {type(shared[0]).__name__} that it reaches both as an argument "
                "and by another name; pass it once, or pass a copy"
            )

    def _require_own_memory(self, found: Matched, written: list[Tensor]) -> None:
        """Refuse overlapping memory, since the program writes each tensor and array at a time of its own choosing."""
        name = self._staged.entry.name
        used = [each for each in (*found.inputs, *self._program.tensors.values()) if isinstance(each, Tensor)]
        sources = [source for tensor in written if tensor._view is not None for source in living_sources(tensor)]
        if any(array is not None and not array.flags.writeable for array in map(host_array, (*written, *sources))):
            raise ValueError(f"`{name}` writes to an array that is read-only, or whose elements overlap; pass a copy")
        if sources and not set(map(id, sources)).isdisjoint(map(id, used)):
            raise Refusal(
                f"`{name}` writes to a view that was taken outside it, and also uses the tensor that the view is part "
                "of; take the view inside the function"
            )
        changed = [*(found.containers[at] for at in self._staged.changed_containers), *self._stored_containers]
        changed += self._hosted_arrays
        # A tensor whose contents were read at compile time is guarded through its own array.
        own = {id(host_array(tensor)) for tensor in written if id(tensor) in self._guards.pinned}
        guarded = [each for each in self._guarded_containers if id(each) not in own]
        if shares_memory([*written, *sources, *changed], [*used, *found.containers, *guarded, *changed]):
            raise Refusal(
                f"`{name}` writes to a tensor or an array, and also uses another that shares its memory through "
                "`from_numpy` or `asnumpy`, or through DLPack; pass a copy"
            )
        self._require_own_gpu_memory([*written, *sources], used)

    def _require_own_gpu_memory(self, written: list[Tensor], used: list[Tensor]) -> None:
        name = self._staged.entry.name
        for tensor, memory in shared_on_gpu(written):
            if not memory.is_writable:
                raise ValueError(f"`{name}` writes to a GPU array that is read-only")
            # Another library's view of a weight is a snapshot, like any view: the call copies it before it writes.
            is_weight = any(tensor is each for each in self._program.tensors.values())
            others = [each for each in used if each is not tensor and not (is_weight and is_borrowed(each))]
            if any(memory.overlaps(other) for _, other in shared_on_gpu(others)):
                raise Refusal(
                    f"`{name}` writes to a GPU array, and also uses another that shares its memory; pass a copy"
                )

    def require_unchanged_containers(self) -> None:
        """Refuse to store new contents where that would undo what a callback has done meanwhile."""
        for container in self._stored_containers:
            guard = self._guards.all.get(ContentsSlot(container))
            if guard is not None and not self._guards.holds(guard):
                raise Refusal(
                    f"a callback has changed `{guard.label}`, which `{self._staged.entry.name}` changes too; "
                    "make that call outside the compiled function"
                )
