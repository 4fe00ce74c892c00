#!/bin/sh
# Fails unless the core and the cpu backend for aarch64, stripped, are together under 1.5 MB.
set -eu
cd "$(dirname "$0")/../.."
limit=1500000
stripped=$(mktemp)
trap 'rm -f "$stripped"' EXIT

cmake --preset aarch64 --log-level=WARNING >/dev/null
cmake --build --preset aarch64 --target ferry ferry_backend_cpu --parallel "$(nproc)" >/dev/null
total=0
for library in libferry.so ferry/plugins.d/libferry_backend_cpu.so; do
    aarch64-linux-gnu-strip -o "$stripped" "build-aarch64/lib/$library"
    bytes=$(wc -c <"$stripped")
    echo "${library##*/}: $bytes bytes"
    total=$((total + bytes))
done
echo "together: $total bytes, of $limit"
[ "$total" -lt "$limit" ]
