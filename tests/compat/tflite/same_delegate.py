"""Gives one delegate's binary to LiteRT and to Ferry, which must then agree.

usage: same_delegate.py BUILD_FOLDER
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from ai_edge_litert.interpreter import Interpreter, OpResolverType, load_delegate


def on_litert(model: Path, delegate: Path, options: dict[str, str], saved: Path) -> np.ndarray:
    interpreter = Interpreter(
        str(model),
        experimental_delegates=[load_delegate(str(delegate), options)],
        experimental_op_resolver_type=OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    )
    interpreter.allocate_tensors()
    port = interpreter.get_input_details()[0]
    picture = np.random.default_rng(1).uniform(-1, 1, port["shape"]).astype(np.float32)
    np.save(saved, picture)
    interpreter.set_tensor(port["index"], picture)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def main() -> None:
    build = Path(sys.argv[1]).resolve()
    delegate = build / "tests/libtoy_delegate.so"
    results = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, picture = folder / "cnn.tflite", folder / "input.npy"
        subprocess.run([build / "examples/make_cnn", model], check=True)
        for options in ({}, {"shift": "0.5"}, {"shift": "0.5", "partitions": "first"}):
            expected = on_litert(model, delegate, options, picture)
            variables = {
                "FERRY_BACKENDS": "delegate;cpu",
                "FERRY_DELEGATE_LIBRARY": str(delegate),
                "FERRY_DELEGATE_OPTIONS": ";".join(map(":".join, options.items())),
            }
            command = [build / "bin/ferry", "run", model, "--input", picture, "--output", folder]
            subprocess.run(
                list(map(str, command)), env=variables, check=True, stdout=subprocess.DEVNULL
            )
            np.testing.assert_allclose(np.load(folder / "output_0.npy"), expected, rtol=1e-5)
            results.append(expected)
    # Each option shows in the result, so the delegate ran, and on the same partitions.
    assert all(np.abs(results[i] - results[i - 1]).max() > 1e-4 for i in range(len(results)))
    print("the delegate gives the same results in LiteRT and in Ferry")


if __name__ == "__main__":
    main()
