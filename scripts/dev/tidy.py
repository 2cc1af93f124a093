"""Runs clang-tidy on sources that GCC and nvcc build: BUILD DEPS FILE...

A file that passed is not read again until it, a header of ours, its flags or the checks change.
"""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<(sdpa/[^>]+)>)', re.MULTILINE)


def portable_flags(command: str) -> list[str]:
    """The flags of a GCC or nvcc command that clang reads in the same way."""
    words = iter(shlex.split(command))
    flags = []
    for word in words:
        if word == "-isystem":
            flags += [word, next(words)]
        elif word.startswith(("-I", "-D", "-std=", "-fopenmp")):
            flags.append(word)
    return flags


def clang_flags(source: Path, command: str, deps: Path) -> list[str]:
    toolchain = deps / "build"
    gcc = next(toolchain.glob("lib/gcc/*/*/crtbegin.o")).parent
    flags = [f"--gcc-install-dir={gcc}", f"--sysroot={next(toolchain.glob('*-conda-linux-gnu'))}/sysroot"]
    flags += ["-isystem", f"{toolchain}/include", *portable_flags(command)]
    if "-fopenmp" in flags:
        flags.remove("-fopenmp")
        flags += ["-idirafter", f"{gcc}/include"]
    # One instruction set shows Highway's kernels whole; the others repeat the same text.
    flags.append("-DHWY_COMPILE_ONLY_STATIC")
    if source.suffix == ".cu":
        nvcc = next(word for word in shlex.split(command) if word.endswith("nvcc"))
        toolkit = Path(shutil.which(nvcc) or nvcc).resolve().parents[1]
        if not (toolkit / "include/cuda.h").exists():  # As conda-forge lays it out.
            toolkit = next(toolkit.glob("targets/*"))
        # clang includes this header of cuRAND, which we neither use nor install.
        (deps / "tidy-include").mkdir(exist_ok=True)
        (deps / "tidy-include/curand_mtgp32_kernel.h").touch()
        flags += ["-idirafter", f"{deps}/tidy-include"]
        flags += ["-xcuda", "--cuda-device-only", "--cuda-gpu-arch=sm_80", f"--cuda-path={toolkit}"]
        flags += ["-nocudalib", "-Wno-unknown-cuda-version", "-isystem", f"{toolkit}/include/cccl"]
        # Without a version that it knows, clang turns <<<...>>> into calls that CUDA has dropped.
        flags += ["-Xclang", "-target-sdk-version=12.0"]
    return flags


def fingerprint(source: Path, flags: list[str]) -> str:
    folders = [Path(flag[2:]) for flag in flags if flag.startswith("-I")]
    files = [ROOT / ".clang-tidy", ROOT / "scripts/deps/lint.txt", ROOT / "scripts/deps/build.txt", source]
    digest = hashlib.sha256(" ".join(flags).replace(str(ROOT), "").encode())
    for file in files:  # Grows as includes are found.
        text = file.read_text()
        digest.update(text.encode())
        for quoted, angled in INCLUDE.findall(text):
            found = ((folder / (quoted or angled)).resolve() for folder in [file.parent, *folders])
            files += [header for header in found if header.is_file() and header not in files]
    return digest.hexdigest()


def main(build: Path, deps: Path, names: list[str]) -> int:
    database = json.loads((build / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in database}
    # Files that are compiled as one are checked as one.
    whole_of = {
        (ROOT / part).resolve(): str(whole)
        for whole in commands
        if whole.parent.name == "Unity"
        for part, _ in INCLUDE.findall(whole.read_text())
    }
    names = list(dict.fromkeys(whole_of.get(Path(name).resolve(), name) for name in names))
    passed = deps / "tidy-passed"
    passed.mkdir(exist_ok=True)

    def check(name: str) -> bool:
        source = Path(name).resolve()
        if source in commands:
            flags = clang_flags(source, commands[source], deps)
        elif "cuda" in name or "emulator" in name:
            if source.name != "absent.cpp":
                print(f"clang-tidy: skipped {name}, which needs a build with CUDA")
                return True
            includes = [f"-I{ROOT / folder}" for folder in (".", "lib", "lib/include")]
            flags = clang_flags(source, shlex.join(["-std=c++20", *includes]), deps)
        else:
            print(f"clang-tidy: no target builds {name}")
            return False
        stamp = passed / fingerprint(source, flags)
        if stamp.exists():
            return True
        done = subprocess.run(["clang-tidy", "--quiet", name, "--", *flags], capture_output=True, text=True)
        if done.returncode == 0:
            stamp.touch()
        else:
            print(done.stdout, done.stderr, flush=True)
        return done.returncode == 0

    with ThreadPoolExecutor(int(os.environ.get("SDPA_JOBS", os.cpu_count() or 1))) as pool:
        return 0 if all(list(pool.map(check, names))) else 1


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
