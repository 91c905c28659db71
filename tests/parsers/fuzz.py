"""Fuzzes each of mscc's own parsers, guided by coverage: `make fuzz-parsers`. Needs atheris, and Clang with libFuzzer.

Inputs that reach new code gather in build/fuzz/NAME, and one that fails is written beside that folder.
"""

import argparse
import gc
import subprocess
import sys
from pathlib import Path
from types import FunctionType

import atheris
from targets import TARGETS

ROOT = Path(__file__).resolve().parents[2]
NAMES = ("entry", "ckpt", "safetensors", "manifest", "weights_reader")

PARSERS = ("mscc.formats", "mscc.aot.entries", "mscc.runtime.native", "json")


def instrument_parsers():
    """Instrumenting at import would take in all of mscc, and a minute."""
    for thing in gc.get_objects():
        if isinstance(thing, FunctionType) and (thing.__module__ or "").startswith(PARSERS):
            atheris.instrument_func(thing)


def with_true_length(data, max_size, seed):
    """Most edits of a safetensors header change its length, and would be refused for that alone."""
    end = 8 + int.from_bytes(data[:8], "little")
    if seed % 4 == 0 or end > len(data):
        return atheris.Mutate(data, max_size)
    header = atheris.Mutate(data[8:end] or b"{}", max(max_size // 2, end))
    return (len(header).to_bytes(8, "little") + header + data[end:])[:max_size]


def fuzz(name, seconds):
    corpus = ROOT / "build" / "fuzz" / name
    corpus.mkdir(parents=True, exist_ok=True)
    check, seeds = TARGETS.get(name, TARGETS["safetensors"])
    for number, seed in enumerate(seeds):
        (corpus / f"seed{number}").write_bytes(seed)
    options = [str(corpus), f"-max_total_time={seconds}", f"-artifact_prefix={corpus}-", "-max_len=2048", "-timeout=20"]
    options += ["-verbosity=0", "-print_funcs=0", "-print_final_stats=1"]
    if name in TARGETS:
        instrument_parsers()
        mutators = {"custom_mutator": with_true_length} if name == "safetensors" else {}
        atheris.Setup([sys.argv[0], *options], atheris.instrument_func(check), **mutators)
        atheris.Fuzz()
    program, source = corpus.with_suffix(".bin"), Path(__file__).with_name(f"{name}.cpp")
    flags = ["-std=c++17", "-O1", "-g", "-fsanitize=fuzzer,address,undefined", "-fno-sanitize-recover=all"]
    subprocess.run(["clang++", *flags, f"-I{ROOT / 'runtime_cpp'}", source, "-o", program], check=True)
    # It also starts from what the Python reader's fuzzer has found.
    others = [str(folder) for folder in [corpus.with_name("safetensors")] if folder.exists()]
    sys.exit(subprocess.run([program, *options, *others, "-malloc_limit_mb=32"]).returncode)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", nargs="?", choices=NAMES, help="one parser (default: each in turn)")
    parser.add_argument("--seconds", type=int, default=60, help="for each parser")
    options = parser.parse_args()
    if options.name:
        fuzz(options.name, options.seconds)
    for name in NAMES:
        print(f"== {name}", flush=True)
        if subprocess.run([sys.executable, __file__, name, f"--seconds={options.seconds}"]).returncode:
            sys.exit(f"the fuzzer found a fault in `{name}`")


if __name__ == "__main__":
    main()
