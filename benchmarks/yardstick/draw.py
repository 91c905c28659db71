#!/usr/bin/env python3
"""Writes the yardstick's workloads again at sizes drawn from a seed, for `run.py --workloads DIR`.

A gain that is general shows on any seed, so use a fresh one for each figure that you report.
"""

import argparse
import math
import random
from pathlib import Path


def edits(rng: random.Random) -> dict[str, dict[str, str]]:
    """For each workload, pieces of its source and what replaces them."""

    def size(low: int, high: int) -> int:
        """Log-uniform; half are the round numbers that people like."""
        drawn = round(math.exp(rng.uniform(math.log(low), math.log(high))))
        return drawn // 8 * 8 if drawn > 16 and rng.random() < 0.5 else drawn

    width, heads, head = size(48, 320), rng.randint(3, 12), rng.choice([32, 48, 64])
    hidden, image = size(16, 96), size(96, 288)

    def shapes(w: int) -> str:
        return f"({3 * w}, {w}), ({3 * w},), ({w}, {w}), ({w},), ({4 * w}, {w}), ({4 * w},), ({w}, {4 * w})] + [({w},)"

    return {
        "adam_hypermap": {shapes(128): shapes(width)},
        "black_scholes": {"500_000,": f"{size(5_000, 1_000_000)},"},
        "convnet_train": {"MOMENTUM = 64,": f"MOMENTUM = {size(8, 160)},"},
        "encoder": {"6, 128, 384, 12, 1536,": f"3, {size(16, 512)}, {heads * head}, {heads}, {4 * heads * head},"},
        "heat_stencil": {"= 512, 50,": f"= {size(64, 1200)}, 50,"},
        "kepler_vmap": {"= 20_000,": f"= {size(500, 200_000)},"},
        "layernorm_gelu_grad": {"= 2048, 768,": f"= {size(100, 4000)}, {size(40, 2048)},"},
        "lstm_loop": {"= 100, 4, 32, 64": f"= 60, {size(1, 48)}, {size(8, 128)}, {size(24, 320)}"},
        "matmul": {"N = 1024": f"N = {size(96, 1400)}"},
        "mlp_train": {
            "= 128, (784, 256, 128, 10)": f"= {size(16, 600)}, ({size(20, 900)}, {size(48, 700)}, {size(48, 400)}, 10)"
        },
        "per_example_grads": {"CLIP = 128,": f"CLIP = {size(16, 700)},", "32, 64, 10)": f"32, {size(24, 300)}, 10)"},
        "pinn_step": {
            "NU = 256,": f"NU = {size(100, 3000)},",
            "2, 32, 32, 32, 1)": f"2, {hidden}, {hidden}, {hidden}, 1)",
        },
        "policy_mlp": {"64, 256, 256, 16)": f"64, {size(32, 600)}, {size(32, 600)}, {size(2, 40)})"},
        "resnet18": {"rng, 1, 3, 224, 224)": f"rng, {rng.randint(1, 3)}, 3, {image}, {image})"},
        "rollout_grad": {"= 200, 16": f"= {10 * rng.randint(5, 20)}, {size(1, 300)}"},
        "softmax_xent": {"= 512, 4096": f"= {size(32, 2000)}, {size(10, 8000)}"},
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("seed")
    parser.add_argument("folder", type=Path, metavar="DIR")
    args = parser.parse_args()
    args.folder.mkdir(parents=True, exist_ok=True)
    for name, changes in edits(random.Random(args.seed)).items():
        text = (Path(__file__).parent / "workloads" / f"{name}.py").read_text()
        for old, new in changes.items():
            assert old in text, f"{name} has no {old!r}"
            text = text.replace(old, new)
        (args.folder / f"{name}.py").write_text(text + "\nFLOPS = None  # Not counted at these sizes.\n")
        print(f"{name}: {'; '.join(changes.values())}")


if __name__ == "__main__":
    main()
