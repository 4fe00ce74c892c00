#!/usr/bin/env python3
"""Takes an OpenCL GPU through conformance, tuning and timing, and counts what a run asks of it.

Without a GPU it only counts, with the GPU's kernels on whatever device there is.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TALLY = re.compile(
    r"ran (\d+) launches with (\d+) waits, moving (\d+) bytes on the device and (\d+)"
)
ON_OPENCL = ("--backends", "opencl;cpu")


def call(ferry: Path, *arguments: object, **variables: str) -> subprocess.CompletedProcess[str]:
    command = [str(ferry), *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done


def has_gpu(ferry: Path) -> bool:
    command = [str(ferry), "conform", "opencl", "--claims", "--operators", "ADD"]
    variables = os.environ | {"FERRY_OPENCL_DEVICE": "gpu"}
    return subprocess.run(command, env=variables, capture_output=True).returncode == 0


def is_language_model(model: Path) -> bool:
    return model.suffix == ".litertlm"


def shortest_run(model: Path) -> list[object]:
    if is_language_model(model):
        return [
            "bench",
            model,
            *ON_OPENCL,
            "--prefill",
            1,
            "--decode",
            2,
            "--runs",
            1,
            "--warmup",
            0,
        ]
    return ["bench", model, *ON_OPENCL, "--runs", 1, "--warmup", 1]


def count(ferry: Path, model: Path) -> list[str]:
    """Of the last run, which for a language model is a decoded token."""
    log = call(ferry, *shortest_run(model), FERRY_LOG="debug", FERRY_OPENCL_KERNELS="gpu").stderr
    tallies = TALLY.findall(log)
    if not tallies:
        sys.exit(f"nothing of {model} ran on opencl:\n{log[-2000:]}")
    launches, waits, on_device, with_host = tallies[-1]
    return [launches, waits, f"{int(on_device) / 1e6:.1f}", f"{int(with_host) / 1e6:.2f}"]


def tune_and_time(ferry: Path, model: Path) -> list[str]:
    start = time.monotonic()
    call(ferry, *shortest_run(model))
    first = f"{time.monotonic() - start:.1f} s"
    if is_language_model(model):
        arguments = ("bench", model, *ON_OPENCL, "--prefill", 128, "--decode", 128, "--json")
        result = json.loads(call(ferry, *arguments).stdout)
        prefill, decode = result["prefill_tokens_per_s"], result["decode_tokens_per_s"]
        return [first, f"{decode:.0f} tokens/s, and {prefill:.0f} in the prompt"]
    result = json.loads(call(ferry, "bench", model, *ON_OPENCL, "--json").stdout)
    return [first, f"{result['median_ms']:.3f} ms"]


def print_row(cells: list[str]) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ferry", type=Path)
    parser.add_argument("models", type=Path, nargs="+", help=".tflite, or .litertlm to decode")
    parser.add_argument("--time", action="store_true", help="do it all on a CPU device too")
    options = parser.parse_args()
    ferry: Path = options.ferry
    times = options.time or has_gpu(ferry)
    print(call(ferry, "backends").stdout)
    columns = ["model", "launches", "waits", "MB on the device", "MB to and from it"]
    with tempfile.TemporaryDirectory() as cache:
        if times:
            # An empty cache, so that the kernels are built, checked and tuned.
            os.environ["FERRY_CACHE"] = cache
            print(call(ferry, "conform", "opencl").stdout.splitlines()[-1], end="\n\n")
            columns += ["first start, with tuning", "speed"]
        else:
            print("There is no GPU, so nothing is timed.\n")
        print_row(columns)
        print_row(["---"] + ["--:"] * (len(columns) - 1))
        for model in options.models:
            timed = tune_and_time(ferry, model) if times else []
            print_row(
                [
                    model.parent.name if model.stem == "model" else model.stem,
                    *count(ferry, model),
                    *timed,
                ]
            )


if __name__ == "__main__":
    main()
