"""`import` on real model code. scripts/measure/survey-import does this for every family."""

import json
import os
import subprocess

from plugin_helpers import PEERS, needs_peers

pytestmark = needs_peers
READ = "llama bert t5 whisper vit gemma2 gpt_oss bloom deepseek_v3"
ONLY_RECORDED = "zamba2 deepseek_v32 deepseek_v4 minimax_m3_vl_text"


def test_import_agrees_with_the_real_calls(bench):
    survey = bench.root / "scripts/measure/survey/survey_import.py"
    command = [PEERS[1], "-B", survey, "--build", bench.build, *READ.split(), *ONLY_RECORDED.split()]
    env = {**os.environ, "PYTHONPATH": str(bench.root / "lib/python")}
    lines = {line.strip() for line in subprocess.check_output(command, text=True, env=env).splitlines()}
    assert {f"{family}, with transformers: agrees" for family in f"{READ} {ONLY_RECORDED}".split()} <= lines
    assert {f"{family}, without: agrees" for family in READ.split()} <= lines


def test_picked_keys_are_recorded_at_their_real_size(bench):
    config = {"model_type": "deepseek_v32", "num_hidden_layers": 2, "index_topk": 1024}
    (bench.folder / "config.json").write_text(json.dumps(config))
    sweep = json.loads(bench("import", "config.json", *PEERS).stdout)
    assert "Recorded from transformers" in sweep["description"]
    assert (sweep["top_k"], {case["calls"] for case in sweep["cases"]}) == (1024, {2})
