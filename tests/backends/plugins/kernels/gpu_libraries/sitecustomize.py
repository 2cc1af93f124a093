"""Python loads this by itself. The stand-ins compute on the CPU, so the adapters must not turn it away."""

from sdpa_peers import flash_infer, library

library.Library.require_cuda = lambda *arguments: None
flash_infer.WORKSPACE_BYTES = 4096
