# Copy this to .github/workflows/ in a repository that has an attention kernel as an sdpa-bench plugin.
# It builds the kernel with and without the pull request, and measures the two in turns on one runner.
# It needs no secret, variable or right to write, since a pull request from a fork gets none.
name: Attention regression gate
on: pull_request
permissions:
  contents: read

env:
  # OWNER/NAME of a public copy of sdpa-bench, and a commit of it.
  SDPA_BENCH_REPOSITORY: OWNER/sdpa-bench
  SDPA_BENCH_REF: main
  # The command that builds or installs your kernel, the plugin, and your sweep file. For a C plugin, such as:
  #   BUILD: cmake -S . -B build -DCMAKE_BUILD_TYPE=Release && cmake --build build
  #   PLUGIN: build/libkernel.so
  BUILD: pip install -e .
  PLUGIN: benchmarks/plugin.py:attend
  SWEEP: benchmarks/gate.json

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
        with:
          path: new
          fetch-depth: 2
      # That is GitHub's trial merge. Its first parent differs from it by the pull request alone, where the
      # event's base.sha can be older, and would count others' commits against it.
      - name: Check out the base
        run: git -C new worktree add --detach ../base HEAD^1
      - uses: actions/checkout@v4
        with:
          path: sdpa-bench
          repository: ${{ env.SDPA_BENCH_REPOSITORY }}
          ref: ${{ env.SDPA_BENCH_REF }}
      # In one environment, the second install would replace the first, and both sides would run the new code.
      - name: Build sdpa-bench, and each side in an environment of its own
        run: |
          sdpa-bench/scripts/setup
          for side in base new; do
            python3 -m venv --system-site-packages "venv-$side"
            (export PATH="$PWD/venv-$side/bin:$PATH" && cd "$side" && bash -ec "$BUILD")
          done
      # A slower, less accurate or broken kernel fails the job, as does no decision. The table shows on the job's page.
      - name: Measure
        run: |
          sdpa-bench/build/sdpa-bench ab "base/$PLUGIN" "new/$PLUGIN" "new/$SWEEP" \
            --python base=venv-base --python new=venv-new \
            --threshold 3% --out evidence --format markdown >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: attention-gate
          path: evidence
