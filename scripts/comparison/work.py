"""Tasks that work: pipelines, servers beside computing tasks, and mixed loads."""

import math
import statistics
from collections.abc import Iterator
from random import Random

from .measure import Command
from .report import Report, layout, number, percent, times
from .rows import (NS_PER_ROUND, SHAPES, Row, case_of, draw, drawn, paced_load, rounds_for,
                   self_timed, shape_server, under_load)

LEAST_LEAD = 0.85
IDLE_SERVER = "serve/0/0"
FLOWS = {"pipeline": [(200, 4), (5000, 4)], "pool": [(500, 8)], "guarded": [(500, 100)],
         "scatter": [(10_000, 4)]}
BESIDE = {"serve": [(70_000, 200), (1_500_000, 16), (35_000_000, 8)],
          "serve-queue": [(70_000, 200), (1_500_000, 16)],
          "serve-sleep": [(70_000, 200), (1_500_000, 16)]}
MIXED = {"sleeps-beside-sockets": (0, 16), "fanout-beside-yielders": (rounds_for(0.1), 500),
         "timeout-over-children": (rounds_for(10), 200),
         "ticker-beside-children": (rounds_for(10), 200), "lock-and-sleep": (0, 10),
         "short-blocks": (0, 100), "timers-beside-blocks": (0, 100)}
# What the kernel takes for one request, in the server and the client together. It sizes the loads.
NS_PER_REQUEST = 20_000


def draw_size(random: Random) -> tuple[int, int]:
    return draw(random, 50, 100_000), draw(random, 2, 500)


def flow_row(shape: str, rounds: int, count: int) -> Row:
    # About 50 ms, but enough to fill the queues, and no more items than a slow peer gets through.
    total = min(max(40_000_000, 64 * rounds * count), 200_000_000, 200_000 * rounds)
    if shape == "scatter":
        total = min(total, 41 * rounds * count)
    return Row("flow", shape, case_of(rounds, count), {
        **{who: self_timed(program, shape, 2, rounds, count, total)
           for who, program in SHAPES.items()},
        "1 worker": self_timed(SHAPES["weft"], shape, 1, rounds, count, total),
    })


def beside_row(shape: str, rounds: int, count: int) -> Row:
    load = paced_load(200, 2000, 0.5, 1000, warm_up=0.05 + rounds * count * NS_PER_ROUND / 2e9)
    return Row("beside", shape, case_of(rounds, count),
               {who: under_load(shape_server(who, shape, rounds, count), load) for who in SHAPES})


def alone_row(connections: int, per_second: int, *rounds: int) -> Row:
    load = paced_load(connections, per_second, 0.4, *rounds)
    return Row("alone", "serve-alone", case_of(per_second, *rounds),
               {who: under_load(shape_server(who, "serve", 0, 0), load) for who in SHAPES})


def rows(random: Random) -> Iterator[Row]:
    yield beside_row("serve", 0, 0)
    for shape, cases in BESIDE.items():
        yield from (beside_row(shape, *case) for case in cases)
        yield drawn(beside_row(shape, *draw_size(random)))
    for shape, cases in FLOWS.items():
        yield from (flow_row(shape, *case) for case in cases)
        yield from (drawn(flow_row(shape, *draw_size(random)), LEAST_LEAD) for _ in range(2))
    yield alone_row(200, 10_000, 10_000)
    yield alone_row(500, 20_000, 10_000, 1_000_000, 200)
    for _ in range(2):
        rounds, load = draw_size(random)[0], random.uniform(0.1, 0.7)
        per_second = round(load * 2e9 / (rounds * NS_PER_ROUND + NS_PER_REQUEST))
        yield drawn(alone_row(200, per_second, rounds), LEAST_LEAD)
    for shape, size in MIXED.items():
        yield Row("mixed", shape, case_of(*size),
                  {who: self_timed(SHAPES[who], shape, 2, *size) for who in ("weft", "Go")}, 3)
    yield Row("mixed", "new-clients", "3000", {
        who: under_load(shape_server(who, "serve", rounds_for(0.1), 500),
                        Command("closed-load", ("{port}", 3000, 0, 1000)))
        for who in ("weft", "Go")
    }, 3)
    yield Row("fairness", "serve-fanout", "64", {
        who: under_load(shape_server(who, "serve-fanout", 0, 100),
                        Command("closed-load", ("{port}", 64, 0.6, 10_000)))
        for who in SHAPES
    }, 3)


def lost(report: Report, row: Row, who: str) -> float | None:
    """The share of the two cores that went neither to the computing tasks nor to the client."""
    compute, client = (report.of(row, who, f"{user}-cores") for user in ("compute", "client"))
    return None if compute is None or client is None else max(1 - (compute + client) / 2, 0)


def most_p99_beside_yielders(report: Report, row: Row) -> float | None:
    idle, best = report.results.median(IDLE_SERVER, "weft"), report.best(row)
    ns_per_round = report.of(row, "weft", "ns/round")
    if idle is None or ns_per_round is None:
        return None
    most = idle + 2 * row.numbers[0] * ns_per_round / 1000
    return (min(most, best / 4) if best and best > 10_000 else most) / 1000


def beside_table(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        if row.key == IDLE_SERVER:
            lines.append([row.label, *report.cells(row, per=1000), *[""] * 4, report.rounds(row)])
            continue
        yields, best = row.name == "serve", report.best(row)
        most = most_p99_beside_yielders(report, row) if yields else best and best / 1000
        p99 = report.judge(f"{row.label}: p99 in ms", report.of(row, "weft", per=1000),
                           high=most or math.inf, show=number)
        losses = [report.judge(f"{row.label}: cores lost", lost(report, row, who), show=percent,
                               high=0.1 if yields and who == "weft" else math.inf)
                  for who in SHAPES]
        weft, *peers = report.cells(row, per=1000)
        lines.append([row.label, p99 or weft, *peers, number(most), *losses, report.rounds(row)])
    return layout(["shape/ROUNDS/COUNT", "weft p99 ms", "Tokio", "Go", "target", "weft loses",
                   "Tokio", "Go", "rounds"], lines)


def drawn_verdict(report: Report, what: str, rows: list[Row]) -> str:
    leads = {row.key: lead for row in rows if row.is_drawn and (lead := report.lead(row))}
    if not leads:
        return ""
    mean = report.judge(f"{what}: geometric mean of the drawn leads",
                        statistics.geometric_mean(leads.values()), 1)
    worst = min(leads, key=leads.__getitem__)
    return (f"\n\nOf the {len(leads)} drawn cases, the geometric mean is {mean} and the worst "
            f"{times(leads[worst])}, on `{worst}`.")


def judged_lead(report: Report, row: Row) -> str:
    return report.judge(f"{row.label}: lead", report.lead(row), LEAST_LEAD)


def flow_table(report: Report, rows: list[Row]) -> str:
    lines = [[row.label, *report.cells(row), judged_lead(report, row),
              times(report.over(row, "1 worker", "weft")), report.rounds(row)] for row in rows]
    return (layout(["shape/ROUNDS/COUNT", "weft ns", "Tokio", "Go", "lead", "2 over 1", "rounds"],
                   lines) + drawn_verdict(report, "flows", rows))


def alone_table(report: Report, rows: list[Row]) -> str:
    lines = [[row.label, *report.cells(row), judged_lead(report, row), report.rounds(row)]
             for row in rows]
    return (layout(["shape/PER_SECOND/ROUNDS", "weft p99 µs", "Tokio", "Go", "lead", "rounds"],
                   lines) + drawn_verdict(report, "`serve-alone`", rows))


def mixed_table(report: Report, rows: list[Row]) -> str:
    lines = [[f"`{row.name}`",
              *report.cells(row, ("weft", "Go"), per=1 if row.name == "new-clients" else 1000),
              report.judge(f"`{row.name}`: lead", report.lead(row), 1), report.rounds(row)]
             for row in rows]
    return layout(["shape", "weft µs", "Go", "lead", "rounds"], lines)


def fairness_table(report: Report, rows: list[Row]) -> str:
    lines = [[who, report.judge(f"`{row.name}`: best served over worst",
                                report.of(row, who, "most/least"),
                                high=2 if who == "weft" else math.inf),
              report.cell(row, who, "req/s")] for row in rows for who in row.contenders]
    return layout(["server", "best served over worst", "requests a second"], lines)


TABLES = {"beside": beside_table, "flow": flow_table, "alone": alone_table, "mixed": mixed_table,
          "fairness": fairness_table}
