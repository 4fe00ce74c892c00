"""Runs, trains, exports and plans .tflite and .circle models, with NumPy in and out."""

from ferry._buffer import Buffer, Context
from ferry._library import Error, Status, version
from ferry._reports import Backend, Memory, Operator, Permute, Plan, backends
from ferry._session import Model, Session, Tensor
from ferry._trainer import Trainer

__all__ = [
    "Backend",
    "Buffer",
    "Context",
    "Error",
    "Memory",
    "Model",
    "Operator",
    "Permute",
    "Plan",
    "Session",
    "Status",
    "Tensor",
    "Trainer",
    "backends",
    "version",
]
