"""What the package's objects share: owning a C object, and describing and converting arrays."""

import ctypes
import weakref
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import Self

from ferry import _structs as structs
from ferry._library import Error, Status

Array = NDArray[Any]


class Handle:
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


def convert(values: ArrayLike, dtype: np.dtype[Any], what: str) -> Array:
    """Floats may be rounded, but no integer is made of a value that it cannot hold."""
    given = np.asarray(values)
    if given.dtype.kind in ("biufc" if dtype.kind == "c" else "biuf"):
        with np.errstate(invalid="ignore"):
            array = np.require(given, dtype, ["C", "A"])
        if dtype.kind in "fc" or given.dtype == dtype or np.array_equal(array, given):
            return array
    raise Error(f"{what} is {dtype}, which cannot hold these {given.dtype} values", Status.BAD_DATA)


def shape_of(dims: tuple[int, ...], what: str) -> structs.Shape:
    if len(dims) > structs.MAX_RANK or any(abs(length) >= 2**31 for length in dims):
        raise Error(f"{what} has the shape {dims}", Status.OVER_LIMIT)
    return structs.Shape(len(dims), dims)
