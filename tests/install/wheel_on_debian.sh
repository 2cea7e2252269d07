#!/usr/bin/env bash
# bare_debian.sh runs this. It installs the wheel of dist/ where nothing of the build is, and then
# adds each optional part as drypod's own message says.
set -euo pipefail
# shellcheck source=tests/install/uses.sh
source "$(dirname "$0")/uses.sh"
readonly most_seconds=90

add() { DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" &>apt.log; }

add iproute2 python3-venv
if ldconfig -p | grep -E 'lib(fmt|hwy|LLVM|mpi|protobuf|spdlog)[.-]'; then exit 1; fi

SECONDS=0
python3 -m venv env
env/bin/pip install -q --no-cache-dir "$checkout"/dist/drypod-*.whl
echo "installed after $SECONDS s"
find_race env
echo "found the race after $SECONDS s, with $(python3 -V)"
((SECONDS < most_seconds))

# Each library inside needs its notice, and cmake/Manylinux.cmake gathers those of these.
site=$(echo env/lib/python*/site-packages)
test "$(cd "$site/drypod.libs" && printf '%s\n' * | cut -d - -f 1 | xargs)" = \
  "libcrypto libfmt libhwy libprotobuf libssl"
for name in fmt hwy protobuf ssl; do test -s "$site"/drypod-*/licenses/"lib$name-dev.txt"; done

debug_race env
ring_over_tcp env
SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=2 refuses "apt install openmpi-bin" env/bin/drypod run "${ring[@]}"
gather_without_a_compiler env

add clang-19 lld-19 llvm-19 openmpi-bin
gather_on_tiles env
ring_over_mpi env mpirun /usr/lib
echo "the wheel works on Debian $(</etc/debian_version)"
