"""The package inside a process that forks, and whose files change."""

import subprocess
import sys
from pathlib import Path

import ferry
import numpy as np
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"

# The child leaves through the interpreter's own exit, which destroys what it inherited.
FORKING_SCRIPT = """
import os, sys
import ferry, numpy as np

x, y = np.random.default_rng(0).random((32, 28, 28, 1)), np.arange(32) % 3
trainers = [ferry.Trainer(sys.argv[1], "cce", threads=2) for _ in range(2)]
for trainer in trainers:
    trainer.step(x, y)
expected = trainers[0].step(x, y)
if child := os.fork():
    sys.exit(os.waitpid(child, 0)[1] != 0)
assert trainers[1].step(x, y) == expected
"""


@pytest.fixture
def cnn(tmp_path: Path) -> Path:
    subprocess.run([BUILD / "examples/make_cnn", tmp_path / "cnn.tflite"], check=True)
    return tmp_path / "cnn.tflite"


def test_a_forked_child_trains_and_exits(cnn: Path) -> None:
    subprocess.run([sys.executable, "-c", FORKING_SCRIPT, cnn], check=True, timeout=300)


def test_a_model_that_is_cut_short_gives_the_old_answer_or_an_error(cnn: Path) -> None:
    picture = np.random.default_rng(0).random((28, 28, 1))
    session = ferry.Session(cnn)
    (before,) = session.run(picture)
    cnn.write_bytes(b"")
    try:
        assert np.array_equal(session.run(picture)[0], before)
    except ferry.Error as error:
        assert "cnn.tflite has changed" in str(error)


def test_a_misspelt_backend_option_is_an_error(cnn: Path) -> None:
    with pytest.raises(ferry.Error, match='no option "isaa"'):
        ferry.Session(cnn, backend_options={"cpu.isaa": "portable"})
