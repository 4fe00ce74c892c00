"""Loads libferry from inside the package, and turns its statuses into exceptions."""

import ctypes
import logging
import os
from collections.abc import Mapping, Sequence
from ctypes import POINTER, c_char_p, c_size_t, c_void_p
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from ferry import _structs as structs

if TYPE_CHECKING:
    from ferry._buffer import Context

PathLike = str | os.PathLike[str]

library = ctypes.CDLL(str(Path(__file__).parent / "lib" / "libferry.so"))
for _name, _result in {
    "ferry_version": c_char_p,
    "ferry_operator_name": c_char_p,
    "ferry_type_name": c_char_p,
    "ferry_model_graph": POINTER(structs.Graph),
    "ferry_model_signature": POINTER(structs.Signature),
    "ferry_session_input": POINTER(structs.Tensor),
    "ferry_session_output": POINTER(structs.Tensor),
    "ferry_session_weight": POINTER(structs.Tensor),
    "ferry_session_labels": c_char_p,
    "ferry_loss_describe": POINTER(structs.LossInfo),
    "ferry_optimizer_describe": POINTER(structs.OptimizerInfo),
    "ferry_session_loss": POINTER(structs.OutputLoss),
    "ferry_session_class_scores": POINTER(structs.ClassScore),
    "ferry_table_text": c_char_p,
    "ferry_table_name": c_char_p,
    "ferry_table_holds_numbers": ctypes.c_bool,
    "ferry_session_output_data": c_void_p,
}.items():
    getattr(library, _name).restype = _result


class Status(IntEnum):
    """Why a call failed; see ferry_status."""

    BAD_ARGUMENT = 1
    BAD_MODEL = 2
    UNSUPPORTED = 3
    BAD_DATA = 4
    NO_MEMORY = 5
    IO_ERROR = 6
    BACKEND_ERROR = 7
    CANCELLED = 8
    OVER_LIMIT = 9
    NOT_FINITE = 10


class Error(Exception):
    """A failure, with a message that names its cause."""

    def __init__(self, message: str, status: Status = Status.BAD_ARGUMENT) -> None:
        super().__init__(message)
        self.status = status


def text(raw: bytes) -> str:
    return raw.decode(errors="backslashreplace")


def call(function: Any, *arguments: Any) -> None:
    """Calls a function, or libferry's of that name, whose last parameter is a ferry_error."""
    if isinstance(function, str):
        function = getattr(library, function)
    error = structs.Error()
    status = function(*arguments, ctypes.byref(error))
    if status:
        raise Error(text(error.message), Status(status))


def version() -> str:
    """The version of the C library."""
    return text(library.ferry_version())


class Options(TypedDict, total=False):
    """As in ferry_options. What is left out comes from the FERRY_ variables."""

    backends: str | Sequence[str]
    op_backend: str | Mapping[str | int, str]
    backend_options: str | Mapping[str, str]
    placement_file: PathLike
    signature: str
    threads: int
    plugin_path: PathLike
    plugin_files: PathLike
    memory_limit: int
    cache_folder: PathLike
    weight_cache_bytes: int
    trace_file: PathLike
    context: "Context"


@structs.LogFunction  # type: ignore[untyped-decorator]
def _log(_user: int | None, level: int, message: bytes) -> None:
    levels = (logging.ERROR, logging.WARNING, logging.INFO, logging.DEBUG)
    logging.getLogger("ferry").log(levels[level - 1], "%s", text(message))


def make_options(options: Options) -> structs.Options:
    made = structs.Options(size=ctypes.sizeof(structs.Options), log=_log)
    for name, value in dict[str, Any](options).items():
        if name not in Options.__annotations__:
            raise TypeError(f"there is no option {name!r}")
        if isinstance(value, Mapping):
            value = [f"{key}={item}" for key, item in value.items()]
        if isinstance(value, list | tuple):
            value = ";".join(value)
        if name == "context" and value is not None:
            made.context = value._handle
        elif value is not None:
            setattr(made, name, value if isinstance(value, int) else os.fsencode(value))
    return made


def buffer_of(array: Any) -> tuple[c_void_p, c_size_t]:
    return c_void_p(array.ctypes.data), c_size_t(array.nbytes)
