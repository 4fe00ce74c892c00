#!/usr/bin/env python3
"""Times a training step in Ferry, PyTorch and onert, which take short turns on each classifier."""

import argparse
import math
import sys
import tempfile
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
import tflite
from train_runtimes import FERRY, ONERT, PYTORCH, TRAINERS
from worker import CannotRun, Worker

LOSS_TOLERANCE = 1e-3
HEADINGS = (
    "model",
    "threads",
    "Ferry, ms",
    "PyTorch, ms",
    "PyTorch ÷ Ferry",
    "onert, ms",
    "onert ÷ Ferry",
    "Ferry, peak MB",
    "PyTorch, peak MB",
)


@dataclass
class Timing:
    round_ms: list[float]
    peak_bytes: int

    def over(self, other: "Timing") -> float:
        """Pairing the rounds cancels a machine whose speed drifts."""
        return median(
            mine / theirs for mine, theirs in zip(self.round_ms, other.round_ms, strict=True)
        )


def save_batch(model: Path, size: int, path: Path) -> None:
    graph = tflite.Model.GetRootAs(model.read_bytes()).Subgraphs(0)
    shape = graph.Tensors(graph.Inputs(0)).ShapeAsNumpy()[1:]
    classes = graph.Tensors(graph.Outputs(0)).ShapeAsNumpy()[-1]
    random = np.random.default_rng(0)
    np.savez(
        path, random.random((size, *shape), np.float32), random.integers(0, classes, size, np.int32)
    )


def check_first_losses(model: Path, workers: dict[str, Worker]) -> None:
    own = workers[FERRY].started["outputs"][0][0]
    for name, worker in workers.items():
        for (loss,) in worker.started["outputs"]:
            if not math.isclose(loss, own, rel_tol=LOSS_TOLERANCE):
                sys.exit(f"{model.stem}: Ferry's first loss is {own}, but {name} gives {loss}")


def measure(
    model: Path, batch: Path, threads: int, options: argparse.Namespace
) -> dict[str, Timing]:
    with ExitStack() as running:
        workers = {}
        for name in TRAINERS:
            if name == ONERT and options.no_onert:
                continue
            try:
                workers[name] = running.enter_context(
                    closing(Worker(name, options.build, model, batch, threads))
                )
            except CannotRun as error:
                print(f"{name}: cannot take {model.stem}: {error}", file=sys.stderr)
                if name != ONERT:
                    sys.exit(1)
        check_first_losses(model, workers)
        rounds = [
            [worker.median_ms(options.turn) for worker in workers.values()]
            for _ in range(options.rounds)
        ]
        return {
            name: Timing(list(times), worker.peak_bytes())
            for (name, worker), times in zip(
                workers.items(), zip(*rounds, strict=True), strict=True
            )
        }


def print_row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def report(model: Path, threads: int, timings: dict[str, Timing]) -> float:
    own, onert = timings[FERRY], timings.get(ONERT)
    torch = min((timings[name] for name in PYTORCH), key=lambda timing: median(timing.round_ms))
    print_row(
        model.stem,
        threads,
        f"{median(own.round_ms):.3g}",
        f"{median(torch.round_ms):.3g}",
        f"{torch.over(own):.2f}",
        *((f"{median(onert.round_ms):.4g}", f"{onert.over(own):.1f}") if onert else ("", "")),
        *(round(timing.peak_bytes / 1e6) for timing in (own, torch)),
    )
    return torch.over(own)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="+", type=Path, help=".tflite classifiers")
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--batch", type=int, default=32)
    add("--rounds", type=int, default=7, help="turns for each trainer (7)")
    add("--turn", type=float, default=0.1, help="seconds in a turn, of 3 steps or more (0.1)")
    add("--no-onert", action="store_true", help="leave out onert, which takes the longest")
    add("--build", type=Path, default=Path(__file__).resolve().parent.parent / "build")
    options = parser.parse_args()
    if min(options.rounds, options.batch, *options.threads) < 1:
        parser.error("--rounds, --batch and --threads count from 1")
    for model in options.models:
        if not model.is_file():
            parser.error(f"{model} is not a file")
    return options


def main() -> None:
    options = parse_arguments()
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    ratios: dict[int, list[float]] = {threads: [] for threads in options.threads}
    with tempfile.TemporaryDirectory() as folder:
        batch = Path(folder) / "batch.npz"
        for model in options.models:
            save_batch(model, options.batch, batch)
            for threads, found in ratios.items():
                found.append(report(model, threads, measure(model, batch, threads, options)))
    for threads, found in ratios.items():
        print_row("geometric mean", threads, "", "", f"{geometric_mean(found):.2f}", "", "", "", "")


if __name__ == "__main__":
    main()
