#!/bin/sh
# Builds Ferry and runs its tests. On Debian it first installs what is missing.
# Usage: tests/run.sh [PRESET [CTEST OPTION]...]; the presets are in CMakePresets.json.
set -eu
cd "$(dirname "$0")/.."
. scripts/debian.sh
preset=${1:-release}
[ $# -eq 0 ] || shift

arm_packages=
[ "$preset" != aarch64 ] || arm_packages="gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user
    check:arm64 libinih-dev:arm64 libjansson-dev:arm64 libzip-dev:arm64 libstb-dev:arm64
    zlib1g-dev:arm64"
# shellcheck disable=SC2086
install_missing $build_packages $test_packages $arm_packages

cmake --preset "$preset" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset" --parallel "$(nproc)" "$@"
