"""What `mscc compile` says of the state that it left out of the weights file, and of that which it could."""

from __future__ import annotations

import shlex
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase

from mscc.aot.transient import fill_of
from mscc.cli.units import counted, format_bytes
from mscc.formats.matching import listing
from mscc.staging.export import Exported

# Fewer zeros than this are not worth a word.
_HINT_BYTES = 1 << 20
_MOST_PATTERNS = 4


def transient_notes(exported: Exported) -> Iterator[str]:
    arrays = exported.weights
    if left_out := [array for weight, array in arrays.items() if weight.fill is not None]:
        size = format_bytes(sum(array.nbytes for array in left_out))
        yield f"Left {counted(len(left_out), 'transient weight')} ({size}) out of the file"
    written = {weight for entry in exported.entries for weight in entry.updated if weight.fill is None}
    zeros = [each for each, array in arrays.items() if each in written and fill_of(array) == bytes(array.itemsize)]
    # A small one, such as a bias or a count of steps, is seldom a cache.
    large = {each.name: arrays[each].nbytes for each in zeros if arrays[each].nbytes >= _HINT_BYTES // 16}
    if sum(large.values()) >= _HINT_BYTES:
        others = [each.name for each in arrays if each.fill is None and each.name not in large]
        patterns = list(dict.fromkeys(_pattern_for(name, others) for name in large))
        options = " ".join(f"--transient {shlex.quote(each)}" for each in patterns[:_MOST_PATTERNS])
        yield (
            f"{format_bytes(sum(large.values()))} of the file are zeros that entries write: {listing(list(large))}. "
            f"If `save` need not keep them, add {options}{' ...' if len(patterns) > _MOST_PATTERNS else ''}"
        )


def _pattern_for(name: str, others: Sequence[str]) -> str:
    """Returns a pattern for the name and its like, which matches none of the others."""
    wider = (f"*.{name.rpartition('.')[2]}", f"{name.partition('.')[0]}.*")
    fitting = (each for each in wider if fnmatchcase(name, each) and not any(fnmatchcase(x, each) for x in others))
    return next(fitting, name)
