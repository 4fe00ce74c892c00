"""Contexts that sessions share, and buffers that pass between their runs."""

import ctypes
from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from typing_extensions import Self, Unpack

from ferry._handle import Array, Handle, convert, shape_of
from ferry._library import Error, Options, Status, buffer_of, call, library, make_options, text

TYPE_CODES = {text(library.ferry_type_name(code)): code for code in range(128)}


class Context(Handle):
    """Threads, devices and arenas for the sessions that are made with `context=`.

    Those sessions take turns, and get its options wherever they set none of their own.
    """

    def __init__(self, **options: Unpack[Options]) -> None:
        pointer = ctypes.c_void_p()
        call("ferry_context_create", ctypes.byref(make_options(options)), ctypes.byref(pointer))
        self._own(pointer, library.ferry_context_destroy)


def check_writable(array: object, what: str) -> None:
    """Ferry writes straight into the array, so a converted copy would not do."""
    if not isinstance(array, np.ndarray):
        raise Error(f"{what} is a {type(array).__name__}, not a NumPy array")
    if not (array.flags.c_contiguous and array.flags.aligned and array.flags.writeable):
        raise Error(f"{what} must be writable, aligned and C-contiguous")


class Buffer(Handle):
    """A zeroed tensor in a backend's memory, or in host memory, for a run's inputs and `out`."""

    def __init__(
        self,
        shape: Sequence[int],
        dtype: DTypeLike = np.float32,
        *,
        backend: str | None = None,
        context: Context | None = None,
    ) -> None:
        pointer = ctypes.c_void_p()
        call(
            "ferry_tensor_buffer_create",
            context and context._handle,
            None if backend is None else backend.encode(),
            *self._describe(shape, dtype),
            ctypes.byref(pointer),
        )
        self._own(pointer, library.ferry_tensor_buffer_destroy)

    @classmethod
    def wrap(cls, array: Array, *, context: Context | None = None) -> Self:
        """A buffer that is the array's own memory."""
        check_writable(array, "what a buffer wraps")
        self = cls.__new__(cls)
        pointer = ctypes.c_void_p()
        call(
            "ferry_tensor_buffer_wrap",
            context and context._handle,
            *self._describe(array.shape, array.dtype),
            *buffer_of(array),
            ctypes.byref(pointer),
        )
        self._own(pointer, library.ferry_tensor_buffer_destroy, array)
        return self

    def _describe(self, shape: Sequence[int], dtype: DTypeLike) -> tuple[int, ctypes.Structure]:
        self.shape = tuple(shape)
        self.dtype = np.dtype(dtype)
        if self.dtype.name not in TYPE_CODES or not self.dtype.isnative:
            raise Error(f"no input or output has the type {self.dtype}")
        return TYPE_CODES[self.dtype.name], shape_of(self.shape, "the buffer")

    def read(self) -> Array:
        values = np.empty(self.shape, self.dtype)
        call("ferry_tensor_buffer_read", self._handle, *buffer_of(values))
        return values

    def write(self, values: ArrayLike) -> None:
        """Takes an array of the buffer's shape, or one number to fill it with."""
        array = convert(values, self.dtype, "the buffer")
        if array.ndim == 0:
            array = np.full(self.shape, array)
        if array.shape != self.shape:
            raise Error(
                f"the buffer has the shape {self.shape}, not {array.shape}", Status.BAD_DATA
            )
        call("ferry_tensor_buffer_write", self._handle, *buffer_of(array))
