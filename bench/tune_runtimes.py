"""PyTorch's trainers for transformers, behind the interface of runtimes.py."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import numpy as np
from runtimes import Arrays, Loaded, Loader
from train_runtimes import LEARNING_RATE

ENCODER, DECODER = "sentence-transformers/all-MiniLM-L6-v2", "HuggingFaceTB/SmolLM2-135M-Instruct"
RANK = 8


def sentence_encoder() -> Any:
    """The mean of the tokens' states, of length 1. Like a converted file, it has no dropout."""
    import torch
    import transformers

    class Encoder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.bert = transformers.AutoModel.from_pretrained(ENCODER, add_pooling_layer=False)

        def forward(self, tokens: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
            states = self.bert(input_ids=tokens, attention_mask=mask)[0]
            weights = mask[..., None].float()
            mean = (states * weights).sum(1) / weights.sum(1).clamp(min=1e-9)
            return torch.nn.functional.normalize(mean)

    return Encoder().eval()


def decoder() -> Any:
    import torch
    import transformers

    return transformers.AutoModelForCausalLM.from_pretrained(DECODER, dtype=torch.float32)


def stepper(optimizer: Any, predict: Callable[[], Any], labels: Any) -> Loaded:
    import torch

    losses = [0.0]

    def step() -> None:
        optimizer.zero_grad()
        loss = torch.nn.functional.cross_entropy(predict(), labels)
        torch.autograd.backward(loss)
        optimizer.step()
        losses[0] = loss.item()

    return Loaded(step, lambda: [np.array(losses)])


def trained(model: Any) -> Iterable[Any]:
    return (parameter for parameter in model.parameters() if parameter.requires_grad)


def load_encoder(_path: Path, inputs: Arrays, threads: int) -> Loaded:
    import torch

    torch.set_num_threads(threads)
    model = sentence_encoder()
    tokens, mask, labels = (torch.from_numpy(array).long() for array in inputs)
    optimizer = torch.optim.Adam(trained(model), LEARNING_RATE, eps=1e-7, fused=True)
    return stepper(optimizer, lambda: model(tokens, mask), labels)


def load_adapters(_path: Path, inputs: Arrays, threads: int) -> Loaded:
    import peft
    import torch

    torch.set_num_threads(threads)
    config = peft.LoraConfig(r=RANK, lora_alpha=2 * RANK, target_modules="all-linear")
    model = peft.get_peft_model(decoder(), config)
    tokens, labels = (torch.from_numpy(array).long() for array in inputs)
    optimizer = torch.optim.AdamW(trained(model), LEARNING_RATE, fused=True)
    return stepper(optimizer, lambda: model(tokens, use_cache=False).logits[0], labels)


PYTORCH_ENCODER, PEFT = "PyTorch, encoder", "PEFT"
TUNERS: dict[str, Callable[[Path], Loader]] = {
    PYTORCH_ENCODER: lambda _build: load_encoder,
    PEFT: lambda _build: load_adapters,
}
