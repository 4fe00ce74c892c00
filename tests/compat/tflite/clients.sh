#!/bin/sh
# Runs clients of TensorFlow Lite that were written elsewhere on the release build. It needs
# espeak-ng, and installs the clients into the environment of $PYTHON, or else into a new one.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
build=$here/../../../build
if [ -z "${PYTHON:-}" ]; then
    work=$(mktemp -d)
    trap 'rm -rf "$work"' EXIT
    python3 -m venv "$work"
    PYTHON=$work/bin/python
fi
"$PYTHON" -m pip install --quiet --disable-pip-version-check --no-compile \
    'pyopen-wakeword==1.1.*' 'pymicro-wakeword==2.5.*' 'ai-edge-litert==2.*'
"$PYTHON" "$here/same_scores.py" "$build/lib/ferry/tflite/libtensorflowlite_c.so"
"$PYTHON" "$here/same_delegate.py" "$build"
