"""Sessions that train."""

import ctypes
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from ferry import _data, _fit, _losses
from ferry import _structs as structs
from ferry._buffer import Buffer
from ferry._fit import FLOAT32, INT32, Batch, Epoch
from ferry._handle import Array, convert
from ferry._library import Error, Options, PathLike, Status, buffer_of, call, library
from ferry._losses import FOR_CLASSES, FOR_VALUES, Loss, Losses
from ferry._session import Arrays, Model, Session, exclusive

REMEMBERED_SHAPES = 64

Shape = tuple[int, ...]
Samples = Arrays | _data.Pictures
# For each weight in order, an array or its name and an array; or for some of them, by name.
Values = Sequence[ArrayLike | tuple[str, ArrayLike]] | Mapping[str, ArrayLike]


def target_fits(given: Shape, wanted: Shape) -> bool:
    """Axes of length 1 may be added or left out, since they move no value, but not the samples'."""
    samples_agree = given[:1] == wanted[:1] or (
        wanted[:1] in ((), (1,)) and len(given) != len(wanted)
    )
    return samples_agree and [n for n in given if n != 1] == [n for n in wanted if n != 1]


class Trainer(Session):
    """Trains its own copy of a model's weights; run() predicts with them, at any batch size.

    `trainable` has terms split by commas: "all", "last:N" or name patterns. `classes` replaces the
    last layer by a linear one. By default all weights train, or with `classes` only that layer.
    With a rank for `lora`, low-rank adapters train in place of the layers that are picked.
    `labels`, `mean` and `std` describe the first output and input in exports and checkpoints.
    """

    def __init__(
        self,
        model: Model | PathLike | bytes,
        loss: Losses,
        optimizer: str = "sgd",
        *,
        learning_rate: float | None = None,
        momentum: float = 0,
        weight_decay: float = 0,
        clip_norm: float = 0,
        lora: int = 0,
        lora_alpha: float = 0,
        trainable: str | None = None,
        classes: int = 0,
        seed: int = 0,
        labels: Sequence[str] | None = None,
        mean: ArrayLike | None = None,
        std: ArrayLike | None = None,
        **options: Unpack[Options],
    ) -> None:
        training = structs.Training(
            ctypes.sizeof(structs.Training),
            _losses.main_loss(loss),
            _losses.find("optimizer", optimizer)[0],
            momentum=momentum,
            weight_decay=weight_decay,
            clip_norm=clip_norm,
            lora_rank=lora,
            lora_alpha=lora_alpha,
            trainable=None if trainable is None else trainable.encode(),
            classes=classes,
            seed=seed,
        )
        self.history: list[Epoch] = []
        self.quantization: _fit.Quantization | None = None
        self._is_fitting = False
        self.best_epoch: int | None = None
        self._csv_columns: list[str] = []
        self._fitting_shapes: set[tuple[object, ...]] = set()
        self._shuffle_seed = seed
        self._create(model, options, ctypes.byref(training))
        if not isinstance(loss, str):
            each = (loss,) * len(self.outputs) if isinstance(loss, Loss) else loss
            for index, given in enumerate(self._by_position("output", each)):
                if given is not None:
                    self.set_loss(given, index)
        if learning_rate is not None:
            self.set_learning_rate(learning_rate)
        if labels is not None:
            self.set_labels(labels)
        if mean is not None or std is not None:
            stored = self.normalization() or (0, 1)
            self.set_normalization(
                stored[0] if mean is None else mean, stored[1] if std is None else std
            )

    def _create(self, model: Model | PathLike | bytes, options: Options, training: Any) -> None:
        self._open("ferry_session_create_for_training", model, options, training)

    @exclusive
    def set_loss(self, loss: str | Loss, index: int = 0) -> None:
        """Changes how one output is scored."""
        call("ferry_session_set_loss", self._handle, index, ctypes.byref(_losses.struct_of(loss)))

    def _loss_kind(self, index: int) -> int:
        loss = library.ferry_session_loss(self._handle, index).contents.loss
        return int(library.ferry_loss_describe(loss).contents.kind)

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
                is_integer = np.asarray(given).dtype.kind in "iu"
                classes = is_integer and self._loss_kind(index) == FOR_CLASSES
                dtype = np.dtype("int32" if classes else "float32")
                converted[index] = convert(given, dtype, f"target {index}")
        return converted

    @exclusive
    def _loss_of(self, function: str, inputs: Arrays, targets: Arrays, *more: Any) -> float:
        arrays, converted = self._converted_inputs(inputs), self._converted_targets(targets)
        self._set_inputs(arrays)
        for index, array in converted.items():
            kind = INT32 if array.dtype == np.int32 else FLOAT32
            call("ferry_session_set_target", self._handle, index, kind, *buffer_of(array))
            self._lent["target", index] = array
        self._check_shapes(arrays, converted)
        loss = ctypes.c_float()
        call(function, self._handle, *more, ctypes.byref(loss))
        return loss.value

    def step(self, inputs: Arrays, targets: Arrays) -> float:
        """Trains on one batch, and gives its loss before the update."""
        return self._loss_of("ferry_session_train_step", inputs, targets)

    def evaluate(self, inputs: Arrays, targets: Arrays) -> float:
        """Gives one batch's loss, and changes nothing."""
        return self._loss_of("ferry_session_evaluate", inputs, targets)

    def compute_gradients(self, inputs: Arrays, targets: Arrays, scale: float = 1) -> float:
        """Adds `scale` times one batch's gradients to `gradients`, and gives its loss."""
        function = "ferry_session_compute_gradients"
        return self._loss_of(function, inputs, targets, ctypes.c_float(scale))

    @exclusive
    def apply_gradients(self, gradients: Values | None = None) -> None:
        """Clips `gradients`, or else the trainer's own, takes a step, and clears them."""
        if gradients is not None:
            self._write("gradient", gradients)
        call("ferry_session_apply_gradients", self._handle)

    @exclusive
    def clear_gradients(self) -> None:
        library.ferry_session_clear_gradients(self._handle)

    def _numbered(self, names: list[str], places: Array) -> Array:
        """The first output's targets, by its labels. Without any, the names become those."""
        shape, known = self.outputs[0].shape, self.labels()
        units = shape[-1] if len(shape) > 1 else 1
        if known is None:
            if len(names) != max(units, 2):
                raise Error(
                    f"the data has {len(names)} classes, and the model {max(units, 2)}; give the "
                    "trainer `classes` for a new head, or `labels`",
                    Status.BAD_DATA,
                )
            self.set_labels(known := names[-units:])
        if len(known) == 1:  # it names what the unit says yes to
            known = [next((n for n in names if n.lower() != known[0].lower()), ""), *known]
        classes = np.array(_data.number_classes(names, known), np.int32)[places]
        is_one_hot = units > 1 and self._loss_kind(0) != FOR_CLASSES
        return (classes[:, None] == np.arange(units)).astype(np.float32) if is_one_hot else classes

    @exclusive
    def read_folder(self, path: PathLike) -> tuple[_data.Pictures, Array]:
        """The inputs and targets for fit(), from a folder of pictures for each class.

        Pillow decodes them batch by batch, and they are scaled by the trainer's mean and std.
        """
        names, paths, places = _data.scan_folders(path)
        pictures = _data.Pictures(paths, self.inputs[0], self.normalization())
        return pictures, self._numbered(names, places)

    @exclusive
    def read_csv(
        self, path: PathLike, target: _data.Columns, drop: _data.Columns = ()
    ) -> tuple[Array, Array]:
        """The inputs and targets for fit(). Every column is an input but `target` and `drop`."""
        tensor, shape = self.inputs[0], self.outputs[0].shape[1:]
        with _data.Table(path) as table:
            wanted = table.find(target)
            rest = sorted({*range(table.width)} - {*wanted, *table.find(drop)})
            if len(rest) != np.prod(tensor.shape[1:]):
                raise Error(
                    f"{len(rest)} columns are left for input {tensor.name!r}, whose samples have "
                    f"the shape {tensor.shape[1:]}",
                    Status.BAD_DATA,
                )
            if table.name(0) is not None:  # a later file may have them in another order
                names = [table.name(column) or "" for column in rest]
                self._csv_columns = self._csv_columns or names
                rest = rest if names == self._csv_columns else table.find(self._csv_columns)
            inputs = _data.as_stored(table.numbers(rest).reshape(-1, *tensor.shape[1:]), tensor)
            kind = self._loss_kind(0)
            if kind != FOR_VALUES and len(wanted) == 1 and not table.holds_numbers(wanted[0]):
                return inputs, self._numbered(*table.classes(wanted[0]))
            values = table.numbers(wanted)
        if len(wanted) == np.prod(shape):
            return inputs, values.reshape(-1, *shape)
        is_index = kind == FOR_CLASSES
        return inputs, convert(values, np.dtype("int32"), "a class") if is_index else values

    def _dataset(
        self, inputs: Samples, targets: Arrays, batch: int, guard: _fit.Guard
    ) -> tuple[structs.Dataset, list[Shape]]:
        """Checks the arrays, and also gives the shapes of a sample's inputs."""
        sides: list[list[Any]] = [
            [
                array if array is None or isinstance(array, _data.Pictures) else np.asarray(array)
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
        inputs: Samples,
        targets: Arrays,
        *,
        batch: int = 32,
        validation: tuple[Samples, Arrays] | None = None,
        **how: Unpack[_fit.Loop],
    ) -> list[float]:
        """Trains on samples along the first axis, and gives each epoch's mean loss.

        The default is one epoch, or enough for 1000 steps if a new head trains alone. `history`
        gets the epochs with their validation scores, and so does `on_epoch`, which stops the run by
        returning True. `checkpoint` is saved after each epoch and when the run is stopped. With
        `resume`, the run goes on from such a file, and `epochs` counts those that it has done.
        """
        guard = _fit.Guard(self.cancel)
        data, shapes = self._dataset(inputs, targets, batch, guard)
        if validation is None:
            return self._loop(ctypes.pointer(data), None, guard, batch, **how)
        held, held_shapes = self._dataset(*validation, batch, guard)
        if held_shapes != shapes:
            raise Error(
                f"validation samples have the shapes {held_shapes}, not {shapes}", Status.BAD_DATA
            )
        return self._loop(ctypes.pointer(data), ctypes.pointer(held), guard, batch, **how)

    def _loop(
        self, data: Any, validation: Any, guard: _fit.Guard, batch: int, **how: Unpack[_fit.Loop]
    ) -> list[float]:
        plan, resume = _fit.plan_of(how, batch), how.get("resume")
        plan.data, plan.validation, plan.seed = data, validation, self._shuffle_seed
        if resume is not None:
            plan.resume = ctypes.pointer(structs.Progress())
            call("ferry_session_load_checkpoint", self._handle, os.fsencode(resume), plan.resume)
        return self._run(plan, guard, how.get("on_epoch"))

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
            self.quantization = _fit.quantization_of(end)
            self.best_epoch = end.best_epoch or None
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

    @exclusive
    def class_accuracy(self, index: int = 0) -> list[float | None]:
        """For each class of an output, in the last validation; None for one without samples."""
        count = ctypes.c_int32()
        scores = library.ferry_session_class_scores(self._handle, index, ctypes.byref(count))
        listed = (scores[i] for i in range(count.value))
        return [score.right / score.count if score.count else None for score in listed]

    def _read(self, what: str) -> list[tuple[str, Array]]:
        named = [(t.name, np.empty(t.shape, np.float32)) for t in self._tensors("weight")]
        for index, (_, array) in enumerate(named):
            call(f"ferry_session_read_{what}", self._handle, index, *buffer_of(array))
        return named

    def _write(self, what: str, values: Values) -> None:
        """Checks them all before it writes any."""
        tensors = self._tensors("weight")
        names = [tensor.name for tensor in tensors]
        if isinstance(values, Mapping):
            if strays := [name for name in values if names.count(name) != 1]:
                raise Error(f"{strays[0]!r} is not the name of just one weight")
            placed = {names.index(name): array for name, array in values.items()}
        elif len(values) != len(tensors):
            raise Error(f"there are {len(tensors)} weights, but {len(values)} arrays were given")
        else:
            pairs = (isinstance(v, tuple) and isinstance(v[0], str) for v in values)
            listed: list[Any] = list(values)
            placed = {i: listed[i][1] if is_pair else listed[i] for i, is_pair in enumerate(pairs)}
        arrays = {i: convert(v, np.dtype("float32"), f"a {what}") for i, v in placed.items()}
        for index, array in arrays.items():
            named = f"the {what} for {names[index]!r}"
            if array.shape != tensors[index].shape:
                wanted = tensors[index].shape
                raise Error(f"{named} has the shape {array.shape}, not {wanted}", Status.BAD_DATA)
            if not np.isfinite(array).all():
                raise Error(f"{named} holds a NaN or an infinity", Status.NOT_FINITE)
        for index, array in arrays.items():
            call(f"ferry_session_write_{what}", self._handle, index, *buffer_of(array))

    @property
    @exclusive
    def weights(self) -> list[tuple[str, Array]]:
        """The name and a copy of each weight that is being trained."""
        return self._read("weight")

    @property
    @exclusive
    def gradients(self) -> list[tuple[str, Array]]:
        """The same for their gradients, as compute_gradients() has added them up."""
        return self._read("gradient")

    @exclusive
    def set_weights(self, weights: Values) -> None:
        """Leaves the optimizer's state as it is."""
        self._write("weight", weights)

    @exclusive
    def export(self, path: PathLike, *, as_float: bool = False) -> None:
        """Saves the model with the current weights, as a file that LiteRT opens.

        Quantised layers are quantised again, unless `as_float`. Integer activations get the ranges
        that fit() found at its end, and `quantization` has its scores; after step(), they are
        float until a fit() of no epochs.
        """
        function = "ferry_session_export_float" if as_float else "ferry_session_export"
        call(function, self._handle, os.fsencode(path))

    @exclusive
    def export_adapter(self, path: PathLike) -> None:
        """Saves only the adapters: as a .safetensors file, or in a folder that PEFT opens."""
        call("ferry_session_export_adapter", self._handle, os.fsencode(path))

    @exclusive
    def save_checkpoint(self, path: PathLike) -> None:
        call("ferry_session_save_checkpoint", self._handle, os.fsencode(path), None)

    @exclusive
    def load_checkpoint(self, path: PathLike) -> None:
        call("ferry_session_load_checkpoint", self._handle, os.fsencode(path), None)
