#!/usr/bin/env python3
"""Runs the cases of `ferry conform` on LiteRT, and reports where Ferry's answers differ.

Needs NumPy and ai-edge-litert. A case agrees if any one of LiteRT's three kernel sets gives
Ferry's answer, because each of them has faults of its own.
"""

import argparse
import multiprocessing
import os
import subprocess
import sys
import tempfile
from collections import Counter
from dataclasses import dataclass
from multiprocessing.connection import Connection
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType

KERNEL_SETS = {
    "reference": OpResolverType.BUILTIN_REF,
    "optimised": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "xnnpack": OpResolverType.AUTO,
}
FORWARD_TYPES = "float32,int8,uint8,int16,dynamic,int4,int32,int64,bool,float16,int2"


# Where Ferry follows the operator's definition and LiteRT does not, by the start of a case's name.
SETTLED = {
    "ATAN2_float32": "LiteRT accepts shapes that need a broadcast, but does none",
    "DEPTHWISE_CONV_2D_dynamic": "LiteRT reads a scale for each channel where the filter has one",
    "EQUAL_int16": "LiteRT rescales first, and takes close values for equal",
    "NOT_EQUAL_int16": "LiteRT rescales first, and takes close values for equal",
    "EXP_int16": "LiteRT interpolates in a table",
    "MATRIX_DIAG_float16": "LiteRT moves every type that it does not know as float32",
    "MATRIX_SET_DIAG_float16": "LiteRT moves every type that it does not know as float32",
    "MATRIX_DIAG_int8": "LiteRT fills with a stored 0, whatever the zero point",
    "MATRIX_DIAG_uint8": "LiteRT fills with a stored 0, whatever the zero point",
    "NEG_int8": "LiteRT negates the stored value, whatever the scales and zero points",
    "NEG_int16": "LiteRT negates the stored value, whatever the scales",
    "GELU_int16": "LiteRT interpolates in a table",
    "RSQRT_int16": "LiteRT interpolates in a table",
    "REDUCE_PROD_int16": "LiteRT rounds each partial product, and overflows",
    "RESIZE_BILINEAR_int16": "LiteRT keeps 10 fractional bits of the ratio, and drifts",
}


@dataclass
class Difference:
    size: float  # in steps for integers; for floats, as a share of the largest value
    allowed: float


def difference(ours: np.ndarray, theirs: np.ndarray, quantised: bool, kind: str) -> Difference:
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return Difference(np.inf, 0)
    if ours.dtype == np.complex64:
        ours, theirs = (values.reshape(-1).view(np.float32) for values in (ours, theirs))
    gap = np.abs(ours.astype(np.float64) - theirs.astype(np.float64))
    size = float(np.nan_to_num(gap, nan=np.inf).max(initial=0))
    if ours.dtype.kind != "f":
        return Difference(size, int(quantised))
    largest = float(np.abs(ours).max(initial=1))
    allowed = 1e-4 + (2**-8 if ours.dtype == np.float16 else 0)  # XNNPACK may round each step
    return Difference(size / largest, 3e-2 if kind in ("dynamic", "int4", "int2") else allowed)


def run_litert(case: Path, kernel_set: str, results: Connection) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    try:
        interpreter = Interpreter(
            str(case / "model.tflite"), experimental_op_resolver_type=KERNEL_SETS[kernel_set]
        )
        interpreter.allocate_tensors()
        for index, detail in enumerate(interpreter.get_input_details()):
            interpreter.set_tensor(detail["index"], np.load(case / f"input_{index}.npy"))
        interpreter.invoke()
    except (RuntimeError, ValueError):
        return
    kind = case.name.split("_")[-2]
    differences = []
    for index, detail in enumerate(interpreter.get_output_details()):
        ours = np.load(case / f"expected_{index}.npy")
        theirs = interpreter.get_tensor(detail["index"])
        differences.append(difference(ours, theirs, detail["quantization"][0] > 0, kind))
    results.send(max(differences, key=lambda d: (d.size > d.allowed, d.size)))


def compare(case: Path, kernel_set: str) -> Difference | None:
    """None if LiteRT refuses the model. It runs in a child, since it aborts on some."""
    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(
        target=run_litert, args=(case, kernel_set, sender)
    )
    child.start()
    child.join()
    result: Difference | None = receiver.recv() if receiver.poll() else None
    return result


def judge(case: Path) -> str:
    found: dict[str, float] = {}
    for kernel_set in KERNEL_SETS:
        result = compare(case, kernel_set)
        if result and result.size <= result.allowed:
            if found:
                print(f"{case.name}: agrees with {kernel_set}, but not with {found}")
            return f"agree with {kernel_set}"
        if result:
            found[kernel_set] = result.size
    if not found:
        return "are refused by LiteRT"
    subject = case.name.rsplit("_", 1)[0]
    if subject in SETTLED:
        return f"of {subject} are settled: {SETTLED[subject]}"
    print(f"{case.name}: DIFFERS from {found}")
    return "differ"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("ferry", help="the ferry program")
    parser.add_argument("--keep", type=Path, help="a new folder to keep the cases in")
    arguments, for_conform = parser.parse_known_args()

    with tempfile.TemporaryDirectory() as temporary:
        folder = arguments.keep or Path(temporary)
        command = [arguments.ferry, "conform", "builtin", "--types", FORWARD_TYPES, *for_conform]
        subprocess.run(
            [*command, "--save-all", "-o", str(folder)], check=True, stdout=subprocess.DEVNULL
        )
        verdicts = Counter(judge(model.parent) for model in sorted(folder.glob("*/model.tflite")))
    for verdict, count in verdicts.most_common():
        print(f"{count} cases {verdict}")
    return int(verdicts["differ"] > 0)


if __name__ == "__main__":
    sys.exit(main())
