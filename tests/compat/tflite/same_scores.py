"""Runs two wake word packages from PyPI on their own libtensorflowlite_c.so and on Ferry's.

usage: same_scores.py FERRYS_LIBRARY
"""

import io
import json
import subprocess
import sys
import wave
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pymicro_wakeword as micro
import pyopen_wakeword as opened

RATE = 16000
Scores = dict[str, list[float]]
# The largest difference in a score. The micro models are int8 and recurrent: their own library's
# plain kernels and its XNNPACK delegate round differently, and are 0.03 apart on this sound.
TOLERANCES = {"open": 1e-4, "micro": 0.04}
HEARD = 0.5


def make_sound() -> bytes:
    """Each wake word from espeak-ng, after a pause, over some seeded noise."""
    parts = []
    for words in ("okay nah boo", "hey jarvis", "hey my croft", "alexa", "hey raspy"):
        command = ["espeak-ng", "-v", "en-us", "-s", "140", "--stdout", words]
        spoken = subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout
        with wave.open(io.BytesIO(spoken)) as file:
            samples = np.frombuffer(file.readframes(file.getnframes()), "<i2")
            times = np.arange(0, len(samples), file.getframerate() / RATE)
        parts += [np.zeros(RATE), np.interp(times, np.arange(len(samples)), samples)]
    sound = np.concatenate([*parts, np.zeros(RATE)])
    sound = sound / 2 + np.random.default_rng(1).normal(0, 30, len(sound))
    return bytes(sound.astype("<i2").tobytes())


def pieces(sound: bytes, samples: int) -> list[bytes]:
    return [sound[at : at + 2 * samples] for at in range(0, len(sound), 2 * samples)]


def listen_open(library: Path | None, sound: bytes) -> Scores:
    features = opened.OpenWakeWordFeatures.from_builtin(libtensorflowlite_c_path=library)
    embeddings = [e for piece in pieces(sound, 1280) for e in features.process_streaming(piece)]
    scores = {"embeddings": [float(x) for x in np.ravel(embeddings) / 100]}
    for model in opened.Model:
        word = opened.OpenWakeWord.from_builtin(model, libtensorflowlite_c_path=library)
        scores[model.value] = [p for e in embeddings for p in word.process_streaming(e)]
    return scores


def listen_micro(library: Path | None, sound: bytes) -> Scores:
    frames = list(micro.MicroWakeWordFeatures().process_streaming(sound))
    scores: dict[str, list[Any]] = {}  # the package declares that a score may be None
    for model in micro.Model:
        word = micro.MicroWakeWord.from_builtin(model, libtensorflowlite_c_path=library)
        scores[model.value] = [word.process_streaming_prob(frame) for frame in frames]
        word.reset()
        scores[model.value] += [word.process_streaming_prob(frame) for frame in frames[:100]]
    return scores


LISTENERS: dict[str, Callable[[Path | None, bytes], Scores]] = {
    "open": listen_open,
    "micro": listen_micro,
}


def listen_apart(package: str, library: str) -> Scores:
    """In a process of its own, since the packages load their library's symbols for all to use."""
    done = subprocess.run(
        [sys.executable, __file__, library, package], stdout=subprocess.PIPE, check=True
    )
    scores: Scores = json.loads(done.stdout)
    return scores


def main() -> int:
    library = sys.argv[1]
    if len(sys.argv) > 2:
        sound = make_sound()
        json.dump(LISTENERS[sys.argv[2]](Path(library) if library else None, sound), sys.stdout)
        return 0
    failures = 0
    for package, tolerance in TOLERANCES.items():
        theirs, ours = listen_apart(package, ""), listen_apart(package, library)
        for name, expected in theirs.items():
            error = float(np.abs(np.subtract(ours[name], expected)).max())
            failures += not error <= tolerance
            failures += (max(ours[name]) > HEARD) != (max(expected) > HEARD)
            print(f"{package} {name}: scores up to {max(expected):.2g} differ by {error:.2g}")
        heard = [name for name in ours if name != "embeddings" and max(ours[name]) > HEARD]
        print(f"{package} heard {heard}")
        failures += not heard
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
