#!/usr/bin/env bash
# Builds the programs that scripts/gpu-check runs, and packs them into the given folder.
set -euo pipefail
# shellcheck source=scripts/lib/environment.sh
source "$(dirname "$0")/../lib/environment.sh"

"$root/scripts/setup" --no-build
grep -q gpu_check_programs "$root/build/build.ninja" ||
  fail "this build has no nvcc: try scripts/setup --cuda-toolkit"
build_targets "$root/build" gpu_check_programs
bash "$root/build/pack-gpu-check" "$1"
