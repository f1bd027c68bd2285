"""Medians, ratios and targets, as Markdown that also reads well in a terminal."""

import math
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from .results import Results
from .rows import Row

PEERS = ("Tokio", "Go")


def number(value: float | None) -> str:
    if value is None:
        return ""
    if value >= 99.95:
        return f"{value:,.0f}"
    return f"{value:.1f}" if value >= 1 else f"{value:.2f}"


def times(value: float | None) -> str:
    return "" if value is None else f"{value:.2f}x"


def percent(value: float) -> str:
    return f"{value:.1%}"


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


@dataclass(frozen=True)
class Miss:
    table: str
    what: str
    measured: str
    target: str
    factor: float  # by which it misses


@dataclass
class Report:
    results: Results
    table: str = ""  # the one that is being made
    targets: dict[str, int] = field(default_factory=dict)  # how many each table has judged
    misses: list[Miss] = field(default_factory=list)

    def of(self, row: Row, who: str, unit: str | None = None, per: float = 1) -> float | None:
        return ratio(self.results.median(row.key, who, unit), per)

    def cell(self, row: Row, who: str, unit: str | None = None, per: float = 1) -> str:
        if self.results.failed(row.key, who):
            return "failed"
        return number(self.of(row, who, unit, per))

    def cells(self, row: Row, contenders: Iterable[str] = ("weft", *PEERS),
              unit: str | None = None, per: float = 1) -> list[str]:
        return [self.cell(row, who, unit, per) for who in contenders]

    def over(self, row: Row, who: str, other: str, unit: str | None = None) -> float | None:
        return ratio(self.of(row, who, unit), self.of(row, other, unit))

    def best(self, row: Row, peers: Iterable[str] = PEERS) -> float | None:
        """None unless all that have the call were measured, since the missing one may be best."""
        medians = [self.of(row, who) for who in peers if who in row.contenders]
        return None if None in medians else min(filter(None, medians), default=None)

    def lead(self, row: Row, peers: Iterable[str] = PEERS) -> float | None:
        return ratio(self.best(row, peers), self.of(row, "weft"))

    def rounds(self, row: Row) -> str:
        return str(self.results.rounds(row.key))

    def judge(self, what: str, value: float | None, low: float = -math.inf, high: float = math.inf,
              show: Callable[[float], str] = times) -> str:
        """Shows a value, in bold and on the list of misses if it is out of bounds."""
        if value is None:
            return ""
        if math.isfinite(low) or math.isfinite(high):
            self.targets[self.table] = self.targets.get(self.table, 0) + 1
        if low <= value <= high:
            return show(value)
        if value < low:
            target, factor = f"at least {show(low)}", ratio(low, value)
        else:
            target, factor = f"at most {show(high)}", ratio(value, high)
        self.misses.append(Miss(self.table, what, show(value), target, factor or math.inf))
        return f"**{show(value)}**"


def fill_markers(page: str, tables: dict[str, str]) -> str:
    """Puts each table between <!-- compare: NAME --> and <!-- end -->."""
    return re.sub(
        r"(<!-- compare: ([\w-]+) -->).*?(<!-- end -->)",
        lambda found: f"{found[1]}\n\n{tables[found[2]] or 'Not measured.'}\n\n{found[3]}",
        page, flags=re.DOTALL,
    )
