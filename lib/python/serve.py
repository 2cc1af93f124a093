"""Started by sdpa-bench in the user's interpreter: serve.py LIBRARY BACKEND, or
serve.py LIBRARY (FILE | MODULE) FUNCTION [KEY=VALUE...] [--own-checkout] [--own-environment] [--rival=FILE].
"""

import sys

OLDEST = (3, 9)
if sys.version_info < OLDEST:
    sys.exit("Python 3.9 or later is needed, and " + sys.executable + " is older; choose one with --python")

if __name__ == "__main__":
    from sdpa_worker.main import main

    if len(sys.argv) == 3:
        from sdpa_peers import adapter

        sys.exit(main(sys.argv[1], adapter, sys.argv[2:]))
    from sdpa_worker.function import UserFunction

    sys.exit(main(sys.argv[1], UserFunction, sys.argv[2:]))
