"""`import` and `capture` on real model code. scripts/measure/survey-import does this for every family."""

import subprocess

from plugin_helpers import PEERS, needs_peers

pytestmark = needs_peers
FAMILIES = "llama bert t5 whisper vit gemma2 gemma4_text gpt_oss mimo_v2_flash zamba2 bloom deepseek_v3"


def test_import_agrees_with_the_captured_calls(bench):
    survey = bench.root / "scripts/measure/survey/survey_import.py"
    command = [PEERS[1], "-B", survey, "--build", bench.build, *FAMILIES.split()]
    lines = subprocess.check_output(command, text=True).splitlines()
    assert [line.strip() for line in lines[:-1]] == [f"{family}: agrees" for family in FAMILIES.split()]
