"""The toolkit that scripts/setup takes, with stand-ins for nvidia-smi, nvcc, micromamba and CMake."""

import shutil
import subprocess

import pytest

NVCC = 'echo "Cuda compilation tools, release {0}, V{0}.1"'

# Installs an nvcc of the version that was asked for, or the stand-in CMake.
CLIENT = r"""
prefix=$5
mkdir -p "$prefix/bin"
if [[ $* =~ cuda-nvcc-impl=([0-9.]+) ]]; then
  echo "${BASH_REMATCH[1]}" >>"$HOME/downloads"
  [[ ! -e $HOME/offline ]] || exit 1
  printf '#!/bin/sh\necho release %s\n' "${BASH_REMATCH[1]}" >"$prefix/bin/nvcc"
  [[ -e $HOME/broken ]] || chmod +x "$prefix/bin/nvcc"
else
  cp "$HOME/cmake" "$prefix/bin"
fi
"""

# Like the real one, it keeps its options and its compiler until it is told to start afresh.
CMAKE = r"""
[[ $1 != --build ]] || exec touch "$HOME/built"
cache=$2/build/CMakeCache.txt
echo >>"$HOME/configurations"
[[ $* != *--fresh* ]] || echo SDPA_CUDA:BOOL=ON >"$cache"
for argument; do
  [[ $argument =~ ^-D([A-Z_]+)=(.*) ]] || continue
  sed -i "/^${BASH_REMATCH[1]}:/d" "$cache"
  echo "${BASH_REMATCH[1]}:STRING=${BASH_REMATCH[2]}" >>"$cache"
done
nvcc=${CUDACXX:-$HOME/bin/nvcc}
if grep -q '^SDPA_CUDA:.*=ON' "$cache" && ! grep -q ^CMAKE_CUDA_COMPILER: "$cache" && [[ -x $nvcc ]]; then
  echo "CMAKE_CUDA_COMPILER:FILEPATH=$nvcc" >>"$cache"
fi
"""


class Machine:
    def __init__(self, root, home):
        self.home = home
        shutil.copytree(root / "scripts", home / "checkout/scripts")
        (home / "bin").mkdir()
        self.program("bin/micromamba", CLIENT)
        self.program("cmake", CMAKE)
        self.program("bin/nvidia-smi", "echo NVIDIA-SMI has failed; exit 9")

    def program(self, name, text):
        (self.home / name).write_text(f"#!/usr/bin/env bash\n{text}\n")
        (self.home / name).chmod(0o755)

    def has(self, gpus=None, nvcc=None):
        if gpus:
            self.program("bin/nvidia-smi", f"echo '{gpus}'")
        if nvcc:
            self.program("bin/nvcc", NVCC.format(nvcc))

    def setup(self, *arguments, code=0):
        done = subprocess.run(
            [self.home / "checkout/scripts/setup", *arguments],
            env={
                "HOME": self.home,
                "PATH": f"{self.home}/bin:/usr/bin:/bin",
                "SDPA_DEPS": self.home / "deps",
            },
            capture_output=True,
            text=True,
        )
        assert done.returncode == code, done.stderr
        return done.stderr

    def lines(self, name):
        return (self.home / name).read_text().splitlines() if (self.home / name).exists() else []

    def cached(self, name):
        entries = self.lines("checkout/build/CMakeCache.txt")
        return next((line.split("=", 1)[1] for line in entries if line.startswith(f"{name}:")), None)

    def nvcc(self):
        """The release that the build uses."""
        path = self.cached("CMAKE_CUDA_COMPILER")
        return path and subprocess.check_output([path], text=True).split("release ")[1][:4]


@pytest.fixture
def machine(bench, tmp_path):
    if bench.sanitized:
        pytest.skip("it runs nothing that was built")
    return Machine(bench.root, tmp_path)


@pytest.mark.parametrize(
    ("gpus", "nvcc", "downloads", "used"),
    [
        (None, None, [], None),
        (None, "13.1", [], "13.1"),
        ("580.65.06, 9.0", None, ["13.0"], "13.0"),
        ("575.57.08, 8.0", None, ["12.8"], "12.8"),
        ("525.60.13, 7.5", None, ["12.8"], "12.8"),
        ("550.54.15, 8.0", "13.1", ["12.8"], "12.8"),
        ("550.54.15, 8.0", "12.9", [], "12.9"),
        ("580.65.06, 12.0", "12.9", [], "12.9"),
        ("580.65.06, 8.6\n580.65.06, 6.1", None, ["13.0"], "13.0"),
        ("580.65.06, 7.0", None, [], None),
        ("520.61.05, 8.0", None, [], None),
    ],
)
def test_the_toolkit_suits_the_driver(machine, gpus, nvcc, downloads, used):
    machine.has(gpus, nvcc)
    machine.setup()
    assert (machine.lines("downloads"), machine.nvcc()) == (downloads, used)
    configurations = machine.lines("configurations")
    assert machine.setup() == ""
    assert (machine.lines("downloads"), machine.lines("configurations")) == (downloads, configurations)


def test_a_build_that_meets_other_drivers_keeps_its_options(machine):
    machine.setup("-DMINE=a b", "-DOTHER=1")
    machine.setup("-DOTHER=2")
    for driver, used in [("580.1", "13.0"), ("550.1", "12.8"), ("580.1", "12.8")]:
        machine.has(f"{driver}, 8.0")
        machine.setup()
        assert (machine.nvcc(), machine.cached("MINE"), machine.cached("OTHER")) == (used, "a b", "2")


@pytest.mark.parametrize("gpus", [None, "580.1, 8.0"])
def test_a_run_without_a_gpu_leaves_the_cuda_kernels_for_later(machine, gpus):
    machine.has(nvcc="13.1")
    machine.setup("--for-run", "-DMINE=1")
    machine.setup("--for-run")
    assert (machine.cached("SDPA_CUDA_DEFERRED"), len(machine.lines("configurations"))) == ("ON", 1)
    machine.has(gpus)
    machine.setup(*["--for-run"] * bool(gpus))
    assert (machine.cached("SDPA_CUDA_DEFERRED"), machine.cached("MINE")) == (None, "1")
    machine.program("bin/nvidia-smi", "exit 9")
    machine.setup("--for-run")
    assert machine.cached("SDPA_CUDA_DEFERRED") is None


def test_an_nvcc_that_came_since_the_first_build_is_used(machine):
    machine.setup()
    machine.has("550.1, 8.0", "12.9")
    machine.setup()
    assert (machine.lines("downloads"), machine.nvcc()) == ([], "12.9")


@pytest.mark.parametrize("trouble", ["offline", "broken"])
@pytest.mark.parametrize("nvcc", [None, "13.1"])
def test_without_the_toolkit_the_build_goes_on_and_says_so(machine, trouble, nvcc):
    machine.has("550.1, 8.0", nvcc)
    (machine.home / trouble).touch()
    assert "lacks our CUDA kernels" in machine.setup("-DMINE=1")
    assert (machine.home / "built").exists()
    assert (machine.nvcc(), machine.cached("MINE")) == (None, "1")
    assert machine.setup() == ""
    assert machine.lines("downloads") == ["12.8"]

    (machine.home / trouble).unlink()
    shutil.rmtree(machine.home / "deps/cuda-12")
    machine.setup("-DSDPA_CUDA=ON")
    assert machine.nvcc() == "12.8"


@pytest.mark.parametrize("option", ["-DSDPA_CUDA=OFF", "-DCMAKE_CUDA_COMPILER={}/bin/nvcc"])
def test_the_users_choice_stands(machine, option):
    machine.has("550.1, 8.0", "13.1")
    machine.setup(option.format(machine.home))
    machine.setup()
    assert machine.lines("downloads") == []


@pytest.mark.parametrize(
    ("gpus", "option", "used"),
    [
        (None, "--cuda-toolkit", "13.0"),
        ("550.1, 8.0", "--cuda-toolkit", "12.8"),
        (None, "--cuda-toolkit=12", "12.8"),
        ("550.1, 8.0", "--cuda-toolkit=13", "13.0"),
    ],
)
def test_a_toolkit_that_is_asked_for_replaces_the_nvcc_on_path(machine, gpus, option, used):
    machine.has(gpus, "12.9")
    machine.setup("-DSDPA_CUDA=OFF")
    machine.setup(option)
    machine.setup()
    assert (machine.lines("downloads"), machine.nvcc()) == ([used], used)


def test_a_toolkit_that_is_asked_for_and_cannot_be_had_is_an_error(machine):
    machine.has(nvcc="12.9")
    machine.setup()
    (machine.home / "offline").touch()
    assert "could not install" in machine.setup("--cuda-toolkit", code=2)
    assert "unknown option --cuda-toolkit=11" in machine.setup("--cuda-toolkit=11", code=2)
    assert machine.setup() == ""
    assert machine.nvcc() == "12.9"


@pytest.mark.parametrize(
    ("gpus", "nvcc", "named", "used"),
    [
        (None, "13.1", None, None),
        (None, "13.1", "nvcc", "bin/nvcc"),
        ("580.65.06, 9.0", "12.9", None, "bin/nvcc"),
        ("550.54.15, 8.0", "13.1", None, "deps/cuda-12/bin/nvcc"),
        ("580.65.06, 9.0", None, None, "deps/cuda/bin/nvcc"),
        ("580.65.06, 9.0", None, "", None),
    ],
)
def test_a_build_by_pip_takes_a_toolkit_for_a_gpu_or_on_request(machine, gpus, nvcc, named, used):
    machine.has(gpus, nvcc)
    env = {
        "HOME": machine.home,
        "PATH": f"{machine.home}/bin:/usr/bin:/bin",
        "SDPA_DEPS": machine.home / "deps",
    }
    env |= {} if named is None else {"CUDACXX": named}
    script = machine.home / "checkout/scripts/lib/wheel_tools.sh"
    answer = subprocess.check_output(["bash", script], env=env, text=True)
    assert answer.splitlines() == [str(machine.home / name) for name in ("deps", used) if name]
