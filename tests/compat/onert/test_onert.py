"""libonert.so against onert's own library, through clients that are not changed for it."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import client
import numpy as np
import onert
import pytest

BUILD = Path(__file__).resolve().parents[3] / "build"
FOLDER = BUILD / "lib/ferry/onert"


def python(*arguments, cwd, **variables):
    result = subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=cwd,
        env={**os.environ, **variables},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 0, result.stderr
    return result


def on_ferry(code, folder, **variables):
    start = "from client import *\n"
    return python(
        "-c",
        start + code,
        cwd=folder,
        LD_LIBRARY_PATH=str(FOLDER),
        PYTHONPATH=str(Path(__file__).parent),
        **variables,
    )


def write_models(folder):
    subprocess.run([BUILD / "tests/write_models", folder], check=True)
    for package, model in ("package", "classifier.circle"), ("custom", "custom.tflite"):
        (folder / package / "metadata").mkdir(parents=True)
        shutil.copy(folder / model, folder / package)
        manifest = {"models": [model], "model-types": [model.split(".")[1]]}
        (folder / package / "metadata/MANIFEST").write_text(json.dumps(manifest))
    return folder


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return write_models(tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    found = []
    for libraries in "", str(FOLDER):
        folder = write_models(tmp_path_factory.mktemp("client"))
        python(
            client.__file__, ".", "answers", cwd=folder, LD_LIBRARY_PATH=libraries, NUM_THREADS="1"
        )
        found.append(pickle.loads((folder / "answers").read_bytes()) | {"folder": folder})
    return found


def assert_alike(got, expected):
    assert type(got) is type(expected)
    if isinstance(expected, list | tuple):
        for pair in zip(got, expected, strict=True):
            assert_alike(*pair)
    elif isinstance(expected, str | int):
        assert got == expected
    else:
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-6, strict=True)


def test_each_client_ran_on_its_own_library(answers):
    own, ferrys = (found["libraries"] for found in answers)
    assert "libonert_core" in own and "libferry" not in own
    assert "libferry" in ferrys and "libonert_core" not in ferrys


@pytest.mark.parametrize("name", [scenario.__name__ for scenario in client.SCENARIOS])
def test_the_answers_are_onerts(answers, name):
    assert_alike(answers[1][name], answers[0][name])


def test_onert_opens_an_export_and_finds_the_loss_that_its_own_training_ended_with(answers):
    session = onert.infer.session(str(answers[1]["folder"] / "new.circle"))
    (x,), (y,) = client.batch(0)
    rows = np.vstack([session.infer([sample[np.newaxis]])[0].copy() for sample in x])
    (loss,), _ = answers[0]["epochs_checkpoint_and_export"]
    assert -np.log(rows[y == 1]).mean() == pytest.approx(loss, 1e-4)


def test_a_step_gives_the_outputs_from_before_its_update(models):
    on_ferry(
        """
s = start_training("classifier.circle", train.optimizer.SGD(1), train.losses.MeanSquaredError())
(x,), (y,) = batch(0)
got = np.zeros_like(y)
s.train_set_input(0, x), s.train_set_expected(0, y), s.train_set_output(0, got)
s.session.train(update_weights=True)
(before,) = onert.infer.session("classifier.circle").infer([x[:1]])
np.testing.assert_allclose(got[:1], before, 1e-5)
""",
        models,
    )


def test_buffers_may_be_channels_first_real_or_unaligned_but_not_short(models):
    on_ferry(
        """
x, plain, maps = values(1, 4, 3, 2), np.zeros((1, 4, 3, 5), "f"), np.zeros((1, 5, 4, 3), "f")
s = CSession(b"pictures.tflite")
assert s.exchange(np.frombuffer(b"?" + x.tobytes(), "f", offset=1), plain) == 0
assert (s.exchange(x[:, :3], maps), s.exchange(x, maps[:, :4])) == (1, 5)
assert s.set_input_layout(0, CHANNELS_FIRST) == s.set_output_layout(0, CHANNELS_FIRST) == 0
assert s.exchange(x.transpose(0, 3, 1, 2).copy(), maps) == 0
assert plain.any() and np.array_equal(maps.transpose(0, 2, 3, 1), plain)
reals = np.zeros(4, "f")
assert CSession(b"quantised.tflite").exchange(np.array([0.3, -1.2, 7, 1000], "f"), reals) == 0
assert reals.tolist() == [1, -2, 14, 62]
""",
        models,
    )


def test_every_call_of_onerts_links():
    def calls(library):
        lines = subprocess.check_output(["nm", "-D", "--defined-only", library], text=True)
        names = (line.split()[-1] for line in lines.splitlines())
        return {name for name in names if name.lstrip("_Z0123456789").startswith("nnfw_")}

    assert calls(Path(onert.__file__).parent / "native/libonert.so") <= calls(
        FOLDER / "libonert.so"
    )


def test_what_is_not_supported_is_an_error_with_a_cause(models):
    result = on_ferry(
        "s = CSession(); s.load_model_from_file(b'linear.tflite')\n"
        "print(s.quantize(), s.set_prepare_config(0, 0), s.set_config(b'GRAPH_DOT_DUMP', b'1'))\n"
        "print(s.set_available_backends(b'trix'), s.prepare())",
        models,
    )
    assert result.stdout.split() == ["1", "1", "1", "0", "1"]
    assert "nnfw_quantize() is not supported" in result.stderr and "trix" in result.stderr


def test_an_export_is_circle_under_any_name(models):
    on_ferry(
        "s = start_training('classifier.tflite', train.optimizer.SGD(), 'mean_squared_error')\n"
        "steps(s); s.train_export_circle('new.bin')",
        models,
    )
    assert [path.read_bytes()[4:8] for path in models.glob("new.bin*")] == [b"CIR0"]


@pytest.mark.parametrize(
    ("variables", "backend"),
    [
        ({}, "cpu"),
        ({"OP_BACKEND_FullyConnected": "builtin"}, "builtin"),
        ({"FERRY_BACKENDS": "builtin"}, "builtin"),
    ],
)
def test_variables_choose_the_backend_and_trace_it(models, tmp_path, variables, backend):
    code = "onert.infer.session('linear.tflite').infer([values(1, 3)])"
    on_ferry(code, models, TRACING_MODE="1", WORKSPACE_DIR=str(tmp_path), **variables)
    trace = (tmp_path / "trace.chrome.json").read_text()
    assert ('"backend":"cpu"' in trace) == (backend == "cpu")
