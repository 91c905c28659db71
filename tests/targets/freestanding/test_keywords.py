"""The keyword spotter of `examples/`, from samples to scores on a Cortex-M4, against its NumPy reference."""

import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest
from support.command_line import output_of, require, run
from support.firmware import BOARDS

import mscc as ms

EXAMPLE = Path(__file__).parents[3] / "examples/keywords"


def untrained_weights(rng):
    """Wide enough that the scores depend on the sound, with batch norms that are no identity."""
    shapes = {"head.weight": (6, 32), "head.bias": (6,)}
    for layer, shape in enumerate([(1, 9, 4), *[(1, 3, 3), (32, 1, 1)] * 3]):
        shapes[f"body.{3 * layer}.weight"] = (32, *shape)
    weights = {name: rng.normal(0, np.prod(shape[1:]) ** -0.5, shape) for name, shape in shapes.items()}
    for layer in range(7):
        for part, middle in (("gamma", 1.2), ("beta", 0), ("moving_mean", 0), ("moving_variance", 1)):
            weights[f"body.{3 * layer + 1}.{part}"] = middle + rng.uniform(-0.3, 0.3, 32)
    return {name: array.astype(np.float32) for name, array in weights.items()}


@pytest.mark.slow
def test_the_keyword_spotter_gives_numpys_scores_on_a_cortex_m4(tmp_path):
    require(*BOARDS["cortex_m4"].tools)
    rng, seconds = np.random.default_rng(0), np.arange(16000) / 16000
    weights = untrained_weights(rng)
    chirp = 9000 * np.sin(2 * np.pi * 3000 * seconds**2) + rng.normal(0, 100, 16000)
    clipped_burst = rng.normal(0, 30000, 16000).clip(-32768, 32767) * (abs(seconds - 0.6) < 0.2)
    clips = np.stack([chirp, clipped_burst, 0 * seconds]).astype(np.int16)
    ms.save_checkpoint({name: ms.Tensor(x) for name, x in weights.items()}, str(tmp_path / "trained.safetensors"))
    np.savez(tmp_path / "held_out.npz", clips=clips, labels=[0, 1, 2], names=list("abcdef"))

    # The command fails unless every score is the reference's.
    printed = output_of(run(sys.executable, EXAMPLE / "run.py", tmp_path))

    reference = runpy.run_path(EXAMPLE / "reference.py")["scores"]
    best = [reference(weights, clip).max() for clip in clips]
    assert np.diff(np.sort(best)).min() > 0.01 and max(best) < 0.99, "these weights would hide a wrong feature"
    assert [float(score) for score in re.findall(r"heard \w +(\S+)", printed)] == pytest.approx(best, abs=1e-3)
    costs = re.findall(r"^(flash|RAM|stack|a hop|a decision): [1-9]", printed, re.MULTILINE)
    assert costs == ["flash", "RAM", "stack", "a hop", "a decision"]
