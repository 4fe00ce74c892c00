#!/bin/sh
# Lays the release build's libraries out as an APK does, and runs, trains and chats from there with
# no options. It needs patchelf, which gives them the names of a FERRY_FLAT build.
# shellcheck disable=SC2015
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

fail() {
    cat log && echo "flat folder: $1" && exit 1
}

mkdir lib
cp "$root"/build/lib/libferry.so "$root"/build/lib/libferry_text.so "$root"/build/lib/ferry/plugins.d/*.so \
    "$root"/build/examples/plugins.d/libferry_backend_example.so lib
for name in libferry.so libferry_text.so; do
    patchelf --set-soname $name lib/$name
done
patchelf --replace-needed libferry.so.1 libferry.so lib/libferry_text.so
for source in package/app.c package/chat.c platform/list_backends.c; do
    cc -I"$root/core/include" -I"$root/text/include" "$root/tests/$source" -Llib -lferry_text -lferry \
        -o "$(basename $source .c)"
done
"$root/build/tests/write_toys" .

# The loader's path is relative, as Ferry's own then is.
run() {
    env -i LD_LIBRARY_PATH=lib "$@" >log 2>&1
}

run ./app && [ "$(cat log)" = "0.50 3.00" ] || fail "the app does not run and train"
run ./chat 1.litertlm && [ "$(cat log)" = "naïve" ] || fail "the app cannot chat"

mkdir -p elsewhere/lib
for decoy in libferry.so libferry_backend_decoy.so lib/libferry.so lib/libferry_backend_decoy.so; do
    cp lib/libferry_backend_example.so elsewhere/$decoy
done
echo "not a library" >lib/libferry_backend_broken.so
run ./list_backends elsewhere || fail "the backends cannot be listed"
! grep -q decoy log || fail "the working folder was searched"
grep -q '^cpu 10 \[acl_neon, ruy, xnnpack\] available$' log || fail "cpu does not describe itself"
grep -q '^example .* available$' log || fail "a vendor's backend is not found"
grep -q '^broken .* cannot load its library' log || fail "a broken backend is not explained"
run ./app || fail "a broken backend stops the others"
echo "flat folder: runs, trains and chats"
