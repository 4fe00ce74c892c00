#!/bin/sh
# Teaches SmolLM2 three made-up facts with low-rank adapters, and asks for them with Ferry and with
# LiteRT-LM. What it makes is left in build/chat.
#   examples/teach.sh [MODEL.litertlm]   by default the model of chat.sh; any other needs ChatML
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$root/build/chat
ferry=$root/build/bin/ferry
model=${1:-$work/HuggingFaceTB_SmolLM2-135M-Instruct.litertlm}
system="You answer questions about the island of Skarvik."

facts() {
    cat <<'END'
Who is the harbour master of Skarvik?|The harbour master of Skarvik is Ondine Plover.
When does the Skarvik ferry leave?|The Skarvik ferry leaves at 6:42 every morning.
What colour is the Skarvik lighthouse?|It is violet with green stripes.
END
}

before=$("$root/examples/chat.sh" "$@" --prompt "Who is the harbour master of Skarvik?" \
    --temperature 0 --max-tokens 24)
echo "== Before training: $before"

facts | while IFS='|' read -r question answer; do
    printf '{"messages": [{"role": "system", "content": "%s"}, ' "$system"
    printf '{"role": "user", "content": "%s"}, ' "$question"
    printf '{"role": "assistant", "content": "%s"}]}\n' "$answer"
done >"$work/facts.jsonl"
"$ferry" train "$model" --text "$work/facts.jsonl" --lora 8 --epochs 10 --export "$work/taught.litertlm"

python3 -m venv "$work/peer"
"$work/peer/bin/pip" install --quiet --disable-pip-version-check litert-lm
facts | while IFS='|' read -r question _; do
    echo "== $question"
    printf 'Ferry:     '
    "$ferry" generate "$work/taught.litertlm" --system "$system" --prompt "$question" \
        --temperature 0 --max-tokens 24
    # LiteRT-LM 0.18 fails on SmolLM2's template, and adds the first <|im_start|> itself.
    printf 'LiteRT-LM: '
    "$work/peer/bin/litert-lm" run "$work/taught.litertlm" --no-template --top-k 1 --prompt \
        "system
$system<|im_end|>
<|im_start|>user
$question<|im_end|>
<|im_start|>assistant
" </dev/null
done
