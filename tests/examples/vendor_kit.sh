#!/bin/sh
# Builds the example backends, and the one in docs/plugins.md, as a vendor would: outside the tree,
# against an installed Ferry. All must pass `ferry conform`.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
build=$1
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

cmake --install "$build" --prefix "$work/ferry" >/dev/null
PATH=$work/ferry/bin:$PATH
PKG_CONFIG_PATH=$(dirname "$(find "$work/ferry" -name ferry.pc)")
export PKG_CONFIG_PATH

cp -R "$root/examples/vendor_backend" example
cmake -S example -B example/build -DCMAKE_PREFIX_PATH="$work/ferry" >/dev/null
cmake --build example/build >/dev/null
FERRY_PLUGIN_PATH=example/build/plugins.d ferry conform example --cases 4 >example.log
grep '^CONV_2D' example.log

cp -R "$root/examples/pretend_npu" npu
cmake -S npu -B npu/build -DCMAKE_PREFIX_PATH="$work/ferry" >/dev/null
cmake --build npu/build >/dev/null
FERRY_PLUGIN_PATH=npu/build/plugins.d ferry conform pretend --cases 4 --operators CONV_2D

first_block() {
    awk -v fence="\`\`\`$1" '$0 == fence { inside = 1; next } inside && /^```/ { exit } inside' \
        "$root/docs/plugins.md"
}

mkdir plugins.d
first_block c >tiny.c
first_block ini >plugins.d/tiny.ini
first_block sh >steps.sh
sh -e steps.sh >tiny.log
grep '^RELU' tiny.log
