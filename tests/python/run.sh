#!/bin/sh
# Builds the wheel, installs it in a fresh environment of $PYTHON, and tests it.
# The tests take their model and a second command from the release build.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
"$root/scripts/wheel.sh" . --config-settings=build-dir="$root/build-wheel" "$@"
"${PYTHON:-python3}" -m venv venv
venv/bin/pip --quiet --disable-pip-version-check install --no-compile ./*.whl pytest pillow \
    'ai-edge-litert==2.*'
venv/bin/python --version
venv/bin/python -B -m pytest --quiet -p no:cacheprovider "$root/tests/python"
