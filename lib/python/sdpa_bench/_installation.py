"""Where the programs that came with this package are."""

import sys
from pathlib import Path

# A wheel has them in the package. An editable install has two folders for it.
HOMES = [Path(folder, "_home") for folder in sys.modules[str(__package__)].__path__]


def find_program(name: str) -> str:
    places = [home / "bin" / name for home in HOMES]
    package = Path(__file__).resolve().parent
    if package.match("lib/sdpa-bench/python/*"):  # In a prefix, or in a build.
        places += [package.parents[3] / "bin" / name, package.parents[3] / name]
    for place in places:
        if place.is_file():
            return str(place)
    raise FileNotFoundError(f"the program {name} is missing from {package}; install sdpa-bench again")


def offer_private_packages() -> None:
    """They stay out of site-packages: a worker puts their folder on its path, in any environment."""
    folders = (home / "lib/sdpa-bench/python" for home in HOMES)
    sys.path += [str(folder) for folder in folders if folder.is_dir()]
