#!/usr/bin/env bash
# Installs the wheel of dist/ into conda-forge's Pythons, which are never activated: JAX beside this
# machine's own OpenMPI, and ttnn on the oldest system that the wheel's tag allows. It needs root and
# micromamba.
set -euo pipefail
# shellcheck source=tests/install/uses.sh
source "$(dirname "$0")/uses.sh"

# create FOLDER PACKAGE...
create() {
  XDG_CACHE_HOME='' micromamba create -q -y -p "$scratch/$1" --override-channels -c conda-forge \
    "${@:2}" >/dev/null
}

create jax python=3.13 pip openmpi=5
jax/bin/pip install -q --root-user-action=ignore "$checkout"/dist/drypod-*.whl
find_race jax
ring_over_mpi jax jax/bin/mpirun "$scratch/jax/lib"
ring_over_mpi jax /usr/bin/mpirun /usr/lib
create mpich mpich
ends 2 "the mpirun of MPICH" mpich/bin/mpirun -n 2 jax/bin/drypod run "${ring[@]}"

# Its bin/ has the only compiler and the only OpenMPI in the root below.
create ttnn python=3.10 pip openmpi=5 clangxx lld llvm-tools bash
ttnn/bin/pip install -q --root-user-action=ignore "$checkout"/dist/drypod-*.whl ttnn==0.81.1

# That root has glibc 2.34, and the libraries of GCC 11.
create old sysroot_linux-64=2.34 libstdcxx-ng=11 libgcc-ng=11 libzlib=1.2.11
root=$(echo "$scratch"/old/*/sysroot)
cp -P old/lib/lib{gcc_s,stdc++,z}.so.* "$root/lib64"
mkdir -p "$root"/{bin,dev,etc,proc,tmp} "$root$scratch"
ln -s "$scratch/ttnn/bin/bash" "$root/bin/sh"
cp /etc/{hosts,passwd} "$root/etc"
cp "$checkout"/examples/ttnn_matmul.py "$checkout"/tests/ttnn/{sum_over_chips,ttnn_kit}.py .
# shellcheck disable=SC2016 # The inner shell expands these.
on_old_system=(unshare --mount sh -ec '
  mount --bind "$PWD" "$0$PWD"; mount --rbind /dev "$0/dev"; mount --rbind /proc "$0/proc"
  exec unshare --root="$0" --wd="$PWD" "$@"' "$root")

ends 0 "glibc 2.34" "${on_old_system[@]}" \
  ttnn/bin/python -c 'import os; print(os.confstr("CS_GNU_LIBC_VERSION"))'
ends 0 "[10.0, 10.0, 10.0]" "${on_old_system[@]}" ttnn/bin/drypod run --pod wormhole:1 ttnn_matmul.py
ends 0 "[3.0, 3.0]" "${on_old_system[@]}" \
  ttnn/bin/mpirun "${two_ranks[@]}" ttnn/bin/drypod run --pod wormhole:2 sum_over_chips.py
# The reader of Mosaic bytecode is a program inside the library, where auditwheel does not look.
ends 1 "error[race]" "${on_old_system[@]}" jax/bin/drypod run --pod v5p:4 shift.py
echo "the wheel works with conda-forge"
