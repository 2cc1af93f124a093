import json
import re
import resource
import subprocess

import jsonschema
import pytest

TEXT = '{"name": "café", "seq_len": 8, "head_dim": 8, "backends": ["math"], "device": "cpu"}\n'


def test_the_schema_takes_every_preset_and_knows_every_key(bench):
    schema = json.loads((bench.root / "configs/sweep.schema.json").read_text())
    validator = jsonschema.Draft202012Validator(schema)
    validator.check_schema(schema)
    for preset in set(bench.root.glob("configs/*.json")) - {bench.root / "configs/sweep.schema.json"}:
        validator.validate(json.loads(preset.read_text()))
    for faulty in [{"seqlen": 1}, {"batch": 0}, {"cases": [{"seed": 1}]}, {"dtype": ["int8"]}]:
        assert not validator.is_valid(faulty)

    def accepted(content):
        message = bench("explain", "--config", bench.sweep(content), code=2).stderr
        return set(re.search("Accepted: (.*)", message)[1].split(", "))

    fields = set(schema["$defs"]["case"]["properties"])
    assert accepted({"?": 1}) == fields | set(schema["properties"])
    assert accepted({"timing": {"?": 1}}) == set(schema["properties"]["timing"]["properties"])

    manual = (bench.root / "docs/sweep-files.md").read_text()
    table = dict(re.findall(r"^\| (`.*?) \| (.*)", manual.split("## Case fields")[1].split("##")[0], re.M))
    assert set(re.findall(r"`(\w+)`", "".join(table))) == fields
    for dtype in accepted({"seq_len": 1, "head_dim": 1, "dtype": "?"}):
        assert validator.is_valid({"dtype": dtype}) and f"`{dtype}`" in table["`dtype`"]

    flags = (bench.root / "docs/commands.md").read_text()
    in_help = set(re.findall(r"^ +(--[\w-]+)", bench("run", "--help").stdout, re.M))
    in_help -= {f"--{field.replace('_', '-')}" for field in fields}
    assert in_help == set(re.findall(r"`(--[\w-]+)", "".join(re.findall(r"^\| `--.*? \|", flags, re.M))))
    assert {f"--{key.replace('_', '-')}" for key in schema["properties"]["timing"]["properties"]} <= in_help


def test_the_schema_and_the_program_both_take_null_for_any_key(bench):
    schema = json.loads((bench.root / "configs/sweep.schema.json").read_text())
    keys = {*schema["$defs"]["case"]["properties"], *schema["properties"]} - {"cases", "$schema", "timing"}
    timing = dict.fromkeys(schema["properties"]["timing"]["properties"])
    sweep = dict.fromkeys(keys) | {"seq_len": "8", "head_dim": 8, "kv_len": [None, 9.0], "timing": timing}
    jsonschema.validate(sweep, schema)
    assert "q8 kv9" in bench("explain", bench.sweep(sweep)).stdout


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-be"])
def test_any_encoding_path_and_locale(bench, encoding):
    path = bench.folder / "my swéep.json"
    path.write_bytes(TEXT.replace("\n", "\r\n").encode(encoding))
    assert "café" in bench("explain", "--config", path, env={"LC_ALL": "de_DE.UTF-8"}).stdout


def test_limits_are_refused_under_a_cap_on_memory_and_time(bench):
    def cap():
        resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
        if not bench.sanitized:
            resource.setrlimit(resource.RLIMIT_AS, (1 << 30, 1 << 30))

    many = list(range(1, 2001))
    for text, message in [
        (TEXT + " " * (16 << 20), "16 MiB"),
        ("[" * 10**6, "limit of 64"),
        (
            json.dumps(dict.fromkeys(["batch", "heads", "seq_len", "kv_len", "head_dim", "value_dim"], many)),
            "1,000,000",
        ),
        (json.dumps({"name": "x" * 10**6, "seq_len": many, "head_dim": 8}), "256 MiB"),
        (json.dumps({"seq_len": 2**62, "head_dim": 2**62}), "64 bits"),
        (TEXT[:30], "line 1"),
        ("", "empty"),
    ]:
        (bench.folder / "big.json").write_text(text)
        command = [bench.executable, "run", "--config", "big.json"]
        done = subprocess.run(command, cwd=bench.folder, capture_output=True, text=True, preexec_fn=cap)
        assert done.returncode == 2 and "big.json" in done.stderr and message in done.stderr


def test_the_first_format_version_still_opens(bench):
    shown = bench(
        "explain", "--config", bench.root / "tests/stored/version-1/sweep-version-1.json", "--device", "cpu"
    ).stdout
    ids = " ".join(shown.split()).split("·")[1:]
    assert [re.match(r" (.*?) flash ", text)[1] for text in ids] == [
        "b8 h12 q512 kv512 d64 float16 causal=top_left",
        "b8 h12 q512 kv512 d64 bfloat16 causal=top_left",
        "b2 h4/2 q3 kv9 d16/8 float32 causal=bottom_right scale=-0.5 mask=padding layout=bshd "
        "distribution=outliers",
        "b2 h1 q5 kv9 d8 float64 ragged=q1:kv9+q5:kv5 pass=backward window_left=4 window_right=0 softcap=30 "
        "alibi=true sinks=true dropout=0.1 page_size=4",
    ]
