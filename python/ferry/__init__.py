"""Runs, trains, exports and plans .tflite and .circle models, with NumPy in and out."""

from ferry._buffer import Buffer, Context
from ferry._fit import Epoch
from ferry._library import Error, Status, version
from ferry._reports import Backend, Memory, Operator, Permute, Plan, TimedPlacement, backends
from ferry._session import Model, Session, Tensor
from ferry._trainer import Trainer

__all__ = [
    "Backend",
    "Buffer",
    "Context",
    "Epoch",
    "Error",
    "Memory",
    "Model",
    "Operator",
    "Permute",
    "Plan",
    "Session",
    "Status",
    "Tensor",
    "TimedPlacement",
    "Trainer",
    "backends",
    "version",
]
