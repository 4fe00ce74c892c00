#!/bin/sh
# Times adapters on SmolLM2-135M in int4, and MiniLM trained whole, beside PyTorch. It then compares
# what the adapters learn with PEFT's.
# Usage: bench/tune.sh [tune.py's options]
# The peers and the models are kept in FERRY_BENCH_CACHE, outside the repository.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${FERRY_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferry-bench}/language
python=$cache/venv/bin/python
decoder=$cache/dynamic_wi4b32.litertlm
export USE_HUB_KERNELS=NO # transformers would fetch kernels of its own

cmake -S "$root" -B "$root/build" >&2
cmake --build "$root/build" --parallel "$(nproc)" --target ferry_cli >&2
[ -x "$cache/venv/bin/pip" ] || python3 -m venv "$cache/venv"
"$python" -m pip install --quiet 'litert-torch==0.10.*' peft tflite >&2
[ -f "$decoder" ] || "$python" "$root/examples/convert_chat_model.py" \
    HuggingFaceTB/SmolLM2-135M-Instruct "$decoder" 1024 dynamic_wi4b32_afp32 >&2
"$python" "$root/bench/tune.py" "$decoder" "$cache/minilm.tflite" "$@"
exec "$python" "$root/bench/tune_quality.py" "$decoder"
