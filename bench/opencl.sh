#!/bin/sh
# Takes a new GPU through conformance, tuning and timing, on ResNet-50, MobileNetV2 and
# SmolLM2-135M in int4. Without a GPU it counts their launches, waits and bytes.
# Usage: bench/opencl.sh [opencl.py's options]
# The converters and the models are kept in FERRY_BENCH_CACHE, outside the repository.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${FERRY_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferry-bench}
decoder=$cache/language/dynamic_wi4b32.litertlm
export USE_HUB_KERNELS=NO # transformers would fetch kernels of its own

# Usage: install FOLDER PACKAGE...
install() {
    venv=$1/venv
    shift
    [ -x "$venv/bin/pip" ] || python3 -m venv "$venv"
    "$venv/bin/python" -m pip install --quiet "$@" >&2
}

cmake -S "$root" -B "$root/build" >&2
cmake --build "$root/build" --parallel "$(nproc)" --target ferry_cli >&2
"$root/bench/make_models.sh" "$cache" >&2
if [ ! -f "$decoder" ]; then
    install "$cache/language" 'litert-torch==0.10.*' litert-lm "$root"
    "$cache/language/venv/bin/python" "$root/examples/convert_chat_model.py" \
        HuggingFaceTB/SmolLM2-135M-Instruct "$decoder" 1024 dynamic_wi4b32_afp32 >&2
fi
exec python3 "$root/bench/opencl.py" "$root/build/bin/ferry" "$cache/networks/resnet50/model.tflite" \
    "$cache/networks/mobilenet_v2/model.tflite" "$decoder" "$@"
