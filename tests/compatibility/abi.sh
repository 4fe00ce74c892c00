#!/bin/sh
# Compares the C API and the plugin ABI with those of version 1, using abidiff (abigail-tools).
# `abi.sh record` writes the records, which is done once for each major version.
set -eu
cd "$(dirname "$0")/../.."
here=tests/compatibility
cmake -S . -B build-abi -DCMAKE_BUILD_TYPE=Debug -DFERRY_TESTS=OFF >/dev/null
cmake --build build-abi --parallel "$(nproc)" --target ferry ferry_backend_example >/dev/null

compare() {
    abidw --headers-dir core/include/ferry --drop-private-types --exported-interfaces-only \
        --no-corpus-path --no-comp-dir-path --short-locs --no-elf-needed --no-architecture \
        --out-file "build-abi/$1.abi" "$2"
    [ "$mode" != record ] || cp "build-abi/$1.abi" "$here/v1/$1.abi"
    abidiff --no-added-syms --suppressions "$here/growth.abignore" "$here/v1/$1.abi" "build-abi/$1.abi"
    echo "$1: compatible with version 1"
}

mode=${1:-check}
compare api build-abi/lib/libferry.so
compare plugin build-abi/examples/plugins.d/libferry_backend_example.so
