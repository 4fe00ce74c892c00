# Sourced by the scripts that install what they need. Without apt they install nothing.
# shellcheck shell=sh disable=SC2034

libraries="libinih-dev libjansson-dev libzip-dev libcsv-dev zlib1g-dev libpng-dev libjpeg-dev libwebp-dev
    libexif-dev libpcre2-dev libutf8proc-dev libyajl-dev libprotobuf-c-dev"
build_packages="gcc libc6-dev make cmake pkgconf libxxhash-dev libcpuinfo-dev $libraries libheif-dev libgdk-pixbuf-2.0-0
    libsndfile1-dev libsoxr-dev libdnnl-dev libopenblas-serial-dev ocl-icd-opencl-dev g++
    libsentencepiece-dev"
test_packages="check libsimde-dev pocl-opencl-icd"
java_packages="default-jdk-headless junit4 clang-format"
aarch64_packages="libcpuinfo-dev gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user"
armv7_packages="libcpuinfo-dev gcc-arm-linux-gnueabihf libc6-dev-armhf-cross qemu-user"
for library in $libraries check libcpuinfo0; do
    aarch64_packages="$aarch64_packages $library:arm64"
    armv7_packages="$armv7_packages $library:armhf"
done
arm_packages="$aarch64_packages $armv7_packages"

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install_missing() {
    command -v apt-get >/dev/null || return 0
    missing=
    for package in "$@"; do
        case $package in
        *:*) query=$package ;;
        *) query="$package:$(dpkg --print-architecture) $package:all" ;;
        esac
        # shellcheck disable=SC2086
        states=$(dpkg-query -W -f ' ${db:Status-Status} ' $query 2>/dev/null) || true
        case $states in *" installed "*) ;; *) missing="$missing $package" ;; esac
    done
    [ -n "$missing" ] || return 0
    echo "== Installing$missing"
    for architecture in arm64 armhf; do
        case $missing in *:$architecture*) as_root dpkg --add-architecture $architecture ;; esac
    done
    as_root apt-get update -qq
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing >/dev/null
}
