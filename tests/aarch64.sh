#!/usr/bin/env bash
# On x86-64: runs the instruction cases on both engines of an aarch64 softwarp, under qemu-user.
#
# usage: tests/aarch64.sh ROOT HOST_SOFTWARP AARCH64_SOFTWARP [CASE]...
#
# ROOT is a folder with aarch64's libc, libstdc++ and LLVM. CONTRIBUTING.md shows how to get it and the second build.
set -euo pipefail
[ $# -ge 3 ] || { sed -n 's/^# \(usage.*\)/\1/p' "$0" >&2; exit 2; }
root=$(realpath "$1") host=$(realpath "$2") guest=$(realpath "$3")
shift 3
cd "$(dirname "$0")/cases/isa"
[ $# -gt 0 ] || set -- *.cu

# The guest's downloads and the programs are kept between runs.
work=$(dirname "$guest")/cases
mkdir -p "$work/bin"
ln -sf "$(command -v aarch64-linux-gnu-g++)" "$work/bin/g++"
# The default CPU has every extension, some of which are slow to emulate.
export QEMU_LD_PREFIX=$root QEMU_CPU=${QEMU_CPU:-neoverse-n1}
emulated() {
  PATH=$work/bin:$PATH SOFTWARP_CACHE=$work/cache SOFTWARP_LLVM=$(echo "$root"/usr/lib/aarch64-linux-gnu/libLLVM.so.*) \
    qemu-aarch64 "$guest" "$@"
}
libraries=$(emulated run printenv -- LIBRARY_PATH)

failed=0
for case in "${@%.cu}"; do
  read -ra flags < <(sed -n '1s|^// flags:||p' "$case.cu"; echo)
  if [ ! "$work/$case" -nt "$case.cu" ]; then
    "$host" nvcc -ccbin aarch64-linux-gnu-g++ -std=c++17 "${flags[@]}" "$case.cu" -o "$work/$case" \
      -Xlinker -rpath-link="${libraries%%:*}" -L"${libraries%%:*}"
  fi
  for engine in jit interp; do
    if emulated run --engine $engine qemu-aarch64 -- "$work/$case" > "$work/$case.$engine" &&
      cmp --silent "$case.out" "$work/$case.$engine"; then
      echo "ok $case $engine"
    else
      echo "FAILED $case $engine: see $work/$case.$engine"
      failed=$((failed + 1))
    fi
  done
done
echo "$((2 * $# - failed)) of $((2 * $#)) runs match the H100"
[ $failed = 0 ]
