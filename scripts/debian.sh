# Sourced by the scripts that install what they need. Without apt they install nothing.
# shellcheck shell=sh disable=SC2034

build_packages="gcc libc6-dev make cmake pkgconf libinih-dev libjansson-dev libzip-dev libstb-dev
    zlib1g-dev libdnnl-dev libopenblas-serial-dev ocl-icd-opencl-dev"
test_packages="check libsimde-dev pocl-opencl-icd"
arm_packages="gcc-aarch64-linux-gnu libc6-dev-arm64-cross qemu-user check:arm64 libinih-dev:arm64
    libjansson-dev:arm64 libzip-dev:arm64 libstb-dev:arm64 zlib1g-dev:arm64"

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
    case $missing in *:arm64*) as_root dpkg --add-architecture arm64 ;; esac
    as_root apt-get update -qq
    # shellcheck disable=SC2086
    as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get install -y -qq --no-install-recommends $missing >/dev/null
}
