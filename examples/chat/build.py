"""Builds `chat`, a C program that answers a question with SmolLM2-135M-Instruct and needs no Python.

python examples/chat/build.py [--width bf16|int8|int4] [-o FOLDER]
"""

import argparse
import json
import os
import shlex
import struct
import subprocess
import sys
from pathlib import Path

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
HERE = Path(__file__).parent
NONE = 0xFFFF


def model_file(model, name):
    """A file of `model`, which is a folder or a name on the Hugging Face Hub."""
    if Path(model).is_dir():
        return Path(model, name)
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download(model, name))


def export_tokenizer(source, target):
    """Writes two little-endian uint16 for each token, which give both the vocabulary and the merges.

    A merged token has its two parts, a single byte has NONE and that byte, and a special token has NONE twice.
    """
    bpe = json.loads(source.read_text(encoding="utf-8"))["model"]
    ids = bpe["vocab"]
    parts = [(NONE, NONE)] * len(ids)
    # tokenizer.json spells a visible Latin-1 byte as itself, and the other bytes as the characters from U+0100 on.
    invisible = [byte for byte in range(256) if byte <= 0x20 or 0x7F <= byte <= 0xA0 or byte == 0xAD]
    for byte in range(256):
        spelling = chr(0x100 + invisible.index(byte) if byte in invisible else byte)
        if spelling in ids:
            parts[ids[spelling]] = NONE, byte
    merges = [merge.split(" ") if isinstance(merge, str) else merge for merge in bpe["merges"]]
    merged = [ids[left + right] for left, right in merges]
    if merged != sorted(set(merged)):
        raise ValueError(f"tokenizer.c ranks a merge by its token's number, which does not hold for {source}")
    for token, (left, right) in zip(merged, merges, strict=True):
        parts[token] = ids[left], ids[right]
    target.write_bytes(b"".join(struct.pack("<HH", *pair) for pair in parts))


def run(*command):
    words = [str(word) for word in command]
    print("$", shlex.join(words), flush=True)
    if status := subprocess.run(words).returncode:
        sys.exit(status)


def build(model, width, folder):
    source, weights = model_file(model, "tokenizer.json"), model_file(model, "model.safetensors")
    folder.mkdir(parents=True, exist_ok=True)
    export_tokenizer(source, folder / "tokenizer.bin")

    package = folder / "smollm"
    options = ["--entry", "next_token(i32[N], i32[])", "--weights", weights]
    if width != "bf16":
        options += ["--quantize", width]
    run(sys.executable, "-m", "mscc", "compile", HERE / "smollm.py", "-o", package, *options)

    library = [f"-I{package}", f"-L{package}", "-lsmollm", "-Wl,-rpath,$ORIGIN/smollm"]
    run(
        *shlex.split(os.environ.get("CC", "cc")),
        "-O2",
        HERE / "main.c",
        HERE / "tokenizer.c",
        *library,
        "-o",
        folder / "chat",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument(
        "--width", choices=["bf16", "int8", "int4"], default="int8", help="of the weights; default: int8"
    )
    parser.add_argument("-o", "--output", type=Path, default=Path("out/chat"), help="default: out/chat")
    parser.add_argument("--model", default=MODEL, help="a folder, or a name on the Hugging Face Hub")
    options = parser.parse_args()
    try:
        build(options.model, options.width, options.output)
    except (OSError, ValueError) as error:
        sys.exit(f"Error: {error}")
    print(f'Now try: {options.output.absolute() / "chat"} "Why is the sky blue?"')


if __name__ == "__main__":
    main()
