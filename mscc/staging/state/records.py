"""A `Stage` keeps its bookkeeping in these records, one for each subject."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mscc.ir import Location, Op, Value
from mscc.staging.objects.slots import Slot
from mscc.staging.objects.stand_ins import HostValue
from mscc.staging.state.copies import Copies
from mscc.staging.state.regions import Region
from mscc.tensors.tensor import Tensor
from mscc.tensors.traits import Traits


@dataclass
class Capture:
    """This is an outside tensor. The function reads and writes `proxy`, which starts as `param`."""

    tensor: Tensor
    proxy: Tensor
    param: Value


@dataclass
class Inputs:
    """This records what the program takes from outside."""

    # Every parameter of the program's body.
    values: set[Value] = field(default_factory=set)
    # The captured tensors and the tensor arguments, each by the id of the caller's tensor.
    captures: dict[int, Capture] = field(default_factory=dict)
    arguments: dict[int, Capture] = field(default_factory=dict)
    arguments_also_captured: set[int] = field(default_factory=set)
    # The captured Parameters, by the id of the proxy.
    parameters: dict[int, Tensor] = field(default_factory=dict)
    # The function's own copies of the lists, dicts and arrays among its arguments.
    containers: list[Any] = field(default_factory=list)
    # Whether `mutable` has hidden a sequence's length, or a constant of the function's own.
    opens_mutables: bool = False
    # The traits that each input had, and whether `contiguous` has asked for any tensor's.
    traits: dict[Value, Traits] = field(default_factory=dict)
    reads_traits: bool = False
    # By id, the copies that `contiguous` made while some input was strided, and whether one was then written.
    contiguous_copies: dict[int, Tensor] = field(default_factory=dict)
    writes_contiguous_copy: bool = False


@dataclass
class Stores:
    """This records the stores that have been staged, apart from the old values that each region journals."""

    count: int = 0
    # Each store to something outside the function, in order.
    outside: list[Slot] = field(default_factory=list)
    # For each outside attribute that was a class's, a flag that says whether the path has stored to it.
    hides: dict[Slot, Slot] = field(default_factory=dict)
    # Where callbacks are refused, these stores are allowed only if the function puts the old value back.
    to_undo: dict[Slot, tuple[str, Location | None]] = field(default_factory=dict)


@dataclass
class Aliasing:
    """This records which objects may be one object at run time."""

    # By a tensor's id, each tensor that it may be, with the region in which that holds and the condition for it.
    tensors: dict[int, list[tuple[Tensor, Region, Value]]] = field(default_factory=dict)
    # By a container's id, the containers that it may be.
    containers: dict[int, list[Any]] = field(default_factory=dict)
    # The program holds a copy of these where Python would hold the object, so they must not change.
    copied: dict[int, Any] = field(default_factory=dict)
    compares_identity: bool = False
    # Among what is leaving a branch or a loop: each view with the number of its source and its positions there, and
    # each source with its own number.
    joined_views: list[tuple[Tensor, Value, Value]] = field(default_factory=list)
    joined_sources: list[tuple[Tensor, Value]] = field(default_factory=list)

    def link_containers(self, first: Any, second: Any) -> None:
        """Note that two containers may be one, so that a change to either makes the other unusable."""
        self.containers.setdefault(id(first), []).append(second)
        self.containers.setdefault(id(second), []).append(first)


@dataclass
class Rolling:
    """This records the loops that were made native although unrolling them was possible."""

    loops: set[Op] = field(default_factory=set)
    # While this is set, `CannotRoll` abandons the loop that is being rolled.
    is_speculating: bool = False
    # Whether a run-time loop walks something that only Python can, where an unrolled one might have done.
    has_streamed: bool = False
    # A loop that makes no tensor is plain Python.
    tensors_made: int = 0
    # By id, the lists whose items were checked to have one shape, and so have yet to be stacked, with their lines.
    unstacked: dict[int, tuple[Any, Location | None]] = field(default_factory=dict)


@dataclass
class Callbacks:
    """This records the Python callbacks of the program."""

    are_allowed: bool
    # What to warn the user of.
    reasons: list[tuple[Location | None, str]] = field(default_factory=list)
    # How many have been staged at each site.
    counts: Counter[Hashable] = field(default_factory=Counter)
    # Whether the program stops somewhere to learn what a callback returns.
    has_traps: bool = False
    # Whether staging took the type of a result from an earlier iteration.
    has_guessed: bool = False
    # NumPy's error settings when staging began.
    numpy_errors: Mapping[str, Any] = field(default_factory=np.geterr)


@dataclass
class Escapes:
    """This records the objects that callbacks have received. Every table is keyed by the object's id."""

    # The objects that callbacks have taken over, with what stands for them since.
    hosted: dict[int, HostValue]
    # For a Cell that the function made, what to leave to a callback if the Cell has to outlive the call.
    makers: dict[int, Hashable] = field(default_factory=dict)
    # The function's own objects that a callback has appended to an outside list, which holds only a copy.
    logged: set[int] = field(default_factory=set)
    # The copies that callbacks get of each of the function's own objects.
    sent: dict[int, list[Copies]] = field(default_factory=dict)
    # The items that each iterator which has left compiled code still had.
    drained: dict[int, list[Any]] = field(default_factory=dict)
