"""Training a language model's adapters, on a toy with random weights."""

import subprocess
from pathlib import Path

import ferry
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
CHAT = [{"role": "user", "content": "hi"}, {"role": "assistant", "content": "ahoy"}]


@pytest.fixture
def toy(tmp_path: Path) -> Path:
    subprocess.run([BUILD / "tests/write_toys", tmp_path], check=True)
    return tmp_path / "attending.litertlm"


def test_an_export_recites_a_chat(toy: Path, tmp_path: Path) -> None:
    trainer = ferry.LanguageTrainer(toy, [CHAT], validation=["ahoy"], lora=8, learning_rate=0.01)
    losses = trainer.train(epochs=60)
    assert losses[-1] < losses[0] / 4
    assert trainer.history[-1].validation_loss is not None
    trainer.export(tmp_path / "tuned.litertlm")
    assert ferry.LanguageModel(tmp_path / "tuned.litertlm").chat("hi", max_tokens=4).text == "ahoy"


def test_a_file_trains_like_its_text(toy: Path, tmp_path: Path) -> None:
    (tmp_path / "prose.txt").write_bytes(b"one line\r\nand another")
    sources: list[Path | list[str]] = [tmp_path / "prose.txt", ["one line\nand another"]]
    first, second = (
        ferry.LanguageTrainer(toy, source, lora=2, length=6).train(batch=2) for source in sources
    )
    assert first == second
    with pytest.raises(ferry.Error, match="nothing to learn"):
        ferry.LanguageTrainer(toy, [CHAT[:1]], lora=2)
