"""Medians, ratios and targets, as Markdown that also reads well in a terminal."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from .catalog import SCHEDULING, WIDE, Row
from .results import Results

# How many times quicker than the better peer weft is to be.
TARGETS = {**dict.fromkeys(SCHEDULING["tasks"] + SCHEDULING["sync"], 2.0), "sleep": 4.0}
SOCKETS_OVER_TOKIO = 1.25
MOST_BYTES = {"parked": 96, "parked-stack": 5 * 1024}
# What a second worker is to gain. Elsewhere, it may cost 10% at most.
GAINS = {"tree": 1.7, "yield": 1.7}
# The time of TooManyCooks (C++20, stackless) over that of Tokio 1.24 on a 2-core Zen 3, with 1 and
# with 2 workers. It is not run here. The stretch goal is to match it with 1, and halve it with 2.
STRETCH = {
    "spawn": (68 / 216, 399 / 280),
    "tree": (37 / 258, 33 / 282),
    "yield": (16 / 49, 131 / 35),
    "pingpong": (72 / 175, 1749 / 404),
    "fanin": (14 / 133, 156 / 314),
    "mutex": (30 / 122, 132 / 133),
}
MOST_GROWTH = {"10x size": 1.5, "8 workers": 2.0, "64 workers": 2.0}
MOST_P99_BESIDE_HOGS_MS = 10


def number(value: float | None) -> str:
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 99.95 else f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def times(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}x"


def ratio(over: float | None, under: float | None) -> float | None:
    return over / under if over is not None and under else None


def layout(heading: Sequence[str], lines: Sequence[Sequence[str]]) -> str:
    """The first column is set left, and the rest right."""
    if not lines:
        return ""
    widths = [max(3, *map(len, column)) for column in zip(heading, *lines)]
    rule = ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])]
    return "\n".join(
        "| " + " | ".join([line[0].ljust(widths[0]), *map(str.rjust, line[1:], widths[1:])]) + " |"
        for line in (heading, rule, *lines)
    )


@dataclass
class Report:
    results: Results
    misses: list[list[str]] = field(default_factory=list)

    def cell(self, row: Row, who: str, unit: str | None = None, per: float = 1) -> str:
        if self.results.failed(row.key, who):
            return "failed"
        return number(ratio(self.results.median(row.key, who, unit), per))

    def best(self, row: Row, peers: Iterable[str] = ("Tokio", "Go")) -> float | None:
        """None unless all that have the call were measured, since the missing one may be best."""
        medians = [self.results.median(row.key, who) for who in peers if who in row.contenders]
        return None if None in medians else min(filter(None, medians), default=None)

    def judge(self, what: str, value: float | None, low: float = 0, high: float = float("inf"),
              show: Callable[[float], str] = times) -> str:
        """Shows a value, in bold and on the list of misses if it is out of bounds."""
        if value is None:
            return ""
        if low <= value <= high:
            return show(value)
        target = f"at least {show(low)}" if value < low else f"at most {show(high)}"
        self.misses.append([what, show(value), target])
        return f"**{show(value)}**"

    def scheduling(self, rows: list[Row]) -> str:
        lines = []
        for row in rows:
            weft = self.results.median(row.key, "weft")
            tokio = self.results.median(row.key, "Tokio")
            what = f"`{row.name}`, {row.case} worker{'s' * (row.case != '1')}"
            unit = {"sleep": "µs late"}.get(row.name, "bytes" if row.name in MOST_BYTES else "ns")
            cells = [self.cell(row, who, per=1000 if row.name == "sleep" else 1)
                     for who in ("weft", "Tokio", "Go")]
            lead, gain, stretch = ratio(self.best(row), weft), "", None
            if row.name in MOST_BYTES:
                most = MOST_BYTES[row.name]
                cells[0] = self.judge(f"{what}: bytes", weft, high=most, show=number) or cells[0]
                verdict, target = times(lead), f"{most:,} bytes"
            elif row.name == "sockets":
                verdict = self.judge(f"{what}: lead over Tokio", ratio(tokio, weft),
                                     SOCKETS_OVER_TOKIO)
                target = f"{SOCKETS_OVER_TOKIO}x Tokio"
            else:
                verdict = self.judge(f"{what}: lead", lead, TARGETS[row.name])
                target = f"{TARGETS[row.name]:g}x"
            if row.case == "2" and row.section in ("tasks", "sync"):
                gain = self.judge(f"`{row.name}`: gain from a second worker",
                                  ratio(self.results.median(f"{row.name}/1", "weft"), weft),
                                  GAINS.get(row.name, 1 / 1.1))
            if row.name in STRETCH and tokio:
                stretch = tokio * STRETCH[row.name][int(row.case) - 1] / int(row.case)
            lines.append([f"`{row.name}`", row.case, unit, *cells, verdict, target, gain,
                          number(stretch), str(self.results.rounds(row.key))])
        return layout(["workload", "workers", "unit", "weft", "Tokio", "Go", "lead", "target",
                       "2 over 1", "stretch", "rounds"], lines)

    def echo_line(self, row: Row, who: str, shape: str) -> list[str]:
        def of(server: str, unit: str) -> float | None:
            return self.results.median(row.key, server, unit)

        what, inf = f"echo, {shape}, {who}", float("inf")
        is_default = who in ("weft", "weft stack")
        cost = self.judge(f"{what}: CPU over the floor's",
                          ratio(of(who, "server-ns/req"), of("floor", "server-ns/req")),
                          high=1.1 if is_default else inf)
        tail = self.judge(f"{what}: p99 over p50", ratio(of(who, "p99-us"), of(who, "p50-us")),
                          high=1.5 if is_default else inf)
        starved = self.judge(f"{what}: connections starved",
                             max(self.results.values(row.key, who, "starved"), default=None),
                             high=0 if is_default else inf, show="{:,.0f}".format)
        if who == "weft" and row.name == "echo-10000":
            self.judge(f"{what}: memory over Tokio's",
                       ratio(of(who, "rss-KiB"), of("Tokio", "rss-KiB")), high=0.25)
        if who == "weft":
            others = [of(f"weft {mode}", "server-ns/req") for mode in ("uring", "thread", "epoll")]
            self.judge(f"{what}: CPU over its best other mode's",
                       ratio(of(who, "server-ns/req"), min(filter(None, others), default=None)),
                       high=1.05)
        return [shape, who, self.cell(row, who, "server-ns/req"), cost,
                self.cell(row, who, "p50-us"), self.cell(row, who, "p99-us"), tail,
                self.cell(row, who, "rss-KiB", 1024), starved]

    def echo(self, rows: list[Row]) -> str:
        lines = []
        for row in rows:
            shape = f"{int(row.name.removeprefix('echo-')):,} × {int(row.case):,} B"
            lines += [self.echo_line(row, who, shape) for who in row.contenders]
        return layout(["connections", "server", "CPU ns", "over floor", "p50 µs", "p99 µs",
                       "p99 over p50", "MiB", "starved"], lines)

    def servers(self, rows: list[Row]) -> str:
        lines = []
        for row in rows:
            peer = list(row.contenders)[1]
            what = ("`http_server` under wrk" if row.name == "http"
                    else f"`kv_server` under redis-benchmark -P {row.case}")
            lead = ratio(self.best(row, [peer]), self.results.median(row.key, "weft"))
            lines.append([what, self.cell(row, "weft"), peer, self.cell(row, peer),
                          self.judge(f"{what}: lead", lead, 1)])
        return layout(["load", "weft CPU ns", "peer", "peer CPU ns", "lead"], lines)

    def wide(self, rows: list[Row]) -> str:
        lines = []
        for row in rows:
            what = f"`{row.name}`, {row.case} worker{'s' * (row.case != '1')}: lead"
            lead = ratio(self.best(row), self.results.median(row.key, "weft"))
            lines.append([f"`{row.name}`", row.case,
                          *(self.cell(row, who) for who in ("weft", "weft shared", "Tokio", "Go")),
                          self.judge(what, lead, 1)])
        return layout(["workload", "workers", "weft", "weft shared", "Tokio", "Go", "lead"], lines)

    def scaling(self, rows: list[Row]) -> str:
        lines = []
        for row in rows:
            base = self.results.median(row.key, "2 workers")
            lines.append([f"`{row.name}`", self.cell(row, "2 workers"), *(
                self.judge(f"`{row.name}`: growth in cost at {case}",
                           ratio(self.results.median(row.key, case), base), high=most)
                or self.cell(row, case) for case, most in MOST_GROWTH.items()
            )])
        return layout(["workload", "ns on 2 workers", *MOST_GROWTH], lines)

    def hogs(self, rows: list[Row]) -> str:
        lines = []
        for row in rows:
            for who in row.contenders:
                most = MOST_P99_BESIDE_HOGS_MS if who == "weft" else float("inf")
                p99 = self.judge(f"`{row.name}`: p99 in ms", self.results.median(row.key, who),
                                 high=most, show=number)
                lines.append([f"`{row.name}`", who, self.cell(row, who, "p50-ms"), p99,
                              self.cell(row, who, "max-ms")])
        return layout(["case", "server", "p50 ms", "p99 ms", "max ms"], lines)


def make_tables(results: Results, rows: Iterable[Row]) -> dict[str, str]:
    """Each table by the name of its marker, for those of `rows` that have been run."""
    report = Report(results)
    measured = [row for row in rows if row.key in results.samples]

    def of(*sections: str) -> list[Row]:
        return [row for row in measured if row.section in sections]

    tables = {
        "machine": "; ".join(f"{name} {fact}" for name, fact in results.machine.items()) + ".",
        "scheduling": report.scheduling(of(*SCHEDULING)),
        "echo": report.echo([row for row in measured if row.section.startswith("echo")]),
        "servers": report.servers(of("servers")),
        "wide": report.wide(of(*WIDE)),
        "scaling": report.scaling(of("scaling")),
        "hogs": report.hogs(of("hogs")),
    }
    failures = [[f"`{row.key}` on {who}", "failed", "to run"]
                for row in measured for who in results.failures.get(row.key, {})]
    tables["misses"] = (layout(["row", "measured", "target"], failures + report.misses)
                        or "No row that was measured misses its target.")
    return tables


def fill_markers(page: str, tables: dict[str, str]) -> str:
    """Puts each table between <!-- compare: NAME --> and <!-- end -->."""
    return re.sub(
        r"(<!-- compare: (\w+) -->).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n\n{tables[found[2]] or 'Not measured.'}\n\n{found[3]}",
        page, flags=re.DOTALL,
    )
