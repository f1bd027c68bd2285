"""Checks that calls point one way, by the symbols of the built objects.

A check of includes misses a function that is declared low and defined high. Usage: symbols.py NM
OBJECT...; an argument may hold several objects, with semicolons between them.
"""

import re
import subprocess
import sys

from includes import ROOT, layer_of, may_include

LARGEST_CYCLE = 4

Graph = dict[str, dict[str, str]]  # for each file, the files that it uses, and one symbol of each


def source_of(object_file: str) -> str:
    return "src/" + re.sub(r".*\.dir/(\./)?|\.o$", "", object_file)


def read_graph(nm: str, objects: list[str]) -> Graph:
    listing = subprocess.run([nm, "-A", "-P", "-g", *objects], check=True, text=True,
                             stdout=subprocess.PIPE).stdout
    rows = re.findall(r"^(.*): (weft_\w+) (\w)", listing, re.MULTILINE)
    home = {symbol: source_of(file) for file, symbol, kind in rows if kind not in "Uw"}
    graph: Graph = {source_of(file): {} for file in objects}
    for file, symbol, kind in rows:
        if kind in "Uw" and symbol in home:
            graph[source_of(file)][home[symbol]] = symbol
    return graph


def reachable_from(start: str, graph: Graph) -> set[str]:
    found, frontier = {start}, [start]
    while frontier:
        fresh = graph[frontier.pop()].keys() - found
        found |= fresh
        frontier += fresh
    return found


def cycles_of(graph: Graph) -> set[frozenset[str]]:
    reach = {file: reachable_from(file, graph) for file in graph}
    return {frozenset(other for other in reach[file] if file in reach[other]) for file in graph}


def faults_of(graph: Graph) -> list[str]:
    faults = [f"{file} uses {symbol} of {used}, which lies above it"
              for file, uses in graph.items() for used, symbol in uses.items()
              if not may_include(layer_of(ROOT / file), layer_of(ROOT / used))]
    for cycle in cycles_of(graph):
        if len(cycle) > LARGEST_CYCLE:
            faults.append(f"{len(cycle)} files form a cycle:")
            faults += [f"    {file} uses {symbol} of {used}" for file in sorted(cycle)
                       for used, symbol in graph[file].items() if used in cycle]
    return faults


def finds_planted_faults() -> bool:
    files = [f"src/sched/{i}.c" for i in range(LARGEST_CYCLE + 1)]
    ring = {file: {files[i - 1]: "weft__call"} for i, file in enumerate(files)}
    upward: Graph = {"src/base/low.c": {"src/io/high.c": "weft__call"}, "src/io/high.c": {}}
    return bool(faults_of(ring)) and bool(faults_of(upward))


def main() -> int:
    graph = read_graph(sys.argv[1], ";".join(sys.argv[2:]).split(";"))
    faults = faults_of(graph)
    if not any(graph.values()) or not finds_planted_faults():
        faults.append("the check itself is broken")
    cycle = max(cycles_of(graph), key=len)
    largest = " ".join(sorted(cycle))
    print("\n".join(faults) or f"{len(graph)} files; the largest cycle: {largest}")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
