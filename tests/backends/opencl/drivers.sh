#!/bin/bash
# Runs `ferry conform opencl`, and the corpus if there is one, on a driver that needs no GPU.
#   drivers.sh pocl
#   drivers.sh oclgrind
#   drivers.sh intel PREFIX    a conda environment with intel-opencl-rt
#   drivers.sh rusticl ROOT    a Debian 13 system with mesa-opencl-icd; run it as root
# A kernel that fails its first check fails the script, though another backend gives the answer.
# FERRY is the command, CORPUS the folder with check.py, and PYTHON an interpreter with NumPy.
# OPERATORS narrows what is conformed, and CASES (4) says how often.
set -euo pipefail
project=$(realpath "$(dirname "$0")/../../..")
ferry=$(realpath "${FERRY:-$project/build/bin/ferry}")
corpus=${CORPUS:-$project/../shared/corpus}
driver=${1:?name pocl, oclgrind, intel or rusticl}
if [ "$driver" = rusticl ] && [ -z "${HAS_OWN_MOUNTS:-}" ]; then
    HAS_OWN_MOUNTS=1 exec unshare --mount "$0" "$@"
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export TMPDIR=$work FERRY_CACHE=$work/cache
wrapper=() cases=${CASES:-4} status=0

conform() {
    echo "-- conform on $driver: $*"
    "${wrapper[@]}" "$ferry" conform opencl -o "$work/cases" ${OPERATORS:+--operators "$OPERATORS"} \
        "$@" 2>&1 | tee "$work/log" | tail -n 20 || status=1
    if grep -E 'wrongly|Invalid (read|write)|data race|divergence|Oclgrind|Unaligned' "$work/log"; then
        status=1
    fi
}

check() {
    [ -d "$corpus" ] || return 0
    echo "-- corpus on $driver: $*"
    "${PYTHON:-python3}" "$corpus/check.py" "$ferry" "$@" --wrapper "${wrapper[*]}" || status=1
}

everything() {
    conform --cases "$cases"
    check float quantised train --backends 'opencl;cpu' --require opencl
    check more ops-float ops-quantised ops-more --backends 'opencl;cpu'
    # As on a phone.
    export FERRY_OPENCL_KERNELS=gpu FERRY_OPENCL_LAYOUT=fours FERRY_OPENCL_STORAGE=images
    conform --cases "$cases"
    check float quantised --backends 'opencl;cpu' --require opencl
}

# Shows a folder of this system inside the other, until the script ends.
share() {
    mkdir -p "$root$2"
    mount --bind "$1" "$root$2"
}

case $driver in
pocl)
    export OCL_ICD_VENDORS=/etc/OpenCL/vendors/pocl.icd
    everything
    ;;
oclgrind)
    # It interprets each work item, so it gets little. `ctest -R oclgrind` covers every kernel.
    wrapper=(oclgrind --data-races --check-api --max-wgsize 16 --num-threads 1)
    export FERRY_OPENCL_CHECK=off
    OPERATORS=${OPERATORS:-DEPTHWISE_CONV_2D,FULLY_CONNECTED,LOGICAL_AND,SOFTMAX} \
        conform --cases 1 --types float32,int8,bool
    check float/autoencoder_f32 quantised/autoencoder_int8 --backends 'opencl;cpu' --require opencl
    ;;
intel)
    export OCL_ICD_VENDORS=${2:?name the environment}/etc/OpenCL/vendors
    everything
    FERRY_OPENCL_ARITHMETIC=float16 conform --cases "$cases" --types float32
    ;;
rusticl)
    root=$(realpath "${2:?name the system}")
    prefix=$(realpath "$(dirname "$ferry")/..")
    for folder in "$prefix" "$work" "$corpus"; do
        [ ! -d "$folder" ] || share "$(realpath "$folder")" "$(realpath "$folder")"
    done
    [ ! -d "$corpus" ] || corpus=$(realpath "$corpus")
    # The command's other libraries come from here, where that system lacks them.
    libraries=/usr/lib/$(uname -m)-linux-gnu
    share "$libraries" /mnt
    wrapper=(chroot "$root" env "LD_LIBRARY_PATH=$prefix/lib:$libraries:/mnt"
        RUSTICL_ENABLE=llvmpipe RUSTICL_FEATURES=fp16 OCL_ICD_VENDORS=/etc/OpenCL/vendors/rusticl.icd)
    everything
    ;;
*)
    echo "there is no driver $driver" >&2
    exit 2
    ;;
esac
exit "$status"
