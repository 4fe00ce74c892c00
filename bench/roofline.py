#!/usr/bin/env python3
"""Shows how near each step of a model comes to the machine's measured limits."""

import argparse
import json
import math
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from models import Model, ferry_json, find_models
from report import table

Json = dict[str, Any]
PEAK_TRIALS = 12


def elements(tensor: Json) -> int:
    return int(math.prod(tensor["shape"]))


def size_in_bytes(tensor: Json) -> float:
    return elements(tensor) * (
        0.5 if tensor["type"] == "int4" else np.dtype(tensor["type"]).itemsize
    )


def operations(op: Json) -> int:
    """Of the plain algorithm, two to a multiply-add; for other layers, one to an element."""
    result, inputs = elements(op["outputs"][0]), op["inputs"]
    match op["type"]:
        case "CONV_2D" | "FULLY_CONNECTED":
            return 2 * result * int(math.prod(inputs[1]["shape"][1:]))
        case "DEPTHWISE_CONV_2D":
            return 2 * result * int(math.prod(inputs[1]["shape"][1:3]))
        case "TRANSPOSE_CONV":
            return 2 * elements(inputs[2]) * int(math.prod(inputs[1]["shape"][:3]))
        case "BATCH_MATMUL":
            # One of the left side's last two axes is the result's rows; the other is summed over.
            rows = op["outputs"][0]["shape"][-2]
            return 2 * result * int(math.prod(inputs[0]["shape"][-2:]) // max(rows, 1))
    return result


def peak_rate(op: Json, peak: Json) -> float:
    """Operations a millisecond. A depthwise layer has no sum over channels for a dot product."""
    is_product = op["type"] in ("CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV", "BATCH_MATMUL")
    has_bytes = is_product and op["inputs"][1]["type"] in ("int8", "uint8", "int4")
    return float(peak["int8_gops" if has_bytes else "gflops"]) * 1e6


def outside_bytes(ops: list[Json]) -> float:
    """What a fused step reads and writes, without the tensors that stay inside it."""
    read = {t["tensor"]: t for op in ops for t in op["inputs"] if t}
    written = {t["tensor"]: t for op in ops for t in op["outputs"] if t}
    return sum(size_in_bytes((read | written)[tensor]) for tensor in read.keys() ^ written.keys())


@dataclass
class Step:
    name: str
    kernel: str
    ms: float
    arithmetic_ms: float
    memory_ms: float

    @property
    def bound_ms(self) -> float:
        return max(self.arithmetic_ms, self.memory_ms)

    def row(self) -> list[str]:
        limit = "arithmetic" if self.arithmetic_ms >= self.memory_ms else "memory"
        share = f"{self.bound_ms / self.ms:.0%}"
        return [self.name, self.kernel, f"{self.ms:.4f}", f"{self.bound_ms:.4f}", limit, share]


def read_speed(peak: Json, size: float) -> float:
    """Bytes a millisecond for the largest measured working set that is no larger."""
    speeds = {int(key): float(value) for key, value in peak["read_gb_per_s"].items()}
    return speeds[max((key for key in speeds if key <= size), default=min(speeds))] * 1e6


def measure_peak(options: argparse.Namespace) -> Json:
    """The best of several: a slow moment here would flatter the steps, which get their best."""
    command = [options.build / "bench/peak", str(options.threads)]
    peaks = [json.loads(subprocess.check_output(command)) for _ in range(PEAK_TRIALS)]
    best: Json = {rate: max(peak[rate] for peak in peaks) for rate in ("gflops", "int8_gops")}
    speeds = [peak["read_gb_per_s"] for peak in peaks]
    return best | {"read_gb_per_s": {size: max(s[size] for s in speeds) for size in speeds[0]}}


def measure_steps(model: Model, peak: Json, options: argparse.Namespace) -> list[Step]:
    flags = [model.path, *model.input_flags, "--backends", "cpu", "--threads", options.threads]
    plan = ferry_json(options.build, "plan", *flags)
    operators = {op["index"]: op for op in plan["operators"]}
    steps = []
    profiles = (ferry_json(options.build, "bench", *flags, "--profile")["steps"] for _ in range(3))
    for step in min(profiles, key=lambda profile: sum(step["min_ms"] for step in profile)):
        if step["subgraph"] != plan["subgraph"] or not step["operators"] or not step["min_ms"]:
            continue
        ops = [operators[index] for index in step["operators"]]
        heaviest, size = max(ops, key=operations), outside_bytes(ops)
        name = f"{heaviest['index']} {heaviest['type']} {heaviest['outputs'][0]['shape']}"
        name += f" +{len(ops) - 1}" * (len(ops) > 1)
        arithmetic_ms = sum(operations(op) / peak_rate(op, peak) for op in ops)
        steps.append(
            Step(name, step["kernel"], step["min_ms"], arithmetic_ms, size / read_speed(peak, size))
        )
    return steps


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="+", type=Path, help=".tflite files, or folders of them")
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument(
        "--top", type=int, default=15, help="list the steps that lose the most time"
    )
    parser.add_argument(
        "--build", type=Path, default=Path(__file__).resolve().parent.parent / "build"
    )
    options = parser.parse_args()

    peak = measure_peak(options)
    speeds = (f"{gb:.0f} from {int(size) >> 10} KiB" for size, gb in peak["read_gb_per_s"].items())
    print(f"Peak: {peak['gflops']:.0f} GFLOP/s in float32, {peak['int8_gops']:.0f} GOP/s in int8.")
    print(f"GB/s read: {', '.join(speeds)}.\n")
    for model in find_models(options.models):
        steps = sorted(
            measure_steps(model, peak, options), key=lambda step: step.bound_ms - step.ms
        )
        ms, bound_ms = sum(step.ms for step in steps), sum(step.bound_ms for step in steps)
        print(f"### {model.name}: {ms:.3g} ms, at {bound_ms / max(ms, 1e-9):.0%} of its bound\n")
        if options.top:
            header = ["step", "kernel", "ms", "bound ms", "bound by", "share"]
            print(table(header, [step.row() for step in steps[: options.top]]))


if __name__ == "__main__":
    main()
