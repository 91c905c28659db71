"""Records where in the user's program something came from."""

from __future__ import annotations

import os
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from mscc.ir.device import Device

if TYPE_CHECKING:
    from mscc.ir.scopes import Scope


@dataclass(frozen=True, slots=True)
class Location:
    file: str
    line: int
    function: str
    text: str = ""
    # The user chose this device for the operator there. Its derivatives, which have the same location, follow it.
    device: Device | None = None
    # In a file that holds a graph, the node's name. `line` is then its number.
    node: str = ""
    # How the program came here, if that is recorded. Equal layers have equal locations, whatever their scopes.
    scope: Scope | None = field(default=None, compare=False)

    @staticmethod
    def in_library() -> Location:
        """Returns a location that only carries a scope, for work that no line of the user's has asked for."""
        return Location("<mscc>", 0, "library")

    def __str__(self) -> str:
        # Without the directory, output is the same wherever the program lies.
        return f"{os.path.basename(self.file)}:{self.node or self.line}"

    def excerpt(self) -> str:
        """Returns the location and its source line, indented for an error message."""
        return f"  {self}, in {self.function}" + (f"\n    {self.text}" if self.text else "")
