"""A .tflite classifier as an eager PyTorch function, with the file's weights as its parameters."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import tflite
import torch
from torch import Tensor
from torch.nn import functional

Layer = Callable[..., Tensor]
OPTIONS = {
    "ADD": tflite.AddOptions,
    "AVERAGE_POOL_2D": tflite.Pool2DOptions,
    "CONV_2D": tflite.Conv2DOptions,
    "DEPTHWISE_CONV_2D": tflite.DepthwiseConv2DOptions,
    "FULLY_CONNECTED": tflite.FullyConnectedOptions,
    "MAX_POOL_2D": tflite.Pool2DOptions,
}
ACTIVATIONS: dict[int, Layer] = {0: lambda x: x, 1: torch.relu_, 3: functional.relu6}


class Network:
    """Images are NCHW. It ends at the logits, as PyTorch's cross entropy wants."""

    def __init__(self, path: Path, memory_format: torch.memory_format) -> None:
        self.model = tflite.Model.GetRootAs(path.read_bytes())
        self.graph = self.model.Subgraphs(0)
        self.memory_format = memory_format
        self.parameters: list[Tensor] = []
        self.steps: list[tuple[Layer, Layer, list[int], int]] = []
        self.flattened: dict[int, list[int]] = {}  # the image that a row was, by tensor
        self.is_exact = True  # it computes what the file does
        for index in range(self.graph.OperatorsLength()):
            self.add(self.graph.Operators(index))

    def __call__(self, x: Tensor) -> Tensor:
        values = {self.graph.Inputs(0): x}
        for layer, activation, inputs, output in self.steps:
            x = values[output] = activation(layer(*[values[tensor] for tensor in inputs]))
        return x

    def shape(self, tensor: int) -> list[int]:
        return list(self.graph.Tensors(tensor).ShapeAsNumpy().tolist())

    def values(self, tensor: Any) -> Tensor:
        data = self.model.Buffers(tensor.Buffer()).DataAsNumpy()
        return torch.from_numpy(data.view(np.float32).reshape(tensor.ShapeAsNumpy()).copy())

    def constant(self, tensor: int) -> Tensor:
        return self.values(self.graph.Tensors(tensor))

    def parameter(self, values: Tensor) -> Tensor:
        layout = self.memory_format if values.ndim == 4 else torch.contiguous_format
        self.parameters.append(values.clone(memory_format=layout).requires_grad_())
        return self.parameters[-1]

    def bias(self, inputs: list[int], channels: int) -> Tensor:
        present = len(inputs) > 2 and inputs[2] >= 0
        return self.parameter(self.constant(inputs[2]) if present else torch.zeros(channels))

    def convolution(self, name: str, options: Any, inputs: list[int], output: int) -> Layer:
        depthwise = name == "DEPTHWISE_CONV_2D"
        weight = self.parameter(
            self.constant(inputs[1]).permute((3, 0, 1, 2) if depthwise else (0, 3, 1, 2))
        )
        bias, groups = self.bias(inputs, len(weight)), self.shape(inputs[0])[3] // weight.shape[1]
        strides = (options.StrideH(), options.StrideW())
        sides = zip(
            self.shape(inputs[0])[1:3],
            self.shape(output)[1:3],
            weight.shape[2:],
            strides,
            strict=True,
        )
        down, across = (
            max((out - 1) * stride + taps - size, 0) for size, out, taps, stride in sides
        )
        # SAME may pad one more at the end than at the start. A PyTorch model would pad evenly and
        # not pay for a copy, so this one does too, though its windows then lie one pixel earlier.
        padding = ((down + 1) // 2, (across + 1) // 2)
        self.is_exact &= down % 2 == 0 and across % 2 == 0
        return lambda x: functional.conv2d(x, weight, bias, strides, padding, 1, groups)

    def dense(self, inputs: list[int]) -> Layer:
        values = self.constant(inputs[1])
        if inputs[0] in self.flattened:
            values = values.reshape(-1, *self.flattened[inputs[0]]).permute(0, 3, 1, 2).flatten(1)
        weight, bias = self.parameter(values), self.bias(inputs, len(values))
        return lambda x: functional.linear(x, weight, bias)

    def lstm(self, loop: Any) -> Layer:
        """The loop of train_models.c, as PyTorch's own fused layer."""
        options = tflite.WhileOptions()
        options.Init(loop.BuiltinOptions().Bytes, loop.BuiltinOptions().Pos)
        body = self.model.Subgraphs(options.BodySubgraphIndex())
        tensors = (body.Tensors(index) for index in range(body.TensorsLength()))
        kernel, recurrent, bias = (
            self.values(t) for t in tensors if t.Name().startswith(b"weights")
        )
        layer = torch.nn.LSTM(kernel.shape[1], recurrent.shape[1], batch_first=True)
        starts = (kernel, recurrent, bias, torch.zeros_like(bias))
        for parameter, start in zip(layer.parameters(), starts, strict=True):
            parameter.data.copy_(start)
            self.parameters.append(parameter)
        return lambda x: layer(x)[1][0][0]

    def layer(self, name: str, options: Any, inputs: list[int], output: int) -> Layer:
        if name in ("CONV_2D", "DEPTHWISE_CONV_2D"):
            return self.convolution(name, options, inputs, output)
        if name == "FULLY_CONNECTED":
            return self.dense(inputs)
        if name in ("MAX_POOL_2D", "AVERAGE_POOL_2D"):
            pool: Layer = functional.max_pool2d if name == "MAX_POOL_2D" else functional.avg_pool2d
            window = (
                (options.FilterHeight(), options.FilterWidth()),
                (options.StrideH(), options.StrideW()),
            )
            return lambda x: pool(x, *window)
        if name == "RESHAPE" and len(self.shape(inputs[0])) == 4 and len(self.shape(output)) == 2:
            self.flattened[output] = self.shape(inputs[0])[1:]
            return lambda x: x.flatten(1)
        if name == "RESHAPE" and len(self.shape(output)) == 3:
            return lambda x: x  # the LSTM takes its batch first
        if name == "ADD":
            return torch.add
        raise NotImplementedError(f"the benchmark does not translate {name}")

    def add(self, operator: Any) -> None:
        name = tflite.opcode2name(self.model.OperatorCodes(operator.OpcodeIndex()).BuiltinCode())
        inputs, output = operator.InputsAsNumpy().tolist(), operator.Outputs(0)
        if name == "SOFTMAX" and output == self.graph.Outputs(0):
            return
        if name == "WHILE":
            self.steps.append(
                (self.lstm(operator), ACTIVATIONS[0], inputs[-1:], operator.Outputs(1))
            )
            return
        options: Any = None
        if name in OPTIONS:
            options = OPTIONS[name]()
            options.Init(operator.BuiltinOptions().Bytes, operator.BuiltinOptions().Pos)
        activation = ACTIVATIONS[options.FusedActivationFunction() if options else 0]
        layer = self.layer(name, options, inputs, output)
        self.steps.append((layer, activation, inputs[: 2 if name == "ADD" else 1], output))
