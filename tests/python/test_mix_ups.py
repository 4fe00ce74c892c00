"""Inputs that could be taken for others."""

import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ferry
import numpy as np
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"


def test_threads_that_share_a_session_get_their_own_answers(tmp_path):
    subprocess.run([BUILD / "examples/make_cnn", tmp_path / "cnn.tflite"], check=True)
    session = ferry.Session(tmp_path / "cnn.tflite")
    pictures = np.random.default_rng(0).random((400, 1, 28, 28, 1), np.float32)
    expected = [session.run(picture) for picture in pictures]
    with ThreadPoolExecutor(4) as threads:
        np.testing.assert_array_equal(list(threads.map(session.run, pictures)), expected)


def test_real_zeros_are_not_taken_for_stored_ones(tmp_path):
    case = ["--operators", "ABS", "--types", "uint8", "--cases", "1", "--save-all", "-o", tmp_path]
    subprocess.run([BUILD / "bin/ferry", "conform", "builtin", *case], check=True)
    session = ferry.Session(tmp_path / "ABS_uint8_0/model.tflite")
    (tensor,) = session.inputs
    with pytest.raises(ferry.Error, match="could be real"):
        session.run(np.zeros(tensor.shape))
    stored = np.full(tensor.shape, 255, np.uint8)
    np.testing.assert_array_equal(session.run(stored.astype(float)), session.run(stored))


def test_complex_values_keep_both_parts(tmp_path):
    case = ["--operators", "IMAG", "--cases", "1", "--save-all", "-o", tmp_path]
    subprocess.run([BUILD / "bin/ferry", "conform", "builtin", *case], check=True)
    session = ferry.Session(tmp_path / "IMAG_float32_0/model.tflite")
    real, values = (np.load(tmp_path / f"IMAG_float32_0/input_{i}.npy") for i in range(2))
    np.testing.assert_array_equal(session.run(real, values.astype(complex))[0], values.imag)
    with pytest.raises(ferry.Error, match="cannot hold"):
        session.run(values, values)


def test_bfloat16_comes_and_goes_as_float32(tmp_path):
    case = ["--operators", "ROUND", "--types", "bfloat16", "--cases", "1", "--save-all"]
    subprocess.run([BUILD / "bin/ferry", "conform", "builtin", *case, "-o", tmp_path], check=True)
    session = ferry.Session(tmp_path / "ROUND_bfloat16_0/model.tflite")
    (tensor,) = session.inputs
    for given, rounded in [(257, 256), (259, 260), (-1.75, -2), (np.nan, np.nan)]:
        (result,) = session.run(np.full(tensor.shape, given))
        assert result.dtype == np.float32
        np.testing.assert_array_equal(result, np.full(tensor.shape, rounded))
