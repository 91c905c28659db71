"""A frame is one call of an interpreted function. Each variable is a real closure cell, so inner functions are real."""

from __future__ import annotations

import ast
import builtins
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from types import CellType, FunctionType
from typing import Any

from mscc.staging.objects.slots import CellSlot, GlobalSlot, Slot
from mscc.staging.objects.source import Source
from mscc.staging.objects.stand_ins import IRRELEVANT
from mscc.staging.state.stage import Stage


def new_variable(stage: Stage, name: str, *value: Any) -> CellSlot:
    return CellSlot(stage.allocated(CellType(*value)), name)


@dataclass
class LoopExits:
    """`break` and `continue` set these. Like any variable, they become run-time values where paths disagree."""

    broke: CellSlot
    continued: CellSlot


@dataclass
class TentativeInlining:
    """A library's function is interpreted tentatively. If it turns out to need Python, all of it becomes a callback."""

    # What `RestartHints.opaque` knows it by.
    key: Hashable
    # The object whose method it is.
    owner: Any
    statements: int = 0


@dataclass
class Frame:
    function: FunctionType
    source: Source
    variables: dict[str, CellSlot]
    arguments: tuple[Any, ...]
    # How many run-time branches and loops surround the call.
    depth: int
    returned: CellSlot
    result: CellSlot
    loops: list[LoopExits] = field(default_factory=list)
    # The `finally` and `with` blocks that a `return` would still have to run.
    cleanups: int = 0
    handling: list[BaseException] = field(default_factory=list)
    # The innermost statement or expression that it is in, and the latest function that its source has called.
    node: ast.AST | None = None
    callee: Any = None
    # Errors and generated code cite the user's line, and not a library's.
    keeps_location: bool = False
    inlining: TentativeInlining | None = None
    on_yield: Callable[[Any], None] | None = None
    # What a generator's consumer has staged or raised at its `yield`, which its own `except` does not see.
    of_consumer: set[Any] = field(default_factory=set)

    @staticmethod
    def enter(stage: Stage, function: FunctionType, source: Source, arguments: dict[str, Any]) -> Frame:
        cells = zip(function.__code__.co_freevars, function.__closure__ or (), strict=True)
        variables = {name: CellSlot(cell, name) for name, cell in cells}
        for name in source.locals:
            variables[name] = new_variable(stage, name, *([arguments[name]] if name in arguments else ()))
        exits = new_variable(stage, "returned", False), new_variable(stage, "result", IRRELEVANT)
        return Frame(function, source, variables, tuple(arguments.values()), len(stage.regions), *exits)

    def slot(self, name: str) -> Slot:
        if name in self.variables and name not in self.source.globals:
            return self.variables[name]
        return GlobalSlot(self.function.__globals__, name)

    def builtins(self) -> dict[str, Any]:
        names = self.function.__globals__.get("__builtins__", builtins)
        return names if isinstance(names, dict) else vars(names)

    def exits(self) -> list[CellSlot]:
        """Return the flags that make the rest of a block be skipped."""
        return [self.returned, *((self.loops[-1].broke, self.loops[-1].continued) if self.loops else ())]

    def dead_variables(self) -> list[Slot]:
        """Return the variables that nothing will read again, because the function has returned."""
        if self.returned.get() is not True or self.cleanups:
            return []
        captured = self.function.__code__.co_cellvars
        return [self.variables[name] for name in self.source.locals if name not in captured]
