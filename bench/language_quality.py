"""How far Ferry and LiteRT stray from the float model's next-token distribution, on the same file.

usage: language_quality.py NAME_ON_HUGGING_FACE MODEL.litertlm...
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from pydoc_data.topics import topics

import ferry
import numpy as np
import torch
from ai_edge_litert.interpreter import Interpreter
from numpy.typing import NDArray
from report import table
from transformers import AutoModelForCausalLM, AutoTokenizer

Logits = NDArray[np.float32]
# Two passages of Python's manual, which is at hand wherever this runs.
TOPICS, LENGTH = ("execmodel", "types"), 1000


def in_ferry(model: Path, tokens: list[int]) -> Iterator[Logits]:
    with ferry.LanguageModel(model) as language:
        for count in range(len(tokens)):
            yield language.prefill(tokens[: count + 1])


def in_litert(model: Path, tokens: list[int]) -> Iterator[Logits]:
    bundle = model.read_bytes()
    # Without the latest features, XNNPACK leaves these layers to slower and coarser kernels.
    interpreter = Interpreter(
        model_content=bundle[bundle.index(b"TFL3") - 4 :],
        experimental_default_delegate_latest_features=True,
    )
    decode = interpreter.get_signature_runner("decode")
    inputs = {k: np.zeros(v["shape"], v["dtype"]) for k, v in decode.get_input_details().items()}
    is_boolean = inputs["mask"].dtype == bool
    inputs["mask"][...] = False if is_boolean else -1e30
    for position, token in enumerate(tokens):
        inputs["tokens"][...], inputs["input_pos"][...] = token, position
        inputs["mask"][..., position] = is_boolean
        outputs = decode(**inputs)
        yield outputs.pop("logits").ravel()
        inputs |= outputs


def divergences(expected: torch.Tensor, answers: Iterator[Logits]) -> Iterator[float]:
    for wanted, logits in zip(expected, answers, strict=True):
        got = torch.tensor(logits).double().log_softmax(-1)
        yield float((wanted.exp() * (wanted - got)).sum())


def main(source: str, *models: str) -> None:
    tokenizer = AutoTokenizer.from_pretrained(source)
    reference = AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    passages = [tokenizer(" ".join(topics[name].split())).input_ids[:LENGTH] for name in TOPICS]
    with torch.no_grad():
        expected = [reference(torch.tensor([p])).logits[0].log_softmax(-1) for p in passages]
    rows = []
    for model in map(Path, models):
        rows.append([model.stem])
        for run in in_ferry, in_litert:
            pairs = zip(expected, passages, strict=True)
            each = [d for wanted, tokens in pairs for d in divergences(wanted, run(model, tokens))]
            rows[-1].append(f"{np.mean(each):.4f}")
    print(table([f"KL divergence over {sum(map(len, passages))} tokens", "Ferry", "LiteRT"], rows))


if __name__ == "__main__":
    main(*sys.argv[1:])
