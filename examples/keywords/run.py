"""Builds the spotter's firmware, runs held-out clips on a board, checks the scores, and prints what they cost.

python examples/keywords/run.py [--board cortex_m4|rv32|host] [FOLDER]
"""

import argparse
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import reference

import mscc

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "boards"))
from boards import BOARDS  # noqa: E402

TOLERANCE = 1e-4


def write_clips(path, clips, labels):
    rows = ",\n".join(f"{{{','.join(map(str, clip))}}}" for clip in clips.tolist())
    sizes = f"enum {{ kClips = {len(clips)}, kClipSamples = {clips.shape[1]}, kLabels = {labels} }};"
    path.write_text(f"{sizes}\nstatic const int16_t kSamples[kClips][kClipSamples] = {{\n{rows}}};\n")


def build(folder, board):
    package = folder / "spotter"
    entries = ["--entry", "listen(i16[320])", "--entry", "decide()"]
    # The checkpoint has only the network, since the stream's state starts as zeros.
    weights = ["--weights", folder / "trained.safetensors", "--transient", "samples", "--transient", "window"]
    options = [*entries, *weights, "--freestanding", "--emit-only"]
    command = [sys.executable, "-m", "mscc", "compile", HERE / "spotter.py", "-o", package, *options]
    if status := subprocess.run(command).returncode:
        sys.exit(status)
    library = board.compile_library(package, folder / f"{board.name}.o")
    return board.link(HERE / "main.c", package, library, folder / f"{board.name}.elf", f"-I{folder}")


def print_costs(board, image, clips, counts):
    sizes = subprocess.check_output([board.compiler[0].removesuffix("gcc") + "size", image], text=True)
    text, data, bss = map(int, sizes.splitlines()[1].split()[:3])
    per_hop, per_decision, stack = counts.max(axis=0)
    print(f"flash: {text + data - clips.nbytes:,} bytes, without the clips")
    print(f"RAM: {data + bss:,} bytes")
    print(f"stack: {stack:,} bytes")
    print(f"a hop: {per_hop:,} instructions")
    print(f"a decision: {per_decision:,} instructions")


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("folder", type=Path, nargs="?", default=Path("out/keywords"), help="what train.py wrote")
    parser.add_argument("--board", choices=BOARDS, default="cortex_m4", help="default: cortex_m4")
    options = parser.parse_args()
    folder, board = options.folder, BOARDS[options.board]
    if missing := [tool for tool in board.tools if not shutil.which(tool)]:
        parser.error(f"this board needs {' and '.join(missing)}")
    for name in ("trained.safetensors", "held_out.npz"):
        if not (folder / name).exists():
            parser.error(f"{folder / name} is missing; `mscc run examples/keywords/train.py` writes it")
    with np.load(folder / "held_out.npz") as file:
        clips, labels, names = file["clips"], file["labels"], file["names"]
    weights = {name: x.asnumpy() for name, x in mscc.load_checkpoint(str(folder / "trained.safetensors")).items()}

    write_clips(folder / "clips.h", clips, len(names))
    image = build(folder, board)
    words = np.uint32([[int(word, 16) for word in line.split()] for line in board.run(image).splitlines()])
    counts, scores = words[:, :3], words[:, 3:].view(np.float32)

    for label, row in zip(labels, scores, strict=True):
        print(f"said {names[label]:8} heard {names[row.argmax()]:8} {row.max():.3f}")
    difference = abs(scores - [reference.scores(weights, clip) for clip in clips]).max()
    print(f"largest difference from NumPy: {difference:.1e}")
    if not difference <= TOLERANCE:
        sys.exit(f"Error: the scores should be within {TOLERANCE} of NumPy's")
    if board.emulator:
        print_costs(board, image, clips, counts)


if __name__ == "__main__":
    main()
