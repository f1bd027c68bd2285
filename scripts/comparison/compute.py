"""Long turns, priorities, fork-join, and scaling with the cores."""

import math
import os
from collections.abc import Iterator
from functools import partial
from random import Random

from . import measure
from .report import Report, layout, number, percent, ratio, times
from .rows import (SHAPES, WORKERS, Contender, Row, case_of, draw, drawn, paced_load, rounds_for,
                   self_timed, shape_server, under_load)
from .work import lost

# For each shape: ROUNDS, COUNT, and the lead over oneTBB that is its target.
FORKS = {"fib": (32, 0, 2.0), "skynet": (10_000_000, 0, 1.5), "queens": (12, 0, 1.0),
         "product": (512, 0, 1.0), "sort": (2_000_000, 0, 1.0),
         "for": (1, 2_000_000, 1.0), "for-uneven": (1000, 5000, 1.0)}


def long_row(milliseconds: int, count: int) -> Row:
    rounds, warm_up = rounds_for(milliseconds), 0.1 + milliseconds * count / 1800
    load = paced_load(200, 2000, 0.5, 1000, warm_up=warm_up)
    return Row("long", "serve-long", case_of(milliseconds, count), {
        who: under_load(shape_server(who, "serve", rounds, count), load) for who in ("weft", "Go")
    }, 3)


def background_row(milliseconds: int, count: int) -> Row:
    rounds, load = rounds_for(milliseconds), paced_load(200, 2000, 0.5, 1000)
    plain, shared = (shape_server("weft", shape, rounds, count)
                     for shape in ("serve-background", "serve-background-shared"))
    return Row("background", "serve-background", case_of(milliseconds, count), {
        "idle": under_load(shape_server("weft", "serve", 0, 0), load),
        "weft": under_load(plain, load),
        "shared": under_load(shared, load),
        "unasked": under_load(plain, paced_load(1, 20, 0.3, 0)),
    }, 3)


def urgent_row() -> Row:
    """The other requests ask for four cores. The checks begin once they have piled up."""
    overload = paced_load(500, 4000, 0.45, rounds_for(1))
    checks = paced_load(4, 1000, 0.5, 1000, warm_up=0.3)
    servers = {"weft": ("weft", "serve-urgent"), "weft, no priority": ("weft", "serve"),
               "Tokio": ("Tokio", "serve"), "Go": ("Go", "serve")}
    return Row("urgent", "serve-urgent", "2", {
        who: Contender((SHAPES[runtime], "paced-load"),
                       partial(measure.beside_overload, shape_server(runtime, shape, 0, 0),
                               overload, checks, shape == "serve-urgent"))
        for who, (runtime, shape) in servers.items()
    }, 3)


def worker_counts(cores: int) -> list[int]:
    """The powers of two, and all the cores."""
    return sorted({cores, *(2 ** power for power in range(cores.bit_length()))})


def scaling_rows(cores: int) -> Iterator[Row]:
    """The work grows with the workers where the cost is per item, so that each has enough."""
    for workers in worker_counts(cores):
        yield Row("scaling", "scale-fib", str(workers), {
            who: self_timed(program, "fib", workers, 30 + cores.bit_length(), 0)
            for who, program in (("weft", "shapes-weft"), ("oneTBB", "shapes-tbb"))
        }, 3)
    for shape, rounds in (("pool", 20_000), ("pipeline", 2000)):
        for workers in worker_counts(cores):
            yield Row("scaling", f"scale-{shape}", str(workers), {
                who: self_timed(program, shape, workers, rounds, 4 * cores, 40_000_000 * workers)
                for who, program in SHAPES.items()
            }, 3)


def rows(random: Random) -> Iterator[Row]:
    yield from (long_row(*case) for case in ((10, 64), (45, 8), (100, 2)))
    yield drawn(long_row(draw(random, 10, 100), draw(random, 2, 64)))
    yield from (background_row(*case) for case in ((10, 64), (45, 8)))
    yield urgent_row()
    yield Row("fresh", "serve-fresh", "10000", {
        who: under_load(shape_server(who, "serve-fresh", rounds_for(10), 10_000),
                        paced_load(200, 2000, 0.5, 1000)) for who in ("weft", "Go")
    }, 1)
    yield Row("fresh", "serve-some-long", "200", {
        who: under_load(shape_server(who, "serve", 0, 0),
                        paced_load(200, 4000, 1, 1000, rounds_for(45), 200))
        for who in ("weft", "Go")
    }, 3)
    for shape, (rounds, count, _) in FORKS.items():
        for workers in WORKERS:
            yield Row("fork", shape, str(workers), {
                who: self_timed(program, shape, workers, rounds, count)
                for who, program in (("weft", "shapes-weft"), ("oneTBB", "shapes-tbb"))
            }, 3)
    yield from scaling_rows(len(os.sched_getaffinity(0)))


def long_table(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        go = report.of(row, "Go", per=1000)
        most = go and max(go / 10, 3)
        p99 = report.judge(f"{row.label}: p99 in ms", report.of(row, "weft", per=1000),
                           high=most or math.inf, show=number)
        losses = [report.judge(f"{row.label}: cores lost", lost(report, row, who), show=percent,
                               high=0.1 if who == "weft" else math.inf) for who in ("weft", "Go")]
        lines.append([row.label, p99 or report.cell(row, "weft"), report.cell(row, "Go", per=1000),
                      number(most), *losses, report.rounds(row)])
    return layout(["shape/MS/COUNT", "weft p99 ms", "Go", "target", "weft loses", "Go", "rounds"],
                  lines)


def fresh_table(report: Report, rows: list[Row]) -> str:
    lines = [[f"`{row.name}`", who, report.cell(row, who, "p50-us", 1000),
              report.cell(row, who, "p99-us", 1000), report.cell(row, who, "unanswered")]
             for row in rows for who in row.contenders]
    return layout(["shape", "server", "p50 ms", "p99 ms", "unanswered"], lines)


def background_table(report: Report, rows: list[Row]) -> str:
    lines = [[row.label, *report.cells(row, ("idle", "weft", "shared"), per=1000),
              *(report.judge(f"{row.label}: p99 of {who} over an idle server's",
                             report.over(row, who, "idle"), high=2) for who in ("weft", "shared")),
              report.judge(f"{row.label}: share of the cores with no requests",
                           report.of(row, "unasked", "compute-cores", 2), 0.95, show=percent),
              report.rounds(row)] for row in rows]
    return layout(["shape/MS/COUNT", "idle p99 ms", "weft", "shared", "weft / idle",
                   "shared / idle", "cores, with no requests", "rounds"], lines)


def urgent_table(report: Report, rows: list[Row]) -> str:
    lines = [[who, report.judge(f"`{row.name}`: p99 in ms", report.of(row, who, per=1000),
                                high=2 if who == "weft" else math.inf, show=number),
              report.cell(row, who, "overload-p99-us", 1000)]
             for row in rows for who in row.contenders]
    return layout(["server", "p99 of the checks, ms", "of the other requests"], lines)


def fork_table(report: Report, rows: list[Row]) -> str:
    lines = [[f"`{row.name}`", row.case, *report.cells(row, ("weft", "oneTBB"), per=1e6),
              report.judge(f"{row.label}: lead", report.lead(row, ["oneTBB"]), FORKS[row.name][2]),
              f"{FORKS[row.name][2]:g}x", report.rounds(row)] for row in rows]
    return layout(["shape", "workers", "weft ms", "oneTBB", "lead", "target", "rounds"], lines)


def speed(report: Report, row: Row, who: str) -> float | None:
    """Over that of weft on one worker."""
    return ratio(report.results.median(f"{row.name}/1", "weft"), report.of(row, who))


def scaling_table(report: Report, rows: list[Row]) -> str:
    contenders = (*SHAPES, "oneTBB")
    return layout(["shape", "workers", *contenders],
                  [[f"`{row.name}`", row.case, *(times(speed(report, row, who))
                                                 for who in contenders)] for row in rows])


TABLES = {"long": long_table, "fresh": fresh_table, "background": background_table,
          "urgent": urgent_table, "fork": fork_table, "scaling": scaling_table}
