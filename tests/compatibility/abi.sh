#!/bin/sh
# Compares the C API and the plugin ABI with those of version 1, using abidiff (abigail-tools).
# `abi.sh record` writes the records, which is done once for each major version.
set -eu
cd "$(dirname "$0")/../.."
here=tests/compatibility
cmake -S . -B build-abi -DCMAKE_BUILD_TYPE=Debug -DFERRY_TESTS=OFF >/dev/null
cmake --build build-abi --parallel "$(nproc)" --target ferry ferry_backend_example >/dev/null

# A struct that starts with its size may grow at its end. abidiff's own suppression for that also
# hides members put in the middle, so the report is read here. ferry_params ends ferry_operator, and
# makes that grow too.
only_growth() {
    fixed='error|allocator|shape|quantization|geometry|buffer|progress'
    ! grep -Ev -e '^$' -e 'summary:' -e "type size (changed from|hasn't changed)" \
        -e 'data member insertions?:' -e 'there are data member changes:' -e 'reported earlier' \
        -e "type '(typedef|struct) ferry_params' .*changed:" \
        -e "^ +'.*', at offset [0-9]+ " | grep -E -v "^'struct ferry_[a-z_]+( at .*)?' changed:" ||
        return 1
    ! grep -E "^'struct ferry_($fixed)[ ']" build-abi/changes
}

compare() {
    abidw --headers-dir core/include/ferry --drop-private-types --exported-interfaces-only \
        --no-corpus-path --no-comp-dir-path --short-locs --no-elf-needed --no-architecture \
        --out-file "build-abi/$1.abi" "$2"
    [ "$mode" != record ] || cp "build-abi/$1.abi" "$here/v1/$1.abi"
    status=0
    abidiff --no-added-syms --leaf-changes-only "$here/v1/$1.abi" "build-abi/$1.abi" \
        >build-abi/changes || status=$?
    # 4 stands for changes that abidiff cannot call harmless or harmful.
    if [ $status -ne 0 ] && { [ $status -ne 4 ] || ! only_growth <build-abi/changes; }; then
        cat build-abi/changes
        exit 1
    fi
    echo "$1: compatible with version 1"
}

mode=${1:-check}
compare api build-abi/lib/libferry.so
compare plugin build-abi/examples/plugins.d/libferry_backend_example.so
