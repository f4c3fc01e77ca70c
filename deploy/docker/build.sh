#!/usr/bin/env bash
# The image's first stage. Fills a new folder with eligo, the libraries that it was built against, and
# a Python with Gymnasium.
#
#   deploy/docker/build.sh PREFIX
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/toolchain.sh
source "$here/../../tools/toolchain.sh"
prefix=$(realpath --canonicalize-missing "${1:?usage: build.sh PREFIX}")
[[ ! -e $prefix ]] || { echo "eligo: $prefix exists already" >&2 && exit 2; }

use_toolchain
# The toolchain's own builds, of those that it has. What they depend on comes with them.
packages=(python=3.12 pip gymnasium=1.2)
for name in libstdcxx libtorch libhwy libgrpc libprotobuf libabseil prometheus-cpp sqlitecpp yaml-cpp \
  cuda-version cuda-cudart nccl; do
  for record in "$ELIGO_TOOLCHAIN/conda-meta/$name"-*.json; do
    if [[ $(basename "$record" .json) =~ ^$name-([^-]+)-([^-]+)$ ]]; then
      packages+=("$name=${BASH_REMATCH[1]}=${BASH_REMATCH[2]}")
    fi
  done
done
# No GPU need be there while the image is built.
# shellcheck disable=SC2031 # The caller's value is the one that is meant.
CONDA_OVERRIDE_CUDA=13.0 MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba} "$(conda_client)" create \
  --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "${packages[@]}"

# What only a build would need.
rm -rf "$prefix"/{include,lib/cmake,share/cmake,share/doc,share/man} "$prefix"/bin/{protoc*,grpc_*_plugin}
rm -rf "$prefix"/{*compiler_compat,x86_64-conda*,bin/x86_64-conda*}
find "$prefix/lib" -name '*.a' -delete

"$root/tools/install" "$prefix" --component runtime
install "$here/make-tokens.sh" "$prefix/bin/eligo-make-tokens"
install "$here/worker-ready.sh" "$prefix/bin/eligo-worker-ready"
install -D "$here/prepare.sh" "$prefix/libexec/eligo/prepare.sh"
