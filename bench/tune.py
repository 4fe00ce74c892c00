#!/usr/bin/env python3
"""Times a training step of a transformer in Ferry and PyTorch, which take turns.

A .litertlm is SmolLM2-135M-Instruct, and trains adapters. A .tflite is MiniLM, and trains whole; it
is converted first if it does not exist."""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from statistics import median

import numpy as np
from train import Timing, check_first_losses, print_row
from train_runtimes import FERRY
from tune_runtimes import PEFT, PYTORCH_ENCODER, RANK, sentence_encoder
from worker import MIN_RUNS, CannotRun, Worker

SENTENCES, SENTENCE_TOKENS, TEXT_TOKENS = 8, 128, 256
HEADINGS = ("model", "threads", "Ferry, ms", "PyTorch, ms", "PyTorch ÷ Ferry")
HEADINGS_OF_MEMORY = ("Ferry, peak MiB", "PyTorch, peak MiB")


class Command:
    """A turn is a run of `ferry bench`, whose memory is that of the product alone."""

    def __init__(self, build: Path, model: Path, threads: int) -> None:
        words = [build / "bin/ferry", "bench", model, "--train", "--lora", RANK, "--batch", 1]
        words += ["--length", TEXT_TOKENS, "--threads", threads, "--runs", MIN_RUNS]
        self.words = [*map(str, words), "--warmup", "1", "--json"]
        self.peak = 0

    def median_ms(self, _seconds: float) -> float:
        with subprocess.Popen(self.words, stdout=subprocess.PIPE) as process:
            assert process.stdout
            printed = process.stdout.read()
            _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("ferry bench failed")
        self.peak = max(self.peak, usage.ru_maxrss * 1024)
        return float(json.loads(printed)["median_ms"])

    def peak_bytes(self) -> int:
        return self.peak


def convert_encoder(path: Path) -> None:
    import litert_torch
    import torch

    example = tuple(torch.ones(1, SENTENCE_TOKENS, dtype=torch.int32) for _ in range(2))
    litert_torch.convert(sentence_encoder(), example).export(str(path))


def report(model: Path, threads: int, trainers: list[Command | Worker], rounds: int) -> None:
    turns = [[trainer.median_ms(0) for trainer in trainers] for _ in range(rounds)]
    own, peer = (
        Timing(list(times), trainer.peak_bytes())
        for trainer, times in zip(trainers, zip(*turns, strict=True), strict=True)
    )
    print_row(
        model.stem,
        threads,
        *(round(median(timing.round_ms)) for timing in (own, peer)),
        f"{peer.over(own):.2f}",
        *(timing.peak_bytes >> 20 for timing in (own, peer)),
    )


def measure(model: Path, batch: Path, threads: int, options: argparse.Namespace) -> None:
    random = np.random.default_rng(0)
    if model.suffix == ".litertlm":
        tokens = random.integers(1000, 30000, TEXT_TOKENS + 1)
        np.savez(batch, tokens[None, :-1], tokens[1:])
        with closing(Worker(PEFT, options.build, model, batch, threads)) as peer:
            report(model, threads, [Command(options.build, model, threads), peer], options.rounds)
        return
    tokens = random.integers(1000, 30000, (SENTENCES, SENTENCE_TOKENS), np.int32)
    np.savez(batch, tokens, np.ones_like(tokens), np.arange(SENTENCES, dtype=np.int32))
    with (
        closing(Worker(FERRY, options.build, model, batch, threads)) as own,
        closing(Worker(PYTORCH_ENCODER, options.build, model, batch, threads)) as peer,
    ):
        check_first_losses(model, {FERRY: own, PYTORCH_ENCODER: peer})
        report(model, threads, [own, peer], options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path)
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--rounds", type=int, default=3, help="turns for each trainer (3)")
    add("--build", type=Path, default=Path(__file__).resolve().parent.parent / "build")
    options = parser.parse_args()
    if min(options.rounds, *options.threads) < 1:
        parser.error("--rounds and --threads count from 1")
    for model in options.models:
        if model.suffix == ".tflite" and not model.exists():
            convert_encoder(model)
    print_row(*HEADINGS, *HEADINGS_OF_MEMORY)
    print_row(*["---"] * len(HEADINGS + HEADINGS_OF_MEMORY))
    with tempfile.TemporaryDirectory() as folder:
        for model in options.models:
            for threads in options.threads:
                try:
                    measure(model, Path(folder) / "batch.npz", threads, options)
                except CannotRun as error:
                    sys.exit(f"{model.stem}: {error}")


if __name__ == "__main__":
    main()
