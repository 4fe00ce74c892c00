"""Gradients, losses and data, in Python as in the command."""

import subprocess
from pathlib import Path
from xml.etree import ElementTree

import ferry
import numpy as np
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"
RANDOM = np.random.default_rng(0)
PIXELS = RANDOM.integers(0, 256, (12, 28, 28, 1), np.uint8)
X, Y = PIXELS / np.float32(256), np.arange(12) % 3
NAMES = ["<ant>", "bee", "cat, wild"]


@pytest.fixture
def model(tmp_path):
    subprocess.run([BUILD / "examples/make_cnn", tmp_path / "cnn.tflite"], check=True)
    return tmp_path / "cnn.tflite"


def test_a_step_in_parts_is_a_step(model):
    whole, parts = (ferry.Trainer(model, "cce", momentum=0.9) for _ in range(2))
    start = parts.weights
    whole.step(X, Y)
    parts.compute_gradients(X[:8], Y[:8], 8 / 12)
    parts.compute_gradients(X[8:], Y[8:], 4 / 12)
    parts.apply_gradients(parts.gradients)
    for (_, got), (_, expected) in zip(parts.weights, whole.weights, strict=True):
        np.testing.assert_allclose(got, expected, atol=1e-6)
    parts.set_weights(start)
    assert parts.evaluate(X, Y) == ferry.Trainer(model, "cce").evaluate(X, Y)
    with pytest.raises(ferry.Error, match="shape"):
        parts.set_weights([array.ravel() for _, array in start])


def test_csv_npz_and_arrays_train_alike(model, tmp_path):
    rows = [["id", *(f"p{i}" for i in range(784)), "kind"]]
    rows += [[str(i), *map(repr, X[i].ravel().tolist()), NAMES[Y[i]]] for i in range(12)]
    lines = "\r\n".join(";".join(row).replace(".", ",") for row in rows)
    (tmp_path / "a.csv").write_text(f"Pictures\r\n\r\n{lines}", "utf-8-sig")
    np.savez_compressed(tmp_path / "a.npz", x=X, y=Y)
    (tmp_path / "names").write_text("\n".join(NAMES))
    train = [BUILD / "bin/ferry", "train", model, "--threads=1", "--loss=cce", "--classes=3"]
    train += ["--epochs=3", "--batch=2", "--accumulate=2", "--flip=horizontal", "--val-split=.25"]
    train += ["--label-smoothing=0.1", "--class-weight=1,2,3", "--restore-best"]
    for name, data in {
        "csv": ["-i", "a.csv", "--target-column=Kind", "--drop-column=id"],
        "npz": ["-i", "a.npz:x", "--target=a.npz:y", "--labels=names"],
    }.items():
        subprocess.run([*train, *data, f"--export={name}.tflite"], cwd=tmp_path, check=True)
    loss = ferry.Loss("cce", label_smoothing=0.1, class_weight=[1, 2, 3])
    trainer = ferry.Trainer(model, loss, classes=3, threads=1)
    trainer.fit(
        *trainer.read_csv(tmp_path / "a.csv", "kind", drop="id"),
        epochs=3,
        batch=2,
        accumulate=2,
        flip="horizontal",
        validation_split=0.25,
        restore_best=True,
        plot=tmp_path / "run.svg",
    )
    trainer.export(tmp_path / "python.tflite")
    assert trainer.best_epoch and len(trainer.class_accuracy()) == 3
    assert len(ElementTree.parse(tmp_path / "run.svg").findall(".//{*}polyline")) == 4
    sessions = [ferry.Session(tmp_path / f"{name}.tflite") for name in ("python", "csv", "npz")]
    for session in sessions:
        assert session.labels() == NAMES
        np.testing.assert_array_equal(session.run(X[:1]), sessions[0].run(X[:1]))


def test_a_folder_gives_scaled_pictures_and_their_classes(model, tmp_path):
    images = pytest.importorskip("PIL.Image")
    for i, picture in enumerate(PIXELS):
        (folder := tmp_path / "photos" / NAMES[Y[i]]).mkdir(parents=True, exist_ok=True)
        images.fromarray(picture[..., 0]).save(folder / f"{i:02}.png")
    trainer = ferry.Trainer(model, "cce", classes=3, mean=0, std=256)
    pictures, classes = trainer.read_folder(tmp_path / "photos")
    order = np.argsort(Y, kind="stable")
    np.testing.assert_array_equal(pictures[np.arange(12)], X[order])
    assert list(classes) == list(Y[order]) and trainer.labels() == NAMES
    expected = ferry.Trainer(model, "cce", classes=3).fit(X[order], Y[order], epochs=2)
    assert trainer.fit(pictures, classes, epochs=2) == expected
