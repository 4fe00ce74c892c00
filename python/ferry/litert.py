"""Stands in for `ai_edge_litert.interpreter`: `from ferry.litert import Interpreter`."""

import contextlib
import ctypes
import enum
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ferry._buffer import Context
from ferry._handle import Array
from ferry._library import Error, Options, PathLike
from ferry._reports import backends
from ferry._session import Model
from ferry._subgraph import Details, Subgraph, read_subgraphs

__all__ = ["Delegate", "Interpreter", "OpResolverType", "SignatureRunner", "load_delegate"]


class OpResolverType(enum.Enum):
    """BUILTIN_REF runs the reference kernels."""

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


class Delegate:
    """An external delegate, which the backend `delegate` hosts."""

    def __init__(self, library: PathLike, options: Mapping[str, Any] | None = None) -> None:
        path = os.fsdecode(library)
        pairs = [f"{key}:{value}" for key, value in (options or {}).items()]
        if any(separator in item for item in (path, *pairs) for separator in ";\r\n\x1e"):
            raise ValueError("a delegate's path and options cannot hold ';' or a line break")
        self._library = ctypes.CDLL(path)  # a missing one is an OSError, as in LiteRT
        self._options = {"delegate.library": path}
        if pairs:
            self._options["delegate.options"] = "\x1e".join(pairs)
        with _raising(ValueError):
            listed = backends(backend_options=self._options)
        for backend in listed:
            if backend.name == "delegate" and not backend.available:
                raise ValueError(f"the delegate {path} cannot start: {backend.detail}")


def load_delegate(library: PathLike, options: Mapping[str, Any] | None = None) -> Delegate:
    return Delegate(library, options)


@contextlib.contextmanager
def _raising(kind: type[Exception]) -> Iterator[None]:
    try:
        yield
    except Error as error:
        raise kind(str(error)) from error


def _options(
    threads: int | None, resolver: OpResolverType, delegates: Sequence[Delegate]
) -> Options:
    """The script has never heard of Ferry's variables, so they win over its arguments."""
    if not isinstance(resolver, OpResolverType):
        raise ValueError(f"there is no op resolver type {resolver!r}")
    if threads is not None and (not isinstance(threads, int) or threads < 1):
        raise ValueError(f"num_threads is {threads!r}, but must be an int from 1")
    if len(delegates) > 1 or not all(isinstance(each, Delegate) for each in delegates):
        raise ValueError("Ferry takes one delegate, from its own load_delegate()")
    options = Options(backend_options=delegates[0]._options) if delegates else Options()
    if not os.environ.get("FERRY_THREADS", "").strip():
        options["threads"] = threads or 1
    if not os.environ.get("FERRY_BACKENDS", "").strip():
        rest = "builtin" if resolver is OpResolverType.BUILTIN_REF else "cpu"
        options["backends"] = ["delegate", rest] if delegates else rest
    return options


class Interpreter:
    """LiteRT's class. Its other `experimental_` arguments tune XNNPACK, and change no answer."""

    def __init__(
        self,
        model_path: PathLike | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
    ) -> None:
        options = _options(num_threads, experimental_op_resolver_type, experimental_delegates or ())
        if experimental_preserve_all_tensors:
            raise ValueError("Ferry fuses operators, and so cannot preserve all tensors")
        if model_path and not model_content:
            source: PathLike | bytes = os.fsdecode(model_path)
        elif model_content and not model_path:
            if not isinstance(model_content, bytes):
                raise TypeError(f"model_content is a {type(model_content).__name__}, not bytes")
            source = model_content
        else:
            raise ValueError("give either model_path or model_content")
        with _raising(ValueError):
            # In one context, the signatures share their threads and the model's variables.
            self._subgraphs, self._signatures = read_subgraphs(Model(source), Context(**options))
        self._main = self._subgraphs[0]

    def _subgraph(self, index: int) -> Subgraph:
        if not 0 <= index < len(self._subgraphs):
            raise ValueError(f"there is no subgraph {index}: the model has {len(self._subgraphs)}")
        return self._subgraphs[index]

    def num_subgraphs(self) -> int:
        return len(self._subgraphs)

    def get_input_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.inputs]

    def get_output_details(self) -> list[Details]:
        return [self._main.details(index) for index in self._main.outputs]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        with _raising(RuntimeError):
            return self._subgraph(subgraph_index).all_details()

    def resize_tensor_input(
        self, input_index: int, tensor_size: ArrayLike, strict: bool = False
    ) -> None:
        self._main.resize(input_index, np.array(tensor_size, np.int32), strict)

    def allocate_tensors(self) -> None:
        with _raising(RuntimeError):
            self._main.allocate()

    def set_tensor(self, tensor_index: int, value: ArrayLike) -> None:
        self._main.write(tensor_index, value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Array:
        return self._subgraph(subgraph_index).array(tensor_index).copy()

    def tensor(self, tensor_index: int) -> Callable[[], Array]:
        """A function that gives a view of the tensor's memory."""
        return lambda: self._main.array(tensor_index).view()

    def invoke(self) -> None:
        try:
            self._main.run()
        except Error as error:
            raise RuntimeError(str(error)) from error

    def reset_all_variables(self) -> None:
        with _raising(RuntimeError):
            self._main.reset()

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {
            key: {"inputs": list(found.inputs), "outputs": list(found.outputs)}
            for key, found in self._signatures.items()
        }

    def get_signature_runner(self, signature_key: str | None = None) -> "SignatureRunner":
        if signature_key is None and len(self._signatures) == 1:
            (signature_key,) = self._signatures
        return SignatureRunner(self, signature_key)


class SignatureRunner:
    """Runs one signature on arrays by name, at their shapes."""

    def __init__(
        self, interpreter: Interpreter | None = None, signature_key: str | None = None
    ) -> None:
        signatures = interpreter._signatures if interpreter else {}
        if signature_key is None or signature_key not in signatures:
            raise ValueError(f"{signature_key!r} is not among the signatures {list(signatures)}")
        self._subgraph, self._inputs, self._outputs = signatures[signature_key]

    def __call__(self, /, **inputs: Any) -> dict[str, Array]:
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"the signature takes {list(self._inputs)}, not {list(inputs)}")
        with _raising(RuntimeError):
            for name, value in inputs.items():
                self._subgraph.resize(self._inputs[name], np.array(value.shape, np.int32), False)
            self._subgraph.allocate()
            for name, value in inputs.items():
                self._subgraph.write(self._inputs[name], value)
            self._subgraph.run()
        return {name: self._subgraph.array(index).copy() for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._inputs.items()}

    def get_output_details(self) -> dict[str, Details]:
        return {name: self._subgraph.details(index) for name, index in self._outputs.items()}
