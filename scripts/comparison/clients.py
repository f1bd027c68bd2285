"""Blocking client libraries inside weft_intercept, beside the other ways to call them."""

import json
import subprocess
import sys
from collections.abc import Iterator
from random import Random

from .measure import TIME_LIMIT, Command, Failed
from .programs import ROOT, path_of
from .report import Report, layout
from .results import Sample
from .rows import Contender, Row

WAYS = ("intercept", "threads", "blocking")
# For each work and its count of tasks: the most milliseconds that the slowest may take.
WAITS = {("slow", 2000): 700, ("slow", 9000): 1200, ("timeout", 2000): 70}
# For each library: the calls of each of 200 tasks.
CALLS = {"hiredis": 300, "libpq": 200}


def measure() -> Sample:
    """Starting the databases takes seconds, so one sample has all cases."""
    cases = [*((work, tasks, 1, "intercept") for work, tasks in WAITS),
             *((work, 200, calls, way) for work, calls in CALLS.items() for way in WAYS)]
    words = [sys.executable, str(ROOT / "tests" / "examples" / "databases.py"),
             path_of("clients-weft"), *(str(word) for case in cases for word in case)]
    with subprocess.Popen(words, env=Command("clients-weft").environment(), text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        try:
            output, errors = process.communicate(timeout=TIME_LIMIT)
        except subprocess.TimeoutExpired:
            raise Failed(f"clients-weft took over {TIME_LIMIT} s") from None
        finally:
            process.terminate()  # Unlike a kill, this lets it stop the databases.
    if process.returncode:
        raise Failed(errors.strip()[-300:])
    sample = {}
    for case in map(json.loads, output.splitlines()):
        if case["failed_calls"] != (case["tasks"] if case["work"] == "timeout" else 0):
            raise Failed(f"a wrong count of failed calls: {case}")
        for unit in ("seconds", "slowest_ms", "cpu_us_per_call", "extra_threads"):
            sample[f"{case['work']} {case['tasks']} {case['way']} {unit}"] = case[unit]
    return sample


def rows(_: Random) -> Iterator[Row]:
    yield Row("clients", "clients", "2", {"weft": Contender(("clients-weft",), measure)}, 3)


def client_table(report: Report, rows: list[Row]) -> str:
    row, waits, calls = rows[0], [], []
    for (work, tasks), most in WAITS.items():
        what, case = f"`{work}`, {tasks:,} tasks", f"{work} {tasks} intercept"
        time = (report.of(row, "weft", f"{case} slowest_ms") if work == "timeout"
                else report.of(row, "weft", f"{case} seconds", 1e-3))
        waits.append([what, report.judge(f"{what}: ms", time, high=most, show="{:,.0f}".format),
                      f"{most:,}", report.judge(f"{what}: extra threads",
                                                report.of(row, "weft", f"{case} extra_threads"),
                                                high=0, show="{:g}".format)])
    for work in CALLS:
        units = [f"{work} 200 {way} cpu_us_per_call" for way in WAYS]
        threads, blocking = (report.of(row, "weft", unit) or 0 for unit in units[1:])
        calls.append([f"`{work}`", *(report.cell(row, "weft", unit) for unit in units), *(
            report.judge(f"`{work}`: CPU over that of {way}",
                         report.of(row, "weft", units[0], cost), high=most)
            for way, cost, most in (("threads", threads, 1), ("blocking", blocking, 0.5)))])
    return (layout(["inside `weft_intercept`", "ms", "target", "extra threads"], waits) + "\n\n"
            + layout(["CPU a call, µs", "`weft_intercept`", "a thread each", "`weft_blocking`",
                      "over threads", "over blocking"], calls))


TABLES = {"clients": client_table}
