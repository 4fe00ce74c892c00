#!/bin/sh
# Builds Ferry and runs its tests. On Debian it first installs what is missing.
# Usage: tests/run.sh [PRESET [CTEST OPTION]...]; the presets are in CMakePresets.json.
set -eu
cd "$(dirname "$0")/.."
. scripts/debian.sh
preset=${1:-release}
[ $# -eq 0 ] || shift

case $preset in
aarch64) cross_packages=$aarch64_packages ;;
armv7) cross_packages=$armv7_packages ;;
*) cross_packages= ;;
esac
# shellcheck disable=SC2086
install_missing $build_packages $test_packages $cross_packages

cmake --preset "$preset" --log-level=WARNING >/dev/null
cmake --build --preset "$preset" --parallel "$(nproc)"
ctest --preset "$preset" --parallel "$(nproc)" "$@"
folder=build-$preset
[ "$preset" != release ] || folder=build
grep -a '^skipped: ' "$folder/Testing/Temporary/LastTest.log" | sort -u
