"""Feeds arrays to the library's training loop, and carries exceptions out of its callbacks."""

import ctypes
import math
import os
import signal
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal, TypedDict

import numpy as np

from ferry import _structs as structs
from ferry._handle import Array
from ferry._library import Error, PathLike, Status

FLOAT32, INT32 = 0, 2
SCHEDULES = {"constant": 1, "cosine": 2}
MONITORS = {"val_loss": 1, "val_accuracy": 2}
FLIPS = {None: 0, "horizontal": 1, "vertical": 2, "both": 3}
NO_EPOCHS, FEATURES_NOT_CACHED, STAGE_EPOCH = -1, 2, 4

# The converted inputs of some samples, and their targets by output.
Batch = tuple[list[Array], dict[int, Array]]


@dataclass(frozen=True)
class Epoch:
    """What an epoch gave. Scores are None without validation, and the accuracy without classes."""

    number: int
    loss: float
    validation_loss: float | None
    validation_accuracy: float | None


class Loop(TypedDict, total=False):
    """How the training loop runs: see Trainer.fit()."""

    epochs: int | None
    shuffle: bool
    validation_split: float
    schedule: Literal["constant", "cosine"]
    feature_cache: bool
    checkpoint: PathLike | None
    checkpoint_every: int
    resume: PathLike | None
    on_epoch: Callable[[Epoch], object] | None
    accumulate: int
    warmup_steps: int
    class_weight: Literal["balanced"] | None
    patience: int
    min_delta: float
    monitor: Literal["val_loss", "val_accuracy"]
    restore_best: bool
    flip: Literal["horizontal", "vertical", "both"] | None
    crop_padding: int
    plot: PathLike | None


def _choose(what: str, name: Any, known: Mapping[Any, int]) -> int:
    if not isinstance(name, str | None) or name not in known:
        raise Error(f"the {what} is one of {list(known)}, not {name!r}")
    return known[name]


def plan_of(how: Loop, batch: int) -> structs.Fit:
    """All but the data, the seed, the place to resume from and the report."""
    if unknown := how.keys() - Loop.__annotations__.keys():
        raise TypeError(f"there is no argument {min(unknown)!r}")
    if batch < 1:
        raise Error(f"a batch cannot have {batch} samples")
    epochs, checkpoint, plot = how.get("epochs"), how.get("checkpoint"), how.get("plot")
    counts = {
        "epochs": 0 if epochs is None else epochs if epochs > 0 else NO_EPOCHS,
        "checkpoint_every": how.get("checkpoint_every", 0),
        "accumulation": how.get("accumulate", 1),
        "warmup_steps": how.get("warmup_steps", 0),
        "patience": how.get("patience", 0),
        "crop_padding": how.get("crop_padding", 0),
    }
    for name, count in counts.items():
        if abs(count) >= 2**31:
            raise Error(f"{name} must be below 2**31")
    balance = {None: 0, "balanced": 1}
    return structs.Fit(
        ctypes.sizeof(structs.Fit),
        validation_split=how.get("validation_split", 0),
        batch=min(batch, 2**31 - 1),
        schedule=_choose("schedule", how.get("schedule", "constant"), SCHEDULES),
        in_order=not how.get("shuffle", True),
        feature_cache=0 if how.get("feature_cache", True) else FEATURES_NOT_CACHED,
        checkpoint=None if checkpoint is None else os.fsencode(checkpoint),
        balances_classes=_choose("class_weight outside a Loss", how.get("class_weight"), balance),
        min_delta=how.get("min_delta", 0),
        monitor=_choose("monitor", how.get("monitor", "val_loss"), MONITORS),
        restores_best=how.get("restore_best", False),
        flip=_choose("flip", how.get("flip"), FLIPS),
        plot=None if plot is None else os.fsencode(plot),
        **counts,
    )


@dataclass(frozen=True)
class Quantization:
    """What quantising the trained layers again costs. A score that the targets lack is None."""

    samples: int
    float_accuracy: float | None
    float_mean_squared_error: float | None
    accuracy: float | None
    mean_squared_error: float | None


def quantization_of(report: structs.FitReport) -> Quantization | None:
    scores = (None if math.isnan(x) else x for x in report.scores)
    return Quantization(report.compared_samples, *scores) if report.compared_samples else None


def epoch_of(report: structs.FitReport) -> Epoch:
    scores = (report.validation_loss, report.validation_accuracy)
    return Epoch(
        report.progress.epoch, report.loss, *(None if math.isnan(x) else x for x in scores)
    )


class Guard:
    """Keeps the first exception, which ctypes would drop, until the library has returned."""

    def __init__(self, cancel: Callable[[], None]) -> None:
        self.exception: BaseException | None = None
        self._cancel = cancel

    def wrap(self, function: Callable[..., object]) -> Callable[..., int]:
        """Gives a status that stops the run if `function` raises, or returns something true."""

        def guarded(*arguments: Any) -> int:
            try:
                return Status.CANCELLED if function(*arguments) else 0
            except BaseException as exception:
                self.exception = self.exception or exception
                self._cancel()
                return Status.CANCELLED

        return guarded

    @contextmanager
    def signals(self) -> Iterator[None]:
        """Ctrl-C would otherwise raise as a callback is entered, before any `try`."""
        handlers: dict[int, Any] = {}
        if threading.current_thread() is threading.main_thread():
            handlers = {n: h for n in signal.valid_signals() if callable(h := signal.getsignal(n))}
        guarded = {number: self.wrap(handler) for number, handler in handlers.items()}
        try:
            for number, handler in guarded.items():
                signal.signal(number, handler)
            yield
        finally:
            for number, handler in handlers.items():
                if signal.getsignal(number) is guarded[number]:
                    signal.signal(number, handler)


def _columns(arrays: Sequence[Array | None]) -> Any:
    columns = (structs.Column * len(arrays))()
    for column, array in zip(columns, arrays, strict=True):
        if array is not None:
            column.sample_bytes = array[:1].nbytes
            column.type = INT32 if array.dtype == np.int32 else FLOAT32
    return columns


def describe_dataset(
    count: int, first: Batch, outputs: int, read: Callable[[Array, bool], Batch], guard: Guard
) -> structs.Dataset:
    """Samples are converted batch by batch, so the arrays may be larger than memory."""

    def fill(_user: int, samples: Any, length: int, inputs: Any, targets: Any, _error: int) -> None:
        arrays, converted = read(np.array(samples[:length]), any(inputs[: len(first[0])]))
        for buffers, items in ((inputs, enumerate(arrays)), (targets, converted.items())):
            for index, array in items:
                if buffers[index]:
                    ctypes.memmove(buffers[index], array.ctypes.data, array.nbytes)

    return structs.Dataset(
        ctypes.sizeof(structs.Dataset),
        count,
        len(first[0]),
        outputs,
        _columns(first[0]),
        _columns([first[1].get(index) for index in range(outputs)]),
        structs.Reader(guard.wrap(fill)),
    )
