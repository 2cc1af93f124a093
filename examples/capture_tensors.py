"""Runs a Hugging Face model on a text, so that `capture` can keep each layer's q, k and v.

sdpa-bench capture --tensors --out real -- python capture_tensors.py distilbert/distilgpt2 text.txt float16
"""

import sys
from pathlib import Path

import torch
from transformers import AutoModel, AutoTokenizer

name, text, dtype = [*sys.argv[1:], "float32"][:3]
tokens = AutoTokenizer.from_pretrained(name)(Path(text).read_text(), truncation=True, max_length=1024)
model = AutoModel.from_pretrained(name, dtype=getattr(torch, dtype))
with torch.no_grad():
    model(torch.tensor([tokens.input_ids]))
