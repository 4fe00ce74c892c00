#!/usr/bin/env python3
"""Runs every model under some folders on LiteRT and on Ferry, and counts where they agree.

Needs NumPy, ai-edge-litert and Ferry's Python package. Each signature of a model runs several times
on one set of variables, so that state is compared too. Exits with 1 unless Ferry gives LiteRT's
answer for every model that LiteRT runs.
"""

import argparse
import multiprocessing
import os
import resource
import signal
import sys
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, TypeVar

import ferry
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter
from compare_with_litert import KERNEL_SETS

Ports = dict[str | int, np.ndarray]  # by name in a signature, and by position without one
Result = TypeVar("Result")

# Tried in turn until LiteRT runs the model, since plain integers may be indices, lengths or
# divisors, and the length that a file gives an open axis may be too short for a window. Where
# the integers are positive, so are the real inputs.
INTEGER_RANGES = ((0, 3), (1, 2), (0, 1), (1, 1), (0, 0))
OPEN_LENGTHS = (None, 4, 2000)
WORDS = np.array([b"keys", b"mug", b"a red pen", b""], object)
OUT_OF_TIME = "it ran out of time"
FLOAT_TOLERANCE = {4: 1e-4, 8: 1e-4, 2: 1e-2}  # by bytes, as a share of the largest value


@dataclass
class Call:
    signature: str | None
    inputs: Ports

    @property
    def by_name(self) -> dict[str, np.ndarray]:
        return {str(key): values for key, values in self.inputs.items()}


@dataclass
class Record:
    calls: list[Call]
    outputs: list[Ports]
    quantised: set[tuple[str | None, str | int]]


class Refusal(Exception):
    """The runtime gave an error."""


class Crash(Refusal):
    """The runtime ended its process, or ran out of time."""


def in_child(work: Callable[[], Result], seconds: int) -> Result:
    def serve(sender: Connection) -> None:
        resource.setrlimit(resource.RLIMIT_CPU, (seconds, seconds))
        for stream in (sys.stdout, sys.stderr):
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
        try:
            sender.send(work())
        except Exception as error:  # each runtime raises its own kinds
            sender.send(Refusal(" ".join(str(error).split())[:300]))

    receiver, sender = multiprocessing.Pipe(duplex=False)
    child = multiprocessing.get_context("fork").Process(target=serve, args=(sender,))
    child.start()
    sender.close()
    try:
        result = receiver.recv()
    except EOFError:
        child.join()
        result = Crash(OUT_OF_TIME if child.exitcode == -signal.SIGKILL else "it crashed")
    child.kill()
    child.join()
    if isinstance(result, Refusal):
        raise result
    return result


def has_state(path: Path) -> bool:
    model = schema.Model.GetRootAs(path.read_bytes())
    graphs = (model.Subgraphs(i) for i in range(model.SubgraphsLength()))
    tensors = (graph.Tensors(i) for graph in graphs for i in range(graph.TensorsLength()))
    return any(t.IsVariable() or t.Type() == schema.TensorType.RESOURCE for t in tensors)


def make_input(
    port: dict[str, Any], integers: tuple[int, int], length: int | None, random: np.random.Generator
) -> np.ndarray:
    shape, dtype = list(port["shape"]), np.dtype(port["dtype"])
    for axis, declared in enumerate(port["shape_signature"]):
        if length and declared < 0 and (axis > 0 or len(shape) == 1):
            shape[axis] = length
    if dtype.kind in "SO":
        # LiteRT reads a scalar of objects as the bytes of its pointer.
        return np.asarray(random.choice(WORDS, shape), object) if shape else np.asarray(WORDS[0])
    if dtype.kind == "c":
        return np.asarray(random.uniform(-1, 1, shape) + 1j * random.uniform(-1, 1, shape), dtype)
    if dtype.kind == "b":
        return np.asarray(random.random(shape) < 0.5)
    if dtype.kind not in "iu":
        return np.asarray(random.uniform(0.1 if integers[0] else -1, 1, shape), dtype)
    scale, zero = port["quantization"]
    if scale and dtype.itemsize <= 2:
        integers = zero + 1 if integers[0] else np.iinfo(dtype).min, np.iinfo(dtype).max
    return np.asarray(random.integers(*integers, shape, endpoint=True), dtype)


class LiteRT:
    def __init__(self, path: Path, kernel_set: str) -> None:
        self.interpreter = Interpreter(
            str(path), num_threads=1, experimental_op_resolver_type=KERNEL_SETS[kernel_set]
        )
        self.runners = {
            key: self.interpreter.get_signature_runner(key)
            for key in self.interpreter.get_signature_list()
        }

    def ports(self, signature: str | None, kind: str) -> dict[str | int, dict[str, Any]]:
        if signature is None:
            return dict(enumerate(getattr(self.interpreter, f"get_{kind}_details")()))
        return getattr(self.runners[signature], f"get_{kind}_details")()

    def run(self, call: Call) -> Ports:
        if call.signature is not None:
            return self.runners[call.signature](**call.by_name)
        interpreter, ports = self.interpreter, self.ports(None, "input")
        for key, values in call.inputs.items():
            if tuple(ports[key]["shape"]) != values.shape:
                interpreter.resize_tensor_input(ports[key]["index"], values.shape)
        interpreter.allocate_tensors()
        for key, values in call.inputs.items():
            interpreter.set_tensor(ports[key]["index"], values)
        interpreter.invoke()
        outputs = self.ports(None, "output")
        return {key: interpreter.get_tensor(port["index"]) for key, port in outputs.items()}


def record_litert(path: Path, kernel_set: str, frames: int) -> Record:
    """Chooses the inputs too."""
    failures = []
    for length, integers in product(OPEN_LENGTHS, INTEGER_RANGES):
        runtime, random = LiteRT(path, kernel_set), np.random.default_rng(0)
        signatures: list[str | None] = [*runtime.runners] or [None]
        calls = []
        for signature in signatures * (frames if has_state(path) else 2):
            ports = runtime.ports(signature, "input").items()
            inputs = {key: make_input(port, integers, length, random) for key, port in ports}
            calls.append(Call(signature, inputs))
        try:
            outputs = [runtime.run(call) for call in calls]
        except (RuntimeError, ValueError) as error:
            failures.append(error)
            continue
        quantised = {
            (signature, key)
            for signature in signatures
            for key, port in runtime.ports(signature, "output").items()
            if port["quantization"][0]
        }
        return Record(calls, outputs, quantised)
    raise failures[0]


def replay_litert(path: Path, kernel_set: str, calls: list[Call]) -> list[Ports]:
    runtime = LiteRT(path, kernel_set)
    return [runtime.run(call) for call in calls]


def replay_ferry(path: Path, record: Record) -> list[Ports]:
    model, context = ferry.Model(path), ferry.Context(threads=1)
    sessions = {
        key: ferry.Session(model, context=context)
        if key is None
        else ferry.Session(model, context=context, signature=key)
        for key in dict.fromkeys(call.signature for call in record.calls)
    }
    results: list[Ports] = []
    for call, expected in zip(record.calls, record.outputs, strict=True):
        session = sessions[call.signature]
        if call.signature is None:
            results.append(dict(enumerate(session.run(*call.inputs.values()))))
        else:
            outputs = session.run(call.by_name)
            results.append({key: outputs[session.find_output(str(key))] for key in expected})
    return results


def gap(ours: np.ndarray, theirs: np.ndarray) -> float:
    """The largest difference. NaN matches NaN, and an infinity itself."""
    if ours.shape != theirs.shape:
        return np.inf
    if theirs.dtype.kind in "SO":
        return 0 if ours.tolist() == theirs.tolist() else np.inf
    if ours.dtype != theirs.dtype:
        return np.inf
    a, b = (values.astype(np.complex128) for values in (ours, theirs))
    differs = (ours != theirs) & ~(np.isnan(a) & np.isnan(b))
    return float(np.nan_to_num(np.abs(a[differs] - b[differs]), nan=np.inf).max(initial=0))


def tolerance(values: np.ndarray, quantised: bool) -> float:
    if values.dtype.kind not in "fc":
        return float(quantised)
    largest = np.abs(values[np.isfinite(values)]).max(initial=0)
    return FLOAT_TOLERANCE[values.real.dtype.itemsize] * float(largest)


def find_difference(record: Record, ours: list[Ports], peers: list[list[Ports]]) -> str | None:
    """An output may be as far from LiteRT's nearest kernel set as those are from each other."""
    ports = [(call.signature, key) for i, call in enumerate(record.calls) for key in ours[i]]
    for signature, key in dict.fromkeys(ports):
        runs = [i for i, call in enumerate(record.calls) if call.signature == signature]
        nearest = min(max(gap(ours[i][key], peer[i][key]) for i in runs) for peer in peers)
        spreads = [gap(a[i][key], b[i][key]) for a, b in combinations(peers, 2) for i in runs]
        quantised = (signature, key) in record.quantised
        allowed = max(
            [tolerance(peers[0][i][key], quantised) for i in runs]
            + [spread for spread in spreads if np.isfinite(spread)]
        )
        if nearest > allowed:
            a, b = ours[runs[0]][key], peers[0][runs[0]][key]
            subject = f"output {key!r}" + (f" of {signature!r}" if signature else "")
            if (a.dtype, a.shape) != (b.dtype, b.shape):
                return f"{subject} is {a.dtype}{list(a.shape)}, not {b.dtype}{list(b.shape)}"
            return f"{subject} is off by {nearest:.3g}, and may be by {allowed:.3g}"
    return None


def judge(path: Path, frames: int, seconds: int) -> tuple[str, str]:
    """The verdict, and its reason."""
    kernel_sets, causes = list(reversed(KERNEL_SETS)), []
    while True:
        try:
            record = in_child(partial(record_litert, path, kernel_sets.pop(0), frames), seconds)
            break
        except Refusal as cause:
            causes.append(str(cause))
        if causes[-1] == OUT_OF_TIME:
            return "LiteRT runs out of time", "give it a longer --timeout"
        if not kernel_sets:
            return "LiteRT refuses", causes[0]
    try:
        ours = in_child(partial(replay_ferry, path, record), seconds)
    except Refusal as cause:
        return "Ferry crashes" if isinstance(cause, Crash) else "Ferry refuses", str(cause)
    peers = [record.outputs]
    first = difference = find_difference(record, ours, peers)
    while difference and kernel_sets:
        replay = partial(replay_litert, path, kernel_sets.pop(0), record.calls)
        try:
            peers.append(in_child(replay, seconds))
        except Refusal:
            continue
        difference = find_difference(record, ours, peers)
    if difference:
        return "differ", difference
    return "agree", f"with LiteRT's other kernels; by its first, {first}" if first else ""


def is_model(path: Path) -> bool:
    if path.suffix != ".bin" or not path.is_file():
        return path.suffix == ".tflite" and path.is_file()
    with path.open("rb") as file:
        return file.read(8)[4:] == b"TFL3"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("paths", nargs="+", type=Path, help="models, or folders that hold them")
    parser.add_argument("--frames", type=int, default=40, help="runs of a model with state (40)")
    parser.add_argument("--timeout", type=int, default=30, help="processor seconds for a run (30)")
    options = parser.parse_args()

    failed = False
    for root in options.paths:
        models = sorted(filter(is_model, root.rglob("*") if root.is_dir() else [root]))
        if not models:
            parser.error(f"{root}: no model is there")
        counts: Counter[str] = Counter()
        for path in models:
            verdict, reason = judge(path, options.frames, options.timeout)
            counts[verdict] += 1
            if reason:
                print(f"{verdict}: {path}: {reason}", flush=True)
        verdicts = dict.fromkeys(["agree", "differ", "Ferry refuses", "LiteRT refuses", *counts])
        print(f"{root}: " + ", ".join(f"{name} {counts[name]}" for name in verdicts), flush=True)
        failed |= bool(counts.keys() - {"agree", "LiteRT refuses"})
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
