"""Divides a run into batches, so that even a short one has both kinds of program and every target."""

import math

from mscc.toolchain.compiler import CPU_LEVELS
from random_programs.harness import Configuration
from random_programs.programs import THEMES
from random_programs.python_side.batch import ScriptBatch
from random_programs.python_side.writer import PYTHON_THEMES
from random_programs.search import Batch

# The themes that each name selects.
ALL_THEMES = {"tensor-side": tuple(THEMES), "python-side": PYTHON_THEMES}
ALL_THEMES |= {theme: (theme,) for theme in (*THEMES, *PYTHON_THEMES)}


def _configuration(number, targets, sanitizer):
    """Each round takes every target in turn."""
    turn, level = number // len(targets), targets[number % len(targets)]
    many = (3, 2, 5)[turn % 3]
    threads = (1,) if level in ("cuda", "freestanding") else (many,) if sanitizer else (1, many)
    is_lowered = turn % 5 != 2
    # Emulating a large program takes longer than optimizing it.
    is_optimized = (turn % 9 == 4 or (level == "cuda" and not is_lowered)) and not sanitizer
    return Configuration(level, is_lowered, is_optimized, threads, sanitizer)


def _sizes(count, largest, at_least):
    """Nearly equal, and at least so many unless there are fewer programs."""
    parts = min(max(math.ceil(count / largest), at_least), count)
    return [(count + part) // parts for part in range(parts)]


def plan_batches(count, seed, batch_size, themes, targets, sanitizer=""):
    """If the themes are of both sides, each side has half of the programs, and their batches alternate."""
    tensor_themes = tuple(theme for theme in themes if theme in THEMES)
    python_themes = tuple(theme for theme in themes if theme in PYTHON_THEMES)
    scripts = count // (1 + bool(tensor_themes)) if python_themes else 0
    levels = [target for target in targets if target in CPU_LEVELS] or ["generic"]
    tensor_batches = [
        Batch(seed << 32 | number, size, tensor_themes, _configuration(number, targets, sanitizer))
        for number, size in enumerate(_sizes(count - scripts, batch_size, len(targets)))
    ]
    script_batches = [
        ScriptBatch(seed << 32 | number, size, python_themes, Configuration(levels[number % len(levels)]))
        for number, size in enumerate(_sizes(scripts, batch_size, 1))
    ]
    numbered = [*enumerate(tensor_batches), *enumerate(script_batches)]
    return [batch for _, batch in sorted(numbered, key=lambda pair: pair[0])]
