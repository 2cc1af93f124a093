"""The built programs, in a folder that can be carried to a machine without a compiler."""

from __future__ import annotations

import hashlib
import json
import lzma
import subprocess
import tarfile
from pathlib import Path

from .bench import ROOT

# All that goes into the programs. The commit would not do: a copy may have no .git, or changes of its own.
SOURCES = ["CMakeLists.txt", "app", "cmake", "configs", "kernels", "lib"]
SOURCES += ["tests/kernels/conformance", "tests/device/cuda/any_gpu"]
CURE = "run scripts/gpu-check --make-bundle on a machine with nvcc"


class BadBundle(Exception):
    pass


def digest_of_sources(root: Path = ROOT) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for name in SOURCES for path in (root / name, *(root / name).rglob("*"))):
        name = path.relative_to(root)
        if path.is_file() and not any(part.startswith(".") or part == "__pycache__" for part in name.parts):
            digest.update(bytes(name) + b"\0" + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()


def write_stamp(folder: Path, version: str, sources: str) -> None:
    (folder / "stamp.json").write_text(json.dumps({"version": version, "sources": sources}, indent=2) + "\n")


def make(folder: Path) -> None:
    # First, so that a file which is edited during the build makes the bundle an old one.
    sources = digest_of_sources()
    (folder / "stamp.json").unlink(missing_ok=True)
    if subprocess.run(["bash", Path(__file__).with_name("make_bundle.sh"), folder]).returncode != 0:
        raise BadBundle("the bundle could not be made")
    version = subprocess.run([ROOT / "build/sdpa-bench", "--version"], capture_output=True, text=True).stdout
    write_stamp(folder, version.strip(), sources)
    megabytes = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    print(f"The bundle is {folder} ({megabytes:.0f} MB), of {version.strip()}")


def unpack(bundle: Path, folder: Path) -> None:
    try:
        stamp = json.loads((bundle / "stamp.json").read_bytes())
        version, sources = stamp["version"], stamp["sources"]
    except (OSError, ValueError, KeyError, TypeError):
        raise BadBundle(f"{bundle} is no bundle, or one of an older release: {CURE}") from None
    if sources != digest_of_sources():
        raise BadBundle(f"{bundle} holds {version}, built from other sources than this checkout's: {CURE}")
    folder.mkdir()
    try:
        with tarfile.open(bundle / "programs.tar.xz") as archive:
            archive.extraction_filter = getattr(tarfile, "data_filter", None)
            archive.extractall(folder)
    except (OSError, EOFError, tarfile.TarError, lzma.LZMAError):
        raise BadBundle(f"{bundle} is damaged: {CURE}") from None
