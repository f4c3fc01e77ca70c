# shellcheck shell=bash
# Builds with the locked toolchain. Sourced by the scripts beside it, whose variables are in
# docs/development.md.

if [[ $(uname -sm) != "Linux x86_64" ]]; then
  echo "eligo: this is $(uname -sm), and eligo needs Linux on x86-64: use such a machine, or" \
    "\`docker compose up\`, which emulates one" >&2
  exit 2
fi

root=$(cd "$(dirname "$(readlink -f "${BASH_SOURCE[0]}")")/.." && pwd)
cache=${ELIGO_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/eligo}
# shellcheck source=tools/conda.sh
source "$root/tools/conda.sh"

if [[ -z ${ELIGO_CUDA:-} ]]; then
  ELIGO_CUDA=0
  if command -v nvidia-smi >/dev/null; then ELIGO_CUDA=1; fi
elif [[ $ELIGO_CUDA != [01] ]]; then
  echo "eligo: ELIGO_CUDA must be 1 or 0" >&2
  exit 2
fi

# Whether a build has the torch backend and the tests. Only tools/eligo does without.
with_torch=ON

# settings_of PRESET: prints the preset whose settings it builds with.
settings_of() {
  if [[ $1 == default && $ELIGO_CUDA == 1 ]]; then echo cuda; else echo "$1"; fi
}

# use_toolchain [PRESET]: puts it into this shell's environment, where CMakePresets.json looks for it.
# LibTorch is added to the same prefix, so that nothing is compiled again when it comes.
use_toolchain() {
  local torch=torch
  [[ $(settings_of "${1:-default}") != cuda ]] || torch=cuda
  ELIGO_TOOLCHAIN=$(prefix_of build "$torch")
  provide "$ELIGO_TOOLCHAIN" create build || return
  [[ $with_torch == OFF ]] || provide "$ELIGO_TOOLCHAIN" install "$torch" || return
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
  options=("-DELIGO_TORCH=$with_torch" "-DCMAKE_COMPILE_WARNING_AS_ERROR=${ELIGO_WERROR:-0}")
  fresh=()
  [[ $(cat "$folder/.configured" 2>/dev/null) == "$root $ELIGO_TOOLCHAIN" ]] || fresh=(--fresh)
  if [[ ${#fresh[@]} != 0 || $(cat "$folder/.options" 2>/dev/null) != "${options[*]}" ]]; then
    cmake -S "$root" -B "$folder" --preset "$(settings_of "$preset")" "${fresh[@]}" "${options[@]}" \
      --log-level=WARNING -Wno-unused-cli || exit
    echo "$root $ELIGO_TOOLCHAIN" >"$folder/.configured"
    echo "${options[*]}" >"$folder/.options"
  fi
  if [[ $(ninja -C "$folder" -n "$@") != *"no work to do"* ]]; then
    echo "eligo: building ${*:-everything} in $folder"
    ninja -C "$folder" -j "${ELIGO_BUILD_JOBS:-$(nproc)}" "$@" 9>&-
  fi
)
