"""Checks that includes point one way: down the layers, and never around in a circle."""

import graphlib
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# From the bottom up. "runtime" is the files directly in src/. Layers of one rank may use each
# other, in one direction.
RANKS = [["base"], ["time", "context"], ["sched"], ["wait"], ["task"], ["io", "sync", "blocking"],
         ["stream"], ["net", "os", "inspect"], ["runtime"], ["tls", "intercept"]]
RANK_OF = {layer: rank for rank, layers in enumerate(RANKS) for layer in layers}

INCLUDE = re.compile(r'^\s*#\s*include\s*(?:"([^"]+)"|<(weft/[^>]+)>)', re.MULTILINE)


def layer_of(file: Path) -> str:
    parts = file.relative_to(ROOT).parts
    if parts[0] != "src":
        return parts[0]
    return parts[1] if len(parts) > 2 else "runtime"


def includes_of(file: Path) -> list[Path]:
    found = []
    for quoted, public in INCLUDE.findall(file.read_text()):
        if public:
            found.append(ROOT / "include" / public)
        else:
            beside = file.parent / quoted
            found.append(beside.resolve() if beside.exists() else ROOT / "src" / quoted)
    return found


def may_include(user: str, used: str) -> bool:
    if used in (user, "include"):
        return True
    if user in ("include", "tls", "intercept"):
        return False
    return user in RANK_OF and used in RANK_OF and RANK_OF[used] <= RANK_OF[user]


def find_circle(graph: dict[str, set[str]]) -> list[str]:
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return ["a circle of includes: " + " <- ".join(error.args[1])]
    return []


def main() -> int:
    faults = []
    files: dict[str, set[str]] = {}
    layers: dict[str, set[str]] = {}
    for file in sorted([*ROOT.glob("src/**/*.[chS]"), *ROOT.glob("include/**/*.h")]):
        name, user = str(file.relative_to(ROOT)), layer_of(file)
        for included in includes_of(file):
            included_name, used = str(included.relative_to(ROOT)), layer_of(included)
            files.setdefault(name, set()).add(included_name)
            if not may_include(user, used):
                faults.append(f"{name} includes {included_name}, but {user} may not use {used}")
            elif used != user:
                layers.setdefault(user, set()).add(used)

    faults += find_circle(files) + find_circle(layers)
    print("\n".join(faults) or f"{len(files)} files checked")
    return 1 if faults or not files else 0


if __name__ == "__main__":
    sys.exit(main())
