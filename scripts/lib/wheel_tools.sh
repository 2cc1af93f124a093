# shellcheck shell=bash
# Installs the tools for a build by pip. Prints their folder, and then the nvcc to use, if there is one.
set -euo pipefail
# shellcheck source=scripts/lib/environment.sh
source "$(dirname "$0")/environment.sh"
# shellcheck source=scripts/lib/toolkit.sh
source "$root/scripts/lib/toolkit.sh"

ensure_environment build
echo "$deps"

# Set but empty, it asks for a build without our CUDA kernels.
if [[ -v CUDACXX ]]; then
  [[ -z $CUDACXX ]] || command -v "$CUDACXX" || fail "CUDACXX names $CUDACXX, which is not a program"
  exit
fi

driver=$(driver_cuda_version)
[[ $driver ]] || exit 0
# nvcc refuses a host compiler that is too new for it.
if nvcc_suits nvcc "$driver" && nvcc -ccbin "$deps/build/bin/g++" -E -x cu /dev/null &>/dev/null; then
  command -v nvcc
else
  (ensure_environment "${toolkit_of[$driver]}") ||
    fail "the GPU needs a CUDA toolkit. Name an nvcc in CUDACXX, or set it to nothing to leave our CUDA kernels out"
  echo "$deps/${toolkit_of[$driver]}/bin/nvcc"
fi
