"""Started by sdpa-bench in the user's interpreter, as one of:

serve.py LIBRARY [--mask-mod SOURCE FUNCTION] BACKEND[,BACKEND...]
serve.py LIBRARY [--mask-mod SOURCE FUNCTION] SOURCE NAME [KEY=VALUE...]
    [--own-checkout] [--own-environment] [--rival=FILE]
serve.py LIBRARY --evaluate-mask SOURCE FUNCTION

A SOURCE is a file or a module. Of several backends, each request to open one gets the next.
"""

import sys

OLDEST = (3, 9)
if sys.version_info < OLDEST:
    sys.exit("Python 3.9 or later is needed, and " + sys.executable + " is older; choose one with --python")

if __name__ == "__main__":
    library, *words = sys.argv[1:]
    if words[0] == "--evaluate-mask":
        from sdpa_worker.mask_function import serve_masks

        serve_masks(*words[1:])
        sys.exit()
    from sdpa_worker.main import main

    mask_source = (words[1], words[2]) if words[0] == "--mask-mod" else None
    words = words[3:] if mask_source else words
    if len(words) == 1:
        from sdpa_peers import adapter

        names = iter(words[0].split(","))
        sys.exit(main(library, lambda: adapter(next(names)), words, mask_source))
    from sdpa_worker.user_code import user_backend

    sys.exit(main(library, lambda: user_backend(*words), words, mask_source))
