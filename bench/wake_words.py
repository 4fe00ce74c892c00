"""Times two wake word packages on their own libtensorflowlite_c.so and on Ferry's.

usage: wake_words.py FERRYS_LIBRARY

Needs pyopen-wakeword and pymicro-wakeword. Each library has a process, and the two take turns. A
figure is the least processor time of all turns, with the packages' own Python.
"""

import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pymicro_wakeword as micro
import pyopen_wakeword as opened

TURNS = 15
RATE = 16000


def make_tasks(library: Path | None) -> dict[str, Callable[[], object]]:
    second = np.random.default_rng(1).normal(0, 1000, RATE).astype("<i2").tobytes()
    features = opened.OpenWakeWordFeatures.from_builtin(libtensorflowlite_c_path=library)
    word = opened.OpenWakeWord.from_builtin(opened.Model.ALEXA, libtensorflowlite_c_path=library)
    frames = micro.MicroWakeWordFeatures()
    small = micro.MicroWakeWord.from_builtin(
        micro.Model.OKAY_NABU, libtensorflowlite_c_path=library
    )
    return {
        "pyopen-wakeword, a second of sound": lambda: [
            list(word.process_streaming(e)) for e in features.process_streaming(second)
        ],
        "pymicro-wakeword, a second of sound": lambda: [
            small.process_streaming(frame) for frame in frames.process_streaming(second)
        ],
        "pymicro-wakeword, loading again": small.reset,
    }


def serve(library: str) -> None:
    tasks = make_tasks(Path(library) if library else None)
    for _ in sys.stdin:
        figures = []
        for name, task in tasks.items():
            start = time.process_time()
            task()
            figures.append(f"{name}={time.process_time() - start}")
        print(";".join(figures), flush=True)


def main() -> None:
    if len(sys.argv) > 2:
        serve(sys.argv[1])
        return
    pipe = subprocess.PIPE
    workers = [
        subprocess.Popen(
            [sys.executable, __file__, library, "serve"], 1, None, pipe, pipe, text=True
        )
        for library in ("", sys.argv[1])
    ]
    least: dict[str, list[float]] = {}
    for _ in range(TURNS):
        for side, worker in enumerate(workers):
            assert worker.stdin and worker.stdout
            print(file=worker.stdin, flush=True)
            for figure in worker.stdout.readline().split(";"):
                name, seconds = figure.split("=")
                pair = least.setdefault(name, [np.inf, np.inf])
                pair[side] = min(pair[side], 1000 * float(seconds))
    for worker in workers:
        worker.communicate()
    for name, (theirs, ours) in least.items():
        print(f"{name}: {theirs:.2f} ms on its own, {ours:.2f} ms on Ferry, {ours / theirs:.2f}x")


if __name__ == "__main__":
    main()
