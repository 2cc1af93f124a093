"""The layout that docs/internals/architecture.md describes."""

import re


def test_each_folder_uses_only_those_above_it(bench):
    table = re.findall(
        r"^\| `([\w/]+)` \|", (bench.root / "docs/internals/architecture.md").read_text(), re.M
    )
    assert set(table) == {"kernels", "app"} | {f"lib/{path.name}" for path in bench.root.glob("lib/*/")}
    names = [folder.removeprefix("lib/").replace("include", "sdpa") for folder in table]
    for rank, folder in enumerate(table):
        for path in (bench.root / folder).rglob("*.[ch]*"):
            used = set(re.findall(r'#include "(\w+)/', path.read_text())) - {"hwy"}
            assert used <= set(names[: rank + 1]), path
            if folder == "lib/reference":
                assert "kernels" not in used, path
