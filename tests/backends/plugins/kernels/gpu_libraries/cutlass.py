"""The compiler of FlashAttention-4, of which the adapter reads only the version."""

__version__ = "4.stand-in"
