# shellcheck shell=bash
# What the trials of an installed drypod share. Each use takes the environment's folder, runs with
# only loopback, and ends the script if it fails. They need root and iproute2.
checkout=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch" || exit
export XDG_CACHE_HOME=$scratch/cache TPU_SKIP_MDS_QUERY=1
readonly two_ranks=(--allow-run-as-root --oversubscribe -n 2 --mca btl "self,vader")

offline() { unshare --net sh -c 'ip link set lo up && exec "$@"' sh "$@"; }

# ends STATUS WORDS COMMAND...: what it printed stays in the file `said`.
ends() {
  local status=0
  offline "${@:3}" >said 2>&1 || status=$?
  if ((status != $1)) || ! grep -m 1 -F -- "$2" said; then
    cat said
    echo "expected status $1 and '$2', but got status $status from: ${*:3}"
    exit 1
  fi
}

# refuses WORDS COMMAND...
refuses() {
  ends 2 "$@"
  test "$(wc -l <said)" = 1
}

find_race() {
  sed -n '/^```python shift.py$/,/^```$/{//!p}' "$checkout/README.md" >shift.py
  ends 1 "error[race]: two unordered accesses to out" "$1/bin/drypod" run --pod v5p:4 shift.py
}

# After find_race.
debug_race() {
  echo continue | ends 1 "> shift.py(9)kernel()" "$1/bin/drypod" debug --pod v5p:4 shift.py
}

readonly ring=(--pod v5p:8 "$checkout/examples/megacore_ring.py")
ring_over_tcp() { ends 0 "2 hosts, over tcp" "$1/bin/drypod" run --hosts 2 "${ring[@]}"; }

# ring_over_mpi ENVIRONMENT MPIRUN FOLDER: both ranks must load the OpenMPI in FOLDER.
ring_over_mpi() {
  DRYPOD_LOG=debug ends 0 "2 hosts, over mpi" \
    "$2" "${two_ranks[@]}" "$1/bin/drypod" run "${ring[@]}"
  test "$(grep -cF "loaded OpenMPI from $3" said)" = 2
}

readonly gather=(run --hosts 2 "$checkout/examples/tile/all_gather.txtpb" --input x=x.npy
  --output y=y.npy)
prepare_gather() {
  rm -rf cache/drypod y.npy
  "$1/bin/python" -c 'import numpy as np; np.save("x.npy", np.random.rand(8, 128).astype("f4"))'
}

gather_on_tiles() {
  prepare_gather "$1"
  ends 0 "2 hosts, over tcp" "$1/bin/drypod" "${gather[@]}"
  "$1/bin/python" -c 'import numpy as np; assert (np.load("y.npy") == np.load("x.npy")).all()'
}

gather_without_a_compiler() {
  prepare_gather "$1"
  ends 2 "apt install clang" env PATH=/nowhere "$1/bin/drypod" "${gather[@]}"
}
