"""The Python worker's copy of the C interface, and the first release's header, against plugin.h."""

import ctypes
import itertools
import json
import re
import runpy
import shlex
import subprocess

STRUCTS = ("Context", "Problem", "Tensors", "Call", "Plugin")


def assert_compiles(bench, header, conditions):
    commands = json.loads((bench.build / "compile_commands.json").read_text())
    words = shlex.split(next(one for one in commands if one["file"].endswith("plugins/chatty.c"))["command"])
    compiler = next(word for word in words if not word.endswith("ccache"))
    folders = [
        word for before, word in itertools.pairwise(words) if "-isystem" in (before, word) or word[:2] == "-I"
    ]
    source = f'#include <stddef.h>\n#include "{header}"\n'
    source += "".join(f'_Static_assert({one}, "{one}");\n' for one in conditions)
    subprocess.run([compiler, *folders, "-fsyntax-only", "-xc", "-"], input=source, text=True, check=True)


def conditions_on(abi, names):
    """That each of the worker's members and features that is among `names` is as the worker has it."""
    conditions = [
        f"SDPA_{name} == {int(bit)}"
        for name, bit in abi["Feature"].__members__.items()
        if f"SDPA_{name}" in names
    ]
    for struct in STRUCTS:
        for name, _ in abi[struct]._fields_:
            field, member = getattr(abi[struct], name), name.rstrip("_")
            if member in names:
                conditions.append(f"offsetof(Sdpa{struct}, {member}) == {field.offset}")
                conditions.append(f"sizeof(((Sdpa{struct}*)0)->{member}) == {field.size}")
    return conditions


def read(bench, header):
    code = re.sub(r"/\*.*?\*/", "", (bench.root / header).read_text(), flags=re.S)
    return runpy.run_path(str(bench.root / "lib/python/sdpa_worker/abi.py")), code


def test_the_worker_has_every_member_and_feature_where_the_header_has_it(bench):
    abi, code = read(bench, "lib/include/sdpa/plugin.h")
    features = re.findall(r"SDPA_(\w+) (?:= 1|\(UINT64_C\(1\)) <<", code)
    assert features == list(abi["Feature"].__members__)
    members = {name.rstrip("_") for struct in STRUCTS for name, _ in abi[struct]._fields_}
    sizes = [f"sizeof(Sdpa{struct}) == {ctypes.sizeof(abi[struct])}" for struct in STRUCTS]
    conditions = conditions_on(abi, members | {f"SDPA_{name}" for name in features})
    assert_compiles(bench, "sdpa/plugin.h", conditions + sizes)


def test_nothing_of_the_first_release_has_moved(bench):
    header = "tests/backends/plugins/first_release/plugin.h"
    abi, code = read(bench, header)
    assert_compiles(bench, bench.root / header, conditions_on(abi, set(re.findall(r"\w+", code))))
