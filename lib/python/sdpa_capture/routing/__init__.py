"""Runs attention calls on other kernels than the one that PyTorch would pick."""
