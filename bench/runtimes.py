"""Ferry and its peers behind one interface. All are called from Python, so all pay for the call."""

import ctypes
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Arrays = list[NDArray[Any]]


@dataclass
class Loaded:
    run: Callable[[], object]
    outputs: Callable[[], Arrays] | None = None
    keep_alive: object = None


# Opens a model with its inputs on some threads. Making a Loader loads the runtime's libraries.
Loader = Callable[[Path, Arrays, int], Loaded]


class FerryOptions(ctypes.Structure):
    """The start of ferry_options: its `size` lets a caller leave out the rest."""

    _fields_ = (
        ("size", ctypes.c_size_t),
        ("backends", ctypes.c_char_p),
        ("unused", ctypes.c_char_p * 4),
        ("threads", ctypes.c_int32),
    )


class FerryError(ctypes.Structure):
    _fields_ = (("status", ctypes.c_int), ("message", ctypes.c_char * 2044))


class FerryShape(ctypes.Structure):
    _fields_ = (("rank", ctypes.c_int32), ("dims", ctypes.c_int32 * 8))


class FerryTensor(ctypes.Structure):
    _fields_ = (
        ("size", ctypes.c_size_t),
        ("name", ctypes.c_char_p),
        ("type", ctypes.c_int),
        ("layout", ctypes.c_int),
        ("shape", FerryShape),
    )


FERRY_TYPES = {0: "f4", 1: "f2", 2: "i4", 3: "u1", 4: "i8", 6: "?", 7: "i2", 9: "i1"}


def ferry_outputs(library: ctypes.CDLL, session: ctypes.c_void_p) -> Arrays:
    outputs = []
    for index in range(library.ferry_session_output_count(session)):
        tensor = library.ferry_session_output(session, index).contents
        output = np.empty(tensor.shape.dims[: tensor.shape.rank], FERRY_TYPES[tensor.type])
        data = library.ferry_session_output_data(session, index)
        ctypes.memmove(output.ctypes.data, data, output.nbytes)
        outputs.append(output)
    return outputs


def ferry(build: Path) -> Loader:
    library = ctypes.CDLL(str(build / "lib/libferry.so"))
    ctypes.CDLL(str(build / "lib/ferry/plugins.d/libferry_backend_cpu.so"))
    library.ferry_session_output.restype = ctypes.POINTER(FerryTensor)
    library.ferry_session_output_data.restype = ctypes.c_void_p
    error = FerryError()
    error_pointer = ctypes.byref(error)

    def call(name: str, *arguments: object) -> None:
        if getattr(library, f"ferry_{name}")(*arguments, error_pointer):
            raise RuntimeError(error.message.decode(errors="replace"))

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        options = FerryOptions(ctypes.sizeof(FerryOptions), b"cpu", threads=threads)
        model, session = ctypes.c_void_p(), ctypes.c_void_p()
        call("model_open", os.fsencode(path), ctypes.byref(options), ctypes.byref(model))
        call("session_create", model, ctypes.byref(options), ctypes.byref(session))
        for index, values in enumerate(inputs):
            call("session_resize_input", session, index, FerryShape(values.ndim, values.shape))
            data, size = ctypes.c_void_p(values.ctypes.data), ctypes.c_size_t(values.nbytes)
            call("session_set_input", session, index, data, size)

        def outputs() -> Arrays:
            if error.status:  # checked here, so that a run has no Python frame, as in LiteRT
                raise RuntimeError(error.message.decode(errors="replace"))
            return ferry_outputs(library, session)

        return Loaded(partial(library.ferry_session_run, session, error_pointer), outputs, inputs)

    return load


def litert(_build: Path) -> Loader:
    from ai_edge_litert.interpreter import Interpreter

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        interpreter = Interpreter(model_path=str(path), num_threads=threads)  # XNNPACK by default
        ports = interpreter.get_input_details()
        for port, values in zip(ports, inputs, strict=True):
            if tuple(port["shape"]) != values.shape:
                interpreter.resize_tensor_input(port["index"], values.shape)
        interpreter.allocate_tensors()
        for port, values in zip(ports, inputs, strict=True):
            interpreter.set_tensor(port["index"], values)

        def outputs() -> Arrays:
            return [interpreter.get_tensor(o["index"]) for o in interpreter.get_output_details()]

        # The public invoke() adds a microsecond of checks in Python, which Ferry's call lacks.
        return Loaded(interpreter._interpreter.Invoke, outputs, interpreter)

    return load


def onnxruntime(_build: Path) -> Loader:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime as ort

    ort.disable_telemetry_events()

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        options = ort.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        session = ort.InferenceSession(path, options, providers=["CPUExecutionProvider"])
        binding = session.io_binding()
        for port, values in zip(session.get_inputs(), inputs, strict=True):
            binding.bind_cpu_input(port.name, values)
        for port in session.get_outputs():
            binding.bind_output(port.name)
        return Loaded(lambda: session.run_with_iobinding(binding), keep_alive=inputs)

    return load


def openvino(_build: Path) -> Loader:
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]  # so that it sends nothing
    import openvino as ov

    core = ov.Core()
    core.get_property("CPU", "FULL_DEVICE_NAME")  # loads the CPU plugin

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        model = core.read_model(path)
        model.reshape({index: list(values.shape) for index, values in enumerate(inputs)})
        settings = {
            "PERFORMANCE_HINT": "LATENCY",
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": threads,
            "ENABLE_HYPER_THREADING": True,
        }
        request = core.compile_model(model, "CPU", settings).create_infer_request()
        for index, values in enumerate(inputs):
            request.set_input_tensor(index, ov.Tensor(values))
        return Loaded(lambda: request.infer(share_outputs=True))

    return load


def onert(_build: Path) -> Loader:
    import onert as runtime

    def load(path: Path, inputs: Arrays, threads: int) -> Loaded:
        for name in ("NUM_THREADS", "RUY_THREADS", "XNNPACK_THREADS"):
            os.environ[name] = str(threads)
        session = runtime.infer.session(str(path), "cpu")
        session.infer(inputs)  # prepares it, and binds the inputs
        return Loaded(session.session.run, keep_alive=(session, inputs))

    return load


RUNTIMES = {
    "Ferry": ferry,
    "LiteRT": litert,
    "ONNX Runtime": onnxruntime,
    "OpenVINO": openvino,
    "onert": onert,
}
