"""ferry.litert. Where ai-edge-litert is installed, each script must also hold for it."""

import subprocess
from pathlib import Path

import numpy as np
import pytest
from ferry import litert

BUILD = Path(__file__).resolve().parents[2] / "build"
ROW = np.array([[1, 2, 3]], np.float32)


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    subprocess.run([BUILD / "tests/write_models", folder], check=True)
    return folder


@pytest.fixture(params=["ferry.litert", "ai_edge_litert.interpreter"])
def module(request):
    return pytest.importorskip(request.param)


def start(module, path, **options):
    interpreter = module.Interpreter(str(path), **options)
    interpreter.allocate_tensors()
    ports = interpreter.get_input_details() + interpreter.get_output_details()
    return interpreter, *(port["index"] for port in ports)


def test_the_details_are_literts(module, models):
    interpreter = module.Interpreter(model_content=(models / "quantised.tflite").read_bytes())
    expected = {
        "name": "x",
        "index": 0,
        "shape": np.array([1, 4], np.int32),
        "shape_signature": np.array([1, 4], np.int32),
        "dtype": np.int8,
        "quantization": (0.5, 3),
        "quantization_parameters": {
            "scales": np.array([0.5], np.float32),
            "zero_points": np.array([3], np.int32),
            "quantized_dimension": 0,
            "block_size": 0,
        },
        "sparsity_parameters": {},
    }
    assert repr(interpreter.get_input_details()) == repr([expected])
    assert [details["name"] for details in interpreter.get_tensor_details()] == ["x", "y"]


def test_tensors_are_copies_and_tensor_gives_views(module, models):
    interpreter, x, y = start(module, models / "linear.tflite", num_threads=2)
    given = ROW.copy()
    interpreter.set_tensor(x, given)
    given[:] = 0
    interpreter.invoke()
    first = interpreter.get_tensor(y)
    interpreter.tensor(x)()[0, 0] = 0
    interpreter.invoke()
    assert (first.tolist(), interpreter.tensor(y)().tolist()) == ([[24, 19]], [[23, 20]])
    assert interpreter.get_tensor(2).tolist() == [10, 20]


def test_a_resize_needs_an_allocation(module, models):
    interpreter, x, y = start(module, models / "linear.tflite")
    interpreter.resize_tensor_input(x, [2, 3], strict=True)
    with pytest.raises(RuntimeError):
        interpreter.invoke()
    interpreter.allocate_tensors()
    (details,) = interpreter.get_output_details()
    assert details["shape"].tolist() == [2, 2]
    assert interpreter.get_input_details()[0]["shape_signature"].tolist() == [-1, 3]
    interpreter.set_tensor(x, np.asfortranarray(np.vstack([ROW, ROW * 0])))
    interpreter.invoke()
    assert interpreter.get_tensor(y).tolist() == [[24, 19], [10, 20]]


def test_data_may_decide_a_shape(module, models):
    interpreter, x, y = start(module, models / "nonzero.tflite")
    for flags, places in ([1, 0, 1, 1], [[0], [2], [3]]), ([0, 1, 0, 0], [[1]]):
        interpreter.set_tensor(x, np.array(flags, bool))
        interpreter.invoke()
        assert interpreter.get_tensor(y).tolist() == places
        assert interpreter.get_output_details()[0]["shape"].tolist() == [len(places), 1]


def test_strings_come_back_as_bytes(module, models):
    interpreter, words, places, picked = start(module, models / "strings.tflite")
    assert interpreter.get_input_details()[0]["dtype"] is np.bytes_
    interpreter.resize_tensor_input(words, [3])
    interpreter.allocate_tensors()
    interpreter.set_tensor(words, np.array(["naïve", "", "x"], object))
    interpreter.set_tensor(places, np.array([2, 0], np.int32))
    interpreter.invoke()
    assert interpreter.get_tensor(picked).tolist() == [b"x", "naïve".encode()]


def test_signatures_share_variables_that_a_reset_leaves(module, models):
    interpreter = module.Interpreter(models / "counter.tflite")
    ports = {"inputs": ["x"], "outputs": ["y"]}
    assert interpreter.get_signature_list() == {"add": ports, "scale": ports}
    add, scale = (interpreter.get_signature_runner(key) for key in ("add", "scale"))
    two = np.array([2], np.float32)
    assert [add(x=two)["y"], add(x=two)["y"], scale(x=two)["y"]] == [12, 14, 28]
    interpreter.reset_all_variables()
    assert add(x=two)["y"] == 16
    assert scale.get_output_details()["y"]["shape"] == [1]


def test_a_runner_takes_the_shape_of_its_input(module, models):
    runner = module.Interpreter(models / "linear.tflite").get_signature_runner()
    (name,) = runner.get_input_details()
    for rows in 3, 1:
        assert runner(**{name: ROW.repeat(rows, 0)})["y"].tolist() == [[24, 19]] * rows


@pytest.mark.filterwarnings("ignore:.*Delegate.__del__")  # LiteRT's, after a failure
def test_a_delegate_runs_with_its_options(module, models):
    toy = str(BUILD / "tests/libtoy_delegate.so")
    delegate = module.load_delegate(toy, {"partitions": "first", "shift": 100})
    interpreter, x, y = start(module, models / "linear.tflite", experimental_delegates=[delegate])
    interpreter.set_tensor(x, ROW)
    interpreter.invoke()
    assert interpreter.get_tensor(y).tolist() == [[124, 119]]
    with pytest.raises(ValueError, match="delegate"):
        module.load_delegate(toy, {"colour": "red"})
    with pytest.raises(OSError, match="absent"):
        module.load_delegate(toy + ".absent")


def test_mistakes_raise_literts_exceptions(module, models):
    path = str(models / "linear.tflite")
    fresh, (ready, x, y) = module.Interpreter(path), start(module, path)
    for kind, mistake in (
        (ValueError, lambda: module.Interpreter()),
        (ValueError, lambda: module.Interpreter(path + ".absent")),
        (ValueError, lambda: module.Interpreter(model_content=b"no model" * 9)),
        (ValueError, lambda: module.Interpreter(path, num_threads=0)),
        (ValueError, lambda: fresh.set_tensor(x, ROW)),
        (ValueError, lambda: fresh.get_tensor(y)),
        (RuntimeError, fresh.invoke),
        (ValueError, lambda: ready.set_tensor(x, ROW.astype(np.float64))),
        (ValueError, lambda: ready.set_tensor(x, ROW[0])),
        (ValueError, lambda: ready.set_tensor(99, ROW)),
        (ValueError, lambda: ready.get_tensor(-1)),
        (ValueError, lambda: ready.get_tensor(x, 1)),
        (ValueError, lambda: ready.resize_tensor_input(x, [[1, 3]])),
        (RuntimeError, lambda: ready.resize_tensor_input(x, [1, 4], strict=True)),
        (ValueError, lambda: ready.get_signature_runner("absent")),
        (ValueError, lambda: ready.get_signature_runner()(z=ROW)),
        (RuntimeError, lambda: start(module, models / "custom.tflite")),
    ):
        with pytest.raises(kind):
            mistake()


def test_what_ferry_lacks_is_refused(models):
    path = models / "classifier.tflite"
    with pytest.raises(ValueError, match="preserve"):
        litert.Interpreter(path, experimental_preserve_all_tensors=True)
    interpreter, _, _ = start(litert, path)
    with pytest.raises(ValueError, match="no input, output"):
        interpreter.get_tensor(3)


def test_ferrys_variables_win(models, monkeypatch):
    monkeypatch.setenv("FERRY_BACKENDS", "nonesuch")
    with pytest.raises((ValueError, RuntimeError), match="nonesuch"):
        start(litert, models / "linear.tflite")
