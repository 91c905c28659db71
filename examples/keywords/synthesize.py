"""Makes synthetic recordings with espeak-ng, named and laid out as those of Speech Commands are."""

import io
import subprocess
import wave

import numpy as np

# Of espeak-ng's variants that are versions of one voice, such as steph and steph2, only one is here.
VOICES = """Alex Alicia Andrea Andy Annie Denis Diogo Gene Henrique Hugo Jacky Lee Marco Mario Michael Mike Nguyen Storm
adam anika antonio aunty belinda benjamin boris caleb david ed edward f1 f2 f3 f4 f5 grandma grandpa gustave iven john
klatt linda m1 m2 m3 m4 m5 m6 m7 m8 max michel norbert paul quincy rob robert shelby steph travis victor zac"""
ACCENTS = ("en", "en-us", "en-gb-scotland", "en-gb-x-gbclan", "en-gb-x-rp", "en-gb-x-gbcwmd", "en-029", "en-us-nyc")
OTHER_WORDS = """up down left right on off zero one two three four five six seven eight nine bed bird cat dog happy
house tree wow follow learn forward"""
TAKES, OTHERS_PER_VOICE = 3, 10


def say(word, voice, rate, rng):
    speaker = f"{rng.choice(ACCENTS)}+{voice}"
    command = [
        "espeak-ng",
        "--stdout",
        "-z",
        f"-v{speaker}",
        f"-p{rng.integers(25, 76)}",
        f"-s{rng.integers(120, 201)}",
    ]
    with wave.open(io.BytesIO(subprocess.run([*command, word], capture_output=True, check=True).stdout)) as file:
        own_rate = file.getframerate()
        sound = np.frombuffer(file.readframes(own_rate), "<i2")
    # Cutting the spectrum resamples without aliasing.
    second = np.fft.irfft(np.fft.rfft(sound, own_rate), rate)
    return (second[: len(sound) * rate // own_rate] * (16000 / abs(second).max())).astype("<i2")


def synthesize(folder, keywords, rate):
    rng = np.random.default_rng(0)
    others = [word for word in OTHER_WORDS.split() if word not in keywords]
    for voice in VOICES.split():
        for take, word in enumerate([*keywords * TAKES, *rng.choice(others, OTHERS_PER_VOICE, replace=False)]):
            sound = say(word, voice, rate, rng)
            (folder / word).mkdir(parents=True, exist_ok=True)
            with wave.open(str(folder / word / f"{voice}_nohash_{take}.wav"), "wb") as file:
                file.setparams((1, 2, rate, 0, "NONE", ""))
                file.writeframes(sound.tobytes())
