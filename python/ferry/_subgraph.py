"""A subgraph as LiteRT shows it: tensors by index, in memory that outlasts a run."""

import ctypes
import importlib
import math
import operator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from ferry import _structs as structs
from ferry._buffer import Context
from ferry._handle import Array, shape_of
from ferry._library import buffer_of, call, library, text
from ferry._session import Model, Session
from ferry._strings import pack_strings, read_strings

Details = dict[str, Any]
# What LiteRT reports for the types that NumPy knows by no such name.
STAND_INS = {
    "string": np.bytes_,
    "resource": np.object_,
    "variant": np.object_,
    "int2": np.int8,
    "int4": np.int8,
    "uint4": np.uint8,
}


def _scalar_type(code: int) -> Any:
    name = text(library.ferry_type_name(code))
    if name.startswith(("bfloat", "float8")):
        return getattr(importlib.import_module("ml_dtypes"), name)
    return STAND_INS.get(name) or np.dtype(name).type


def _dims(shape: structs.Shape) -> tuple[int, ...]:
    return tuple(shape.dims[: shape.rank])


def _copy(address: int, shape: int | tuple[int, ...], code: int) -> Array:
    values = np.empty(shape, _scalar_type(code))
    ctypes.memmove(values.ctypes.data, address, values.nbytes)
    return values


def _is_plain(code: int) -> bool:
    return text(library.ferry_type_name(code)) not in STAND_INS


def _quantization(tensor: structs.Tensor) -> Details:
    scaling, size = tensor.quantization, 0
    scales = np.array(scaling.scales[: scaling.count], np.float32)
    zero_points = np.array(scaling.zero_points[: scaling.count], np.int32)
    if tensor.blocks:
        blocks = tensor.blocks.contents
        size = math.prod(_dims(blocks.shape))
        count = math.prod(_dims(tensor.shape)) // size
        scales = _copy(blocks.scales, count, blocks.scale_type)
        if blocks.zero_points and _is_plain(blocks.zero_point_type):
            zero_points = _copy(blocks.zero_points, count, blocks.zero_point_type)
    return {
        "scales": scales,
        "zero_points": zero_points,
        "quantized_dimension": scaling.axis,
        "block_size": size,
    }


class Subgraph:
    def __init__(self, model: Model, context: Context, index: int) -> None:
        self._model, self._context = model, context
        self._graph = graph = library.ferry_model_graph(model._handle, index).contents
        self.inputs: list[int] = graph.inputs[: graph.input_count]
        self.outputs: list[int] = graph.outputs[: graph.output_count]
        self.signature: str | None = None
        self._session: Session | None = None
        self._is_allocated = False
        self._shapes: dict[int, tuple[int, ...]] = {}  # where they are not the file's
        self._arrays: dict[int, Array] = {}  # of the inputs and outputs
        self._strings: dict[int, Array] = {}  # the inputs that C points into

    def _tensor(self, index: int, complaint: type[Exception] = ValueError) -> Any:
        if not 0 <= operator.index(index) < self._graph.tensor_count:
            raise complaint(f"there is no tensor {index}, of {self._graph.tensor_count}")
        return self._graph.tensors[index].contents

    def _shape(self, index: int) -> tuple[int, ...]:
        return self._shapes[index] if index in self._shapes else _dims(self._tensor(index).shape)

    def details(self, index: int) -> Details:
        tensor = self._tensor(index)
        scaling = tensor.quantization
        pair = (scaling.scales[0], scaling.zero_points[0]) if scaling.count == 1 else (0.0, 0)
        declared = enumerate(_dims(tensor.shape))
        signature = [-1 if tensor.open_axes >> axis & 1 else length for axis, length in declared]
        return {
            "name": text(tensor.name),
            "index": index,
            "shape": np.array(self._shape(index), np.int32),
            "shape_signature": np.array(
                signature if tensor.open_axes else self._shape(index), np.int32
            ),
            "dtype": _scalar_type(tensor.type),
            "quantization": pair,
            "quantization_parameters": _quantization(tensor),
            "sparsity_parameters": {},
        }

    def all_details(self) -> list[Details]:
        if self._session and self._is_allocated:
            report = ctypes.POINTER(structs.PlanReport)()
            call("ferry_session_report", self._session._handle, ctypes.byref(report))
            planned = ctypes.cast(report.contents.shapes, ctypes.POINTER(structs.Shape))
            for index in range(self._graph.tensor_count):
                if index not in self._arrays:
                    self._shapes[index] = _dims(planned[index])
        return [self.details(index) for index in range(self._graph.tensor_count)]

    def resize(self, index: int, dims: Array, strict: bool) -> None:
        if dims.ndim != 1:
            raise ValueError(f"a shape has one axis, not {dims.ndim}")
        tensor = self._tensor(index, RuntimeError)
        old, new = self._shape(index), tuple(dims.tolist())
        fixed = [axis for axis in range(len(old)) if not tensor.open_axes >> axis & 1]
        if index not in self.inputs or min(new, default=0) < 0:
            raise RuntimeError(f"tensor {index} is no input, or cannot have the shape {new}")
        if strict and (len(new) != len(old) or any(new[axis] != old[axis] for axis in fixed)):
            raise RuntimeError(f"a strict resize from {old} to {new} changes a fixed axis")
        if new != old:
            self._shapes[index] = new
            self._arrays.pop(index, None)
            self._is_allocated = False

    def _reserve(self, index: int) -> Array:
        """Keeps the array, and so the script's views of it, as long as its shape stays."""
        shape = self._shape(index)
        if index not in self._arrays or self._arrays[index].shape != shape:
            kind = _scalar_type(self._tensor(index).type)
            if kind is np.bytes_:
                self._arrays[index] = np.full(shape, b"", object)
            else:
                self._arrays[index] = np.zeros(shape, kind)
        return self._arrays[index]

    def _reserve_output(self, handle: ctypes.c_void_p, position: int) -> Array:
        index = self.outputs[position]
        self._shapes[index] = _dims(library.ferry_session_output(handle, position).contents.shape)
        return self._reserve(index)

    def allocate(self) -> None:
        if self._is_allocated:
            return
        if not self._session:
            named: dict[str, Any] = {"signature": self.signature}
            self._session = Session(self._model, context=self._context, **named)
        handle = self._session._handle
        for position, index in enumerate(self.inputs):
            shape = shape_of(self._shape(index), f"tensor {index}")
            call("ferry_session_resize_input", handle, position, shape)
        call("ferry_session_prepare", handle)
        for position, index in enumerate(self.inputs):
            if (array := self._reserve(index)).dtype != object:
                call("ferry_session_set_input", handle, position, *buffer_of(array))
        for position in range(len(self.outputs)):
            self._reserve_output(handle, position)
        self.reset()
        self._is_allocated = True

    def reset(self) -> None:
        """LiteRT resets recurrent state, and leaves resource variables as they are."""
        tensors = self._graph.tensors[: self._graph.tensor_count]
        if self._session and any(tensor.contents.is_variable for tensor in tensors):
            self._session.reset_state()

    def array(self, index: int) -> Array:
        if (known := self._arrays.get(index)) is not None:
            return known
        tensor = self._tensor(index)
        if index in self.inputs or index in self.outputs:
            raise ValueError(f"tensor {index} has no data: call allocate_tensors()")
        if tensor.data and _is_plain(tensor.type):
            constant = _copy(tensor.data, self._shape(index), tensor.type)
            constant.flags.writeable = False
            return constant
        raise ValueError(f"tensor {index} is no input, output or plain constant, so Ferry lacks it")

    def write(self, index: int, value: ArrayLike) -> None:
        target, given = self.array(index), np.asarray(value)
        if not target.flags.writeable:
            raise ValueError(f"tensor {index} is a constant")
        if target.dtype == object:
            fits = all(isinstance(item, str | bytes) for item in given.flat)
        else:
            fits = given.dtype.newbyteorder("=") == target.dtype
        if not fits or given.shape != target.shape:
            raise ValueError(
                f"tensor {index} is {target.dtype} {target.shape}, "
                f"and cannot be set to {given.dtype} {given.shape}"
            )
        if target.dtype == object:
            target.flat[:] = [
                item.encode() if isinstance(item, str) else bytes(item) for item in given.flat
            ]
        else:
            target[...] = given

    def run(self) -> None:
        if not (self._session and self._is_allocated):
            raise RuntimeError("the model is not ready: call allocate_tensors()")
        with self._session._turn():
            handle = self._session._handle
            for position, index in enumerate(self.inputs):
                if self._arrays[index].dtype == object:
                    self._strings[position] = packed = pack_strings(self._arrays[index], "an input")
                    call("ferry_session_set_input", handle, position, *buffer_of(packed))
            call("ferry_session_run", handle)
            for position in range(len(self.outputs)):
                result = self._reserve_output(handle, position)
                data = library.ferry_session_output_data(handle, position)
                if result.dtype == object:
                    result[...] = read_strings(data, result.shape)
                else:
                    ctypes.memmove(result.ctypes.data, data, result.nbytes)


class Signature(NamedTuple):
    """The indices of its tensors, by name."""

    subgraph: Subgraph
    inputs: dict[str, int]
    outputs: dict[str, int]


def _by_name(names: Any, indices: list[int]) -> dict[str, int]:
    return dict(sorted((text(names[i]), index) for i, index in enumerate(indices) if names[i]))


def read_subgraphs(model: Model, context: Context) -> tuple[list[Subgraph], dict[str, Signature]]:
    count = library.ferry_model_graph_count(model._handle)
    subgraphs = [Subgraph(model, context, index) for index in range(count)]
    signatures = {}
    for index, key in enumerate(model.signatures):
        entry = library.ferry_model_signature(model._handle, index).contents
        subgraph = subgraphs[entry.subgraph]
        subgraph.signature = key
        inputs = _by_name(entry.input_names, subgraph.inputs)
        signatures[key] = Signature(
            subgraph, inputs, _by_name(entry.output_names, subgraph.outputs)
        )
    return subgraphs, signatures
