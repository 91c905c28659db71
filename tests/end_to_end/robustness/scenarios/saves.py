"""Saves over an older file when the disk fills up half way: `saves.py fail|die KIND FOLDER`.

A limit on file sizes stands for the disk. The write that passes it fails, or kills the process on the spot.
"""

import resource
import signal
import sys
from pathlib import Path

import numpy as np

import mscc as ms
from mscc import ops

table = ms.Parameter(np.arange(1 << 18, dtype=np.float32), "table")


def shift(by):
    ops.assign_add(table, by)


def main(outcome, kind, folder):
    if kind == "state":
        sys.path.insert(0, str(folder))
        model = __import__("shifter").Model()
        model.shift(1)
    from mscc.cli import main as command

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (table.asnumpy().nbytes // 2,) * 2)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL if outcome == "die" else signal.SIG_IGN)
    try:
        if kind == "state":
            model.save(folder / "saved.state")
        elif kind == "package":
            sys.argv[1:] = ["compile", __file__, "--entry=shift(f32[1])", "--emit-only", "-o", str(folder / "shifter")]
            command()
        else:
            ms.save_checkpoint({"table": table + 1}, str(folder / f"saved.{kind}"), format=kind)
    except OSError as error:
        sys.exit(f"OSError: {error}")


if __name__ == "__main__":
    main(*sys.argv[1:3], Path(sys.argv[3]))
