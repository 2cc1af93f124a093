"""Records the attention calls of a PyTorch program, from inside it. Runs on Python 3.9 or later."""
