#!/bin/sh
# Runs onert's own Python module on its own library and on the build's, and compares the answers.
# $PYTHON needs numpy, pytest and onert 0.1.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
exec "${PYTHON:-python3}" -B -m pytest --quiet -p no:cacheprovider "$here" "$@"
