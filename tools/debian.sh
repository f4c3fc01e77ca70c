# shellcheck shell=bash
# Unpacks Debian's packages into the cache folder, which needs no root and changes nothing of the
# system. Sourced after toolchain.sh.

# debian_package NAME: prints the folder that has the package, and those of its dependencies that the
# system lacks.
debian_package() {
  local prefix=${cache:?}/debian-$1
  local apt=(apt-get -o Debug::NoLocking=1 -o "Dir::State::Lists=$prefix/apt/lists"
    -o "Dir::Cache=$prefix/apt" --yes --no-install-recommends)
  mkdir -p "$cache"
  (
    flock 9
    [[ ! -e $prefix/.complete ]] || exit 0
    rm -rf "$prefix"
    mkdir -p "$prefix"/apt/{lists,archives}/partial
    if ! { "${apt[@]}" update && "${apt[@]}" install --reinstall --download-only "$1"; } &>"$prefix.log"; then
      echo "eligo: Debian's $1 could not be fetched ($prefix.log); put one on the PATH"
      exit 1
    fi
    for package in "$prefix"/apt/archives/*.deb; do dpkg-deb --extract "$package" "$prefix" || exit; done
    rm -rf "$prefix/apt"
    touch "$prefix/.complete"
  ) 9>"$prefix.lock" >&2 </dev/null || return
  echo "$prefix"
}
