"""Tests the installed package; run.sh installs it."""

import contextlib
import gc
import json
import signal
import subprocess
import zipfile
from pathlib import Path

import ferry
import numpy as np
import pytest

BUILD = Path(__file__).resolve().parents[2] / "build"


@pytest.fixture(scope="module")
def cnn(tmp_path_factory):
    path = tmp_path_factory.mktemp("models") / "cnn.tflite"
    subprocess.run([BUILD / "examples/make_cnn", path], check=True)
    return path


def stripes(count):
    """Class k is noise with a bright band of rows."""
    random = np.random.default_rng(0)
    labels = random.integers(0, 3, count)
    pictures = random.random((count, 28, 28, 1)) / 4
    for picture, label in zip(pictures, labels, strict=True):
        picture[label * 9 : label * 9 + 9] += 0.7
    return pictures, labels


def test_the_backends_are_inside_the_package():
    found = {backend.name: backend for backend in ferry.backends()}
    assert found["cpu"].available and found["train"].available
    assert Path(found["cpu"].path).is_relative_to(Path(ferry.__file__).resolve().parent)


def test_a_run_matches_the_command_however_the_array_is_given(cnn, tmp_path):
    picture = stripes(1)[0]
    np.save(tmp_path / "x.npy", picture)
    subprocess.run(
        [BUILD / "bin/ferry", "run", cnn, "-i", "x.npy", "-o", "."], cwd=tmp_path, check=True
    )
    session = ferry.Session(cnn.read_bytes())
    gc.collect()
    name = session.inputs[0].name
    for given in (
        picture,
        picture[0],
        np.asfortranarray(picture, ">f4"),
        picture.tolist(),
        {name: picture},
    ):
        np.testing.assert_allclose(
            session.run(given)[0], np.load(tmp_path / "output_0.npy"), atol=1e-6
        )


def test_training_learns_and_the_export_agrees(cnn, tmp_path):
    pictures, labels = stripes(100)
    trainer = ferry.Trainer(cnn, "cce", "adam", classes=3, trainable="all", threads=1)
    history = trainer.fit(pictures, labels, epochs=6)
    assert history[-1] < history[0] / 4
    predictions = trainer.run(pictures)[0]
    assert (predictions.argmax(1) == labels).all()
    trainer.export(tmp_path / "trained.tflite")
    exported = ferry.Session(tmp_path / "trained.tflite")
    np.testing.assert_allclose(exported.run(pictures[0])[0][0], predictions[0], atol=1e-5)


def test_a_checkpoint_restores_the_weights(cnn, tmp_path):
    first, second = (ferry.Trainer(cnn, "cce", momentum=0.9, learning_rate=0.1) for _ in range(2))
    first.step(*stripes(4))
    first.save_checkpoint(tmp_path / "state")
    second.load_checkpoint(tmp_path / "state")
    assert first.evaluate(*stripes(4)) == second.evaluate(*stripes(4))
    for (_, ours), (_, theirs) in zip(first.weights, second.weights, strict=True):
        np.testing.assert_array_equal(ours, theirs)


def test_exports_and_checkpoints_carry_labels_and_scaling(cnn, tmp_path):
    names = ["top", "mid\N{LATIN SMALL LETTER E WITH ACUTE}", "bottom"]
    assert ferry.Session(cnn).labels() is None and ferry.Session(cnn).normalization() is None
    first = ferry.Trainer(cnn, "cce", classes=3, labels=names, std=255)
    first.set_validation_split(0.5)
    first.save_checkpoint(tmp_path / "state")
    second = ferry.Trainer(cnn, "cce", classes=3)
    second.load_checkpoint(tmp_path / "state")
    second.export(tmp_path / "trained.tflite")
    exported = ferry.Session(tmp_path / "trained.tflite")
    assert (exported.labels(), exported.normalization()) == (names, ((0,), (255,)))
    with zipfile.ZipFile(tmp_path / "trained.tflite") as attached:
        assert attached.read("labels.txt").decode().splitlines() == names

    for other, cause in (({"labels": names[::-1]}, "other classes"), ({"mean": 3}, "scaling")):
        with pytest.raises(ferry.Error, match=cause):
            ferry.Trainer(cnn, "cce", classes=3, **other).load_checkpoint(tmp_path / "state")
    with pytest.raises(ferry.Error, match="split"):
        second.set_validation_split(0.1)
    for wrong in ({"labels": "abc"}, {"labels": names[:2]}, {"mean": [1, 2], "std": [1, 2, 3]}):
        with pytest.raises(ferry.Error):
            ferry.Trainer(cnn, "cce", classes=3, **wrong)


def test_no_output_replaces_the_model_or_an_array(cnn, tmp_path):
    (tmp_path / "link").symlink_to(cnn)
    np.save(tmp_path / "x.npy", stripes(1)[0])
    for path in (tmp_path / "link", tmp_path / "x.npy"):
        before = path.read_bytes()
        with pytest.raises(ferry.Error, match="overwrite"):
            ferry.Session(cnn, trace_file=path)
        with pytest.raises(ferry.Error, match="overwrite"):
            ferry.Trainer(cnn, "cce").save_checkpoint(path)
        assert path.read_bytes() == before


def test_a_plan_shows_pins_and_permutes(cnn):
    plugins = BUILD / "examples/plugins.d"
    plan = ferry.Session(
        cnn, backends=["cpu"], op_backend={0: "example"}, plugin_path=plugins
    ).plan()
    first = plan.operators[0]
    assert (first.type, first.backend, first.candidates) == ("CONV_2D", "example", ("cpu",))
    assert ("example", "cpu", "NCHW") in {
        (p.source, p.destination, p.from_layout) for p in plan.permutes
    }
    assert all(memory.arena_bytes > 0 for memory in plan.memory)


def test_mistakes_raise_errors_that_name_the_cause(cnn):
    with pytest.raises(ferry.Error, match="absent") as raised:
        ferry.Model("absent.tflite")
    assert raised.value.status == ferry.Status.IO_ERROR
    with pytest.raises(TypeError, match="backend"):
        ferry.Session(cnn, backend="cpu")
    with ferry.Trainer(cnn, "cce") as trainer:
        with pytest.raises(ferry.Error, match=r"cannot be \[1, 5, 5, 1\]"):
            trainer.run(np.zeros((1, 5, 5, 1)))
        with pytest.raises(ferry.Error, match="no input 'wrong'"):
            trainer.run({"wrong": 0})
        with pytest.raises(ferry.Error, match=r"\[3, 4\] samples"):
            trainer.fit(stripes(4)[0], stripes(3)[1])
        with pytest.raises(ferry.Error, match="cannot hold"):
            trainer.step(stripes(1)[0], [2**40])
    with pytest.raises(ferry.Error, match="closed"):
        trainer.plan()


def test_a_target_of_the_right_size_needs_the_right_shape(cnn):
    pictures, labels = stripes(4)
    rows = np.eye(3, dtype=np.float32)[labels]
    for loss in ("mse", "cce"):
        trainer = ferry.Trainer(cnn, loss, classes=3)
        before = trainer.evaluate(pictures, rows)
        for wrong in (rows.T, rows.ravel(), rows.reshape(2, 6), rows[np.newaxis]):
            for method in (trainer.step, trainer.evaluate):
                with pytest.raises(ferry.Error, match=r"of the shape \(4, 3\)"):
                    method(pictures, wrong)
        assert trainer.evaluate(pictures, rows) == before
    assert trainer.evaluate(pictures, labels[:, np.newaxis]) == pytest.approx(before)
    assert trainer.evaluate(pictures[0], labels[0]) == trainer.evaluate(pictures[:1], labels[:1])
    with pytest.raises(ferry.Error, match=r"classes of the shape \(4,\)"):
        trainer.step(pictures, labels.reshape(2, 2))
    with pytest.raises(ferry.Error, match="has 4 axes"):
        trainer.fit(pictures[..., 0], labels)


def test_a_nan_is_traced_to_its_sample_and_changes_no_weight(cnn):
    pictures, labels = stripes(8)
    pictures[5].flat[3] = np.nan
    trainer = ferry.Trainer(cnn, "cce", classes=3, trainable="all")
    before = trainer.weights
    with pytest.raises(ferry.Error, match=r"^sample 5: input 0"):
        trainer.fit(pictures, labels, batch=8)
    for (_, old), (_, new) in zip(before, trainer.weights, strict=True):
        assert np.array_equal(old, new)


def test_a_batch_s_predictions_are_those_of_its_samples(cnn):
    pictures, _ = stripes(3)
    trainer = ferry.Trainer(cnn, "cce")
    alone = [ferry.Session(cnn).run(picture[np.newaxis]) for picture in pictures]
    assert np.allclose(trainer.run(pictures), np.concatenate(alone, axis=-2), atol=1e-5)
    assert trainer.plan().turn_reason is None


def test_bce_takes_zeros_and_ones_of_any_type(cnn):
    pictures, labels = stripes(8)
    trainer = ferry.Trainer(cnn, "bce", classes=1)
    trainer.step(pictures, labels == 0)
    logits, answers = trainer.run(pictures)[0], (labels == 0)[:, np.newaxis]
    expected = np.mean(np.logaddexp(0, logits) - logits * answers)
    for given in (answers, answers[:, 0].astype(np.int64), answers.astype(np.float16)):
        assert trainer.evaluate(pictures, given) == pytest.approx(expected, rel=1e-5)
    with pytest.raises(ferry.Error, match="from 0 to 1"):
        trainer.step(pictures, labels + 1)
    with pytest.raises(ferry.Error, match="bce"):
        ferry.Trainer(cnn, "cce", classes=1)


def test_a_new_head_trains_alone_and_long_enough_by_default(cnn):
    pictures, labels = stripes(40)
    trainer = ferry.Trainer(cnn, "cce", classes=3)
    assert [len(array) for _, array in trainer.weights] == [3, 3]
    assert len(trainer.fit(pictures, labels)) == 500
    assert (trainer.run(pictures)[0].argmax(1) == labels).all()
    whole = ferry.Trainer(cnn, "cce", classes=3, trainable="all")
    assert len(whole.weights) > 2 and len(whole.fit(pictures, labels)) == 1


def test_kept_features_train_as_the_samples_do(cnn):
    pictures, labels = stripes(10)
    kept, plain = (ferry.Trainer(cnn, "cce", classes=3) for _ in range(2))
    losses = kept.fit(pictures, labels, batch=4, epochs=3, shuffle=False)
    expected = [plain.fit(pictures, labels, batch=4, epochs=1, shuffle=False)[0] for _ in losses]
    np.testing.assert_allclose(losses, expected, rtol=1e-5)
    np.testing.assert_allclose(kept.weights[0][1], plain.weights[0][1], atol=1e-6)


def test_fit_gives_what_the_command_gives(cnn, tmp_path):
    pictures, labels = stripes(22)
    np.save(tmp_path / "x.npy", pictures)
    np.save(tmp_path / "y.npy", labels)
    options = (
        "-i x.npy --target y.npy --loss cce --classes 3 --batch 4 --epochs 3 --seed 5 --threads 1 "
        "--val-split 0.25 --lr-schedule cosine --log log --export command.tflite"
    )
    command = [BUILD / "bin/ferry", "train", cnn, *options.split()]
    subprocess.run(command, cwd=tmp_path, check=True)
    trainer = ferry.Trainer(cnn, "cce", classes=3, seed=5, threads=1)
    trainer.fit(pictures, labels, batch=4, epochs=3, validation_split=0.25, schedule="cosine")
    trainer.export(tmp_path / "python.tflite")
    # The wheel and the command are two builds, whose compilers may round a product differently.
    ours, theirs = (ferry.Trainer(tmp_path / f"{n}.tflite", "cce") for n in ("python", "command"))
    for (_, got), (_, expected) in zip(ours.weights, theirs.weights, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-8)
    last = json.loads((tmp_path / "log").read_text().splitlines()[-1])
    assert trainer.history[-1].validation_loss == pytest.approx(last["val_loss"])
    assert trainer.history[-1].validation_accuracy == pytest.approx(last["val_accuracy"])


@pytest.mark.parametrize("stop", ["answer", "exception", "signal"])
def test_a_stopped_fit_resumes_to_the_same_weights(cnn, tmp_path, stop):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores it
    pictures, labels = stripes(10)
    whole, stopped, resumed = (
        ferry.Trainer(cnn, "cce", "adam", classes=3, trainable="all") for _ in range(3)
    )
    settings = {"batch": 4, "epochs": 3, "schedule": "cosine", "validation": stripes(5)}
    losses = whole.fit(pictures, labels, **settings)

    def on_epoch(epoch):
        if stop == "exception":
            raise KeyboardInterrupt
        if stop == "signal":
            signal.raise_signal(signal.SIGINT)
        return stop == "answer" and epoch.number == 1

    with contextlib.nullcontext() if stop == "answer" else pytest.raises(KeyboardInterrupt):
        stopped.fit(pictures, labels, checkpoint=tmp_path / "c", on_epoch=on_epoch, **settings)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    with pytest.raises(ferry.Error, match="would replace"):
        resumed.fit(pictures, labels, checkpoint=tmp_path / "c", **settings)
    assert resumed.fit(pictures, labels, resume=tmp_path / "c", **settings) == losses[1:]
    assert resumed.history == whole.history[1:]
    for (_, got), (_, expected) in zip(resumed.weights, whole.weights, strict=True):
        assert np.array_equal(got, expected)


def test_tuning_writes_a_placement_that_a_session_follows(cnn, tmp_path):
    picture = stripes(1)[0]
    (timed,) = ferry.Session(cnn, backends="cpu").tune(tmp_path / "p", picture, runs=2)
    assert timed.preferred == "cpu" and timed.is_chosen and timed.operator_counts["cpu"] > 0
    plan = ferry.Session(cnn, placement_file=tmp_path / "p").plan()
    assert any("measured" in op.reason or "placement" in op.reason for op in plan.operators)
    with pytest.raises(ferry.Error, match="would overwrite the model"):
        ferry.Session(cnn).tune(cnn, picture)
