#!/bin/sh
# Measures which lines of core/ the tests run, and fails under 90%. On Debian it first installs what
# is missing. build-coverage/report/index.html shows each line.
set -eu
cd "$(dirname "$0")/.."
. scripts/debian.sh
build="build-coverage"
# shellcheck disable=SC2086
install_missing $build_packages $test_packages gcovr

# The suites that are left out add little of the core, and are slow when unoptimised.
suites="core plugin format reference custom_operators cli cpu_layers cpu_quant"
cmake -S . -B $build --log-level=WARNING -DCMAKE_BUILD_TYPE=None \
    -DCMAKE_C_FLAGS="--coverage -fprofile-update=atomic" >/dev/null
# shellcheck disable=SC2046,SC2086
cmake --build $build --parallel "$(nproc)" --target $(printf 'test_%s ' $suites)
find $build -name '*.gcda' -delete
for suite in $suites; do
    $build/tests/test_"$suite"
done

mkdir -p $build/report
cd $build
gcovr --root .. --filter ../core/ --object-directory . --txt --html-details report/index.html \
    --fail-under-line 90 core
