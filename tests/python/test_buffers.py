"""Contexts, buffers, and runs that write into the caller's arrays."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import ferry
import numpy as np
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
PICTURE = np.random.default_rng(0).random((1, 28, 28, 1), np.float32)


@pytest.fixture
def cnn(tmp_path: Path) -> Path:
    subprocess.run([BUILD / "examples/make_cnn", tmp_path / "cnn.tflite"], check=True)
    return tmp_path / "cnn.tflite"


def test_a_run_writes_into_the_callers_array_and_later_ones_leave_it(cnn: Path) -> None:
    session = ferry.Session(cnn)
    (expected,) = session.run(PICTURE)
    for out in np.zeros_like(expected), np.zeros_like(expected[0]):
        assert session.run(PICTURE, out=out)[0] is out
        assert not np.array_equal(session.run(1 - PICTURE)[0], expected)
        assert np.array_equal(out.ravel(), expected.ravel())


def test_the_list_that_a_run_returns_takes_the_next_runs_outputs(cnn: Path) -> None:
    session = ferry.Session(cnn)
    outputs = session.run(1 - PICTURE)
    assert session.run(PICTURE, out=outputs)[0] is outputs[0]
    assert np.array_equal(outputs[0], session.run(PICTURE)[0])


def test_an_out_that_lies_in_the_input_gets_the_right_result(cnn: Path) -> None:
    session = ferry.Session(cnn)
    (expected,) = session.run(PICTURE)
    for start in 0, 3:
        picture = PICTURE.copy()
        out = picture.ravel()[start : start + expected.size]
        session.run(picture, out={session.outputs[0].name: out})
        assert np.array_equal(out, expected[0])


@pytest.mark.parametrize(
    ("out", "words"),
    [
        (np.zeros((1, 10)), "float32, but the buffer is float64"),
        (np.zeros((1, 9), np.float32), "needs 40 bytes"),
        (np.zeros((2, 5), np.float32), r"has \(2, 5\)"),
        (np.zeros((1, 20), np.float32)[:, ::2], "C-contiguous"),
        (np.frombuffer(bytes(40), np.float32), "writable"),
        ([0.0] * 10, "not a NumPy array"),
    ],
)
def test_an_out_that_does_not_fit_is_refused(cnn: Path, out: Any, words: str) -> None:
    session = ferry.Session(cnn)
    with pytest.raises(ferry.Error, match=words):
        session.run(PICTURE, out=out)
    assert session.run(PICTURE)[0].shape == (1, 10)


def test_buffers_serve_the_sessions_of_a_context_that_was_closed(cnn: Path) -> None:
    (expected,) = ferry.Session(cnn).run(PICTURE)
    with ferry.Context(threads=3) as context:
        sessions = [ferry.Session(cnn, context=context) for _ in range(2)]
        picture = ferry.Buffer(PICTURE.shape, backend="cpu", context=context)
        with pytest.raises(ferry.Error, match="threads differs"):
            ferry.Session(cnn, context=context, threads=2)
    assert not picture.read().any()
    picture.write(PICTURE)
    with pytest.raises(ferry.Error, match=r"not \(28, 28\)"):
        picture.write(PICTURE[0, :, :, 0])
    for session in sessions:
        scores = np.zeros_like(expected)
        session.run(picture, out=ferry.Buffer.wrap(scores))
        assert np.allclose(scores, expected, atol=1e-6)


def test_threads_with_a_session_each_share_a_context(cnn: Path) -> None:
    context = ferry.Context(threads=2)
    before = len(os.listdir("/proc/self/task"))
    sessions = [ferry.Session(cnn, context=context) for _ in range(4)]
    assert len(os.listdir("/proc/self/task")) <= before
    expected = [sessions[0].run(PICTURE * i)[0] for i in range(4)]

    def agrees(i: int) -> bool:
        return all(np.array_equal(sessions[i].run(PICTURE * i)[0], expected[i]) for _ in range(50))

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(agrees, range(4)))
