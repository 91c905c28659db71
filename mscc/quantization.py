"""Marks the Parameters that compiled code may read in 8 or 4 bits."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Any

from mscc.formats.matching import listing
from mscc.tensors.parameter import Parameter

BITS = {"int8": 8, "int4": 4}


def quantize(network: Any, width: str | None, *, exclude: str | Iterable[str] = ()) -> Any:
    """Has compiled code read a Cell's large weights, or those of a list of Parameters, as "int8" or "int4".

    Those whose names match a shell-style pattern in `exclude` stay whole, and a `width` of None makes all whole again.
    The Parameters keep their values, which eager code and a call that trains them read. It returns `network`.
    """
    if width is not None and width not in BITS:
        raise ValueError(f'the width must be "int8", "int4" or None, not {width!r}')
    if hasattr(network, "parameters_and_names"):  # Importing Cell would load all of `nn` with `mscc`.
        named = list(network.parameters_and_names())
    else:
        given = [network] if isinstance(network, Parameter) or not isinstance(network, Iterable) else list(network)
        if wrong := [each for each in given if not isinstance(each, Parameter)]:
            raise TypeError(f"quantize takes a Cell or Parameters, not {type(wrong[0]).__name__}")
        named = [(each.name, each) for each in given]
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    excluded = matching([name for name, _ in named], patterns)
    for name, parameter in named:
        parameter._code_bits = None if width is None or name in excluded else BITS[width]
    return network


def matching(names: Sequence[str], patterns: Iterable[str]) -> set[str]:
    """Raises for a pattern that matches no name."""
    found: set[str] = set()
    for pattern in patterns:
        if not (own := {name for name in names if name == pattern or fnmatchcase(name, pattern)}):
            raise ValueError(f"no weight's name matches `{pattern}`; there are {listing(names) or 'none'}")
        found |= own
    return found
