"""What `sdpa-bench import` runs in the user's Python: a model of transformers, built without weights."""
