#!/usr/bin/env bash
# bare_debian.sh [COMMAND]
#
# Runs the README's two commands, or else COMMAND, on the last commit in a minimal Debian 12, which
# it makes from this machine's package sources and then throws away. It needs root and mmdebstrap.
# If CCACHE_DIR is set, the build shares that cache. RELEASE may name another Debian, and dist/ is
# copied in too.
set -euo pipefail
checkout=$(realpath "$(dirname "$0")/../..")

# mmdebstrap calls back here, with the new root made and /proc and /dev mounted in it.
if [[ ${1:-} == --inside ]]; then
  root=$2
  settings=(HOME=/root PATH=/usr/sbin:/usr/bin:/sbin:/bin)
  mkdir "$root/drypod"
  git -C "$checkout" archive HEAD | tar -x -C "$root/drypod"
  [[ ! -d $checkout/dist ]] || cp -r "$checkout/dist" "$root/drypod"
  cp /etc/hosts "$root/etc/hosts"
  for name in ${!PIP_INDEX*} ${!UV_*}; do settings+=("$name=${!name}"); done
  if [[ -n ${PIP_CERT:-} ]]; then
    cp "$PIP_CERT" "$root/pip.crt"
    settings+=(PIP_CERT=/pip.crt)
  fi
  if [[ -n ${CCACHE_DIR:-} ]]; then
    mount --bind --mkdir "$CCACHE_DIR" "$root/ccache"
    trap 'umount "$root/ccache"' EXIT
    settings+=(CCACHE_DIR=/ccache CCACHE_BASEDIR=/drypod CCACHE_NOHASHDIR=1)
  fi
  env -i "${settings[@]}" chroot "$root" bash -ec "cd /drypod; $BARE_COMMAND"
  exit
fi

release=${RELEASE:-bookworm}
sources=()
if [[ -f /etc/apt/sources.list.d/debian.sources ]]; then
  sources=("$(mktemp --suffix=.sources)")
  trap 'rm "${sources[@]}"' EXIT
  sed "s/bookworm/$release/g" /etc/apt/sources.list.d/debian.sources >"${sources[0]}"
fi
BARE_COMMAND=${1:-./dev demo; ./dev test} unshare --mount mmdebstrap --variant=minbase \
  --customize-hook="$(printf %q "$checkout/tests/install/bare_debian.sh") --inside \"\$1\"" \
  "$release" /dev/null "${sources[@]}"
