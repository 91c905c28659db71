"""Runs the steps of a Model as compiled code, also in PYNATIVE_MODE, where that pays and changes no result."""

from __future__ import annotations

from collections import Counter
from typing import Any

from mscc import log
from mscc.jit_cache.jit import JitFunction
from mscc.jit_cache.variant import Variant
from mscc.nn.cell import Cell
from mscc.tensors.context import GRAPH_MODE, settings

# The choice goes by counts and not by time, so that every run of a program gives the same bits.
STEPS_WORTH_COMPILING = 32
_MAX_COMPILES_FOR_A_SHAPE = 3


class _NotCompiled(Exception):
    """Staging leaves no trace, so after this the step can still run eagerly."""


class _OptionalJit(JitFunction):
    allows_callbacks = False
    compiles = 0

    def _compile(self, *args: Any) -> Variant:
        self.compiles += 1
        if self.compiles > _MAX_COMPILES_FOR_A_SHAPE:
            raise _NotCompiled("a Python value that it reads keeps changing")
        try:
            return super()._compile(*args)
        except Exception as error:
            raise _NotCompiled(str(error)) from error


class Step:
    """Calls a network on batches. Its compiled code outlasts a run, so that each evaluation can use it again."""

    def __init__(self, network: Cell) -> None:
        self.network = network
        # By the types of a batch: the steps that were taken or planned, and the code.
        self._counts: Counter[Any] = Counter()
        self._compiled: dict[Any, _OptionalJit] = {}
        self._planned, self._is_refused = 0, False

    def plan(self, steps: int) -> None:
        """Announces a run, most of whose batches are taken to be like its first."""
        self._planned = steps

    def _types(self, batch: tuple[Any, ...]) -> Any:
        declared = dict(enumerate(self.network.get_inputs() or ()))
        fixed = (x for at, x in enumerate(batch) if declared.get(at) is None)
        return tuple((getattr(x, "dtype", None), getattr(x, "shape", None)) for x in fixed)

    def _code(self, types: Any) -> _OptionalJit:
        if types not in self._compiled:
            self._compiled[types] = _OptionalJit(self.network)
        return self._compiled[types]

    def _refuse(self, reason: _NotCompiled) -> None:
        self._is_refused = True
        log.warning(f"Model runs {self.network.cls_name} eagerly, which is slower: {reason}")

    def compile(self, *batch: Any) -> None:
        """Builds the code for such batches, without running it."""
        if settings["mode"] == GRAPH_MODE:
            self.network.compile(*batch)
            return
        types = self._types(batch)
        self._counts[types] += STEPS_WORTH_COMPILING
        try:
            self._code(types).compile(*batch)
        except _NotCompiled as reason:
            self._refuse(reason)

    def __call__(self, *batch: Any) -> Any:
        if settings["mode"] != GRAPH_MODE and not self._is_refused:
            types = self._types(batch)
            is_long_run = self._counts[types] + self._planned >= STEPS_WORTH_COMPILING
            self._counts[types] += STEPS_WORTH_COMPILING if is_long_run else 1
            self._planned = 0
            if self._counts[types] >= STEPS_WORTH_COMPILING:
                try:
                    return self._code(types)(*batch)
                except _NotCompiled as reason:
                    self._refuse(reason)
        return self.network(*batch)
