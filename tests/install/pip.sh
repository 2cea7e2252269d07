#!/usr/bin/env bash
# Builds the last commit with pip from its git URL, and uses it in a new environment. It does so
# again as if OpenMPI's headers were missing.
set -euo pipefail
CCACHE_DIR=$(ccache --get-config cache_dir)
# shellcheck source=tests/install/uses.sh
source "$(dirname "$0")/uses.sh"

# With these, what `./dev build` has compiled is not compiled again.
cached=(-Cbuild-dir=build/wheel -Ccmake.define.CMAKE_CXX_COMPILER_LAUNCHER=ccache)
export CCACHE_DIR CCACHE_BASEDIR=$scratch CXX=c++ TMPDIR=$scratch

install_and_use() {
  env/bin/pip install -q "${cached[@]}" "$@" "git+file://$checkout"
  find_race env
  ring_over_tcp env
  gather_without_a_compiler env
  gather_on_tiles env
}

python3 -m venv env
env/bin/pip install -q --upgrade pip
install_and_use
ring_over_mpi env mpirun /usr/lib

env/bin/pip uninstall -q -y drypod
install_and_use -Ccmake.define.CMAKE_DISABLE_FIND_PACKAGE_MPI=ON
ends 2 "install OpenMPI" mpirun "${two_ranks[@]}" env/bin/drypod run "${ring[@]}"
echo "both installations work"
