#!/usr/bin/env bash
# package.sh BUILD_FOLDER [CMAKE_OPTION...]
#
# Installs a build, moves it, runs its command on two hosts, and builds a project against it.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
prefix="$scratch/a prefix"

cmake --install "$1" --prefix "$scratch/first" >/dev/null
mv "$scratch/first" "$prefix"
# The package's own paths, such as ${_IMPORT_PREFIX}/include/drypod, may spell the checkout's too.
sed -E 's|\$\{\w+\}[[:alnum:]_./-]*||g' "$prefix"/lib*/cmake/*/* >"$scratch/other_paths"
if grep -F "$checkout" "$scratch/other_paths"; then exit 1; fi
cd "$scratch"

"$prefix/bin/drypod" run --hosts 2 "$checkout/tests/cluster/relay.txtpb" --output everything=y.npy
test -s y.npy

# The project has folders and headers of its own under the names of all of ours, and it includes all
# of ours. None of those may need protobuf, Asio or MPI.
test "$(ls "$prefix/include")" = drypod
cp -r "$checkout/examples/embedding" .
mapfile -t headers < <(cd "$prefix/include/drypod" && find . -name '*.h' -printf '%P\n')
for header in core/pod.h "${headers[@]}"; do
  mkdir -p "embedding/$(dirname "$header")"
  echo "#error drypod took $header from the project" >"embedding/$header"
done
printf '#include "drypod/%s"\n' "${headers[@]}" >embedding/every_header.cc
cat >>embedding/CMakeLists.txt <<'END'
target_include_directories(sum_rows BEFORE PRIVATE .)
target_sources(sum_rows PRIVATE every_header.cc)
add_executable(cluster_alone cluster_alone.cc)
target_link_libraries(cluster_alone PRIVATE drypod::drypod)
END
# It links only if no library needs one that is built on it.
cat >embedding/cluster_alone.cc <<'END'
#include "drypod/scheduler/cluster.h"
auto volatile close_cluster = &drypod::scheduler::Cluster::close;
int main() {}
END
if grep -rE '#include <(google|boost|mpi)' "$prefix/include"; then exit 1; fi
cmake -S embedding -B build -G Ninja -DCMAKE_PREFIX_PATH="$prefix" "${@:2}"
cmake --build build
test "$(build/sum_rows)" = "0 + 8 + 16 + 24 = 48"
