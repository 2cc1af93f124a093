#!/usr/bin/env bash
#SBATCH --job-name=sdpa-bench
#SBATCH --ntasks=1
#SBATCH --requeue
#SBATCH --open-mode=append
# One task of the array that `submit` starts: PROGRAM SHARDS OUT [RUN ARGUMENT]...
set -euo pipefail
program=$1 shards=$2 out=$3
shift 3
# Slurm's SIGTERM then reaches the program itself. With --resume, a requeued task keeps its finished rows.
exec "$program" run "$@" --shard "$SLURM_ARRAY_TASK_ID/$shards" --out "$out/shard-$SLURM_ARRAY_TASK_ID" --resume
