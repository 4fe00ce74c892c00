"""Models, and sessions that run them."""

import codecs
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, TypeVar, overload

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Unpack

from ferry._buffer import Buffer, check_writable
from ferry._handle import Array, Handle, convert, shape_of
from ferry._library import (
    Error,
    Options,
    PathLike,
    Status,
    buffer_of,
    call,
    library,
    make_options,
    text,
)
from ferry._reports import Plan, TimedPlacement, read_plan, tune
from ferry._strings import pack_strings, read_strings

# One array, a tuple with one for each input or output, or a mapping by name.
Arrays = ArrayLike | tuple[ArrayLike | None, ...] | Mapping[str, ArrayLike]
Input = ArrayLike | Buffer
# Where a run puts its outputs, in the same three forms, or in a list such as run() returns.
Destination = Array | Buffer
Destinations = Destination | Sequence[Destination | None] | Mapping[str, Destination]


@dataclass(frozen=True)
class Tensor:
    """real = scale * (stored - zero_point), where there are scales."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    open_axes: tuple[int, ...]
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]
    is_bfloat16: bool = False  # which NumPy lacks, so its arrays are float32


def describe(pointer: Any) -> Tensor:
    tensor = pointer.contents
    shape = tuple(tensor.shape.dims[: tensor.shape.rank])
    scaling = tensor.quantization
    kind = text(library.ferry_type_name(tensor.type))
    if kind in ("int2", "int4", "uint4"):
        raise Error(f"{text(tensor.name)!r} is {kind}, which NumPy lacks", Status.UNSUPPORTED)
    return Tensor(
        text(tensor.name),
        np.dtype({"bfloat16": "float32", "string": "object"}.get(kind, kind)),
        shape,
        tuple(axis for axis in range(len(shape)) if tensor.open_axes >> axis & 1),
        tuple(scaling.scales[: scaling.count]),
        tuple(scaling.zero_points[: scaling.count]),
        kind == "bfloat16",
    )


def bfloat16_bits(values: Array) -> Array:
    """Ties are rounded to even."""
    bits = values.view(np.uint32).astype(np.uint64)
    rounded = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return np.where(np.isnan(values), 0x7FC0, rounded).astype(np.uint16)


def check_not_real(tensor: Tensor, given: Array) -> None:
    """Whole floats pass for stored integers, unless they could as well be real values."""
    if given.dtype.kind != "f" or tensor.dtype.kind in "fc" or len(tensor.scales) != 1:
        return
    scale, zero, limits = tensor.scales[0], tensor.zero_points[0], np.iinfo(tensor.dtype)
    steps = np.round(given.astype(np.float64) / scale) + zero
    fits = np.all((steps >= limits.min - 1) & (steps <= limits.max + 1))
    if fits and np.any(np.abs(steps - given) > 1):
        raise Error(
            f"input {tensor.name!r} takes stored {tensor.dtype} values, and these floats could be "
            f"real ones; a real x is stored as round(x / {scale:.8g}) + {zero}",
            Status.BAD_DATA,
        )


def lacks_batch(array: Array, declared: Tensor) -> bool:
    """Only if the other axes fit, since a guess at both the rank and the lengths could be wrong."""
    return array.ndim + 1 == len(declared.shape) and all(
        length == declared.shape[axis] or axis in declared.open_axes
        for axis, length in enumerate(array.shape, 1)
    )


def convert_input(tensor: Tensor, values: ArrayLike | None) -> Array:
    if values is None:
        raise Error(f"input {tensor.name!r} is missing")
    if tensor.dtype.kind == "O":
        packed = pack_strings(values, f"input {tensor.name!r}")
        return packed[np.newaxis] if lacks_batch(packed, tensor) else packed
    given = np.asarray(values)
    if given.dtype.name == "bfloat16":  # from ml_dtypes
        given = given.astype(np.float32)
    check_not_real(tensor, given)
    array = convert(given, tensor.dtype, f"input {tensor.name!r}")
    if tensor.is_bfloat16:
        array = bfloat16_bits(array)
    return array[np.newaxis] if lacks_batch(array, tensor) else array


Owner = TypeVar("Owner", bound="Session")
Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


def exclusive(
    method: Callable[Concatenate[Owner, Arguments], Result],
) -> Callable[Concatenate[Owner, Arguments], Result]:
    """Makes threads take turns, since one's inputs would otherwise become another's."""

    @functools.wraps(method)
    def in_turn(self: Owner, /, *args: Arguments.args, **named: Arguments.kwargs) -> Result:
        with self._turn():
            return method(self, *args, **named)

    return in_turn


class Model(Handle):
    """A .tflite or .circle file, an nnpackage, or the bytes of one. Sessions can share it."""

    def __init__(self, source: PathLike | bytes) -> None:
        pointer = ctypes.c_void_p()
        if isinstance(source, bytes):
            size = ctypes.c_size_t(len(source))
            call("ferry_model_from_memory", source, size, None, ctypes.byref(pointer))
        else:
            call("ferry_model_open", os.fsencode(source), None, ctypes.byref(pointer))
        self._own(pointer, library.ferry_model_destroy, source)

    @property
    def signatures(self) -> list[str]:
        count = library.ferry_model_signature_count(self._handle)
        return [
            text(library.ferry_model_signature(self._handle, i).contents.key) for i in range(count)
        ]

    def adapt(self, path: PathLike) -> "Model":
        """This model with the LoRA adapters of a PEFT file or folder. The two share weights."""
        pointer = ctypes.c_void_p()
        call("ferry_model_adapt", self._handle, os.fsencode(path), ctypes.byref(pointer))
        adapted = Model.__new__(Model)
        adapted._own(pointer, library.ferry_model_destroy, self)
        return adapted

    def save(self, path: PathLike) -> None:
        """Writes circle if the path ends in .circle, and tflite otherwise."""
        call("ferry_model_save", self._handle, os.fsencode(path))


class Session(Handle):
    """A model made ready to run. It releases the GIL, and threads that share it take turns."""

    def __init__(self, model: Model | PathLike | bytes, **options: Unpack[Options]) -> None:
        self._open("ferry_session_create", model, options)

    def _open(
        self, create: str, model: Model | PathLike | bytes, options: Options, *rest: Any
    ) -> None:
        model = model if isinstance(model, Model) else Model(model)
        pointer = ctypes.c_void_p()
        call(
            create, model._handle, ctypes.byref(make_options(options)), *rest, ctypes.byref(pointer)
        )
        self._adopt(pointer, model)

    def _adopt(self, pointer: ctypes.c_void_p, needed: object) -> None:
        self._own(pointer, library.ferry_session_destroy, needed)
        self._lent: dict[tuple[str, int], Array | Buffer] = {}
        self._locks: dict[int, AbstractContextManager[bool]] = {}
        self._declared = self.inputs

    def _turn(self) -> AbstractContextManager[bool]:
        """A forked child gets a lock of its own, as the holder of its parent's is not there."""
        return self._locks.setdefault(os.getpid(), threading.RLock())

    @exclusive
    def close(self) -> None:
        super().close()

    def _tensors(self, kind: str) -> list[Tensor]:
        count = getattr(library, f"ferry_session_{kind}_count")(self._handle)
        find = getattr(library, f"ferry_session_{kind}")
        return [describe(find(self._handle, index)) for index in range(count)]

    @property
    def inputs(self) -> list[Tensor]:
        return self._tensors("input")

    @property
    def outputs(self) -> list[Tensor]:
        return self._tensors("output")

    @exclusive
    def labels(self, index: int = 0) -> list[str] | None:
        """The names of an output's classes, one for each line of its label file."""
        lines = library.ferry_session_labels(self._handle, index)
        if lines is None:
            return None
        return [text(line).strip() for line in lines.removeprefix(codecs.BOM_UTF8).splitlines()]

    @exclusive
    def normalization(self, index: int = 0) -> tuple[tuple[float, ...], tuple[float, ...]] | None:
        """The mean and std with which an input expects (pixel - mean) / std."""
        mean, std = (ctypes.POINTER(ctypes.c_float)() for _ in range(2))
        count = library.ferry_session_normalization(
            self._handle, index, ctypes.byref(mean), ctypes.byref(std)
        )
        return (tuple(mean[:count]), tuple(std[:count])) if count else None

    def _find(self, kind: str, name: str) -> int:
        index = getattr(library, f"ferry_session_find_{kind}")(self._handle, name.encode())
        if index < 0:
            names = ", ".join(repr(tensor.name) for tensor in self._tensors(kind))
            raise Error(f"there is no {kind} {name!r}; there are {names}")
        return index

    def find_input(self, name: str) -> int:
        """The position of the input with this name in the signature, or with this tensor name."""
        return self._find("input", name)

    def find_output(self, name: str) -> int:
        """The same for an output, and so its position in what run() returns."""
        return self._find("output", name)

    def _by_position(self, kind: str, arrays: object) -> Sequence[Any]:
        count = getattr(library, f"ferry_session_{kind}_count")(self._handle)
        if isinstance(arrays, Mapping):
            placed: list[Any] = [None] * count
            for name, array in arrays.items():
                placed[self._find(kind, name)] = array
            return placed
        listed = arrays if isinstance(arrays, tuple) else (arrays,)
        if len(listed) != count:
            raise Error(f"the model has {count} {kind}s, but {len(listed)} were given")
        return listed

    def _converted_inputs(self, inputs: Arrays) -> list[Array]:
        given = zip(self._declared, self._by_position("input", inputs), strict=True)
        return [convert_input(tensor, values) for tensor, values in given]

    def _set_inputs(self, inputs: Sequence[Array | Buffer]) -> None:
        """Also takes back the last run's `out`, which no later call may write."""
        for index, given in enumerate(inputs):
            if isinstance(given, Buffer):
                call("ferry_session_bind_input", self._handle, index, given._handle)
            else:
                shape = shape_of(given.shape, f"input {index}")
                call("ferry_session_resize_input", self._handle, index, shape)
                call("ferry_session_set_input", self._handle, index, *buffer_of(given))
            self._lent["input", index] = given
        for kind, index in list(self._lent):
            if kind == "output":
                call("ferry_session_bind_output", self._handle, index, None)
                del self._lent[kind, index]

    def _set_outputs(self, places: Sequence[Destination | None]) -> None:
        for index, (tensor, place) in enumerate(zip(self.outputs, places, strict=True)):
            if place is None:
                continue
            if not isinstance(place, Buffer):
                check_writable(place, f"the `out` for output {tensor.name!r}")
                place = Buffer.wrap(place)
            call("ferry_session_bind_output", self._handle, index, place._handle)
            self._lent["output", index] = place

    def _result(self, index: int, tensor: Tensor, place: Destination | None) -> Destination:
        if tensor.dtype.kind == "O":
            return read_strings(
                library.ferry_session_output_data(self._handle, index), tensor.shape
            )
        if place is None:
            result = np.empty(tensor.shape, np.uint16 if tensor.is_bfloat16 else tensor.dtype)
            data = library.ferry_session_output_data(self._handle, index)
            ctypes.memmove(result.ctypes.data, data, result.nbytes)
            if tensor.is_bfloat16:
                return np.asarray(result.astype(np.uint32) << np.uint32(16)).view(np.float32)
            return result
        if tensor.shape not in (place.shape, (1, *place.shape)):
            raise Error(
                f"output {tensor.name!r} has the shape {tensor.shape}, but its `out` has "
                f"{place.shape}",
                Status.BAD_DATA,
            )
        return place

    @overload
    def run(self, *inputs: Input | Mapping[str, Input]) -> list[Array]: ...

    @overload
    def run(self, *inputs: Input | Mapping[str, Input], out: Destinations | None) -> list[Any]: ...

    def run(
        self, *inputs: Input | Mapping[str, Input], out: Destinations | None = None
    ) -> list[Any]:
        """Takes the inputs in order, or one mapping by name, and gives the outputs in order.

        Inputs take the arrays' shapes, and a batch axis of 1 may be left out. An output that
        `out` has an array or a buffer for is written there, and that is what is given back. One
        that is also an input is a state, and is updated in place.
        """
        if isinstance(out, Sequence) and all(
            isinstance(place, np.ndarray | Buffer | None) for place in out
        ):
            out = tuple(out)
        with self._turn():
            given = self._by_position("input", inputs[0] if len(inputs) == 1 else inputs)
            places = self._by_position("output", {} if out is None else out)
            self._set_inputs(
                [
                    values if isinstance(values, Buffer) else convert_input(tensor, values)
                    for tensor, values in zip(self._declared, given, strict=True)
                ]
            )
            if out is not None:
                self._set_outputs(places)
            call("ferry_session_run", self._handle)
            return [self._result(i, tensor, places[i]) for i, tensor in enumerate(self.outputs)]

    @exclusive
    def reset_state(self) -> None:
        """Puts recurrent state, variables and seeded random numbers back to their start."""
        call("ferry_session_reset_state", self._handle)

    def cancel(self) -> None:
        """From another thread, ends the run, fit() or tune() in progress with Status.CANCELLED."""
        library.ferry_session_cancel(self._handle)

    @exclusive
    def plan(self) -> Plan:
        """What runs where and why, at the current shapes."""
        return read_plan(self._handle)

    @exclusive
    def tune(self, path: PathLike, inputs: Arrays, *, runs: int = 0) -> list[TimedPlacement]:
        """Times placements on these inputs, and writes the fastest as a `placement_file`."""
        self._set_inputs(self._converted_inputs(inputs))
        return tune(self._handle, os.fsencode(path), runs)
