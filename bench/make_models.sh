#!/bin/sh
# Makes MobileNetV2, MobileNetV4 and ResNet-50 in CACHE/networks, unless they are there.
# The converter needs a LiteRT of its own, and so an environment of its own.
set -eu
cache=${1:?usage: make_models.sh CACHE}
venv=$cache/converter
[ ! -f "$cache/networks/resnet50/model.tflite" ] || exit 0
[ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
"$venv/bin/python" -m pip install --quiet 'litert-torch==0.10.*' timm scikit-image
USE_HUB_KERNELS=NO "$venv/bin/python" "$(dirname "$0")/make_models.py" "$cache/networks"
