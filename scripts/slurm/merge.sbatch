#!/usr/bin/env bash
#SBATCH --job-name=sdpa-bench-merge
#SBATCH --ntasks=1
#SBATCH --time=30
# The job that `submit` runs after the array: PROGRAM OUT
set -euo pipefail
exec "$1" merge "$2"/shard-*/ --out "$2/merged" --force
