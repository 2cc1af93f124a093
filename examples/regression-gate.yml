# Copy this to .github/workflows/ in a repository that builds an attention kernel as an sdpa-bench plugin.
# It builds the kernel at the pull request's base and at its head, and measures the two in turns on one runner.
name: Attention regression gate

on: pull_request

permissions:
  contents: read

env:
  # The command that builds your plugin, the file that it makes, and your sweep file.
  BUILD: cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build
  PLUGIN: build/libkernel.so
  SWEEP: benchmarks/gate.json

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
      - uses: actions/checkout@v4
        with:
          path: base
          ref: ${{ github.event.pull_request.base.sha }}
      # Set these two variables in the repository's settings: OWNER/NAME of your copy of sdpa-bench, and a commit.
      - uses: actions/checkout@v4
        with:
          path: sdpa-bench
          repository: ${{ vars.SDPA_BENCH_REPOSITORY }}
          ref: ${{ vars.SDPA_BENCH_REF }}

      - name: Build sdpa-bench and both kernels
        run: |
          sdpa-bench/scripts/setup
          for side in base new; do (cd "$side" && bash -ec "$BUILD"); done

      # Exit code 1, for a slower, less accurate or broken kernel, fails the job. The table shows on the job's page.
      - name: Measure
        run: |
          sdpa-bench/build/sdpa-bench ab "base/$PLUGIN" "new/$PLUGIN" --config "new/$SWEEP" \
            --threshold 3% --format markdown >> "$GITHUB_STEP_SUMMARY"
