"""How an output is scored."""

import ctypes
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from ferry import _structs as structs
from ferry._library import Error, library, text

FOR_VALUES, FOR_CLASSES = 1, 2
# Stands for a 0 that is meant, which the library would take for its default.
LEAST = float(np.finfo(np.float32).tiny)


@dataclass(frozen=True)
class Loss:
    """A loss with its options. Under "custom", a target is the derivative of the caller's loss."""

    name: str
    _: KW_ONLY
    weight: float = 1
    delta: float = 1
    label_smoothing: float = 0
    class_weight: Sequence[float] | None = None
    ignore_label: int | None = None


# One for all the outputs, or one for each: in order, or by name.
Losses = str | Loss | tuple[str | Loss, ...] | Mapping[str, str | Loss]


def find(kind: str, name: str) -> tuple[int, Any]:
    """The number and the description of the library's loss or optimizer of that name."""
    known: list[str] = []
    while pointer := getattr(library, f"ferry_{kind}_describe")(len(known) + 1):
        known.append(text(pointer.contents.name))
        if known[-1] == name:
            return len(known), pointer.contents
    raise Error(f"the {kind} is one of {', '.join(map(repr, known))}, not {name!r}")


def main_loss(losses: Losses) -> int:
    """The one that a session is made with. A new head follows it, so a cross entropy wins."""
    several = losses.values() if isinstance(losses, Mapping) else losses
    listed = [several] if isinstance(several, str | Loss) else list(several)
    found = [find("loss", each.name if isinstance(each, Loss) else each) for each in listed]
    if not found:
        raise Error("training needs a loss")
    return min(found, key=lambda pair: pair[1].name not in (b"cce", b"bce"))[0]


def struct_of(given: str | Loss) -> structs.OutputLoss:
    loss = given if isinstance(given, Loss) else Loss(given)
    if isinstance(loss.class_weight, str | Mapping):
        raise Error('class_weight lists a number for each class; fit() takes "balanced"')
    if abs(loss.ignore_label or 0) >= 2**31:
        raise Error("ignore_label must be below 2**31")
    weights = [] if loss.class_weight is None else list(loss.class_weight)
    return structs.OutputLoss(
        ctypes.sizeof(structs.OutputLoss),
        find("loss", loss.name)[0],
        loss.weight or LEAST,
        loss.delta or LEAST,
        loss.label_smoothing,
        (ctypes.c_float * len(weights))(*weights),
        len(weights),
        loss.ignore_label is not None,
        loss.ignore_label or 0,
    )
