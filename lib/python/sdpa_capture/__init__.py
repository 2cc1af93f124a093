"""What runs inside a PyTorch program, to record its attention or to route it. Runs on Python 3.9 or later."""
