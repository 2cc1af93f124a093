"""Started by sdpa-bench in the user's interpreter: serve.py LIBRARY (BACKEND | FILE FUNCTION)."""

import sys

OLDEST = (3, 9)
if sys.version_info < OLDEST:
    sys.exit("Python 3.9 or later is needed, and " + sys.executable + " is older; choose one with --python")

if __name__ == "__main__":
    from sdpa_worker.main import main

    sys.exit(main(sys.argv[1], sys.argv[2:]))
