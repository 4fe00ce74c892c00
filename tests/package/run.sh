#!/bin/sh
# Runs and trains a model from outside the checkout, in each way that an app can get Ferry.
# It needs the release build, and dpkg-dev and file for the .deb. Its two further builds lie beside
# that one and take the given CMake options, so that a compiler cache serves them all.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
mkdir app
cp "$root/tests/package/app.c" app
cp "$root/tests/package/app.cmake" app/CMakeLists.txt

quietly() {
    "$@" >log 2>&1 || { tail -n 40 log && exit 1; }
}

expect_training() {
    result=$(env -i "$2")
    [ "$result" = "0.50 3.00" ] || { echo "$1: the app printed \"$result\"" && exit 1; }
    echo "$1: runs and trains"
}

with_cmake() {
    folder=$1
    shift
    rm -rf "$folder"
    quietly cmake -S app -B "$folder" "$@"
    quietly cmake --build "$folder" --target app --parallel "$(nproc)"
    expect_training "${folder##*/}" "$folder/app"
}

with_pkg_config() {
    # shellcheck disable=SC2046
    cc app/app.c -o "app-$1" $(PKG_CONFIG_PATH=$2/lib/pkgconfig pkg-config --cflags --libs ferry) \
        -Wl,-rpath,"$2/lib"
    expect_training "$1" "./app-$1"
}

with_text() {
    # shellcheck disable=SC2046
    cc "$root/tests/package/chat.c" -o chat -Wl,-rpath,"$1/lib" \
        $(PKG_CONFIG_PATH=$1/lib/pkgconfig pkg-config --cflags --libs ferry-text)
    [ "$(env -i ./chat 1.litertlm)" = "naïve" ] || { echo "$1: the app cannot chat" && exit 1; }
}

expect_only_public_symbols() {
    if nm --defined-only --extern-only "$@" | grep -E '^[0-9a-f]+ ' | grep -v ' ferry_'; then
        echo "$*: those symbols are not Ferry's to export" && exit 1
    fi
}

quietly cmake --install "$root/build" --prefix "$work/installed"
mv installed moved
with_cmake moved-package -DCMAKE_PREFIX_PATH="$work/moved"
with_pkg_config pkg-config "$work/moved"
"$root/build/tests/write_toys" .
with_text "$work/moved"
env -i moved/bin/ferry backends --json | grep "$work/moved/lib" >/dev/null
for library in moved/lib/libferry.so moved/lib/libferry_text.so moved/lib/ferry/plugins.d/*.so; do
    expect_only_public_symbols -D "$library"
done

quietly cpack --config "$root/build/CPackConfig.cmake" -B deb
dpkg-deb --extract deb/ferry_*.deb unpacked
test -f unpacked/usr/share/man/man1/ferry.1
with_cmake deb -DCMAKE_PREFIX_PATH="$work/unpacked/usr"

quietly cmake -S "$root" --preset static -DFERRY_TOOLS=OFF "$@"
quietly cmake --build "$root/build-static" --parallel "$(nproc)"
quietly cmake --install "$root/build-static" --prefix "$work/static-tree"
expect_only_public_symbols static-tree/lib/libferry.a static-tree/lib/libferry_text.a
with_text "$work/static-tree"
with_cmake static -DCMAKE_PREFIX_PATH="$work/static-tree"
with_pkg_config static-pkg-config "$work/static-tree"

with_cmake "$root/build-subproject" -DFERRY_SOURCE="$root" -DCMAKE_BUILD_TYPE=Release "$@"
