#!/bin/sh
# Cross-builds the core, cpu and train for musl and for macOS on arm64, and runs and trains with the
# musl build. It needs ninja, musl and a Python with ziglang: cross.sh PYTHON [TARGET...].
set -eu
cd "$(dirname "$0")/../.."
zig=$("$1" -c 'import ziglang; print(ziglang.__path__[0])')/zig
shift
[ $# -gt 0 ] || set -- x86_64-linux-musl aarch64-macos
export ZIG_GLOBAL_CACHE_DIR="$PWD/build-zig/cache" ZIG_LOCAL_CACHE_DIR="$PWD/build-zig/cache"

for target in "$@"; do
    build=build-zig/$target
    # The other builds test the kernels, so this one takes the cheapest, and no optimisation.
    cmake -S . -B "$build" -G Ninja --no-warn-unused-cli --toolchain cmake/zig.cmake -DZIG="$zig" -DZIG_TARGET="$target" \
        -DCMAKE_BUILD_TYPE=None -DCMAKE_C_FLAGS="-O0 -g0" -DFERRY_CPU_TARGETS=portable -DFERRY_WERROR=ON \
        -DFERRY_FLAT=ON -DFERRY_DOWNLOAD_LIBRARIES=OFF -DFERRY_TOOLS=OFF -DFERRY_TEXT=OFF \
        -DFERRY_BUILD_BACKENDS="cpu;train" --log-level=WARNING >/dev/null
    cmake --build "$build" -- -k 0 >"$build/log" 2>&1 || { cat "$build/log" && exit 1; }
    "$zig" cc -target "$target" -dynamic -O0 -g0 -fno-sanitize=undefined -Icore/include tests/package/app.c \
        -L"$build/lib" -lferry -o "$build/app"
    case $target in
    "$(uname -m)"-linux-musl)
        result=$(env -i LD_LIBRARY_PATH="$build/lib" "$build/app")
        [ "$result" = "0.50 3.00" ] || { echo "$target: the app printed $result" && exit 1; }
        echo "$target: runs and trains"
        ;;
    *) echo "$target: builds and links" ;;
    esac
done
