"""Emits what a program prints or raises, for `runtime_cpp/mscc/host/report.h`."""

from __future__ import annotations

import builtins
import re
from types import SimpleNamespace as Record

from mscc.codegen import syntax
from mscc.loops.module import Site
from mscc.passes.iteration_limit import TooManyTrips
from mscc.primitives.effects import Formatted, Omitted, Represented

_SPECIFICATION = re.compile(
    r"(?:(?P<fill>.)?(?P<align>[<>=^]))?(?P<sign>[-+ ])?(?P<z>z)?(?P<alternate>#)?(?P<zero>0)?(?P<width>\d+)?"
    r"(?P<grouping>[,_])?(?:\.(?P<precision>\d+))?(?P<type>[bdoxXeEfFgG%])?",
    re.DOTALL | re.ASCII,
)
_MAX_PRECISION, _MAX_WIDTH = 100, 10_000


def describe_site(site: Site, *, has_python: bool) -> Record:
    """Describe a site's message. Python, where there is one, does the formatting itself."""
    action, text = site.action, ""
    for part in action.message:
        if isinstance(part, Omitted) and action.error is None and not has_python:
            raise _refusal("a list that a loop fills, or format text that holds run-time values", site)
        if isinstance(part, Formatted):
            text += f"{{{part.position}}}" if has_python else f"{{{part.position}:{_number_format(part, site)}}}"
        elif isinstance(part, Represented):
            gap = "\n" if part.type.rank > 1 else " "
            text += f"Tensor(shape={{{part.position}!s}}, dtype={part.type.dtype}, value={gap}{{{part.position}!r}})"
        else:
            text += part.replace("{", "{{") if isinstance(part, str) else f"{{{part}}}"
    error_type = "nullptr"
    if action.error is not None:
        # A package cannot import the user's own exception classes, so it raises the nearest built-in one.
        nearest = next(base for base in action.error.__mro__ if getattr(builtins, base.__name__, None) is base)
        error_type = syntax.string(nearest.__name__)
        text = text if action.error in (nearest, TooManyTrips) else f"{action.error.__name__}: {text}"
    status = "kTooManyIterations" if action.error is TooManyTrips else None
    where = syntax.where(site.location, quotes_source=has_python)
    return Record(text=syntax.string(text), error_type=error_type, where=where, status=status)


def _refusal(what: str, site: Site) -> ValueError:
    place = f"\n{site.location.excerpt()}" if site.location else ""
    return ValueError(f"a package cannot show {what}{place}")


def _number_format(part: Formatted, site: Site) -> str:
    """Return the specification with its defaults filled in, as `number_format.h` reads it."""

    def refuse(problem: str) -> ValueError:
        return _refusal(f"{part.type} in the format `{part.specification}`: {problem}", site)

    if part.type.size != 1 or part.type.dtype.is_complex:
        raise refuse("a format is for one real number")
    found = _SPECIFICATION.fullmatch(part.specification)
    if found is None or found["fill"] == "\0":
        raise refuse("it knows Python's formats for numbers, without the types `c` and `n`")
    width, precision = int(found["width"] or 0), int(found["precision"] or -1)
    if precision > _MAX_PRECISION or width > _MAX_WIDTH:
        raise refuse(f"the precision may be at most {_MAX_PRECISION}, and the width {_MAX_WIDTH}")
    try:
        format(0.0 if part.type.dtype.is_float else 0, part.specification)
    except ValueError as error:
        raise refuse(str(error)) from None
    align = found["align"] or ("=" if found["zero"] else ">")
    flags = "".join(found[name] or " " for name in ("z", "alternate", "grouping"))
    type = found["type"] or (" " if part.type.dtype.is_float else "d")
    fill = found["fill"] or ("0" if found["zero"] else " ")
    return f"{align}{found['sign'] or '-'}{flags}{type}{width}.{precision}.{fill}"
