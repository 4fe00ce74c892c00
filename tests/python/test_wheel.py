"""The installed wheel needs none of the libraries that it was built with."""

import os
import re
import subprocess
import sys
from pathlib import Path

import ferry
import numpy as np
import pytest
from PIL import Image

BUILD = Path(__file__).resolve().parents[2] / "build"
COMMAND = Path(sys.prefix) / "bin/ferry"
# Every system that a manylinux wheel installs on has these.
SYSTEM = re.compile(r"ld-linux|lib(c|m|dl|rt|util|pthread|z|stdc\+\+|gcc_s)\.so")
TRAIN = """
import ferry, numpy as np
trainer = ferry.Trainer("cnn.tflite", "cce", "adam", backends=["cpu", "train"])
x, y = np.random.default_rng(0).random((8, 28, 28, 1)), np.arange(8)
losses = trainer.fit(x, y, epochs=5)
assert losses[-1] < losses[0]
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    subprocess.run([BUILD / "examples/make_cnn", "cnn.tflite"], check=True)


def outside_libraries(*command):
    traced = {**os.environ, "LD_DEBUG": "libs", "BACKENDS": "cpu;train"}
    result = subprocess.run(command, env=traced, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr[-2000:]
    loaded = [Path(name).resolve() for name in re.findall("calling init: (.+)", result.stderr)]
    assert loaded
    outside = (path for path in loaded if not path.is_relative_to(Path(sys.prefix).resolve()))
    return {path for path in outside if not SYSTEM.match(path.name)}


def pythons_own():
    return outside_libraries(sys.executable, "-c", "import ctypes, json, logging, numpy.random")


def test_training_loads_only_what_the_wheel_carries():
    outside = outside_libraries(sys.executable, "-c", TRAIN) - pythons_own()
    assert not {path for path in outside if "lib-dynload" not in path.parts}


@pytest.mark.parametrize("kind", ["png", "jpg", "webp"])
def test_the_command_reads_pictures_with_what_the_wheel_carries(kind):
    pixels = np.random.default_rng(0).integers(0, 255, (40, 40), np.uint8)
    Image.fromarray(pixels).save(f"x.{kind}")
    run = ["run", "cnn.tflite", "-i", f"x.{kind}", "-o"]
    assert not outside_libraries(COMMAND, *run, "wheel") - pythons_own()
    subprocess.run([BUILD / "bin/ferry", *run, "built"], check=True)
    np.testing.assert_allclose(
        np.load("wheel/output_0.npy"), np.load("built/output_0.npy"), atol=1e-6
    )


def test_the_wheel_carries_what_reads_sounds():
    carrier = Path(ferry.__file__).parent / "lib/libferry_carrier.so"
    load = f"import ctypes; c = ctypes.CDLL({str(carrier)!r}); c.sf_open_virtual, c.soxr_oneshot"
    assert not outside_libraries(sys.executable, "-c", load) - pythons_own()


def test_the_command_passes_on_its_status():
    result = subprocess.run([COMMAND, "info", "no such.tflite"], capture_output=True, text=True)
    assert result.returncode == 1 and "no such.tflite" in result.stderr
