# shellcheck shell=bash
# The licences of other people's code in a package. Sourced after environment.sh.

# The conda package of each bundled library.
declare -A package_of=([libbenchmark]=benchmark [libdnnl]=onednn [libfmt]=fmt [libhwy]=libhwy [libutf8proc]=libutf8proc
  [libgcc_s]=gcc [libgomp]=gcc [libstdc++]=gcc)
# Headers, and what draws a PNG.
other_packages=(cli11 cuda-nvtx-dev dlpack font-ttf-roboto libboost-headers nlohmann_json rapidjson resvg)

# licences_of ENVIRONMENT PACKAGE: they are not installed, but stay in the client's package cache.
licences_of() {
  local record folder
  record=$(find "$1/conda-meta" -name "$2-[0-9]*.json")
  folder=$(sed -n 's/.*"extracted_package_dir": *"\([^"]*\)".*/\1/p' "$record")/info/licenses
  [[ -d $folder ]] || fail "the package cache has lost the licence of $2; remove $1 and run this again"
  echo "$folder"
}

# copy_licences ENVIRONMENT PREFIX
copy_licences() {
  local target=$2/share/sdpa-bench/licences package source
  for package in "${package_of[@]}" "${other_packages[@]}"; do
    mkdir -p "$target/$package"
    [[ $package != gcc && $package != font-ttf-roboto ]] || continue
    source=$(licences_of "$1" "$package")
    cp -RL "$source/." "$target/$package"
  done
  # The font's package has no licence file. The fonts are shipped unchanged, and carry their own notice.
  echo "Roboto is under the SIL Open Font License 1.1. Each font file holds its copyright and licence notice." \
    >"$target/font-ttf-roboto/NOTICE"
  # GCC's packages have only the exception, and not the GPL that it amends.
  source=$(licences_of "$1" "binutils_impl_linux-*")
  cp -L "$source/COPYING3" "$1/share/licenses/libstdc++/RUNTIME.LIBRARY.EXCEPTION" "$target/gcc"
}

# check_licences HOME PREFIX: the folders that have lib/sdpa-bench and share/sdpa-bench.
check_licences() {
  local packages=("${other_packages[@]}") library name package
  for library in "$1"/lib/sdpa-bench/lib*.so*; do
    name=$(basename "$library")
    name=${name%%.so*}
    [[ -n ${package_of[$name]:-} ]] || fail "$library is bundled; add it to scripts/lib/licences.sh"
    packages+=("${package_of[$name]}")
  done
  for package in "${packages[@]}"; do
    [[ -n $(find "$2/share/sdpa-bench/licences/$package" -type f -size +0) ]] || fail "$2 lacks the licence of $package"
  done
}
