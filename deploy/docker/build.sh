#!/usr/bin/env bash
# The image's first stage. Fills a new folder with eligo, the libraries that it was built against, a
# Python with Gymnasium's own tasks, and the notices of all those packages.
#
#   deploy/docker/build.sh PREFIX
set -euo pipefail
here=$(dirname "$(readlink -f "$0")")
# shellcheck source=tools/toolchain.sh
source "$here/../../tools/toolchain.sh"
prefix=$(realpath --canonicalize-missing "${1:?usage: build.sh PREFIX}")
[[ ! -e $prefix ]] || { echo "eligo: $prefix exists already" >&2 && exit 2; }

lock=image
[[ $(settings_of default) != cuda ]] || lock=image-cuda
install_packages create "$prefix" "$lock"
toolchain=$(use_toolchain && echo "$ELIGO_TOOLCHAIN")
"$prefix/bin/python" "$root/deploy/notices/notices.py" "$prefix/share/eligo/notices" "$toolchain" "$prefix"

# What only a build would need.
rm -rf "$prefix"/{include,lib/cmake,share/cmake,share/doc,share/man} "$prefix"/bin/{protoc*,grpc_*_plugin}
rm -rf "$prefix"/{*compiler_compat,x86_64-conda*,bin/x86_64-conda*}
find "$prefix/lib" -name '*.a' -delete

"$root/tools/install" "$prefix" --component runtime
install "$here/make-tokens.sh" "$prefix/bin/eligo-make-tokens"
install "$here/worker-ready.sh" "$prefix/bin/eligo-worker-ready"
install -D "$here/prepare.sh" "$prefix/libexec/eligo/prepare.sh"
