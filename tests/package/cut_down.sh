#!/bin/sh
# Builds the library for one model's operators, and runs that model and others with it.
# The command and the full library come from the release build.
# shellcheck disable=SC2015
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
ferry=$root/build/bin/ferry
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    cat log && echo "cut down: $1" && exit 1
}

configure() {
    cmake -S "$root" -B cut -DFERRY_TOOLS=OFF -DFERRY_TEXT=OFF -DFERRY_BUILD_BACKENDS=cpu \
        -DFERRY_CPU_TARGETS=portable -DFERRY_OPERATORS="$1" >log 2>&1
}

run_cut() {
    LD_LIBRARY_PATH=$work/cut/lib "$ferry" "$@" >log 2>&1
}

"$ferry" conform cpu --operators DEPTHWISE_CONV_2D,RFFT2D --types float32 --cases 1 --save-all \
    -o cases >log || fail "no cases were made"
"$ferry" info cases/DEPTHWISE_CONV_2D_*/model.tflite --json >model.json

! configure "CONV_2" && grep -q "CONV_2 is neither" log || fail "a misspelt name was taken"
configure "$work/model.json;PAD;softmax, Erf" || fail "it cannot be configured"
cmake --build cut --parallel "$(nproc)" >log 2>&1 || fail "it cannot be built"

run_cut conform cpu --operators DEPTHWISE_CONV_2D,SOFTMAX,ADD --cases 4 || fail "a kept operator fails"
run_cut bench cases/DEPTHWISE_CONV_2D_*/model.tflite --runs 1 --profile &&
    grep -Eq " (depthwise|gemm|conv_direct) " log || fail "the model does not get its kernel"
! run_cut bench cases/RFFT2D_*/model.tflite && grep -q "RFFT2D.*FERRY_OPERATORS" log ||
    fail "an operator that was cut is not refused by name"

nm cut/lib/libferry.so cut/lib/ferry/plugins.d/*.so >symbols
grep -q ' custom_erf$' symbols || fail "a listed custom operator is gone"
! grep -E ' (reference_rfft|custom_mfcc|ferry_cpu_(fourier|winograd)_kernels_.*)$' symbols >log ||
    fail "those were left in"
echo "cut down: runs its model, and refuses others"
