"""A hash of a plugin's code, which is more than its file."""

from __future__ import annotations

import ast
import contextlib
import hashlib
import importlib.util
import os
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

OURS = Path(__file__).resolve().parent.parent
STANDARD_LIBRARY = Path(sysconfig.get_paths()["stdlib"]).resolve()
CODE_SUFFIXES = {".py", ".so", ".c", ".cc", ".cpp", ".h", ".hpp", ".cu", ".cuh"}
# A larger file counts by its size and by this much of its start, which has a library's build id.
MOST_READ = 16 << 20
STARTED = time.time()


def is_packaged(path: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(path.parts)


def is_installed(path: Path) -> bool:
    return is_packaged(path) or path.resolve().is_relative_to(STANDARD_LIBRARY)


def imported_names(path: Path) -> Iterator[str]:
    """The top-level names in its import statements, those inside functions too."""
    with contextlib.suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and node.level == 0:
                yield node.module.partition(".")[0]


def files_of(name: str) -> list[Path]:
    """Of a top-level module or package, without importing it."""
    try:
        spec = importlib.util.find_spec(name)
    except (ImportError, ValueError):
        return []
    if spec is None or (spec.origin and not spec.has_location):
        return []
    if not spec.submodule_search_locations:
        return [Path(spec.origin)] if spec.origin else []
    paths = (path for folder in spec.submodule_search_locations for path in Path(folder).rglob("*"))
    return [path for path in paths if path.suffix in CODE_SUFFIXES and path.is_file()]


def reachable_files(first: Path, known: set[str]) -> set[Path]:
    """What a file may import later, and what that may, as far as the user's own files go."""
    files, waiting = {first}, [first]
    while waiting:
        for name in set(imported_names(waiting.pop())) - known:
            known.add(name)
            found = set(files_of(name)) - files
            files |= found
            waiting += [path for path in found if path.suffix == ".py" and not is_installed(path)]
    return files


def mapped_libraries() -> Iterator[Path]:
    """The user's own, as ctypes and torch.ops load them."""
    system = (sys.prefix, sys.base_prefix, "/usr/", "/lib")
    for line in Path("/proc/self/maps").read_bytes().splitlines():
        path = os.fsdecode(line.split(maxsplit=5)[-1])
        is_library = (path.endswith(".so") or ".so." in path) and os.path.isfile(path)
        if not is_library or (path.startswith(system) and not is_packaged(Path(path))):
            continue
        # One that the plugin compiles afresh in each process need never have the same bytes.
        if not (path.startswith(tempfile.gettempdir()) and os.path.getmtime(path) >= STARTED):
            yield Path(path)


def digest_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return hashlib.sha256(file.read(MOST_READ) + b"%d" % path.stat().st_size).digest()


def code_hash(plugin: Path | None) -> str:
    """Call it once the plugin has loaded. Paths are no part of it, so equal checkouts have equal hashes."""
    loaded = {
        name: getattr(module, "__dict__", {}).get("__file__") for name, module in list(sys.modules.items())
    }
    paths = {
        name: Path(path)
        for name, path in loaded.items()
        # The finder of an editable install has its checkout's path in it.
        if isinstance(path, str) and os.path.isabs(path) and "_editable" not in name
    }
    # An installed package that is loaded counts by the files that are; PyTorch has thousands more.
    settled = {name for name, path in paths.items() if is_installed(path)}
    files = {*paths.values(), *mapped_libraries()}
    files |= reachable_files(plugin, settled) if plugin and plugin.suffix == ".py" else set()
    # A module may import the rest of its package late, and by relative names.
    tops = {name.partition(".")[0] for name, path in paths.items() if path == plugin}
    files.update(*(files_of(top) for top in tops - settled))
    digests = {
        digest_of(path)
        for path in files
        if path.is_file()
        and (is_packaged(path) or not (is_installed(path) or path.resolve().is_relative_to(OURS)))
    }
    return hashlib.sha256(b"".join(sorted(digests))).hexdigest()[:8]
