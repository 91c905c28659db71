"""The call stack tracks the frames of the interpreted functions, and the line that is being staged."""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from mscc.staging.objects.slots import Slot
from mscc.staging.state.frames import Frame
from mscc.staging.state.stage import Stage


class CallStack:
    stage: Stage

    @property
    def frames(self) -> list[Frame]:
        return self.stage.frames

    @property
    def frame(self) -> Frame:
        return self.frames[-1]

    def dead_variables(self) -> list[Slot]:
        return self.frame.dead_variables() if self.frames else []

    def point_at(self, node: ast.expr | ast.stmt) -> None:
        frame = self.frame
        frame.node = node
        if not frame.keeps_location:
            builder = self.stage.builder
            builder.location = builder.in_scope(frame.source.location(node.lineno))

    def in_frame(self, frame: Frame, action: Callable[[], Any]) -> Any:
        self.frames.append(frame)
        try:
            with self.stage.builder.at(self.stage.builder.location):
                return action()
        finally:
            self.frames.pop()

    @contextmanager
    def back_in(self, depth: int) -> Iterator[None]:
        """Hide all but the outermost `depth` frames for a while."""
        inner = self.frames[depth:]
        del self.frames[depth:]
        try:
            with self.stage.builder.at(self.stage.builder.location):
                yield
        finally:
            self.frames[depth:] = inner
