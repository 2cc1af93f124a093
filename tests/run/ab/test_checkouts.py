"""`ab` on two checkouts of one package. Each copy of the kernel refuses the case in words of its own."""

import json
import venv

import pytest
from plugin_helpers import PYTHON, not_sanitized, refusing_kernel

pytestmark = not_sanitized
SIDES = ("base", "new")


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def ab(bench, *flags, code=1, path="site-packages"):
    for side in SIDES:
        write(bench.folder / side, {"benchmarks/plugin.py": "from fast import attend\n"})
    plugins = [f"{side}/benchmarks/plugin.py:attend" for side in SIDES]
    env = {"PYTHONPATH": str(bench.folder / path)}
    sweep = bench.sweep({"seq_len": 8, "head_dim": 8})
    return bench("ab", *plugins, sweep, "--out=kept", *(flags or PYTHON), env=env, code=code)


def what_ran(bench):
    runs = [json.loads((bench.folder / f"kept/{side}/results.json").read_text()) for side in SIDES]
    return tuple(run["results"][0]["reasons"][0] for run in runs)


@pytest.mark.parametrize(
    ("mark", "package", "installed"),
    [
        ("pyproject.toml", "src/fast/__init__.py", "new/src"),
        ("pyproject.toml", "src/fast/__init__.py", "site-packages"),
        ("README", "fast.py", "site-packages"),
    ],
)
def test_each_side_runs_its_checkout(bench, mark, package, installed):
    write(bench.folder, {"site-packages/fast/__init__.py": refusing_kernel("installed")})
    for side in SIDES:
        write(bench.folder / side, {mark: "", package: refusing_kernel(side)})
    ab(bench, path=installed)
    assert what_ran(bench) == SIDES


def test_equal_checkouts_are_noticed(bench):
    for side in SIDES:
        write(bench.folder / side, {"fast.py": refusing_kernel("either")})
    assert "both sides are the same code" in ab(bench).stderr


@pytest.mark.parametrize("package", ["fast.py", "elsewhere/fast.py"])
def test_what_only_the_installed_copy_has_is_refused(bench, package):
    """`built` stands for a compiled extension."""
    installed = {
        "fast.py": "from built import attend\n",
        "built.py": refusing_kernel("installed"),
        "kernels-1.dist-info/METADATA": "Name: kernels\n",
        "kernels-1.dist-info/RECORD": "fast.py,,\nbuilt.py,,\n",
        "kernels-1.dist-info/direct_url.json": json.dumps({"url": (bench.folder / "new").as_uri()}),
    }
    write(bench.folder / "site-packages", installed)
    for side in SIDES:
        write(bench.folder / side, {"pyproject.toml": "", package: installed["fast.py"]})
    assert "would serve both checkouts" in ab(bench, code=2).stderr


def test_a_sides_own_installation_serves_unless_it_is_stale(bench):
    sources = {"base": "from .built import attend\n", "new": refusing_kernel("new")}
    for side in SIDES:
        write(bench.folder / side, {"pyproject.toml": "", "fast/__init__.py": sources[side]})
        venv.create(bench.folder / f"venv-{side}", system_site_packages=True, symlinks=True)
        packages = next(bench.folder.glob(f"venv-{side}/lib/*/site-packages"))
        write(packages, {"fast/__init__.py": sources["base"], "fast/built.py": refusing_kernel("base")})
    ab(bench, "--python=base=venv-base", "--python=new=venv-new")
    assert what_ran(bench) == SIDES
