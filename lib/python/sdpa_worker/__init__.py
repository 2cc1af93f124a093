"""Python functions and libraries as backends of sdpa-bench. Runs on Python 3.9 or later."""
