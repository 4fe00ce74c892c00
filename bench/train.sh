#!/bin/sh
# Times a training step beside PyTorch and onert, on four small classifiers and any that are named.
# Usage: bench/train.sh [MODEL]... [train.py's options]
#        bench/train.sh lstm [train.py's options]     an LSTM alone, beside PyTorch
# The peers and the models are kept in FERRY_BENCH_CACHE, outside the repository.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${FERRY_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferry-bench}/train
python=$cache/venv/bin/python

cmake -S "$root" -B "$root/build" >&2
cmake --build "$root/build" --parallel "$(nproc)" \
    --target ferry_backend_train bench_train_models example_make_cnn >&2
[ -x "$cache/venv/bin/pip" ] || python3 -m venv "$cache/venv"
"$python" -m pip install --quiet numpy tflite torch onert >&2
"$root/build/bench/train_models" "$cache"
if [ "${1-}" = lstm ]; then
    shift
    exec "$python" "$root/bench/train.py" "$cache/lstm.tflite" --no-onert "$@"
fi
"$root/build/examples/make_cnn" "$cache/cnn.tflite"
exec "$python" "$root/bench/train.py" "$cache/mlp.tflite" "$cache/cnn.tflite" \
    "$cache/resnet8.tflite" "$cache/mobilenet.tflite" "$@"
