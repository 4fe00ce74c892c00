#!/usr/bin/env python3
"""The loss on held-out text after the same steps in Ferry and in PEFT, which is given the file's
weights as floats and Ferry's first adapters."""

import argparse
import json
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import peft
import torch
from ai_edge_litert import schema_py_generated as schema
from train import print_row
from transformers import AutoTokenizer
from tune import TEXT_TOKENS
from tune_runtimes import DECODER, RANK, decoder, trained

# Passages of Python's manual, which is at hand wherever this runs.
LEARNED, HELD_OUT, HELD_OUT_SAMPLES = "specialnames", "types", 4
LEARNING_RATE = 1e-3


def stored_matrices(bundle: bytes) -> Iterator[torch.Tensor]:
    """The real values of the decoder's int8 and int4 weights."""
    start = bundle.index(b"TFL3") - 4
    model = schema.Model.GetRootAs(bundle, start)
    graphs = map(schema.SubGraphT.InitFromObj, map(model.Subgraphs, range(model.SubgraphsLength())))
    graph = max(graphs, key=lambda each: sum(t.type != 0 for t in each.tensors))

    def data(tensor: Any, kind: type[np.generic]) -> Any:
        buffer = model.Buffers(tensor.buffer)
        if buffer.DataLength():
            return buffer.DataAsNumpy().view(kind)
        return np.frombuffer(bundle, np.uint8, buffer.Size(), start + buffer.Offset()).view(kind)

    for tensor in graph.tensors:
        if tensor.type not in (schema.TensorType.INT8, schema.TensorType.INT4):
            continue
        values, scales = data(tensor, np.int8), tensor.quantization.scale
        if tensor.type == schema.TensorType.INT4:
            values = np.stack([values << 4 >> 4, values >> 4], -1)
        if tensor.quantization.details:
            scales = data(graph.tensors[tensor.quantization.details.scales], np.float16)
        reals = values.reshape(scales.size, -1) * scales.reshape(-1, 1).astype(np.float32)
        yield torch.from_numpy(reals.reshape(tensor.shape))


def dequantised(path: Path) -> Any:
    """Each matrix is replaced by the stored one that is nearest to it."""
    model, stored = decoder(), list(stored_matrices(path.read_bytes()))
    for weights in (each.data for each in model.parameters() if each.ndim == 2):
        alike = (each for each in stored if each.shape == weights.shape)
        nearest = min(alike, key=lambda each: float((each[:8] - weights[:8]).norm()))
        assert (nearest - weights).norm() < 0.3 * weights.norm(), "the file is another model"
        weights.copy_(nearest)
    return model


def losses(model: Any, tokens: list[int]) -> Iterator[torch.Tensor]:
    """Of each token, by sample. As in Ferry, a later sample repeats the start token unscored."""
    for first in range(1, len(tokens) - 1, TEXT_TOKENS - 1):
        sample = torch.tensor(tokens[:1] + tokens[first : first + TEXT_TOKENS])
        logits = model(sample[None, :-1], use_cache=False).logits[0]
        each = torch.nn.functional.cross_entropy(logits, sample[1:], reduction="none")
        yield each[1:] if first > 1 else each


def score(model: Any, tokens: list[int]) -> float:
    with torch.no_grad():
        return float(torch.cat(list(losses(model, tokens))).mean())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", type=Path, help="SmolLM2-135M-Instruct, as a quantised .litertlm")
    parser.add_argument("--steps", type=int, default=24)
    parser.add_argument("--build", type=Path, default=Path(__file__).resolve().parents[1] / "build")
    options = parser.parse_args()
    tokenizer = AutoTokenizer.from_pretrained(DECODER)
    with tempfile.TemporaryDirectory() as name:
        folder, tokens = Path(name), {}
        for topic, samples in ((LEARNED, options.steps), (HELD_OUT, HELD_OUT_SAMPLES)):
            text = tokenizer.encode(topics[topic])[: samples * (TEXT_TOKENS - 1) + 1]
            (folder / topic).write_text(tokenizer.decode(text))
            tokens[topic] = [tokenizer.bos_token_id, *text]
        words = [options.build / "bin/ferry", "train", options.model, "--lora", RANK, "-q"]
        words += ["--text", folder / LEARNED, "--val-text", folder / HELD_OUT, "--no-shuffle"]
        words += ["--length", TEXT_TOKENS, "--lr", LEARNING_RATE, "--export-adapter"]
        for rest in ([f"{name}/first/", "--epochs", 0], [f"{name}/last/", "--log", folder / "log"]):
            subprocess.run(list(map(str, words + rest)), check=True, stdout=subprocess.DEVNULL)
        log = [json.loads(line) for line in (folder / "log").read_text().splitlines()]
        model = peft.PeftModel.from_pretrained(
            dequantised(options.model), folder / "first", is_trainable=True
        )
        before = score(model, tokens[HELD_OUT])
        optimizer, steps = torch.optim.AdamW(trained(model), LEARNING_RATE), []
        for loss in map(torch.mean, losses(model, tokens[LEARNED])):
            optimizer.zero_grad()
            torch.autograd.backward(loss)
            optimizer.step()
            steps.append(loss.item())
        after = score(model, tokens[HELD_OUT])
        model.load_adapter(folder / "last", "ferry")
        model.set_adapter("ferry")
        own = (log[-1]["val_loss"], score(model, tokens[HELD_OUT]))
    print_row("", "PEFT", "Ferry", "Ferry's adapter in PEFT")
    print_row(*["---"] * 4)
    print_row("steps", len(steps), len(log), "")
    print_row("the first step's loss", f"{steps[0]:.4f}", f"{log[0]['loss']:.4f}", "")
    print_row("held out, before", f"{before:.4f}", "", "")
    print_row("held out, after", f"{after:.4f}", *(f"{x:.4f} ({x / after - 1:+.2%})" for x in own))


if __name__ == "__main__":
    main()
