"""Feeds arrays to the library's training loop, and carries exceptions out of its callbacks."""

import ctypes
import math
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ferry import _structs as structs
from ferry._handle import Array
from ferry._library import Status

FLOAT32, INT32 = 0, 2
SCHEDULES = {"constant": 1, "cosine": 2}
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
