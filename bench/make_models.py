#!/usr/bin/env python3
"""Writes MobileNetV2 and ResNet-50, with random weights, into a folder that lacks them."""

import sys
from pathlib import Path

NETWORKS = {"mobilenet_v2": "MobileNetV2", "resnet50": "ResNet50"}


def convert(network: str) -> bytes:
    import keras
    import tensorflow as tf

    keras.utils.set_random_seed(0)
    picture = keras.Input((224, 224, 3), batch_size=1)
    model = getattr(keras.applications, network)(weights=None, input_tensor=picture)
    return bytes(tf.lite.TFLiteConverter.from_keras_model(model).convert())


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: make_models.py FOLDER")
    folder = Path(sys.argv[1])
    folder.mkdir(parents=True, exist_ok=True)
    for name, network in NETWORKS.items():
        path = folder / f"{name}.tflite"
        if not path.exists():
            path.write_bytes(convert(network))


if __name__ == "__main__":
    main()
