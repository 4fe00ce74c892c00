"""One runtime with one model in a process of its own, and the handle that drives it."""

import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from runtimes import RUNTIMES
from train_runtimes import TRAINERS
from tune_runtimes import TUNERS

MIN_RUNS = 3


class CannotRun(Exception):
    """The runtime is not installed, or does not take the model."""


class Worker:
    """Its process is stopped between turns, so that its spinning threads slow no one else."""

    def __init__(self, runtime: str, build: Path, model: Path, inputs: Path, threads: int) -> None:
        command = [sys.executable, __file__, runtime, build, model, inputs, threads]
        self.process = subprocess.Popen(
            [str(word) for word in command],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1"},  # NumPy's own pool
        )
        self.started = self._answer()

    def _answer(self) -> dict[str, Any]:
        assert self.process.stdout
        answer: dict[str, Any] = json.loads(
            self.process.stdout.readline() or '{"error": "crashed"}'
        )
        if "error" in answer:
            self.close()
            raise CannotRun(answer["error"])
        self.process.send_signal(signal.SIGSTOP)
        return answer

    def median_ms(self, seconds: float) -> float:
        self.process.send_signal(signal.SIGCONT)
        print(seconds, file=self.process.stdin, flush=True)
        return float(self._answer()["median_ms"])

    def peak_bytes(self) -> int:
        return memory_bytes(self.process.pid)["VmHWM:"]

    def close(self) -> None:
        self.process.kill()
        self.process.communicate()


def memory_bytes(process: int | str = "self") -> dict[str, int]:
    lines = Path(f"/proc/{process}/status").read_text().splitlines()
    return {words[0]: int(words[1]) * 1024 for words in map(str.split, lines) if words[-1] == "kB"}


def median_ms(run: Callable[[], object], seconds: float) -> float:
    run()  # refills the caches after the other runtimes' turns
    times: list[int] = []
    end = time.perf_counter_ns() + int(seconds * 1e9)
    while len(times) < MIN_RUNS or time.perf_counter_ns() < end:
        start = time.perf_counter_ns()
        run()
        times.append(time.perf_counter_ns() - start)
    return float(np.median(times)) / 1e6


def serve(answer: Callable[[dict[str, Any]], None]) -> None:
    runtime, build, model, input_file, threads = sys.argv[1:]
    inputs = list(np.load(input_file).values())
    load = (RUNTIMES | TRAINERS | TUNERS)[runtime](Path(build))
    before, start = memory_bytes(), time.perf_counter()
    loaded = load(Path(model), inputs, int(threads))
    loaded.run()
    start_ms, after = (time.perf_counter() - start) * 1e3, memory_bytes()
    outputs = loaded.outputs() if loaded.outputs else []
    answer(
        {
            "start_ms": start_ms,
            "resident_bytes": after["VmRSS:"] - before["VmRSS:"],
            "private_bytes": after["RssAnon:"] - before["RssAnon:"],
            "outputs": [output.ravel()[:4096].astype(float).tolist() for output in outputs],
        }
    )
    for line in sys.stdin:
        answer({"median_ms": median_ms(loaded.run, float(line))})


def main() -> None:
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # some runtimes print

    def answer(fields: dict[str, Any]) -> None:
        print(json.dumps(fields), file=answers, flush=True)

    try:
        serve(answer)
    except Exception as error:  # each runtime raises its own kinds
        answer({"error": " ".join(f"{type(error).__name__}: {error}".split())[:300]})


if __name__ == "__main__":
    main()
