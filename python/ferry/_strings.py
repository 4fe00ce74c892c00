"""String tensors, which are arrays of `bytes` objects here and of ferry_string in C."""

import ctypes
from typing import Any

import numpy as np

from ferry._handle import Array
from ferry._library import Error, Status

STRING = np.dtype([("data", np.uintp), ("bytes", np.uintp)])


def pack_strings(values: Any, what: str) -> Array:
    """An array of ferry_string with the bytes in the same memory. A str is taken as UTF-8."""
    given = np.asarray(values, dtype=object)
    if not all(isinstance(item, str | bytes) for item in given.flat):
        raise Error(f"{what} takes strings, as str or bytes", Status.BAD_DATA)
    items = [item.encode() if isinstance(item, str) else item for item in given.flat]
    start = len(items) * STRING.itemsize
    memory = np.frombuffer(bytearray(start) + b"".join(items) + b"\0", np.uint8)
    packed = memory[:start].view(STRING)
    lengths = np.array([len(item) for item in items], np.uintp)
    packed["bytes"] = lengths
    packed["data"] = np.cumsum(lengths) - lengths + np.uintp(memory.ctypes.data + start)
    return packed.reshape(given.shape)


def read_strings(address: int, shape: tuple[int, ...]) -> Array:
    packed = np.empty(shape, STRING).ravel()
    ctypes.memmove(packed.ctypes.data, address, packed.nbytes)
    result = np.empty(packed.size, object)
    result[:] = [ctypes.string_at(*item) for item in packed.tolist()]
    return result.reshape(shape)
