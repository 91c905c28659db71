"""Trains the keyword spotter, and writes its weights and some held-out clips for run.py.

mscc run examples/keywords/train.py [--data FOLDER] [--steps N] [-o FOLDER]
"""

import argparse
import shutil
import tempfile
import wave
import zlib
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import nn
from numpy.lib.stride_tricks import sliding_window_view
from synthesize import synthesize

ms.set_seed(0)  # The import below draws the first weights.
from spotter import FRAME, FRAMES, HOP, LABELS, RATE, log_mel, network  # noqa: E402

KEYWORDS, OTHER, SILENCE = LABELS[:-2], LABELS.index("other"), LABELS.index("silence")
BATCH, PEAK_RATE = 48, 0.01
# The samples of each frame that the window holds after a second of `listen`.
FRAME_SAMPLES = sliding_window_view(np.arange(RATE), FRAME)[::-HOP][:FRAMES][::-1]


def read_wav(path):
    try:
        with wave.open(str(path)) as file:
            if file.getparams()[:3] == (1, 2, RATE):
                return np.frombuffer(file.readframes(RATE), "<i2")
    except (wave.Error, EOFError):
        pass
    raise SystemExit(f"{path} must be a WAV file with one channel of 16-bit samples at {RATE} Hz")


def read_sets(folder):
    """The sounds of each label, for training and held out. A file's name starts with its speaker, who is in one set."""
    training, held_out = ([[] for _ in range(SILENCE)] for _ in range(2))
    for path in sorted(folder.glob("[!_]*/*.wav")):
        word, speaker = path.parent.name, path.stem.partition("_")[0]
        sounds = training if zlib.crc32(speaker.encode()) % 5 else held_out
        sounds[KEYWORDS.index(word) if word in KEYWORDS else OTHER].append(read_wav(path))
    for label, *sets in zip(LABELS, training, held_out, strict=False):
        if not all(sets):
            raise SystemExit(f"{folder} has too few speakers for `{label}`; it needs files named WORD/SPEAKER_N.wav")
    return training, held_out


def make_noises(rng):
    """Ten seconds each of noise from white to brown, with a power of 1."""
    hertz = np.fft.rfftfreq(10 * RATE, 1 / RATE).clip(50)
    noises = np.fft.irfft(np.fft.rfft(rng.normal(size=(5, 10 * RATE))) / hertz ** np.linspace(0, 1, 5)[:, None])
    return (noises / noises.std(axis=1, keepdims=True)).astype(np.float32)


def make_clip(sound, noises, rng):
    """A second with `sound`, if there is one, at a random time and loudness, and 5 to 30 dB above noise."""
    level, start = 10 ** rng.uniform(2, 3.5), rng.integers(noises.shape[1] - RATE)
    clip = noises[rng.integers(len(noises)), start : start + RATE] * (level * 10 ** (-rng.uniform(5, 30) / 20))
    if sound is not None and sound.any():
        sound, at = sound.astype(np.float32), rng.integers(RATE - len(sound) + 1)
        clip[at : at + len(sound)] += sound * (level / sound.std())
    return clip.clip(-32768, 32767).astype(np.int16)


def logits_of(clips):
    return network(log_mel(clips[:, ms.Tensor(FRAME_SAMPLES)]))


def train(sounds, steps, rng):
    rates = [PEAK_RATE * min(10 * (step + 1) / steps, 1 - step / steps) for step in range(steps)]
    optimizer, criterion = nn.Adam(network.trainable_params(), rates), nn.CrossEntropyLoss()
    loss_and_gradients = ms.value_and_grad(lambda x, y: criterion(logits_of(x), y), None, optimizer.parameters)

    @ms.jit
    def train_step(x, y):
        loss, gradients = loss_and_gradients(x, y)
        optimizer(gradients)
        return loss

    # Other words are the most varied class, so they get three shares of a batch.
    labels, noises = np.resize(np.int32([*range(len(LABELS)), OTHER, OTHER]), BATCH), make_noises(rng)
    network.set_train()
    for step in range(1, steps + 1):
        drawn = [None if label == SILENCE else sounds[label][rng.integers(len(sounds[label]))] for label in labels]
        loss = train_step(ms.Tensor(np.stack([make_clip(sound, noises, rng) for sound in drawn])), ms.Tensor(labels))
        if step % 200 == 0:
            print(f"step {step} of {steps}, loss {loss.item():.3f}", flush=True)
    network.set_train(False)


def evaluate(sounds, rng):
    """Prints the accuracy, and returns the clips and their labels."""
    sounds, noises = [*sounds, [None] * len(sounds[0])], make_noises(rng)
    clips = np.stack([make_clip(sound, noises, rng) for group in sounds for sound in group])
    labels = np.repeat(range(len(LABELS)), [len(group) for group in sounds])
    classify = ms.jit(lambda clip: logits_of(clip[None]).argmax())
    right = np.array([classify(ms.Tensor(clip)).item() for clip in clips]) == labels
    print(", ".join(f"{name} {right[labels == at].sum()}/{len(sounds[at])}" for at, name in enumerate(LABELS)))
    print(f"accuracy {right.mean():.1%} on {len(clips)} held-out clips")
    return clips, labels


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--data", type=Path, help="a folder of WORD/SPEAKER_N.wav; default: synthetic speech")
    parser.add_argument("--steps", type=int, default=1200, help="default: 1200")
    parser.add_argument("-o", "--output", type=Path, default=Path("out/keywords"), help="default: out/keywords")
    options = parser.parse_args()
    if options.steps < 1:
        parser.error("--steps must be at least 1")
    if options.data:
        training, held_out = read_sets(options.data)
    elif shutil.which("espeak-ng"):
        print("Making synthetic recordings. A spotter for real speech needs real ones, from --data.", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            synthesize(Path(folder), KEYWORDS, RATE)
            training, held_out = read_sets(Path(folder))
    else:
        parser.error("install espeak-ng, or give --data")
    options.output.mkdir(parents=True, exist_ok=True)
    train(training, options.steps, np.random.default_rng(0))
    ms.save_checkpoint(network, str(options.output / "trained.safetensors"))
    clips, labels = evaluate(held_out, np.random.default_rng(1))
    chosen = np.stack([np.flatnonzero(labels == label)[[0, -1]] for label in range(len(LABELS))]).ravel()
    np.savez(options.output / "held_out.npz", clips=clips[chosen], labels=labels[chosen], names=LABELS)


if __name__ == "__main__":
    main()
