#!/bin/sh
# Builds Ferry and chats with a language model. On Debian it first installs what is missing.
#   examples/chat.sh                    SmolLM2-135M-Instruct, fetched and converted once
#   examples/chat.sh MODEL [OPTION...]  a .litertlm or .task, or a Hugging Face name or folder
# The options are those of `ferry generate`. What it converts is left in build/chat.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
. "$root/scripts/debian.sh"
work=$root/build/chat
mkdir -p "$work"

model=HuggingFaceTB/SmolLM2-135M-Instruct
case ${1:--} in
-*) ;;
*) model=$1 && shift ;;
esac
case $model in
*.litertlm | *.task | *.tflite) [ -f "$model" ] || { echo "There is no file $model" >&2 && exit 1; } ;;
esac

quietly() {
    "$@" >"$work/log" 2>&1 </dev/null || { tail -n 40 "$work/log" >&2 && exit 1; }
}

# shellcheck disable=SC2086
install_missing $build_packages >&2 </dev/null
echo "== Building" >&2
quietly cmake -S "$root" -B "$root/build"
quietly cmake --build "$root/build" --parallel "$(nproc)" --target ferry_cli

if [ ! -f "$model" ]; then
    [ ! -d "$model" ] || model=$(cd "$model" && pwd)
    converted=$work/$(printf %s "$model" | tr / _).litertlm
    if [ ! -f "$converted" ]; then
        echo "== Installing litert-torch, which takes some gigabytes, in $work/venv" >&2
        install_missing python3-venv >&2 </dev/null
        quietly python3 -m venv "$work/venv"
        quietly "$work/venv/bin/pip" install 'litert-torch==0.10.*'
        echo "== Converting $model, which takes some minutes" >&2
        quietly "$work/venv/bin/python" "$root/examples/convert_chat_model.py" "$model" "$converted"
    fi
    model=$converted
fi

# With no terminal to chat on, and nothing piped in, there still is a reply to see.
if [ $# -eq 0 ] && [ ! -t 0 ]; then
    prompt=$(cat)
    set -- --prompt "${prompt:-Why is the sea salty?}"
fi
exec "$root/build/bin/ferry" generate "$model" "$@"
