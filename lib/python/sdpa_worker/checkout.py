"""Makes each side of `ab` import the code of its own checkout."""

from __future__ import annotations

import importlib.metadata
import json
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

from .code_hash import is_installed, is_packaged
from .errors import Fault

CHECKOUT_MARKS = (".git", "pyproject.toml", "setup.py")
SOURCE_FOLDERS = ("", "src", "python", "lib")


def marked_root(file: Path) -> Path | None:
    return next((up for up in file.parents if any((up / mark).exists() for mark in CHECKOUT_MARKS)), None)


def separate_root(file: Path, rival: Path) -> Path | None:
    """Of the checkout that holds `file` and not `rival`. Without marks, it is where their paths part."""
    if (root := marked_root(file)) and root != marked_root(rival):
        return root
    if file == rival or file.name != rival.name:
        return None
    return next(own for own, other in zip(file.parents, rival.parents) if own.name != other.name)


def source_folders(root: Path | None) -> list[str]:
    return [str(root / inner) for inner in SOURCE_FOLDERS] if root else []


def find_in(folders: list[str], name: str) -> ModuleSpec | None:
    spec = PathFinder.find_spec(name, folders)
    return spec if spec and spec.origin else None


def installed_modules_of(root: Path, roots: list[Path]) -> set[str]:
    """The top-level names of what pip built from one of `roots`, or installed under a name in `root`."""
    names: set[str] = set()
    for package in importlib.metadata.distributions():
        origin = json.loads(package.read_text("direct_url.json") or "{}").get("url")
        name = str(package.metadata["Name"]).lower().replace("-", "_")
        if origin in [one.as_uri() for one in roots] or find_in(source_folders(root), name):
            names |= {file.parts[0].partition(".")[0] for file in package.files or []}
    return names


def is_copy_of(installed: ModuleSpec, own: ModuleSpec) -> bool:
    source, copy = Path(str(own.origin)), Path(str(installed.origin))
    files = source.parent.rglob("*.py") if own.submodule_search_locations else [source]
    pairs = ((file, copy.parent / file.relative_to(source.parent)) for file in files)
    return all(file.read_bytes() == other.read_bytes() for file, other in pairs if other.exists())


class OwnCheckout:
    """An import finder. pip installs one checkout of a package, and would give it to both sides."""

    def __init__(self, plugin: Path, rival: str | None, has_own_environment: bool) -> None:
        plugin = plugin.resolve()
        other = Path(rival).resolve() if rival else plugin
        root = separate_root(plugin, other)
        self.has_own_environment = has_own_environment
        # What is here differs between the sides, so an installed copy cannot stand in for it.
        self.separate_folders = source_folders(root)
        self.folders = [str(plugin.parent), *self.separate_folders, *source_folders(marked_root(plugin))]
        self.shared_modules: set[str] = set()
        if root and not has_own_environment:
            self.shared_modules = installed_modules_of(root, [root, separate_root(other, plugin) or root])
        self.redirected: set[str] = set()

    def find_spec(self, name: str, path: Any = None, _target: Any = None) -> ModuleSpec | None:
        top, *inner = name.split(".")
        own = None
        if path is None:
            own = self.find_top_level(name)
            self.redirected |= {name} if own else set()
        elif top in self.redirected and (home := sys.modules[top].__file__):
            # scikit-build-core ties each of a package's modules to the checkout, and puts that on its path.
            own = find_in([str(Path(home).parent.joinpath(*inner[:-1]))], name)
        if own is None and top in self.shared_modules:
            self.refuse_if_installed(name, path)
        return own

    def find_usual(self, name: str, path: Any) -> ModuleSpec | None:
        specs = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        return next((spec for spec in specs if spec and spec.origin), None)

    def find_top_level(self, name: str) -> ModuleSpec | None:
        own = find_in(self.folders, name)
        usual = self.find_usual(name, None) if own else None
        if own is None or usual is None:
            return own
        origin = Path(str(usual.origin))
        if usual.has_location and not is_installed(origin):
            return own
        if not is_packaged(origin) or not find_in(self.separate_folders, name):
            return None
        # This side's own installation also has what the checkout's sources compile to.
        return None if self.has_own_environment and is_copy_of(usual, own) else own

    def refuse_if_installed(self, name: str, path: Any) -> None:
        usual = self.find_usual(name, path)
        if usual is None or not is_packaged(Path(str(usual.origin))):
            return
        # Python that a build generates, such as a version number, is no kernel.
        if name.partition(".")[0] in self.redirected and str(usual.origin).endswith(".py"):
            return
        if "_editable" not in name:
            raise Fault(
                f"the installed copy of {name} would serve both checkouts. Install each in an environment "
                "of its own, and give --python base=DIR --python new=DIR"
            )
