"""Runs the simulated machine of tests/model/counting, and judges its counts."""

import math
import re
import subprocess
from dataclasses import dataclass

from .measure import parse
from .report import layout
from .results import Sample

WORKLOADS = ("tree", "fan-out", "pipelines", "group", "requests", "accepts")
BACKLOGS = ("backlog", "backlog-unlucky")
APART = ("unrelated", "siblings", "packed-siblings")
WORKERS = (2, 4, 8, 16, 32, 64, 128)
# A count is flat if on 128 workers it is at most twice that on 8, plus this. A part that is in
# proportion to the workers would grow sixteen times.
SLACK = {"transfers": 1, "lines-read": 10, "wakes": 0.1, "fences": 0.05}


@dataclass(frozen=True)
class Counts:
    program: str
    of: Sample
    # The transfers for each unit of work, and an address in the code. For a line of memory, that is
    # the last write which took it from another core.
    lines: list[tuple[float, str]]
    sites: list[tuple[float, str]]

    @property
    def hottest_share(self) -> float:
        return self.of["hottest"] / self.of["transfers"] if self.of["transfers"] else 0

    def name(self, address: str) -> str:
        """The innermost function and line that are not one of base/'s small helpers."""
        words = subprocess.check_output(["addr2line", "-f", "-i", "-e", self.program, address],
                                        text=True).splitlines()
        frames = [(function, re.sub(r".*/(src|tests)/| \(.*", "", place))
                  for function, place in zip(words[::2], words[1::2])]
        outer = [frame for frame in frames if not frame[1].startswith("base/")]
        return "`{}`, {}".format(*(outer or frames)[0])


def count(program: str, workload: str, workers: int, *more: str) -> Counts:
    first, *rest = subprocess.check_output([program, workload, str(workers), *more], text=True,
                                           timeout=120).splitlines()
    lines, sites = ([(float(words[1]), words[2]) for words in map(str.split, rest)
                     if words[0] == kind] for kind in ("line", "site"))
    return Counts(program, parse(first), lines, sites)


def growths(few: Counts, many: Counts) -> set[str]:
    """What does not stay flat from 8 workers to 128."""
    grown = {unit for unit, slack in SLACK.items() if many.of[unit] > 2 * few.of[unit] + slack}
    # A line that most units of work move limits the whole machine, even if its share is steady.
    share_grows = many.of["hottest"] > few.hottest_share * many.of["transfers"] + 0.05
    return grown | {"hottest"} if share_grows or many.of["hottest"] > 0.75 else grown


def most_steps(workers: int) -> float:
    return 3 * math.log2(workers)


def flatness_table(runs: dict[str, dict[int, Counts]]) -> str:
    lines = []
    for workload in WORKLOADS:
        grown = growths(runs[workload][8], runs[workload][128])
        for unit in (*SLACK, "hottest"):
            cells = [f"{run.of[unit]:,.{2 if run.of[unit] < 10 else 0}f}"
                     + f" ({run.hottest_share:.0%})" * (unit == "hottest")
                     for run in runs[workload].values()]
            cells[-1] = f"**{cells[-1]}**" if unit in grown else cells[-1]
            lines.append([f"`{workload}`" * (unit == "transfers"), unit.replace("-", " "), *cells])
    return layout(["workload", "workers:", *map(str, WORKERS)], lines)


def hottest_table(runs: dict[str, Counts], kind: str, most: int) -> str:
    return layout(["workload", f"transfers of one {kind}", "in"], [
        [f"`{workload}`" * (place == 0), f"{transfers:.2f}", run.name(address)]
        for workload, run in runs.items()
        for place, (transfers, address) in enumerate((run.lines if kind == "line"
                                                      else run.sites)[:most])])


def make_tables(program: str) -> dict[str, str]:
    runs = {workload: {workers: count(program, workload, workers) for workers in WORKERS}
            for workload in (*WORKLOADS, *BACKLOGS, *APART)}
    return {
        "counts": flatness_table(runs),
        "hottest": hottest_table({name: runs[name][128] for name in WORKLOADS}, "line", 3),
        "spread": layout(["workload", "workers:", *map(str, WORKERS)], [
            [f"`{workload}`", words, *(f"{run.of[unit]:.0f}" for run in runs[workload].values())]
            for names, unit, words in ((BACKLOGS, "steps", "steps"),
                                       (APART, "shared-lines", "lines written in common"))
            for workload in names
        ]),
    }
