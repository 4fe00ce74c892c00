#!/usr/bin/env python3
"""Writes timm's trained networks, each with a photograph as its input, into a folder that lacks
them. Ferry skips zeros, so random weights would not give a true time."""

import sys
from pathlib import Path

import numpy as np

NETWORKS = {
    "mobilenet_v2": "mobilenetv2_100.ra_in1k",
    "mobilenet_v4": "mobilenetv4_conv_small.e2400_r224_in1k",
    "resnet50": "resnet50.a1_in1k",
}


def convert(network: str, folder: Path) -> None:
    import litert_torch
    import timm
    from PIL import Image
    from skimage import data

    model = timm.create_model(network, pretrained=True).eval()
    prepare = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    picture = prepare(Image.fromarray(data.astronaut())).permute(1, 2, 0)[None].contiguous()
    folder.mkdir(parents=True, exist_ok=True)
    np.save(folder / "input_0.npy", picture.numpy())
    converted = litert_torch.convert(litert_torch.to_channel_last_io(model, [0]).eval(), (picture,))
    converted.export(str(folder / "model.tflite"))


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit("usage: make_models.py FOLDER")
    for name, network in NETWORKS.items():
        if not Path(sys.argv[1], name, "model.tflite").exists():
            convert(network, Path(sys.argv[1], name))


if __name__ == "__main__":
    main()
