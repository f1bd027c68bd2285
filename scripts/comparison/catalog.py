"""Every row and every table. When time runs short, the rows that come first get the most rounds."""

from collections.abc import Iterable
from random import Random

from . import clients, compute, network, overheads, work
from .report import Miss, Report, layout
from .rows import Row

TABLES = {**work.TABLES, **compute.TABLES, **network.TABLES, **clients.TABLES,
          **overheads.TABLES}


def make_rows(seed: int) -> list[Row]:
    rows: dict[str, Row] = {}
    for make in (work.rows, compute.rows, network.rows, overheads.rows, clients.rows):
        for row in make(Random(seed)):
            rows.setdefault(row.key, row)  # A draw may repeat a case.
    return list(rows.values())


def make_tables(report: Report, rows: Iterable[Row]) -> dict[str, str]:
    """Each table by the name of its marker, for those of `rows` that have been run."""
    results = report.results
    measured = [row for row in rows if row.key in results.samples]
    facts = [f"{name} {fact}" for name, fact in results.machine.items()]
    tables = {"machine": "; ".join([*facts, f"cases drawn with `--seed {results.seed}`."])}
    for name, make in TABLES.items():
        own = [row for row in measured if overheads.TABLE_OF.get(row.section, row.section) == name]
        report.table = name
        for row in own:
            for who in results.failures.get(row.key, {}):
                report.targets[name] = report.targets.get(name, 0) + 1
                report.misses.append(
                    Miss(name, f"`{row.key}` on {who}", "failed", "to run", float("inf")))
        tables[name] = make(report, own) if own else ""
    tables["misses"] = (layout(["row", "measured", "target"],
                               [[miss.what, miss.measured, miss.target] for miss in report.misses])
                        or "No row that was measured misses its target.")
    return tables
