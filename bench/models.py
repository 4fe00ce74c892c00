"""Finds the models to measure, and makes their inputs."""

import hashlib
import json
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

LAYERS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED")


def ferry_json(build: Path, *arguments: object) -> Any:
    command = [str(word) for word in (build / "bin/ferry", *arguments, "--json")]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(done.stderr.strip())
    return json.loads(done.stdout)


def make_input(port: dict[str, Any], random: np.random.Generator) -> Any:
    if "float" in port["type"]:
        return random.uniform(-1, 1, port["shape"]).astype(port["type"])
    if port["quantization"]:
        return random.integers(0, 128, port["shape"]).astype(port["type"])
    # One is a valid token, and a mask of zeros would hide every key.
    return np.ones(port["shape"], port["type"])


@dataclass
class Model:
    path: Path

    @property
    def name(self) -> str:
        return self.path.parent.name if self.path.stem == "model" else self.path.stem

    @property
    def input_files(self) -> list[Path]:
        """input_0.npy, input_1.npy... beside a file named model.tflite."""
        found = self.path.parent.glob("input_*.npy") if self.path.stem == "model" else ()
        return sorted(found, key=lambda path: (len(path.name), path.name))

    @property
    def input_flags(self) -> list[object]:
        return [word for path in self.input_files for word in ("-i", path)]

    def is_quantised(self, build: Path) -> bool:
        operators = ferry_json(build, "plan", self.path, "--backends", "cpu")["operators"]
        return any("int" in op["inputs"][1]["type"] for op in operators if op["type"] in LAYERS)

    def save_inputs(self, build: Path, archive: Path) -> None:
        random = np.random.default_rng(0)
        inputs = [np.ascontiguousarray(np.load(path)) for path in self.input_files] or [
            make_input(port, random) for port in ferry_json(build, "info", self.path)["inputs"]
        ]
        np.savez(archive, *inputs)

    def as_onnx(self, cache: Path) -> Path:
        """Converts once. If tf2onnx cannot, the file is missing, and ONNX Runtime says so."""
        digest = hashlib.sha256(self.path.read_bytes()).hexdigest()[:12]
        converted = cache / f"{self.name}-{digest}.onnx"
        if not converted.exists():
            print(f"converting {self.name} to ONNX", file=sys.stderr)
            cache.mkdir(parents=True, exist_ok=True)
            command = [sys.executable, "-m", "tf2onnx.convert", "--opset", "17"]
            command += ["--tflite", str(self.path), "--output", str(converted)]
            subprocess.run(command, capture_output=True, check=False)
        return converted


def find_models(paths: list[Path]) -> list[Model]:
    models = []
    for path in paths:
        found = sorted(path.rglob("*.tflite")) if path.is_dir() else [path]
        if not found or not path.exists():
            sys.exit(f"{path}: no .tflite file is there")
        models += [Model(file) for file in found]
    return models
