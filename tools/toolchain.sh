# shellcheck shell=bash
# Installs the pinned environments and builds with them. Sourced by the scripts beside it.
#
#   ELIGO_CACHE           holds environments and the compiler cache (default: ~/.cache/eligo)
#   ELIGO_CUDA            1 builds for GPUs, and 0 does not (default: 1 if there is an NVIDIA driver)
#   ELIGO_MICROMAMBA_URL  where micromamba comes from, if no conda client is on the PATH

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${ELIGO_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/eligo}

if [[ -z ${ELIGO_CUDA:-} ]]; then
  ELIGO_CUDA=0
  if command -v nvidia-smi >/dev/null; then ELIGO_CUDA=1; fi
elif [[ $ELIGO_CUDA != [01] ]]; then
  echo "eligo: ELIGO_CUDA must be 1 or 0" >&2
  exit 2
fi

# Prints the path of a conda client, fetching micromamba if the PATH has none.
conda_client() {
  command -v micromamba || command -v mamba || command -v conda || {
    local releases=https://github.com/mamba-org/micromamba-releases/releases
    if [[ ! -x $cache/micromamba ]]; then
      curl --fail --location --silent --show-error --output "$cache/micromamba.part" \
        "${ELIGO_MICROMAMBA_URL:-$releases/latest/download/micromamba-linux-64}" || return
      chmod +x "$cache/micromamba.part"
      mv "$cache/micromamba.part" "$cache/micromamba"
    fi
    echo "$cache/micromamba"
  }
}

# environment NAME: prints the prefix of build or of one in environments/, installing it if need be.
# The prefix is named after the file's contents, so a changed pin gets a fresh one.
environment() {
  local file=$root/tools/environments/$1.yml
  [[ $1 != build ]] || file=$root/environment.yml
  local prefix
  prefix=$cache/$1-$(grep -v '^#' "$file" | sha256sum | cut -c1-12)
  if [[ ! -e $prefix/.complete ]]; then
    mkdir -p "$cache"
    (
      flock 9
      [[ ! -e $prefix/.complete ]] || exit 0
      echo "eligo: installing the $1 environment into $prefix"
      client=$(conda_client) || exit
      rm -rf "$prefix"
      export MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba}
      [[ $1 != cuda ]] || export CONDA_OVERRIDE_CUDA=13.0  # So that it installs without a driver.
      if ! "$client" env create --yes --prefix "$prefix" --file "$file" &>"$cache/install.log"; then
        tail -n 20 "$cache/install.log"
        echo "eligo: the install failed; all of its output is in $cache/install.log"
        exit 1
      fi
      touch "$prefix/.complete"
    ) 9>"$cache/install.lock" >&2 </dev/null || return
  fi
  echo "$prefix"
}

# settings_of PRESET: prints the preset whose settings it builds with.
settings_of() {
  if [[ $1 == default && $ELIGO_CUDA == 1 ]]; then echo cuda; else echo "$1"; fi
}

# use_toolchain [PRESET]: puts it into this shell's environment, where CMakePresets.json looks for it.
use_toolchain() {
  local name=build
  [[ $(settings_of "${1:-default}") != cuda ]] || name=cuda
  ELIGO_TOOLCHAIN=$(environment "$name") || return
  export ELIGO_TOOLCHAIN
  export PATH=$ELIGO_TOOLCHAIN/bin:$PATH
  export CCACHE_DIR=$cache/ccache CCACHE_BASEDIR=$root CCACHE_NOHASHDIR=1
  export CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime
}

# build_folder PRESET: prints where that preset builds.
build_folder() {
  if [[ $1 == default ]]; then echo "$root/build"; else echo "$root/build/$1"; fi
}

# build PRESET [TARGET...]: brings the targets up to date. Prints to standard error alone, and nothing
# when there is no work. Leaves the caller's environment as it was.
build() (
  preset=$1
  shift
  use_toolchain "$preset" || exit
  folder=$(build_folder "$preset")
  mkdir -p "$folder"
  exec 9>"$folder/.lock" >&2 </dev/null
  flock 9
  if [[ $(cat "$folder/.configured" 2>/dev/null) != "$root $ELIGO_TOOLCHAIN" ]]; then
    cmake -S "$root" -B "$folder" --preset "$(settings_of "$preset")" --fresh --log-level=WARNING || exit
    echo "$root $ELIGO_TOOLCHAIN" >"$folder/.configured"
  fi
  if [[ $(ninja -C "$folder" -n "$@") != *"no work to do"* ]]; then
    ninja -C "$folder" -j "${ELIGO_BUILD_JOBS:-$(nproc)}" "$@" 9>&-
  fi
)
