"""Calls a freestanding library's entries from a generated C program, on the host or under QEMU."""

import json
import runpy
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from support.command_line import require

BOARDS = runpy.run_path(Path(__file__).parents[2] / "examples/boards/boards.py")["BOARDS"]

_MAIN = """
#include <string.h>
#include "board.h"
#include "NAME.h"

enum { kGuard = 64 };
// The model starts at an odd address, in memory that is not clear, and between guards.
static char memory[kGuard + 1 + MACRO_MODEL_BYTES + kGuard];
static NAME_model* model;

static void show(const void* data, size_t bytes) {
  char text[65] = {0};
  for (size_t at = 0; at < bytes; ++at) {
    const unsigned char byte = ((const unsigned char*)data)[at];
    char* const to = text + at % 32 * 2;
    to[0] = "0123456789abcdef"[byte >> 4], to[1] = "0123456789abcdef"[byte & 15], to[2] = 0;
    if (at % 32 == 31 || at + 1 == bytes) board_write(text);
  }
  board_write("\\n");
}

static void report(int32_t status) {
  show(&status, 4);
  show(NAME_error_text(model), status ? strlen(NAME_error_text(model)) : 0);
}

int main(void) {
  memset(memory, 0x7f, sizeof memory);
  if (NAME_init(memory + kGuard + 1, MACRO_MODEL_BYTES, &model)) return 1;
CALLS
  for (int i = 0; i < kGuard; ++i) {
    if (memory[i] != 0x7f || memory[sizeof memory - 1 - i] != 0x7f) return board_write("a guard changed\\n"), 1;
  }
  return 0;
}
"""


@dataclass
class Call:
    """`outputs` are arrays with the shapes and dtypes to expect. `dims` are the run-time sizes, in order."""

    entry: str
    inputs: list
    outputs: list
    dims: tuple = ()


@dataclass
class Outcome:
    status: int
    text: str
    outputs: list = field(default_factory=list)


def _block(name, call, declared):
    lines, arguments, shown = [], ["model", *map(str, call.dims)], []
    for at, array in enumerate(call.inputs):
        data = ", ".join(map(str, np.asarray(array).tobytes() or b"\0"))
        lines.append(f"static const _Alignas(16) unsigned char in{at}[] = {{{data}}};")
        arguments.append(f"(const void*)in{at}")
    for at, (array, spec) in enumerate(zip(call.outputs, declared, strict=True)):
        lines.append(f"static _Alignas(16) char out{at}[{array.nbytes or 1}];")
        arguments.append(f"(void*)out{at}")
        shown.append(f"show(out{at}, {array.nbytes});")
        if None in spec["shape"]:
            lines.append(f"int64_t shape{at}[{array.ndim}] = {{0}};")
            arguments += [str(array.size), f"shape{at}"]
        shown.append(f"show(shape{at}, {8 * array.ndim});" if None in spec["shape"] else "show(0, 0);")
    return " ".join(["  {", *lines, f"report({name}_{call.entry}({', '.join(arguments)}));", *shown, "}"])


def run_program(folder, board, body, *flags, library=None):
    """Runs C statements that have `model`, `show` and `report`. Returns each line of bytes that they show."""
    board, name = BOARDS[board], folder.name
    require(*board.tools)
    main, image = (folder.parent / f"{name}_{board.name}{suffix}" for suffix in ("_main.c", ".elf"))
    main.write_text(_MAIN.replace("CALLS", body).replace("NAME", name).replace("MACRO", name.upper()))
    library = library or compiled_for(folder, board.name, *flags)
    printed = board.run(board.link(main, folder, library, image, "-Wno-unused-function", *flags))
    return [bytes.fromhex(line) for line in printed.splitlines()]


def compiled_for(folder, board, *flags):
    require(*BOARDS[board].tools)
    return BOARDS[board].compile_library(folder, folder.parent / f"{folder.name}_{board}.o", "-Werror", *flags)


def run_calls(folder, board, calls, *flags, library=None):
    """Makes the calls in order, on one model."""
    declared = {each["name"]: each["outputs"] for each in json.loads((folder / "manifest.json").read_text())["entries"]}
    body = "\n".join(_block(folder.name, call, declared[call.entry]) for call in calls)
    lines, outcomes = iter(run_program(folder, board, body, *flags, library=library)), []
    for call in calls:
        outcomes.append(outcome := Outcome(int.from_bytes(next(lines), "little"), next(lines).decode()))
        for like in call.outputs:
            flat, shape = np.frombuffer(next(lines), like.dtype), tuple(np.frombuffer(next(lines), np.int64))
            outcome.outputs.append(np.resize(flat, shape) if shape else flat.reshape(like.shape))
    return outcomes
