#!/bin/sh
# Builds a wheel that carries its libraries and their licences, on Debian or Ubuntu.
# Usage: scripts/wheel.sh FOLDER [option of `pip wheel`]...
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
folder=${1:?name a folder for the wheel}
shift
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

python3 -m venv "$work/tools"
PATH=$work/tools/bin:$PATH
export PIP_QUIET=1 PIP_DISABLE_PIP_VERSION_CHECK=1
pip install 'auditwheel==6.*' 'patchelf==0.17.*' 'wheel==0.*'
pip wheel --no-deps --wheel-dir "$work/plain" "$@" "$root"
auditwheel repair --wheel-dir "$work/repaired" "$work"/plain/*.whl 2>"$work/log" ||
    { cat "$work/log" >&2 && exit 1; }

wheel unpack --dest "$work/tree" "$work"/repaired/*.whl >/dev/null
licences=$(echo "$work"/tree/*/*.dist-info)/licenses
mkdir -p "$licences" "$folder"
for library in "$work"/tree/*/*.libs/*; do
    name=$(basename "$library" | sed -E 's/-[0-9a-f]{8}//')
    package=$(dpkg-query --search "*/$name" | head -n 1 | cut -d: -f1)
    cp "/usr/share/doc/$package/copyright" "$licences/$package"
done
wheel pack --dest-dir "$folder" "$work"/tree/*
