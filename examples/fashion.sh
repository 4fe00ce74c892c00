#!/bin/sh
# Builds Ferry, makes a small CNN, trains it on Fashion-MNIST, and classifies with the trained file.
# On Debian it first installs what is missing. The results are left in build/fashion.
set -eu
cd "$(dirname "$0")/.."
. scripts/debian.sh
data=${FASHION_MNIST:-/usr/share/datasets/fashion-mnist}
work=build/fashion
ferry=build/bin/ferry

# Copies one test picture into an IDX file of its own: a header for 28x28 bytes, and the pixels.
extract_picture() {
    printf '\000\000\010\002\000\000\000\034\000\000\000\034'
    gzip -dc "$data/t10k-images-idx3-ubyte.gz" | tail -c "+$((17 + $1 * 784))" | head -c 784
}

true_name() {
    label=$(gzip -dc "$data/t10k-labels-idx1-ubyte.gz" | od -An -tu1 -j "$((8 + $1))" -N 1)
    sed -n "$((label + 1))p" "$work/labels.txt"
}

dataset="dataset-fashion-mnist"
[ ! -e "$data/train-images-idx3-ubyte.gz" ] || dataset=
# shellcheck disable=SC2086
install_missing $build_packages $dataset

echo "== Building"
cmake -S . -B build --log-level=WARNING
cmake --build build --parallel "$(nproc)" \
    --target ferry_cli example_make_cnn >build/fashion.log ||
    { tail -n 40 build/fashion.log >&2 && exit 1; }

echo "== Making an untrained CNN with the graph builder"
mkdir -p "$work"
build/examples/make_cnn "$work/untrained.tflite"
printf '%s\n' T-shirt trousers pullover dress coat sandal shirt sneaker bag 'ankle boot' \
    >"$work/labels.txt"

echo "== Training on 60,000 pictures; the accuracy is that on the 10,000 test pictures"
"$ferry" train "$work/untrained.tflite" --std 255 \
    -i "$data/train-images-idx3-ubyte.gz" --target "$data/train-labels-idx1-ubyte.gz" \
    --val-input "$data/t10k-images-idx3-ubyte.gz" --val-target "$data/t10k-labels-idx1-ubyte.gz" \
    --loss cce --optimizer adam --lr 0.003 --lr-schedule cosine --batch 64 --epochs 4 \
    --export "$work/fashion.tflite"

echo "== Classifying with $work/fashion.tflite"
for number in 0 1 2; do
    extract_picture "$number" >"$work/picture$number.idx"
    printf 'test picture %s (%s): ' "$number" "$(true_name "$number")"
    "$ferry" run "$work/fashion.tflite" -i "$work/picture$number.idx" --std 255 \
        --labels "$work/labels.txt" --top 1
done
