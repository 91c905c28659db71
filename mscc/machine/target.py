"""A target is a value: what a processor is like, the passes that suit it, and how its kernels are scheduled."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, TypeAlias

from mscc.ir import Device, Function

Pass: TypeAlias = "Callable[[Function, Target], Function]"


@dataclass(frozen=True)
class Target:
    """Each folder of `mscc/targets/` has a subclass."""

    device: ClassVar[Device]

    @property
    def passes(self) -> Sequence[Pass]:
        """The IR passes, in order."""
        raise NotImplementedError

    def lower(self, graphs: Sequence[Any], entry_count: int) -> Any:
        """Schedules KernelGraphs, of which the first are entries, into a Module of the loop IR."""
        raise NotImplementedError
