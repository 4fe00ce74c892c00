"""Sessions that train."""

import ctypes
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ferry import _fit
from ferry import _structs as structs
from ferry._buffer import Buffer
from ferry._fit import FLOAT32, INT32, Batch, Epoch
from ferry._handle import Array, convert
from ferry._library import Error, Options, PathLike, Status, buffer_of, call, library, text
from ferry._session import Arrays, Model, Session, exclusive

FOR_CLASSES = 2
REMEMBERED_SHAPES = 64

Shape = tuple[int, ...]


def target_fits(given: Shape, wanted: Shape) -> bool:
    """Axes of length 1 may be added or left out, since they move no value, but not the samples'."""
    samples_agree = given[:1] == wanted[:1] or (
        wanted[:1] in ((), (1,)) and len(given) != len(wanted)
    )
    return samples_agree and [n for n in given if n != 1] == [n for n in wanted if n != 1]


def _find(kind: str, name: str) -> tuple[int, Any]:
    """The number and the description of the library's loss or optimizer of that name."""
    known: list[str] = []
    while pointer := getattr(library, f"ferry_{kind}_describe")(len(known) + 1):
        known.append(text(pointer.contents.name))
        if known[-1] == name:
            return len(known), pointer.contents
    raise Error(f"the {kind} is one of {', '.join(map(repr, known))}, not {name!r}")


class Trainer(Session):
    """Trains its own copy of a model's weights; run() predicts with them, at any batch size.

    `trainable` has terms split by commas: "all", "last:N" or name patterns. `classes` replaces the
    last layer by a linear one. By default all weights train, or with `classes` only that layer.
    `labels`, `mean` and `std` describe the first output and input in exports and checkpoints.
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        loss: str,
        optimizer: str = "sgd",
        *,
        learning_rate: float | None = None,
        momentum: float = 0,
        trainable: str | None = None,
        classes: int = 0,
        seed: int = 0,
        labels: Sequence[str] | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        **options: Unpack[Options],
    ) -> None:
        loss_number, loss_info = _find("loss", loss)
        training = structs.Training(
            ctypes.sizeof(structs.Training),
            loss_number,
            _find("optimizer", optimizer)[0],
            momentum=momentum,
            trainable=None if trainable is None else trainable.encode(),
            classes=classes,
            seed=seed,
        )
        self.history: list[Epoch] = []
        self._is_fitting = False
        self._takes_classes = loss_info.kind == FOR_CLASSES
        self._fitting_shapes: set[tuple[object, ...]] = set()
        self._shuffle_seed = seed
        self._open("ferry_session_create_for_training", model, options, ctypes.byref(training))
        if learning_rate is not None:
            self.set_learning_rate(learning_rate)
        if labels is not None:
            self.set_labels(labels)
        if mean is not None or std is not None:
            stored = self.normalization() or (0, 1)
            self.set_normalization(
                stored[0] if mean is None else mean, stored[1] if std is None else std
            )

    @exclusive
    def set_labels(self, names: Sequence[str], index: int = 0) -> None:
        """Names an output's classes, for exports and checkpoints."""
        if isinstance(names, str) or not all(isinstance(n, str) and "\0" not in n for n in names):
            raise Error("labels are a sequence with a string for each class")
        encoded = (ctypes.c_char_p * len(names))(*(name.encode() for name in names))
        call("ferry_session_set_labels", self._handle, index, encoded, len(names))

    @exclusive
    def set_normalization(self, mean: ArrayLike, std: ArrayLike, index: int = 0) -> None:
        """Records that an input's arrays are (pixel - mean) / std. It does not change them."""
        given = [
            convert(values, np.dtype("float32"), "a scaling").ravel() for values in (mean, std)
        ]
        count = max(map(len, given))
        if any(len(values) not in (1, count) for values in given):
            raise Error("mean and std each have one value, or one for each channel")
        means, stds = ((ctypes.c_float * count)(*np.resize(values, count)) for values in given)
        call("ferry_session_set_normalization", self._handle, index, means, stds, count)

    @exclusive
    def set_validation_split(self, share: float) -> None:
        """Records which share of the samples the caller holds back, for checkpoints."""
        call("ferry_session_set_validation_split", self._handle, ctypes.c_float(share))

    @exclusive
    def set_learning_rate(self, rate: float) -> None:
        call("ferry_session_set_learning_rate", self._handle, ctypes.c_float(rate))

    def _set_inputs(self, inputs: Sequence[Array | Buffer]) -> None:
        if inputs and inputs[0].shape:
            call("ferry_session_set_batch", self._handle, inputs[0].shape[0])
        super()._set_inputs(inputs)

    def _misfit(self, targets: dict[int, Array]) -> str | None:
        outputs = self.outputs
        for index, target in targets.items():
            output = outputs[index]
            classes = target.dtype == np.int32
            wanted = output.shape[:-1] if classes else output.shape
            if not target_fits(target.shape, wanted):
                return (
                    f"target {index} has the shape {target.shape}, but output {output.name!r} "
                    f"needs {'classes' if classes else 'values'} of the shape {wanted}"
                )
        return None

    def _check_shapes(self, inputs: list[Array], targets: dict[int, Array]) -> None:
        """The library sees only how many bytes a target has."""
        shapes = (*(a.shape for a in inputs), *((i, a.shape, a.dtype) for i, a in targets.items()))
        if shapes in self._fitting_shapes:
            return
        call("ferry_session_prepare", self._handle)
        if self._misfit(targets):  # after a loop, only a run tells an output's shape
            call("ferry_session_run", self._handle)
        if misfit := self._misfit(targets):
            raise Error(misfit, Status.BAD_DATA)
        if len(self._fitting_shapes) == REMEMBERED_SHAPES:
            self._fitting_shapes.clear()
        self._fitting_shapes.add(shapes)

    def _converted_targets(self, targets: Arrays) -> dict[int, Array]:
        converted = {}
        for index, given in enumerate(self._by_position("output", targets)):
            if given is not None:
                classes = self._takes_classes and np.asarray(given).dtype.kind in "iu"
                dtype = np.dtype("int32" if classes else "float32")
                converted[index] = convert(given, dtype, f"target {index}")
        return converted

    @exclusive
    def _loss_of(self, function: str, inputs: Arrays, targets: Arrays) -> float:
        arrays, converted = self._converted_inputs(inputs), self._converted_targets(targets)
        self._set_inputs(arrays)
        for index, array in converted.items():
            kind = INT32 if array.dtype == np.int32 else FLOAT32
            call("ferry_session_set_target", self._handle, index, kind, *buffer_of(array))
            self._lent["target", index] = array
        self._check_shapes(arrays, converted)
        loss = ctypes.c_float()
        call(function, self._handle, ctypes.byref(loss))
        return loss.value

    def step(self, inputs: Arrays, targets: Arrays) -> float:
        """Trains on one batch, and gives its loss before the update."""
        return self._loss_of("ferry_session_train_step", inputs, targets)

    def evaluate(self, inputs: Arrays, targets: Arrays) -> float:
        """Gives one batch's loss, and changes nothing."""
        return self._loss_of("ferry_session_evaluate", inputs, targets)

    def _dataset(
        self, inputs: Arrays, targets: Arrays, batch: int, guard: _fit.Guard
    ) -> tuple[structs.Dataset, list[Shape]]:
        """Checks the arrays, and also gives the shapes of a sample's inputs."""
        sides: list[list[Any]] = [
            [
                None if array is None else np.asarray(array)
                for array in self._by_position(kind, given)
            ]
            for kind, given in (("input", inputs), ("output", targets))
        ]
        for tensor, array in zip(self.inputs, sides[0], strict=True):
            if array is not None and array.ndim != len(tensor.shape):
                raise Error(
                    f"input {tensor.name!r} has {len(tensor.shape)} axes, with the samples along "
                    f"the first, but was given the shape {array.shape}",
                    Status.BAD_DATA,
                )
        if any(array is not None and array.ndim == 0 for side in sides for array in side):
            raise Error("samples lie along a first axis, which a scalar lacks", Status.BAD_DATA)
        counts = sorted({len(array) for side in sides for array in side if array is not None})
        if len(counts) != 1 or counts[0] == 0 or batch < 1:
            raise Error(f"batches of {batch} cannot be made from {counts} samples", Status.BAD_DATA)

        def read(rows: Array, needs_inputs: bool) -> Batch:
            x, y = (
                tuple(None if a is None or not is_needed else a[rows] for a in side)
                for side, is_needed in zip(sides, (needs_inputs, True), strict=True)
            )
            return self._converted_inputs(x) if needs_inputs else [], self._converted_targets(y)

        first = read(np.arange(min(batch, counts[0])), True)
        self._set_inputs(first[0])
        self._check_shapes(*first)
        dataset = _fit.describe_dataset(counts[0], first, len(sides[1]), read, guard)
        return dataset, [array.shape[1:] for array in first[0]]

    @exclusive
    def fit(
        self,
        inputs: Arrays,
        targets: Arrays,
        *,
        batch: int = 32,
        epochs: int | None = None,
        shuffle: bool = True,
        validation: tuple[Arrays, Arrays] | None = None,
        validation_split: float = 0,
        schedule: Literal["constant", "cosine"] = "constant",
        feature_cache: bool = True,
        checkpoint: PathLike | None = None,
        checkpoint_every: int = 0,
        resume: PathLike | None = None,
        on_epoch: Callable[[Epoch], object] | None = None,
    ) -> list[float]:
        """Trains on samples along the first axis, and gives each epoch's mean loss.

        The default is one epoch, or enough for 1000 steps if a new head trains alone. `history`
        gets the epochs with their validation scores, and so does `on_epoch`, which stops the run by
        returning True. `checkpoint` is saved after each epoch and when the run is stopped. With
        `resume`, the run goes on from such a file, and `epochs` counts those that it has done.
        """
        if schedule not in _fit.SCHEDULES:
            raise Error(f"the schedule is one of {list(_fit.SCHEDULES)}, not {schedule!r}")
        if max(epochs or 0, abs(checkpoint_every)) >= 2**31:
            raise Error("epochs and checkpoint_every must be below 2**31")
        guard = _fit.Guard(self.cancel)
        data, shapes = self._dataset(inputs, targets, batch, guard)
        plan = structs.Fit(
            ctypes.sizeof(structs.Fit),
            ctypes.pointer(data),
            validation_split=validation_split,
            batch=min(batch, 2**31 - 1),
            epochs=0 if epochs is None else epochs if epochs > 0 else _fit.NO_EPOCHS,
            schedule=_fit.SCHEDULES[schedule],
            seed=self._shuffle_seed,
            in_order=not shuffle,
            feature_cache=0 if feature_cache else _fit.FEATURES_NOT_CACHED,
            checkpoint=None if checkpoint is None else os.fsencode(checkpoint),
            checkpoint_every=checkpoint_every,
        )
        if validation is not None:
            held, held_shapes = self._dataset(*validation, batch, guard)
            if held_shapes != shapes:
                raise Error(
                    f"validation samples have the shapes {held_shapes}, not {shapes}",
                    Status.BAD_DATA,
                )
            plan.validation = ctypes.pointer(held)
        if resume is not None:
            plan.resume = ctypes.pointer(structs.Progress())
            call("ferry_session_load_checkpoint", self._handle, os.fsencode(resume), plan.resume)
        return self._run(plan, guard, on_epoch)

    def _run(
        self, plan: structs.Fit, guard: _fit.Guard, on_epoch: Callable[[Epoch], object] | None
    ) -> list[float]:
        history: list[Epoch] = []
        self.history = history
        stopped = False

        def hear(_user: int, report: Any, _error: int) -> bool:
            nonlocal stopped
            if report.contents.stage == _fit.STAGE_EPOCH:
                history.append(_fit.epoch_of(report.contents))
                answer = on_epoch(history[-1]) if on_epoch else None
                stopped = isinstance(answer, bool | np.bool_) and bool(answer)
            return stopped

        plan.report = structs.Reporter(guard.wrap(hear))
        end = structs.FitReport(ctypes.sizeof(structs.FitReport))
        self._is_fitting = True
        try:
            with guard.signals():
                call("ferry_session_fit", self._handle, ctypes.byref(plan), ctypes.byref(end))
        except Error as error:
            if error.status == Status.CANCELLED and plan.checkpoint and end.epochs:
                place = ctypes.byref(end.progress)
                call("ferry_session_save_checkpoint", self._handle, plan.checkpoint, place)
            if not stopped and not guard.exception:
                raise
        finally:
            self._is_fitting = False
            self._shuffle_seed += len(history)  # so that the next call takes other orders
        if guard.exception:
            raise guard.exception
        losses = [epoch.loss for epoch in history]
        if not history and (scores := _fit.epoch_of(end)).validation_loss is not None:
            history.append(scores)
        return losses

    @exclusive
    def close(self) -> None:
        if self._is_fitting:
            raise Error("a trainer cannot be closed from inside its own fit()")
        super().close()

    @property
    @exclusive
    def weights(self) -> list[tuple[str, Array]]:
        """The name and a copy of each weight that is being trained."""
        named = [(t.name, np.empty(t.shape, np.float32)) for t in self._tensors("weight")]
        for index, (_, array) in enumerate(named):
            call("ferry_session_read_weight", self._handle, index, *buffer_of(array))
        return named

    @exclusive
    def export(self, path: PathLike) -> None:
        """Saves the model with the current weights, as a file that LiteRT opens."""
        call("ferry_session_export", self._handle, os.fsencode(path))

    @exclusive
    def save_checkpoint(self, path: PathLike) -> None:
        call("ferry_session_save_checkpoint", self._handle, os.fsencode(path), None)

    @exclusive
    def load_checkpoint(self, path: PathLike) -> None:
        call("ferry_session_load_checkpoint", self._handle, os.fsencode(path), None)
