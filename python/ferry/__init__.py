"""Runs, trains, exports and plans .tflite and .circle models, with NumPy in and out."""

from ferry._buffer import Buffer, Context
from ferry._fit import Epoch, Quantization
from ferry._language_trainer import LanguageTrainer
from ferry._library import Error, Status, version
from ferry._losses import Loss
from ferry._reports import Backend, Memory, Operator, Permute, Plan, TimedPlacement, backends
from ferry._session import Model, Session, Tensor
from ferry._text import LanguageModel, Reply
from ferry._trainer import Trainer

__all__ = [
    "Backend",
    "Buffer",
    "Context",
    "Epoch",
    "Error",
    "LanguageModel",
    "LanguageTrainer",
    "Loss",
    "Memory",
    "Model",
    "Operator",
    "Permute",
    "Plan",
    "Quantization",
    "Reply",
    "Session",
    "Status",
    "Tensor",
    "TimedPlacement",
    "Trainer",
    "backends",
    "version",
]
