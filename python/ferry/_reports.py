"""What runs where, and which backends there are."""

import ctypes
from dataclasses import dataclass
from typing import Any

from typing_extensions import Unpack

from ferry import _structs as structs
from ferry._library import Options, call, library, make_options, text

LAYOUTS = ("NHWC", "NCHW")


@dataclass(frozen=True)
class Backend:
    name: str
    available: bool
    path: str
    detail: str


@dataclass(frozen=True)
class Operator:
    """`backend` is None if the operator is folded away."""

    subgraph: int
    index: int
    type: str
    backend: str | None
    candidates: tuple[str, ...]
    kernel: str
    reason: str
    fused: str | None = None  # the fused operator that it is a part of


@dataclass(frozen=True)
class Permute:
    tensor: int
    source: str
    destination: str
    from_layout: str
    to_layout: str
    bytes: int
    backward: bool


@dataclass(frozen=True)
class Memory:
    backend: str
    arena_bytes: int
    constant_bytes: int
    state_bytes: int


@dataclass(frozen=True)
class Plan:
    operators: list[Operator]
    permutes: list[Permute]
    memory: list[Memory]
    turn_reason: str | None = None  # why the samples of a batch run one at a time


def backends(**options: Unpack[Options]) -> list[Backend]:
    """Every backend that can be found, with its device or why it is not available."""
    found = []

    def visit(_user: int | None, pointer: Any) -> None:
        entry = pointer.contents
        found.append(
            Backend(text(entry.name), entry.available, text(entry.path), text(entry.detail))
        )

    given = make_options(options)
    call("ferry_list_backends", ctypes.byref(given), structs.BackendVisitor(visit), None)
    return found


def _operator(entry: structs.OperatorReport) -> Operator:
    return Operator(
        entry.subgraph,
        entry.op.contents.index,
        text(library.ferry_operator_name(entry.op.contents.type)),
        text(entry.backend) if entry.backend else None,
        tuple(text(entry.candidates[i]) for i in range(entry.candidate_count)),
        text(entry.kernel),
        text(entry.reason),
        text(entry.fused) or None,
    )


def _permute(entry: structs.PermuteReport) -> Permute:
    ends = text(entry.source), text(entry.destination)
    layouts = LAYOUTS[entry.from_layout], LAYOUTS[entry.to_layout]
    return Permute(entry.tensor, *ends, *layouts, entry.bytes, entry.backward)


def _memory(entry: structs.MemoryReport) -> Memory:
    return Memory(text(entry.backend), entry.arena_bytes, entry.constant_bytes, entry.state_bytes)


def read_plan(session: ctypes.c_void_p) -> Plan:
    pointer = ctypes.POINTER(structs.PlanReport)()
    call("ferry_session_report", session, ctypes.byref(pointer))
    report = pointer.contents
    return Plan(
        [_operator(report.operators[i].contents) for i in range(report.operator_count)],
        [_permute(report.permutes[i].contents) for i in range(report.permute_count)],
        [_memory(report.memory[i].contents) for i in range(report.memory_count)],
        text(report.turn_reason) if report.turn_reason else None,
    )


@dataclass(frozen=True)
class TimedPlacement:
    """`preferred` is the backend that got all that it takes, or None for a split."""

    preferred: str | None
    median_ms: float
    is_chosen: bool
    operator_counts: dict[str, int]


def tune(session: ctypes.c_void_p, path: bytes, runs: int) -> list[TimedPlacement]:
    found: list[TimedPlacement] = []

    def visit(_user: int | None, pointer: Any) -> None:
        timed = pointer.contents
        counts = {
            text(timed.backends[i]): timed.operator_counts[i] for i in range(timed.backend_count)
        }
        preferred = text(timed.preferred) if timed.preferred else None
        found.append(TimedPlacement(preferred, timed.median_ms, timed.is_chosen, counts))

    tuning = structs.Tuning(ctypes.sizeof(structs.Tuning), runs, structs.PlacementVisitor(visit))
    call("ferry_session_tune", session, path, ctypes.byref(tuning))
    return found
