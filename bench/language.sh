#!/bin/sh
# Times SmolLM2-135M in int8 and int4 beside LiteRT-LM and llama.cpp, and scores its answers.
# Usage: bench/language.sh [language.py's options]
# The peers and the models are kept in FERRY_BENCH_CACHE, outside the repository.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${FERRY_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferry-bench}/language
python=$cache/venv/bin/python
source=HuggingFaceTB/SmolLM2-135M-Instruct
export USE_HUB_KERNELS=NO # transformers would fetch kernels of its own

cmake -S "$root" -B "$root/build" >&2
cmake --build "$root/build" --parallel "$(nproc)" --target ferry_cli >&2
[ -x "$cache/venv/bin/pip" ] || python3 -m venv "$cache/venv"
# llama.cpp is compiled here, for this processor.
CMAKE_ARGS=-DLLAVA_BUILD=OFF "$python" -m pip install --quiet --no-binary llama-cpp-python \
    'litert-torch==0.10.*' litert-lm llama-cpp-python gguf "$root" >&2
for recipe in dynamic_wi8 dynamic_wi4b32; do
    [ -f "$cache/$recipe.litertlm" ] || "$python" "$root/examples/convert_chat_model.py" \
        "$source" "$cache/$recipe.litertlm" 1024 "${recipe}_afp32" >&2
done
[ -f "$cache/dynamic_wi4b32.gguf" ] || "$python" "$root/bench/make_gguf.py" "$source" \
    "Q8_0=$cache/dynamic_wi8.gguf" "Q4_0=$cache/dynamic_wi4b32.gguf"
"$python" "$root/bench/language.py" "$cache/dynamic_wi8.litertlm" "$cache/dynamic_wi4b32.litertlm" "$@"
exec "$python" "$root/bench/language_quality.py" "$source" \
    "$cache/dynamic_wi8.litertlm" "$cache/dynamic_wi4b32.litertlm"
