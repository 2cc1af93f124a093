"""Backends that are whole layers: torch.nn.Modules from x to the output."""
