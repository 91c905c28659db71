"""Builds a freestanding library's source on trial, to learn how much flash it takes."""

from __future__ import annotations

import os
import shutil
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path

from mscc.data_files import data_directory
from mscc.toolchain.compiler import CODE_FLAGS, Recipe, command_words, find_compiler

# A linker can then drop the functions of the API that the firmware does not call.
FREESTANDING_FLAGS = (*CODE_FLAGS, "-ffunction-sections", "-fdata-sections")


def object_bytes(files: Mapping[str, str]) -> int | None:
    """Compiles the first file. Returns the bytes of its code and constants, or None on a machine without `size`."""
    # A cross-compiler cannot answer what `find_compiler` asks about this machine.
    command = command_words(os.environ.get("CXX", "")) or find_compiler().command
    with tempfile.TemporaryDirectory(prefix="mscc-") as workspace:
        for file, text in files.items():
            Path(workspace, file).write_text(text, encoding="utf-8")
        source = Path(workspace, next(iter(files)))
        built = source.with_suffix(".o")
        recipe = Recipe(tuple(command), "", ("-std=c++17", "-c", *FREESTANDING_FLAGS))
        recipe.build(source, data_directory("runtime_cpp"), built)
        if not shutil.which("size"):
            return None
        table = subprocess.run(["size", built], capture_output=True, text=True, check=False).stdout.splitlines()
    return sum(map(int, table[1].split()[:2])) if len(table) > 1 else None
