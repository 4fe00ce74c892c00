"""Models, and sessions that run them."""

import codecs
import ctypes
import functools
import os
import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, Unpack

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ferry import _structs as structs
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
from ferry._reports import Plan, read_plan

Array = NDArray[Any]
# One array, a tuple with one for each input or output, or a mapping by name.
Arrays = ArrayLike | tuple[ArrayLike | None, ...] | Mapping[str, ArrayLike]


@dataclass(frozen=True)
class Tensor:
    """real = scale * (stored - zero_point), where there are scales."""

    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    open_axes: tuple[int, ...]
    scales: tuple[float, ...]
    zero_points: tuple[int, ...]


def describe(pointer: Any) -> Tensor:
    tensor = pointer.contents
    shape = tuple(tensor.shape.dims[: tensor.shape.rank])
    scaling = tensor.quantization
    return Tensor(
        text(tensor.name),
        np.dtype(text(library.ferry_type_name(tensor.type))),
        shape,
        tuple(axis for axis in range(len(shape)) if tensor.open_axes >> axis & 1),
        tuple(scaling.scales[: scaling.count]),
        tuple(scaling.zero_points[: scaling.count]),
    )


def convert(values: ArrayLike, dtype: np.dtype[Any], what: str) -> Array:
    """Floats may be rounded, but no integer is made of a value that it cannot hold."""
    given = np.asarray(values)
    if given.dtype.kind in "biuf":
        with np.errstate(invalid="ignore"):
            array = np.require(given, dtype, ["C", "A"])
        if dtype.kind == "f" or given.dtype == dtype or np.array_equal(array, given):
            return array
    raise Error(f"{what} is {dtype}, which cannot hold these {given.dtype} values", Status.BAD_DATA)


def check_not_real(tensor: Tensor, given: Array) -> None:
    """Whole floats pass for stored integers, unless they could as well be real values."""
    if given.dtype.kind != "f" or tensor.dtype.kind == "f" or len(tensor.scales) != 1:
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


class _Handle:
    """Owns a C object, which ends at close(), after a `with` block, or with this object."""

    def _own(self, pointer: ctypes.c_void_p, destroy: Any, *needed: object) -> None:
        self._pointer = pointer
        self._needed = needed
        self._end = weakref.finalize(self, lambda _needed: destroy(pointer), needed)

    @property
    def _handle(self) -> ctypes.c_void_p:
        if not self._end.alive:
            raise Error(f"the {type(self).__name__.lower()} is closed")
        return self._pointer

    def close(self) -> None:
        self._end()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()


class Model(_Handle):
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

    def save(self, path: PathLike) -> None:
        """Writes circle if the path ends in .circle, and tflite otherwise."""
        call("ferry_model_save", self._handle, os.fsencode(path))


class Session(_Handle):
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
        self._own(pointer, library.ferry_session_destroy, model)
        self._lent: dict[tuple[str, int], Array] = {}
        self._locks: dict[int, AbstractContextManager[bool]] = {}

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

    def _by_position(self, kind: str, arrays: Arrays) -> Sequence[ArrayLike | None]:
        count = getattr(library, f"ferry_session_{kind}_count")(self._handle)
        if isinstance(arrays, Mapping):
            placed: list[ArrayLike | None] = [None] * count
            for name, array in arrays.items():
                index = getattr(library, f"ferry_session_find_{kind}")(self._handle, name.encode())
                if index < 0:
                    names = ", ".join(repr(tensor.name) for tensor in self._tensors(kind))
                    raise Error(f"there is no {kind} {name!r}; there are {names}")
                placed[index] = array
            return placed
        listed = arrays if isinstance(arrays, tuple) else (arrays,)
        if len(listed) != count:
            raise Error(f"the model has {count} {kind}s, but {len(listed)} were given")
        return listed

    def _converted_inputs(self, inputs: Arrays) -> list[Array]:
        arrays = []
        for tensor, given in zip(self.inputs, self._by_position("input", inputs), strict=True):
            if given is None:
                raise Error(f"input {tensor.name!r} is missing")
            given = np.asarray(given)
            check_not_real(tensor, given)
            array = convert(given, tensor.dtype, f"input {tensor.name!r}")
            arrays.append(array[np.newaxis] if array.ndim + 1 == len(tensor.shape) else array)
        return arrays

    def _set_inputs(self, arrays: list[Array]) -> None:
        for index, array in enumerate(arrays):
            if array.ndim > structs.MAX_RANK or array.size >= 2**31:
                raise Error(f"input {index} has the shape {array.shape}", Status.OVER_LIMIT)
            shape = structs.Shape(array.ndim, array.shape)
            call("ferry_session_resize_input", self._handle, index, shape)
            call("ferry_session_set_input", self._handle, index, *buffer_of(array))
            self._lent["input", index] = array

    def _results(self) -> list[Array]:
        results = [np.empty(tensor.shape, tensor.dtype) for tensor in self.outputs]
        for index, result in enumerate(results):
            data = library.ferry_session_output_data(self._handle, index)
            ctypes.memmove(result.ctypes.data, data, result.nbytes)
        return results

    @exclusive
    def run(self, *inputs: ArrayLike | Mapping[str, ArrayLike]) -> list[Array]:
        """Takes the inputs in order, or one mapping by name, and gives the outputs in order.

        Open axes follow the arrays' shapes, and a batch axis of 1 may be left out.
        """
        given: Any = inputs[0] if len(inputs) == 1 else inputs
        self._set_inputs(self._converted_inputs(given))
        call("ferry_session_run", self._handle)
        return self._results()

    @exclusive
    def reset_state(self) -> None:
        """Puts recurrent state back to zero."""
        call("ferry_session_reset_state", self._handle)

    def cancel(self) -> None:
        """From another thread, ends the run in progress with Status.CANCELLED."""
        library.ferry_session_cancel(self._handle)

    @exclusive
    def plan(self) -> Plan:
        """What runs where and why, at the current shapes."""
        return read_plan(self._handle)
