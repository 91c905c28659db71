"""Says how the program came to a line: through which calls, layers and iterations, and whether as a derivative.

Scopes are recorded only for `check_finite` and for the reports that name layers. Otherwise a location has none.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace

from mscc.ir.location import Location


@dataclass(frozen=True, eq=False)
class Scope:
    """Is one link of a chain, which leads outward to a `Root`."""

    outer: Scope | None

    def outward(self) -> Iterator[Scope]:
        scope: Scope | None = self
        while scope is not None:
            yield scope
            scope = scope.outer


@dataclass(frozen=True, eq=False)
class Root(Scope):
    checks_finite: bool


@dataclass(frozen=True, eq=False)
class Called(Scope):
    """Is one call of a function of the user's."""

    site: Location


@dataclass(frozen=True, eq=False)
class Operation(Scope):
    """Is one call of the library: an operator, a method of Tensor, a Cell or an ONNX node."""

    name: str


@dataclass(frozen=True, eq=False)
class Layer(Scope):
    """Is one call of a Cell or an ONNX node. The parts of its path carry their separators."""

    path: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Iteration(Scope):
    """Is iteration `number` of a loop. If the loop is rolled, the IR loop that has this scope counts on from there."""

    loop: Location
    number: int


@dataclass(frozen=True, eq=False)
class Examples(Scope):
    """Marks an IR loop whose iterations are the examples of a `vmap`."""


@dataclass(frozen=True, eq=False)
class Derivative(Scope):
    """Marks what differentiation made of the work in `outer`."""

    is_reverse: bool


@dataclass(frozen=True, eq=False)
class LossScale(Scope):
    """Marks a loss scale. What is computed from one is expected to overflow now and then."""


@dataclass(frozen=True, eq=False)
class Shared(Scope):
    """Marks an operation that does the work of all these locations, since their layers became one function."""

    locations: tuple[Location, ...]


def scopes_of(location: Location | None) -> list[Scope]:
    """Returns the location's scopes, innermost first."""
    return [] if location is None or location.scope is None else list(location.scope.outward())


def is_checked(location: Location | None) -> bool:
    """Tells whether `check_finite` applies there."""
    return any(isinstance(scope, Root) and scope.checks_finite for scope in scopes_of(location))


def derivative_at(location: Location | None, *, is_reverse: bool) -> Location | None:
    if location is None or location.scope is None:
        return location
    return replace(location, scope=Derivative(location.scope, is_reverse))
