"""Language models, on a toy that answers "naïve" to any message of two letters."""

import signal
import subprocess
from pathlib import Path

import ferry
import numpy as np
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"


@pytest.fixture
def toy(tmp_path: Path) -> ferry.LanguageModel:
    subprocess.run([BUILD / "tests/write_toys", tmp_path], check=True)
    with ferry.Model(tmp_path / "1.litertlm") as model:
        return ferry.LanguageModel(model, threads=1)


def test_a_chat_streams_whole_characters_and_keeps_its_cache(toy: ferry.LanguageModel) -> None:
    pieces: list[str] = []
    reply = toy.chat("hi", on_text=pieces.append)
    assert (reply.text, reply.ending, pieces) == ("naïve", "stop", list("naïve"))
    assert reply.prompt_tokens == toy.encode_chat([{"role": "user", "content": "hi"}])
    with pytest.raises(ferry.Error, match="cache holds 96") as refusal:
        toy.chat("x" * 96)
    assert refusal.value.status == ferry.Status.OVER_LIMIT
    assert toy.chat("so").reused_tokens == len(reply.prompt_tokens + reply.tokens)
    toy.reset()
    assert toy.chat("hi", stop="ve", top_k=5, seed=1).text == "naï"


def test_tokens_and_logits(toy: ferry.LanguageModel) -> None:
    assert toy.decode(toy.encode("</s>\0é")) == "</s>\0é"
    assert toy.encode("</s>", controls=True, start=True) == [1, 2]
    logits = toy.prefill([5, 7])
    assert logits.shape == (toy.vocabulary,)
    assert np.median(logits) == 5 + (5 + 7)
    assert toy.generate("12345678", max_tokens=2).text == "na"
    for tokens in [], [1.5], [[1]], [2**31], [toy.vocabulary]:
        with pytest.raises(ferry.Error):
            toy.prefill(tokens)


def test_a_reply_ends_by_cancel_an_exception_or_ctrl_c(toy: ferry.LanguageModel) -> None:
    reply = toy.generate("12345678", on_text=lambda _: toy.cancel())
    assert (reply.text, reply.ending) == ("n", "caller")
    with pytest.raises(ferry.Error, match="in progress"):
        toy.generate("12345678", on_text=lambda _: toy.close())
    with pytest.raises(KeyboardInterrupt):
        toy.generate("12345678", on_text=lambda _: signal.raise_signal(signal.SIGINT))
    assert toy.generate("12345678").text == "naïve"
