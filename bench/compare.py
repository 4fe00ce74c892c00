#!/usr/bin/env python3
"""Times Ferry beside other runtimes, which take short turns on each model."""

import argparse
import json
import os
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path

import numpy as np
from models import Model, find_models
from report import FERRY, MAIN_PEER, Result, markdown, plot
from runtimes import RUNTIMES
from worker import CannotRun, Worker

PEERS = {name.lower().replace(" ", ""): name for name in RUNTIMES if name != FERRY}
FLOAT_TOLERANCE = 1e-2  # of the largest value: enough to catch timing a wrong answer


def start(
    runtime: str, model: Model, inputs: Path, result: Result, options: argparse.Namespace
) -> Worker:
    path = model.as_onnx(options.cache) if runtime == "ONNX Runtime" else model.path
    worker = Worker(runtime, options.build, path, inputs, result.threads)
    for figure in ("start_ms", "resident_bytes", "private_bytes"):
        getattr(result, figure).setdefault(runtime, []).append(worker.started[figure])
    return worker


def check_answers(model: Model, workers: dict[str, Worker]) -> None:
    outputs = (workers[name].started["outputs"] for name in (FERRY, MAIN_PEER))
    for got, expected in zip(*outputs, strict=True):
        limit = FLOAT_TOLERANCE * np.abs(expected).max(initial=0)
        if not np.allclose(got, expected, rtol=0, atol=limit):
            sys.exit(f"{model.name}: Ferry's outputs differ from {MAIN_PEER}'s")


def idle_seconds() -> float:
    """Since the machine started, summed over its cores."""
    return float(Path("/proc/uptime").read_text().split()[1])


def warn_if_crowded(threads: int) -> None:
    """Threads that share a core time the scheduler, which can flatter either side."""
    before, start_time = idle_seconds(), time.monotonic()
    time.sleep(0.1)
    free = (idle_seconds() - before) / (time.monotonic() - start_time)
    if min(free, len(os.sched_getaffinity(0))) < threads - 0.5:
        print(f"warning: too few cores are free to time {threads} thread(s)", file=sys.stderr)


def measure(model: Model, inputs: Path, result: Result, options: argparse.Namespace) -> None:
    with ExitStack() as running:
        workers = {}
        for name in (FERRY, *(PEERS[peer] for peer in options.peers)):
            try:
                workers[name] = running.enter_context(
                    closing(start(name, model, inputs, result, options))
                )
            except CannotRun as error:
                print(f"{name} cannot run {model.name}: {error}", file=sys.stderr)
                if name == FERRY:
                    sys.exit(1)
        if result.group == "float32" and MAIN_PEER in workers:
            check_answers(model, workers)
        warn_if_crowded(result.threads)
        for _ in range(options.rounds):
            for name, worker in workers.items():
                result.round_ms.setdefault(name, []).append(worker.median_ms(options.turn))
    if result.threads == min(options.threads) and MAIN_PEER in workers:
        for _ in range(options.starts - 1):
            for name in (FERRY, MAIN_PEER):
                start(name, model, inputs, result, options).close()


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("models", nargs="*", type=Path, help=".tflite files, or folders that hold them")
    add("--peers", nargs="+", choices=[*PEERS, "all"], default=["litert"])
    add("--threads", nargs="+", type=int, default=[1, 2])
    add("--rounds", type=int, default=9, help="turns for each runtime (9)")
    add("--turn", type=float, default=0.05, help="seconds in a turn, of 3 runs or more (0.05)")
    add("--starts", type=int, default=3, help="fresh processes for the start-up figures (3)")
    add("--build", type=Path, default=Path(__file__).resolve().parent.parent / "build")
    add("--cache", type=Path, default=Path.home() / ".cache/ferry-bench", help="for ONNX files")
    add("--save", type=Path, help="a JSON file that gathers results; the tables show all of them")
    add("--plot", type=Path, help="write an SVG of the ratios to LiteRT")
    options = parser.parse_args()
    if not options.models and not (options.save and options.save.exists()):
        parser.error("give some models")
    if min(options.rounds, options.starts, *options.threads) < 1:
        parser.error("--rounds, --starts and --threads count from 1")
    options.peers = list(PEERS) if "all" in options.peers else options.peers
    return options


def main() -> None:
    options = parse_arguments()
    saved = json.loads(options.save.read_text()) if options.save and options.save.exists() else []
    results = {(entry["model"], entry["threads"]): Result(**entry) for entry in saved}
    for model in find_models(options.models):
        print(f"timing {model.name}", file=sys.stderr)
        group = "quantised" if model.is_quantised(options.build) else "float32"
        with tempfile.TemporaryDirectory() as folder:
            inputs = Path(folder) / "inputs.npz"
            model.save_inputs(options.build, inputs)
            for threads in options.threads:
                result = Result(model.name, group, threads, {}, {}, {}, {})
                measure(model, inputs, result, options)
                results[model.name, threads] = result
        if options.save:
            options.save.write_text(json.dumps([asdict(result) for result in results.values()]))
    print(markdown(list(results.values())))
    if options.plot:
        options.plot.write_text(plot(list(results.values())))


if __name__ == "__main__":
    main()
