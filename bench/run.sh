#!/bin/sh
# Times Ferry beside LiteRT on two MobileNets, ResNet-50 and any other models that are named.
# Usage: bench/run.sh [MODEL or FOLDER]... [--peers all] [compare.py's other options]
# The peers and those three models are kept in FERRY_BENCH_CACHE, outside the repository.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
cache=${FERRY_BENCH_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/ferry-bench}
python=$cache/venv/bin/python

packages="numpy ai-edge-litert"
case " $* " in
*" --peers"*) packages="$packages onnxruntime tensorflow tf2onnx openvino onert" ;;
esac

cmake -S "$root" -B "$root/build" >&2
cmake --build "$root/build" --parallel "$(nproc)" --target ferry_cli >&2
[ -x "$cache/venv/bin/pip" ] || python3 -m venv "$cache/venv"
# shellcheck disable=SC2086
"$python" -m pip install --quiet $packages >&2
"$root/bench/make_models.sh" "$cache" >&2
exec "$python" "$root/bench/compare.py" --cache "$cache" "$cache/networks" "$@"
