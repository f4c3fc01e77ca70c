# shellcheck shell=bash
# Installs environments from conda-forge into the cache folder. Sourced by toolchain.sh.

micromamba_release=2.3.2-0

# Fetches micromamba, and checks it against the checksum that is published beside it.
fetch_micromamba() {
  local releases=https://github.com/mamba-org/micromamba-releases/releases/download
  local url=${ELIGO_MICROMAMBA_URL:-$releases/$micromamba_release/micromamba-linux-64}
  local curl=(curl --fail --location --silent --show-error) published
  echo "eligo: fetching $url and its .sha256" >&2
  mkdir -p "${cache:?}"
  "${curl[@]}" --output "$1.part" "$url" && published=$("${curl[@]}" "$url.sha256") || return
  if ! sha256sum --check --status <<<"${published:0:64}  $1.part"; then
    echo "eligo: $url does not match its .sha256, and was not run" >&2
    rm "$1.part"
    return 1
  fi
  chmod +x "$1.part" && mv "$1.part" "$1"
}

# Prints the path of a conda client, fetching micromamba if the PATH has none.
conda_client() {
  local own=$cache/micromamba-$micromamba_release
  command -v micromamba || command -v mamba || command -v conda ||
    { { [[ -x $own ]] || fetch_micromamba "$own"; } && echo "$own"; }
}

# packages_of NAME: prints the path of its lock or, for a benchmark's peers, of its loose pins.
packages_of() {
  local lock=${root:?}/tools/locks/$1.txt
  if [[ -e $lock ]]; then echo "$lock"; else echo "$root/tools/environments/$1.yml"; fi
}

# prefix_of NAME...: prints a prefix that is named after their packages, so that a change gets a fresh one.
prefix_of() {
  local name
  echo "$cache/$1-$(for name; do grep -v '^#' "$(packages_of "$name")"; done | sha256sum | cut -c1-12)"
}

# install_packages create|install PREFIX NAME
install_packages() (
  client=$(conda_client) && file=$(packages_of "$3") || exit
  export MAMBA_ROOT_PREFIX=${MAMBA_ROOT_PREFIX:-$cache/mamba}
  [[ $3 != *cuda ]] || export CONDA_OVERRIDE_CUDA=13.0 # So that it installs without a driver.
  words=("$1" --override-channels --channel conda-forge)
  [[ $file != *.yml ]] || words=(env create)
  mkdir -p "$cache"
  "$client" "${words[@]}" --yes --prefix "$2" --file "$file" &>"$cache/install.log" && exit
  tail -n 20 "$cache/install.log"
  echo "eligo: the install failed; all of its output is in $cache/install.log"
  exit 1
) >&2 </dev/null

# provide PREFIX create|install NAME: does that once.
provide() {
  [[ ! -e $1/.has-$3 ]] || return 0
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $1/.has-$3 ]] || exit 0
    echo "eligo: installing the $3 environment into $1" >&2
    [[ $2 != create ]] || rm -rf "$1"
    install_packages "$2" "$1" "$3" && touch "$1/.has-$3"
  ) 9>"$cache/install.lock"
}

# environment NAME: prints the prefix of one in environments/, installing it if need be.
environment() {
  local prefix
  prefix=$(prefix_of "$1")
  provide "$prefix" create "$1" && echo "$prefix"
}
