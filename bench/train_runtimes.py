"""Trainers behind the interface of runtimes.py. The inputs are a batch and its class labels, a run
is one step of Adam on the cross entropy, and the output is the last step's loss."""

import ctypes
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from runtimes import Arrays, FerryError, FerryOptions, Loaded, Loader

# Low enough that the one batch is not learnt while it is timed: vanishing gradients change speeds.
LEARNING_RATE = 1e-6
FERRY_INT32, FERRY_LOSS_CCE, FERRY_OPTIMIZER_ADAM = 2, 2, 2


class FerryTraining(ctypes.Structure):
    """The start of ferry_training."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("loss", ctypes.c_int),
        ("optimizer", ctypes.c_int),
        ("learning_rate", ctypes.c_float),
        ("unused", ctypes.c_float * 4),
        ("batch", ctypes.c_int32),
    )


def ferry(build: Path) -> Loader:
    library = ctypes.CDLL(str(build / "lib/libferry.so"))
    error, loss = FerryError(), ctypes.c_float()

    def call(name: str, *arguments: object) -> None:
        if getattr(library, name)(*arguments, ctypes.byref(error)):
            raise RuntimeError(error.message.decode(errors="replace"))

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        options = ctypes.byref(FerryOptions(ctypes.sizeof(FerryOptions), b"cpu", threads=threads))
        training = FerryTraining(
            ctypes.sizeof(FerryTraining), FERRY_LOSS_CCE, FERRY_OPTIMIZER_ADAM, LEARNING_RATE
        )
        training.batch = len(inputs[0])
        model, session = ctypes.c_void_p(), ctypes.c_void_p()
        *batches, labels = (
            (ctypes.c_void_p(array.ctypes.data), ctypes.c_size_t(array.nbytes)) for array in inputs
        )
        call("ferry_model_open", os.fsencode(path), options, ctypes.byref(model))
        call(
            "ferry_session_create_for_training",
            model,
            options,
            ctypes.byref(training),
            ctypes.byref(session),
        )
        for index, batch in enumerate(batches):
            call("ferry_session_set_input", session, index, *batch)
        call("ferry_session_set_target", session, 0, FERRY_INT32, *labels)
        step = partial(call, "ferry_session_train_step", session, ctypes.byref(loss))
        return Loaded(step, lambda: [np.array(loss.value)], inputs)

    return load


def pytorch(memory_format: str, _build: Path) -> Loader:
    import torch
    from train_torch import Network

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        torch.set_num_threads(threads)
        layout = getattr(torch, memory_format)
        network = Network(path, layout)
        optimizer = torch.optim.Adam(network.parameters, LEARNING_RATE, eps=1e-7, fused=True)
        batch, labels = torch.from_numpy(inputs[0]), torch.from_numpy(inputs[1]).long()
        if batch.ndim == 4:
            batch = batch.permute(0, 3, 1, 2).clone(memory_format=layout)
        losses = [0.0]

        def step() -> None:
            optimizer.zero_grad()
            loss = torch.nn.functional.cross_entropy(network(batch), labels)
            torch.autograd.backward(loss)
            optimizer.step()
            losses[0] = loss.item()

        return Loaded(step, lambda: [np.array(losses)] if network.is_exact else [])

    return load


def onert(_build: Path) -> Loader:
    from onert.experimental import train

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        os.environ["NUM_THREADS"] = str(threads)
        trainer = train.session(str(path))
        optimizer = train.optimizer.Adam(LEARNING_RATE)
        trainer.compile(
            optimizer, train.losses.CategoricalCrossentropy(), batch_size=len(inputs[0])
        )
        session = trainer.session
        targets = np.eye(session.output_tensorinfo(0).dims[-1], dtype=np.float32)[inputs[1]]
        predictions = np.zeros_like(targets)
        session.train_set_input(0, inputs[0])
        session.train_set_expected(0, targets)
        session.train_set_output(0, predictions)
        return Loaded(
            partial(session.train, update_weights=True), None, (trainer, targets, predictions)
        )

    return load


FERRY, ONERT = "Ferry, training", "onert, training"
PYTORCH = ("PyTorch, contiguous", "PyTorch, channels last")
TRAINERS: dict[str, Callable[[Path], Loader]] = {
    FERRY: ferry,
    PYTORCH[0]: partial(pytorch, "contiguous_format"),
    PYTORCH[1]: partial(pytorch, "channels_last"),
    ONERT: onert,
}
