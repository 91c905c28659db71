"""Builds ResNet-18 and MiniLM at several widths, and prints their size, speed and agreement as a Markdown table.

mscc run examples/pretrained/compare_widths.py [--widths int8 int4] [IMAGE]...
"""

import argparse
import importlib
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import minilm
import numpy as np
import resnet18


def sample_images():
    """Matplotlib's photograph, and scikit-learn's two if it is installed."""
    sklearn = importlib.util.find_spec("sklearn")
    others = sorted(Path(sklearn.origin).parent.glob("datasets/images/*.jpg")) if sklearn else []
    return [resnet18.sample_image(), *others]


def build(example, types, width, folder):
    """The package's entry, and the bytes of its weights."""
    name, program = f"{example.__name__}_{width}", folder / "program.py"
    program.write_text(
        f"import sys\nsys.path.insert(0, {str(Path(__file__).resolve().parent)!r})\n"
        f"from {example.__name__} import load\nnet = load()\n"
    )
    command = [sys.executable, "-m", "mscc", "compile", program, "-o", folder / name, "--entry", f"net({types})"]
    subprocess.run(command + ([] if width == "float32" else ["--quantize", width]), stdout=sys.stderr, check=True)
    importlib.invalidate_caches()
    return importlib.import_module(name).net, (folder / name / "weights.safetensors").stat().st_size


def best_times(entries, inputs, rounds):
    """The entries take turns, so that a slow spell of the machine falls on all of them."""
    best = dict.fromkeys(entries, float("inf"))
    for _ in range(rounds):
        for width, entry in entries.items():
            for _ in range(5):
                start = time.perf_counter()
                entry(*inputs)
                best[width] = min(best[width], time.perf_counter() - start)
    return best


def logit_agreement(ours, whole):
    best, expected = np.argsort(-ours)[:, :5], np.argsort(-whole)[:, :5]
    same = (best[:, 0] == expected[:, 0]).sum()
    shared = sum(len(set(a) & set(b)) for a, b in zip(best, expected, strict=True))
    return (
        f"top-1 in {same} of {len(best)} images, {shared} of {best.size} top-5 classes, "
        f"logits within {np.abs(ours - whole).max():.2f}"
    )


def vector_agreement(ours, whole):
    return f"cosine at least {(ours * whole).sum(axis=1).min():.5f} in {len(ours)} sentences"


def rows_of(title, example, types, samples, timed, agreement, options, folder):
    built = {width: build(example, types, width, folder) for width in ("float32", *options.widths)}
    entries = {width: entry for width, (entry, _) in built.items()}
    outputs = {width: np.concatenate([entry(*each) for each in samples]) for width, entry in entries.items()}
    times = {label: best_times(entries, inputs, options.rounds) for label, inputs in timed.items()}
    rows = []
    for width, (_, size) in built.items():
        speed = "; ".join(f"{best[width] * 1e3:.2f} ms for {label}" for label, best in times.items())
        agrees = "" if width == "float32" else agreement(outputs[width], outputs["float32"])
        rows.append(f"| {title} | {width} | {size / 1e6:.1f} MB | {speed} | {agrees} |")
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("images", nargs="*", help="default: the photographs of Matplotlib and scikit-learn")
    parser.add_argument("--widths", nargs="+", choices=["int8", "int4"], default=["int8"])
    parser.add_argument("--rounds", type=int, default=10, help="of five calls each; the best call counts")
    options = parser.parse_args()

    def tokens(sentences):
        return [each.asnumpy() for each in minilm.tokenize(sentences)]

    images = [[np.ascontiguousarray(resnet18.read_image(path))] for path in options.images or sample_images()]
    texts = {"10 tokens": tokens(["word " * 8]), "128": tokens(["word " * 126])}
    sentences, batch = [tokens(minilm.SENTENCES)], "i32[B,L<=512], f32[B,L]"
    with tempfile.TemporaryDirectory() as folder:
        sys.path.insert(0, folder)
        shared = options, Path(folder)
        rows = [
            *rows_of(
                "ResNet-18", resnet18, "f32[1,3,224,224]", images, {"an image": images[0]}, logit_agreement, *shared
            ),
            *rows_of("MiniLM", minilm, batch, sentences, texts, vector_agreement, *shared),
        ]
    threads = os.environ.get("MSCC_NUM_THREADS", "all")
    print(f"| Model | Width | Weights | Best time; threads: {threads} | Agreement with float32 |")
    print("|---|---|---|---|---|", *rows, sep="\n")


if __name__ == "__main__":
    main()
