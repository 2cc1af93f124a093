import subprocess

import pytest


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("ex", {"explain", "export"}),
        ("run --rep", {"--repetitions"}),
        ("run --config flash", {"flash-attention-2", "flash-attention-3"}),
        ("run --backends flash,ma", {"flash,math"}),
        ("run --dtype float8", {"float8_e4m3"}),
        ("run --view f", {"fused", "far"}),
        ("run --config my", {"my sweep.json"}),
        ("export out --format g", {"gbench", "github-action"}),
    ],
)
def test_bash_completion(bench, line, expected):
    (bench.folder / "my sweep.json").touch()
    script = bench("completion", "bash").stdout
    script += f"COMP_WORDS=(sdpa-bench {line}); COMP_CWORD={len(line.split())}; "
    script += '_sdpa_bench; printf "%s\\n" "${COMPREPLY[@]}"'
    done = subprocess.run(
        ["bash", "-c", script], cwd=bench.folder, capture_output=True, text=True, check=True
    )
    assert set(done.stdout.splitlines()) == expected


def test_version(bench):
    assert bench("--version").stdout.startswith("sdpa-bench 0.2.0 (commit ")
