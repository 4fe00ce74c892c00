#!/bin/sh
# Builds a wheel of HEAD through a git URL, installs it in a fresh environment, and tests it.
# The tests take their model and the command from the release build.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
python3 -m venv venv
pip="venv/bin/pip --quiet --disable-pip-version-check"
$pip wheel --no-deps --no-cache-dir "git+file://$root@$(git -C "$root" rev-parse HEAD)"
$pip install ./*.whl pytest
venv/bin/python -B -m pytest --quiet -p no:cacheprovider "$root/tests/python"
