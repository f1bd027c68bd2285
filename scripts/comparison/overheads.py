"""Tasks that do nothing, which show the overheads, and the wide workloads."""

import math
from collections.abc import Iterator
from random import Random

from .network import EPOLL
from .report import PEERS, Report, layout, number, ratio, times
from .rows import WORKERS, Row, self_timed

EMPTY = ("spawn", "tree", "yield", "pingpong", "fanin", "mutex", "timeout")
YARDSTICK = {"tasks": EMPTY[:3], "sync": EMPTY[3:], "waiting": ("sleep", "parked", "parked-stack"),
             "sockets": ("sockets",)}
WIDE = {
    "wide-io": ("conversation", "churn", "bulk", "lines", "frames", "udp", "tls-handshake",
                "tls-bulk"),
    "wide-os": ("file-uncached", "file", "file-write", "stat", "process"),
    "wide-queues": ("ring", "many-to-many", "big-items", "select-2", "select-64", "priority-10",
                    "priority-1m"),
    "wide-sync": ("lock", "semaphore", "cond", "barrier", "future", "broadcast"),
    "wide-sharing": ("rwlock-read", "rwlock-mixed", "snapshot", "publish", "publish-large"),
    "wide-tasks": ("group", "cancel", "timeout-park", "timers", "thread-wake", "blocking", "uneven",
                   "start-stop"),
}
# The workloads for which a peer has no call.
LACKS = {
    "Tokio": {"parked-stack", "priority-10", "priority-1m", "cond"},
    "Go": {"parked-stack", "priority-10", "priority-1m", "barrier", "thread-wake", "blocking",
           "start-stop"},
}
SLOW = {"sleep", "parked", "parked-stack", "sockets", "timers"}

# How many times quicker than the better peer weft is to be. Other wide workloads are to be level.
LEADS = {**dict.fromkeys(EMPTY, 2.0), "sleep": 4.0, "file-uncached": 2.0, "start-stop": -math.inf}
# Go's `snapshot` is a bare pointer, whose old values its collector frees.
RIVALS = {"snapshot": ("Tokio",)}
MOST_BYTES = {"parked": 96, "parked-stack": 5 * 1024}
# What a second worker is to gain. Elsewhere, it may cost 10% at most.
GAINS = {"tree": 1.7, "yield": 1.7}
MOST_GROWTH = {"10x size": 1.5, "8 workers": 2.0, "64 workers": 2.0}


def self_timed_rows(sections: dict[str, tuple[str, ...]], programs: dict[str, str],
                    *last: object) -> Iterator[Row]:
    for section, names in sections.items():
        for name in names:
            for workers in (2,) if name in MOST_BYTES or name == "timers" else WORKERS:
                contenders = {who: self_timed(program, name, workers, *last)
                              for who, program in programs.items()
                              if name not in LACKS.get(who, ())}
                if section in ("wide-io", "sockets"):
                    contenders["epoll"] = self_timed(programs["weft"], name, workers, *last,
                                                     setting=EPOLL)
                yield Row(section, name, str(workers), contenders, 1 if name in SLOW else 3)


def growth_rows() -> Iterator[Row]:
    for name in EMPTY:
        yield Row("growth", name, "growth", {
            f"{workers} workers": self_timed("peer-weft", name, workers) for workers in (2, 8, 64)
        }, 1)
    for name in sum(WIDE.values(), ()):
        if name != "start-stop":  # It has no size, and its work is its workers.
            yield Row("growth", name, "growth", {
                "10x size": self_timed("wide-weft-static", name, 2, 10),
                **{f"{workers} workers": self_timed("wide-weft-static", name, workers, 1)
                   for workers in (2, 8, 64)},
            }, 1)


def rows(_: Random) -> Iterator[Row]:
    yield from self_timed_rows(YARDSTICK,
                               {"weft": "peer-weft", "Tokio": "peer-tokio", "Go": "peer-go"})
    yield from self_timed_rows(WIDE, {"weft": "wide-weft-static", "shared": "wide-weft-shared",
                                      "Tokio": "wide-tokio", "Go": "wide-go"}, 1)
    yield from growth_rows()


def yardstick_line(report: Report, row: Row) -> list[str]:
    weft = report.of(row, "weft")
    unit = {"sleep": "µs late"}.get(row.name, "bytes" if row.name in MOST_BYTES else "ns")
    cells, gain = report.cells(row, per=1000 if row.name == "sleep" else 1), ""
    if most := MOST_BYTES.get(row.name):
        cells[0] = report.judge(f"{row.label}: bytes", weft, high=most, show=number) or cells[0]
        lead, target = times(report.lead(row)), f"{most:,} bytes"
    else:
        lead = report.judge(f"{row.label}: lead", report.lead(row), LEADS[row.name])
        target = f"{LEADS[row.name]:g}x"
    if row.case == "2" and row.name in EMPTY:
        gain = report.judge(f"`{row.name}`: gain from a second worker",
                            ratio(report.results.median(f"{row.name}/1", "weft"), weft),
                            GAINS.get(row.name, 1 / 1.1))
    return [f"`{row.name}`", row.case, unit, *cells, lead, target, gain, report.rounds(row)]


def yardstick_table(report: Report, rows: list[Row]) -> str:
    return layout(["workload", "workers", "unit", "weft", "Tokio", "Go", "lead", "target",
                   "2 over 1", "rounds"], [yardstick_line(report, row) for row in rows])


def socket_table(report: Report, rows: list[Row]) -> str:
    lines = [[who, row.case, report.cell(row, who), report.cell(row, who, "under-way")]
             for row in rows for who in row.contenders]
    return layout(["runtime", "workers", "ns a round trip", "pairs under way"], lines)


def wide_table(report: Report, rows: list[Row]) -> str:
    contenders = ("weft", "shared", "epoll", "Tokio", "Go")
    lines = [[f"`{row.name}`", row.case, *report.cells(row, contenders),
              report.judge(f"{row.label}: lead", report.lead(row, RIVALS.get(row.name, PEERS)),
                           LEADS.get(row.name, 1)),
              report.judge(f"{row.label}: over epoll", report.over(row, "weft", "epoll"), high=1.1),
              report.rounds(row)] for row in rows]
    return layout(["workload", "workers", "weft ns", *contenders[1:], "lead", "over epoll",
                   "rounds"], lines)


def growth_table(report: Report, rows: list[Row]) -> str:
    lines = [[f"`{row.name}`", report.cell(row, "2 workers"), *(
        report.judge(f"`{row.name}`: growth in cost at {case}",
                     report.over(row, case, "2 workers"), high=most) or report.cell(row, case)
        for case, most in MOST_GROWTH.items())] for row in rows]
    return layout(["workload", "ns on 2 workers", *MOST_GROWTH], lines)


TABLES = {"overheads": yardstick_table, "sockets": socket_table, "wide": wide_table,
          "growth": growth_table}
# Other sections have a table of their own name.
TABLE_OF = {**dict.fromkeys(("tasks", "sync", "waiting"), "overheads"),
            **dict.fromkeys(WIDE, "wide")}
