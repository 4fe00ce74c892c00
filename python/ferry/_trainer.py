"""Sessions that train."""

import ctypes
import math
import os
import re
from collections.abc import Sequence
from typing import Any, Literal, Unpack

import numpy as np
from numpy.typing import ArrayLike

from ferry import _structs as structs
from ferry._buffer import Buffer
from ferry._handle import Array, convert
from ferry._library import Error, Options, PathLike, Status, buffer_of, call, library
from ferry._session import Arrays, Model, Session, exclusive

LOSSES = {"mse": 1, "cce": 2, "bce": 3}
OPTIMIZERS = {"sgd": 1, "adam": 2}
FLOAT32, INT32 = 0, 2
REMEMBERED_SHAPES = 64
HEAD_STEPS, HEAD_TENSORS = 1000, 2
MOST_FEATURE_BYTES = 256 << 20

Shape = tuple[int, ...]


def target_fits(given: Shape, wanted: Shape) -> bool:
    """Axes of length 1 may be added or left out, since they move no value, but not the samples'."""
    samples_agree = given[:1] == wanted[:1] or (
        wanted[:1] in ((), (1,)) and len(given) != len(wanted)
    )
    return samples_agree and [n for n in given if n != 1] == [n for n in wanted if n != 1]


def _renumbered(error: Error, rows: Array) -> Error:
    """Names a failed sample by its place in the data, in place of that in a shuffled batch."""
    message = re.sub(
        r"^sample (\d+) of the batch", lambda m: f"sample {rows[int(m[1])]}", str(error)
    )
    return Error(message, error.status)


class Trainer(Session):
    """Trains its own copy of a model's weights; run() predicts with them, at any batch size.

    `trainable` has terms split by commas: "all", "last:N" or name patterns. `classes` replaces the
    last layer by a linear one. By default all weights train, or with `classes` only that layer.
    `labels`, `mean` and `std` describe the first output and input in exports and checkpoints.
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        loss: Literal["mse", "cce", "bce"],
        optimizer: Literal["sgd", "adam"] = "sgd",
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
        if loss not in LOSSES or optimizer not in OPTIMIZERS:
            raise Error("the loss is 'mse', 'cce' or 'bce', and the optimizer 'sgd' or 'adam'")
        training = structs.Training(
            ctypes.sizeof(structs.Training),
            LOSSES[loss],
            OPTIMIZERS[optimizer],
            momentum=momentum,
            trainable=None if trainable is None else trainable.encode(),
            classes=classes,
            seed=seed,
        )
        self._has_new_head = classes > 0
        self._takes_classes = loss == "cce"
        self._fitting_shapes: set[tuple[object, ...]] = set()
        self._random = np.random.default_rng(seed)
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

    @exclusive
    def _loss_of(
        self, function: str, inputs: Arrays, targets: Arrays, features: Array | None = None
    ) -> float:
        arrays = self._converted_inputs(inputs)
        self._set_inputs(arrays)
        converted = {}
        for index, given in enumerate(self._by_position("output", targets)):
            if given is None:
                continue
            classes = self._takes_classes and np.asarray(given).dtype.kind in "iu"
            array = convert(given, np.dtype("int32" if classes else "float32"), f"target {index}")
            kind = INT32 if classes else FLOAT32
            call("ferry_session_set_target", self._handle, index, kind, *buffer_of(array))
            self._lent["target", index] = converted[index] = array
        self._check_shapes(arrays, converted)
        if features is not None:
            call("ferry_session_set_features", self._handle, *buffer_of(features))
        loss = ctypes.c_float()
        call(function, self._handle, ctypes.byref(loss))
        return loss.value

    def step(self, inputs: Arrays, targets: Arrays) -> float:
        """Trains on one batch, and gives its loss before the update."""
        return self._loss_of("ferry_session_train_step", inputs, targets)

    def evaluate(self, inputs: Arrays, targets: Arrays) -> float:
        """Gives one batch's loss, and changes nothing."""
        return self._loss_of("ferry_session_evaluate", inputs, targets)

    def _default_epochs(self, samples: int, batch: int) -> int:
        if not self._has_new_head or len(self._tensors("weight")) > HEAD_TENSORS:
            return 1
        return math.ceil(HEAD_STEPS / math.ceil(samples / batch))

    @exclusive
    def _features(self, inputs: list[Any], samples: int, batch: int) -> Array | None:
        """What the frozen start of the model makes of each sample, if that can be kept."""
        features = None
        for first in range(0, samples, batch):
            rows = slice(first, first + batch)
            self._set_inputs(
                self._converted_inputs(tuple(None if a is None else a[rows] for a in inputs))
            )
            if features is None:
                call("ferry_session_prepare", self._handle)
                width = library.ferry_session_feature_bytes(self._handle)
                if not 0 < samples * width <= MOST_FEATURE_BYTES:
                    return None
                features = np.empty((samples, width), np.uint8)
            call("ferry_session_compute_features", self._handle, *buffer_of(features[rows]))
        return features

    def fit(
        self,
        inputs: Arrays,
        targets: Arrays,
        *,
        batch: int = 32,
        epochs: int | None = None,
        shuffle: bool = True,
    ) -> list[float]:
        """Trains on samples along the first axis, and gives each epoch's mean loss.

        The default is one epoch, or enough for 1000 steps if a new head trains alone.
        """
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
        if epochs is None:
            epochs = self._default_epochs(counts[0], batch)
        features = self._features(sides[0], counts[0], batch) if epochs > 1 else None
        history = []
        for _ in range(epochs):
            order = self._random.permutation(counts[0]) if shuffle else np.arange(counts[0])
            total = 0.0
            for rows in np.split(order, range(batch, len(order), batch)):
                x, y = (tuple(None if a is None else a[rows] for a in side) for side in sides)
                known = None if features is None else features[rows]
                try:
                    total += self._loss_of("ferry_session_train_step", x, y, known) * len(rows)
                except Error as error:
                    raise _renumbered(error, rows) from None
            history.append(total / len(order))
        return history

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
