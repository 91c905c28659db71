"""Which columns a function takes, and where its results go."""

from __future__ import annotations

from typing import Any

from mscc.dataset import arguments


class Replacement:
    """Outputs take the places of as many inputs, and any other number of them comes first.

    An output that has the name of another column replaces that too.
    """

    def __init__(self, operation: str, names: list[str], inputs: list[str], outputs: list[str]) -> None:
        self.inputs, self.outputs = arguments.positions(operation, inputs, names), outputs or inputs
        # Positions in the old columns followed by the outputs.
        new = range(len(names), len(names) + len(self.outputs))
        kept = [at for at, name in enumerate(names) if name not in inputs and name not in self.outputs]
        if len(new) == len(inputs):
            places = {**{at: at for at in kept}, **dict(zip(self.inputs, new, strict=True))}
            self._sources = [places[at] for at in sorted(places)]
        else:
            self._sources = [*new, *kept]
        self.kept, self.names = kept, self.apply(names, self.outputs)

    def apply(self, columns: list[Any], outputs: list[Any]) -> list[Any]:
        both = columns + outputs
        return [both[at] for at in self._sources]
