"""The short tables of the README and of docs/performance.md."""

from collections.abc import Iterable
from dataclasses import dataclass

from .report import Report, layout, times
from .rows import Row, rounds_for

OTHERS = ("libuv", "oneTBB")
FANOUT = f"fanout-beside-yielders/{rounds_for(0.1)}/500"


@dataclass(frozen=True)
class Line:
    words: str
    key: str
    per: float = 1
    unit: str | None = None
    weft: str = "weft"


LATENCY = (
    Line("an idle server", "serve/0/0", 1000),
    Line("beside 200 tasks that compute 0.1 ms and yield", "serve/70000/200", 1000),
    Line("beside 16 that compute 2 ms and yield", "serve/1500000/16", 1000),
    Line("beside 8 that compute 45 ms and yield", "serve/35000000/8", 1000),
    Line("the same, in the background class", "serve-background/45/8", 1000),
    Line("an urgent health check, at twice the load that it can take", "serve-urgent/2", 1000),
    Line("one request in 200 computes 1.3 ms", "serve-alone/20000/10000/1000000/200", 1000),
    Line("8 handlers call `sleep(1)`", "hog-sleep/2"),
    Line("3,000 new clients of a busy server", "new-clients/3000", 1000),
    Line("echo at 10,000 busy connections, 1 worker", "echo-10000/64/1", 1000, "p99-us"),
)
WORK = (
    Line("an item through 4 short stages, ns", "pipeline/200/4"),
    Line("a job in a pool of 8 tasks, ns", "pool/500/8"),
    Line("work around one mutex, 100 tasks, ns", "guarded/500/100"),
    Line("4 children after an idle millisecond, µs", "scatter/10000/4", 1000),
    Line("1,000 children on a busy runtime, ms", FANOUT, 1e6),
    Line("recursive `fib(32)`, ms", "fib/2", 1e6),
    Line("merge sort of 2,000,000, ms", "sort/2", 1e6),
)
MEMORY = (
    Line("a task that waits in `weft_then`, bytes", "parked/2"),
    Line("a task that waits on its stack, bytes", "parked-stack/2"),
    Line("echo at 10,000 connections with `weft_then`, MiB", "echo-10000/64/1", 1024, "rss-KiB"),
    Line("the same in straight-line code, MiB", "echo-10000/64/1", 1024, "rss-KiB", "stack"),
)
COSTS = (
    Line("spawn and join", "spawn/2"),
    Line("yield", "yield/2"),
    Line("round trip over two queues", "pingpong/2"),
    Line("contended mutex", "mutex/2"),
    Line("a yield under a timeout", "timeout/2"),
    Line("CPU for an echo, 100 connections, 1 worker", "echo-100/64/1"),
    Line("CPU for an uncached 4 KiB read", "file-uncached/2"),
)
HEADLINE = (
    Line("p99 beside 200 tasks that compute and yield, ms", "serve/70000/200", 1000),
    Line("p99 while every worker computes 45 ms at a time, ms", "serve/35000000/8", 1000),
    Line("an item through a pipeline of 4 stages, ns", "pipeline/200/4"),
    Line("spawn and join, ns", "spawn/2"),
    Line("CPU for an echo, 100 connections, 1 worker, ns", "echo-100/64/1"),
    Line("memory of a waiting task with no stack, bytes", "parked/2"),
)
SUMMARIES = {"latency": ("p99 of short requests, ms", LATENCY), "work": ("time for", WORK),
             "memory": ("resident memory of", MEMORY), "costs": ("ns", COSTS),
             "headline": ("lower is better", HEADLINE)}


def summary(report: Report, rows: dict[str, Row], heading: str, lines: Iterable[Line]) -> str:
    measured = [(line, rows[line.key]) for line in lines if line.key in report.results.samples]
    peers = ["Tokio", "Go", *(who for who in OTHERS
                              if any(who in row.contenders for _, row in measured))]
    cells = []
    for line, row in measured:
        best = min(filter(None, (report.of(row, who, line.unit) for who in peers)), default=None)
        is_whole = not any(report.results.failed(row.key, who) for who in peers)
        weft = report.of(row, line.weft, line.unit)
        cells.append([line.words, *report.cells(row, [line.weft, *peers], line.unit, line.per),
                      times(best / weft) if best and weft and is_whole else ""])
    return layout([heading, "weft", *peers, "lead"], cells)


def worst_misses(report: Report) -> str:
    lines = []
    for table, targets in report.targets.items():
        misses = [miss for miss in report.misses if miss.table == table]
        worst = max(misses, key=lambda miss: miss.factor, default=None)
        lines.append([table, f"{targets - len(misses)} of {targets}",
                      *([worst.what, worst.measured, worst.target] if worst else [""] * 3)])
    return layout(["table", "targets met", "worst miss", "measured", "target"], lines)


def make_summaries(report: Report, rows: Iterable[Row]) -> dict[str, str]:
    """For a report whose full tables have been made."""
    by_key = {row.key: row for row in rows}
    return {"worst": worst_misses(report),
            **{name: summary(report, by_key, *table) for name, table in SUMMARIES.items()}}
