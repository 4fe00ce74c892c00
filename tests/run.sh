#!/bin/sh
# Builds Ferry and runs its tests. On Debian it first installs what is missing.
# Usage: tests/run.sh [PRESET [CTEST OPTION]...]; the presets are in CMakePresets.json.
set -eu
cd "$(dirname "$0")/.."
. scripts/debian.sh
preset=${1:-release}
[ $# -eq 0 ] || shift

[ "$preset" = aarch64 ] || arm_packages=
# shellcheck disable=SC2086
install_missing $build_packages $test_packages $arm_packages

cmake --preset "$preset" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset" --parallel "$(nproc)" "$@"
