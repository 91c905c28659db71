"""One attempt at staging leaves these hints for the next."""

from __future__ import annotations

import copy
from collections.abc import Hashable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import TYPE_CHECKING, Any

from mscc.staging.objects.slots import Slot
from mscc.tensors.tensor import Tensor

if TYPE_CHECKING:
    from mscc.staging.objects.patterns import Pattern


class NumpyMode(Enum):
    """This says how much of NumPy is compiled. Where staging fails in one mode, it tries the next."""

    COMPILED = auto()
    # The arrays among the arguments are constants, and a package's arguments are tensors.
    NO_ARRAY_INPUTS = auto()
    # NumPy runs at compile time or in callbacks.
    IN_PYTHON = auto()


@dataclass
class RestartHints:
    """This is what earlier attempts at staging the same call found out."""

    # Outside variables that the function counts up, which are therefore inputs and not constants.
    counters: dict[Slot, None] = field(default_factory=dict)
    # Whether an outside list is read after it is appended to.
    reads_appended_lists: bool = False
    # Whether code after a rolled loop needed what only unrolling gives, such as a Python string or a real list.
    prefers_unrolling: bool = False
    # Whether a run-time loop appends arrays to a list whose sizes cannot be proved equal.
    checks_row_shapes: bool = False
    # Whether the function needs the lengths and the constants that `mutable` would hide.
    fixes_mutables: bool = False
    # Whether a view that has left a run-time branch or loop is written, or stored outside the function.
    links_views: bool = False
    # The functions, classes and call sites that are left to a callback, though they might have run at compile time.
    opaque: set[Any] = field(default_factory=set)
    # By id, the outside objects that callbacks change, and which only callbacks may therefore read.
    hosted: dict[int, Any] = field(default_factory=dict)
    # The patterns of what callbacks have given.
    result_patterns: dict[Hashable, Pattern] = field(default_factory=dict)
    forbids_guesses: bool = False
    # For a callback's site, the tensors that it has written. Each has its outside tensor, if it is no operand.
    callback_writes: dict[Hashable, dict[Hashable, Tensor | None]] = field(default_factory=dict)
    # The sites of the callbacks whose copies of the function's objects take the place of those, and whether they must.
    kept_copies: dict[Hashable, bool] = field(default_factory=dict)
    # For a callback's site, the positions among its tensors of the arrays whose memory outlives it, as in a view.
    kept_arrays: dict[Hashable, set[int]] = field(default_factory=dict)
    # The memoized calls that the program has been seen to make.
    reached: set[Hashable] = field(default_factory=set)
    # The errors that callbacks have raised in this very call, inside a `try` or a `with`.
    raised: dict[Hashable, BaseException] = field(default_factory=dict)
    numpy_mode: NumpyMode = NumpyMode.COMPILED
    # The sites of the calls whose constant arrays are later written at run time.
    staged_arrays: set[Hashable] = field(default_factory=set)
    # By position among the ndarray arguments, those whose contents Python needs.
    constant_arguments: set[int] = field(default_factory=set)
    # Whether such an argument has come with new floats, which makes a callback cheaper than a compile for each call.
    keeps_floats_as_inputs: bool = False

    def copy(self) -> RestartHints:
        return RestartHints(**{name: copy.copy(value) for name, value in vars(self).items()})
