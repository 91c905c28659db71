"""Records where in the user's program something came from."""

import os
from dataclasses import dataclass

from mscc.ir.device import Device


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

    def __str__(self) -> str:
        # Without the directory, output is the same wherever the program lies.
        return f"{os.path.basename(self.file)}:{self.node or self.line}"

    def excerpt(self) -> str:
        """Returns the location and its source line, indented for an error message."""
        return f"  {self}, in {self.function}" + (f"\n    {self.text}" if self.text else "")
