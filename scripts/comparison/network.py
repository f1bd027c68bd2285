"""Echo servers, stalled and blocked workers, system calls, and real servers."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from random import Random

from . import measure
from .measure import Command
from .report import Report, layout, number
from .rows import (WORKERS, Contender, Row, case_of, paced_load, rounds_for, shape_server,
                   under_load)

EPOLL = "WEFT_BACKEND=epoll"
# Each default, and the same handler on epoll.
STYLES = {"weft": "epoll", "stack": "epoll stack"}
ECHO_SERVERS = ("weft", "stack", "epoll", "epoll stack", "thread", "libuv", "Tokio", "Go", "floor")
# For 10,000 connections, and for each worker's ring with all its buffers.
MOST_ECHO_MIB, MOST_RING_MIB = 6.2, 1068 / 1024
# For each case: the command, how many connections send it, and how many milliseconds apart.
HOGS = {"hog-sleep": (b"s", 8, 1000), "hog-fsync": (b"f", 4, 100), "hog-spin": (b"c", 1, 1000)}


def echo_servers(workers: int) -> dict[str, Command]:
    then, stack = ((name, workers, "{port}") for name in ("echo", "echo-stack"))
    return {
        "weft": Command("peer-weft", then),
        "stack": Command("peer-weft", stack),
        "epoll": Command("peer-weft", then, EPOLL),
        "epoll stack": Command("peer-weft", stack, EPOLL),
        "thread": Command("peer-weft", then, "WEFT_IO=thread"),
        "libuv": Command("peer-libuv", then),
        "Tokio": Command("peer-tokio", then),
        "Go": Command("peer-go", then),
    }


def echo_row(connections: int, size: int, workers: int) -> Row:
    servers = echo_servers(workers)
    if (size, workers) == (64, 1):
        servers["floor"] = Command("echo-floor", ["{port}"])
    return Row("echo", f"echo-{connections}", case_of(size, workers), {
        who: Contender((server.program, "echo-load"),
                       partial(measure.echo, server, workers, connections, size))
        for who, server in servers.items()
    }, 3 if connections > 1000 else 5)


def system_call_rows() -> Iterator[Row]:
    servers = {who: server for who, server in echo_servers(1).items() if who != "epoll stack"}
    yield Row("syscalls", "calls", "100", {
        who: Contender((server.program, "echo-load", "perf"), partial(measure.calls, server))
        for who, server in servers.items()
    }, 1)
    yield Row("syscalls", "filtered", "100", {
        who: Contender((server.program, "echo-load", "filtered"),
                       partial(measure.echo, replace(server, launcher="filtered"), 1, 100, 64))
        for who, server in servers.items()
    })


def stall_row(milliseconds: int) -> Row:
    """The long requests take half a core."""
    load = paced_load(100, 10_000, 0.6, 1000, rounds_for(milliseconds), 20 * milliseconds,
                      options=("-c", "-i", 5000))
    return Row("stalls", "stalls", str(milliseconds), {
        who: under_load(shape_server("weft", "serve", 0, 0, setting), load)
        for who, setting in (("weft", None), ("epoll", EPOLL))
    })


def server_rows() -> Iterator[Row]:
    yield Row("servers", "http", "1", {
        who: Contender((program, "http_server", "wrk"), partial(measure.http_load, program))
        for who, program in (("weft", "http_server"), ("nginx", "nginx"))
    }, 3)
    stores = {
        "weft": Command("kv_server", [measure.LOOPBACK + ":{port}"]),
        "redis-server": Command("redis-server",
                                ["--bind", measure.LOOPBACK, "--port", "{port}", "--save", ""]),
    }
    for pipeline in (1, 16):
        yield Row("servers", "kv", str(pipeline), {
            who: Contender((store.program, "redis-benchmark"),
                           partial(measure.kv_load, store, pipeline))
            for who, store in stores.items()
        }, 3)


def hog_rows() -> Iterator[Row]:
    programs = {"weft": "wide-weft-static", "Tokio": "wide-tokio", "Go": "wide-go"}
    for name, load in HOGS.items():
        yield Row("hogs", name, "2", {
            who: Contender((program,), partial(measure.beside_hogs,
                                               Command(program, ("hog", 2, "{port}")), *load))
            for who, program in programs.items()
        }, 1)


def rows(_: Random) -> Iterator[Row]:
    for connections in (1, 100, 1000, 10_000):
        yield from (echo_row(connections, size, n) for size in (64, 4096) for n in WORKERS)
    yield from map(stall_row, (2, 10, 50))
    yield from system_call_rows()
    yield from server_rows()
    yield from hog_rows()


def connections_of(row: Row) -> int:
    return int(row.name.removeprefix("echo-"))


def echo_cpu(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        def judged(who: str, other: str, most: float) -> str:
            return report.judge(f"{row.label}: CPU of {who} over {other}",
                                report.over(row, who, other), high=most)

        lines.append([
            row.label, *report.cells(row, ECHO_SERVERS),
            *(judged(who, epoll, 1.05) for who, epoll in STYLES.items()),
            *(judged(who, "libuv", 1.1) for who in STYLES),
            judged("thread", "weft", 1.4 if connections_of(row) == 100 else math.inf),
            report.rounds(row),
        ])
    return layout(["CPU, ns", *ECHO_SERVERS, "weft / epoll", "stack / epoll", "weft / libuv",
                   "stack / libuv", "thread / weft", "rounds"], lines)


def echo_tail(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        tails = []
        for who in STYLES:
            median = report.of(row, who, "p50-us")
            tails.append(report.judge(f"{row.label}: p99 of {who} over its median",
                                      report.of(row, who, "p99-us", median or 0),
                                      high=1.5 if connections_of(row) >= 1000 else math.inf))
        starved = {who: max(report.results.values(row.key, who, "starved"), default=0)
                   for who in row.contenders}
        if report.of(row, "weft"):
            report.judge(f"{row.label}: connections starved",
                         max(starved.get(who, 0) for who in STYLES), high=0, show="{:,.0f}".format)
        lines.append([row.label, *report.cells(row, ECHO_SERVERS, "p99-us"), *tails,
                      ", ".join(f"{who} {count:,.0f}" for who, count in starved.items() if count)])
    return layout(["p99, µs", *ECHO_SERVERS, "weft / p50", "stack / p50", "starved"], lines)


def echo_memory(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        if connections_of(row) == 10_000:
            weft, *others = report.cells(row, ECHO_SERVERS, "rss-KiB", 1024)
            judged = report.judge(f"{row.label}: MiB", report.of(row, "weft", "rss-KiB", 1024),
                                  high=MOST_ECHO_MIB + row.numbers[1] * MOST_RING_MIB, show=number)
            lines.append([row.label, judged or weft, *others])
    return layout(["memory, MiB", *ECHO_SERVERS], lines)


def echo_table(report: Report, rows: list[Row]) -> str:
    tables = (table(report, rows) for table in (echo_cpu, echo_tail, echo_memory))
    return "\n\n".join(filter(None, tables))


def stall_table(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        line = [f"{row.case} ms"]
        for what, unit in (("p99", "p99-us"), ("CPU", "server-ns/req")):
            line += [*report.cells(row, ("weft", "epoll"), unit),
                     report.judge(f"{row.label}: {what} over epoll's",
                                  report.over(row, "weft", "epoll", unit), high=1.1)]
        lines.append([*line, report.rounds(row)])
    return layout(["long turns", "p99 µs", "on epoll", "ratio", "CPU ns", "on epoll", "ratio",
                   "rounds"], lines)


def system_call_table(report: Report, rows: list[Row]) -> str:
    servers = list(rows[0].contenders)
    lines = []
    for row in rows:
        if row.name == "filtered":
            lines.append(["CPU ns, `filtered`", *report.cells(row, servers)])
            continue
        lines.append(["`calls` a request", *(
            report.judge(f"system calls a request, {who}", report.of(row, who, "calls/req"),
                         high=1.2 if who in STYLES else math.inf, show="{:.2f}".format)
            or report.cell(row, who, "calls/req") for who in servers)])
    return layout(["", *servers], lines)


def server_table(report: Report, rows: list[Row]) -> str:
    lines = []
    for row in rows:
        peer = list(row.contenders)[1]
        what = ("`http_server` under wrk" if row.name == "http"
                else f"`kv_server` under redis-benchmark -P {row.case}")
        lines.append([what, report.cell(row, "weft"), peer, report.cell(row, peer),
                      report.judge(f"{what}: lead", report.lead(row, [peer]), 1)])
    return layout(["load", "weft CPU ns", "peer", "peer CPU ns", "lead"], lines)


def hog_table(report: Report, rows: list[Row]) -> str:
    lines = [[f"`{row.name}`", who, report.cell(row, who, "p50-ms"),
              report.judge(f"`{row.name}`: p99 in ms", report.of(row, who),
                           high=10 if who == "weft" else math.inf, show=number),
              report.cell(row, who, "max-ms")] for row in rows for who in row.contenders]
    return layout(["case", "server", "p50 ms", "p99 ms", "max ms"], lines)


TABLES = {"echo": echo_table, "stalls": stall_table, "syscalls": system_call_table,
          "servers": server_table, "hogs": hog_table}
