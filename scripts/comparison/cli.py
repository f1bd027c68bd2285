"""The command line."""

import argparse
import random
import resource
import signal
import sys
import textwrap
from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from . import chart, programs
from .catalog import make_rows, make_tables
from .report import Report, fill_markers
from .results import Results
from .rows import Row
from .schedule import Run
from .summary import make_summaries

RESULTS = programs.BUILD / "results.json"
PAGES = ("README.md", "docs/performance.md", "benches/results.md")


def say(message: str) -> None:
    print(f"compare: {message}", file=sys.stderr)


def list_sections() -> str:
    sections: dict[str, dict[str, None]] = {}
    for row in make_rows(0):
        sections.setdefault(row.section, {})[row.name] = None
    sections["growth"] = {"weft alone, at ten times the size and on 8 and 64 workers": None}
    return "\n".join(textwrap.fill(f"  {section:12} {' '.join(names)}", 100,
                                   subsequent_indent=" " * 15, break_on_hyphens=False)
                     for section, names in sections.items())


def make_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scripts/compare", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Builds weft and its peers, runs them interleaved, and prints medians and\n"
                    "ratios. What misses its target is in bold. Results are kept in\n"
                    "build/compare/results.json, where a row that is run again replaces itself.",
        epilog=f"sections, and their rows:\n{list_sections()}")
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help="a section, a row, or one case: sync, mutex, mutex/2, ring/growth, "
                             "echo-100/64, 'wide-*' (default: all)")
    parser.add_argument("--rounds", type=int, default=5, metavar="N",
                        help="rounds of the quick rows; slower ones take a share (default: 5)")
    parser.add_argument("--minutes", type=float, default=10, metavar="N",
                        help="start no round but the first that would end later (default: 10)")
    parser.add_argument("--seed", type=int, metavar="N",
                        help="of the drawn cases (default: a new one for a run of all rows)")
    parser.add_argument("--without", action="append", default=[], metavar="NAME",
                        help="leave a contender out, such as go or tokio; may be repeated")
    parser.add_argument("--append", action="store_true", help="add to the rows' earlier rounds")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--build-only", action="store_true", help="build, and run nothing")
    steps.add_argument("--no-build", action="store_true", help="run what is built already")
    steps.add_argument("--show", action="store_true", help="print the kept results; run nothing")
    parser.add_argument("--publish", action="store_true",
                        help="write all kept results to the README, docs/ and benches/")
    return parser


def matches(row: Row, pattern: str) -> bool:
    pattern = pattern.strip().lower()
    if "/" in pattern:
        return fnmatchcase(row.key, pattern) or fnmatchcase(row.key, pattern + "/*")
    names = [row.section] if row.section == "growth" else [row.section, row.name]
    return any(fnmatchcase(name, pattern) for name in names)


def choose(rows: Sequence[Row], patterns: Sequence[str], without: Sequence[str]) -> list[Row]:
    for pattern in patterns:
        if not any(matches(row, pattern) for row in rows):
            raise ValueError(f"no section or row is named {pattern!r}; --help lists them")
    left_out = {name.strip().lower() for name in without}
    known = {who.lower() for row in rows for who in row.contenders}
    if unknown := sorted(left_out - known):
        raise ValueError(f"no contender is named {unknown[0]!r}: {', '.join(sorted(known))}")
    return [
        replace(row, contenders={who: contender for who, contender in row.contenders.items()
                                 if who.lower() not in left_out})
        for row in rows if not patterns or any(matches(row, pattern) for pattern in patterns)
    ]


def show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def run(rows: list[Row], options: argparse.Namespace, results: Results) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    if any(row.is_drawn for row in rows):
        say(f"cases are drawn with --seed {results.seed}")
    if not options.append:
        for row in rows:
            results.forget(row.key)
    rounds = Run(results, show_progress, lambda: results.save(RESULTS))
    rounds.all(rows, options.rounds, options.minutes * 60)
    if options.rounds > 1:
        rounds.doubted_again(rows)
    show_progress("")
    for row in rows:
        for who, reason in results.failures.get(row.key, {}).items():
            say(f"{row.key} failed on {who}: {reason}")


def publish(results: Results, rows: list[Row]) -> None:
    report = Report(results)
    tables = make_tables(report, rows) | make_summaries(report, rows)
    for page in (programs.ROOT / name for name in PAGES):
        page.write_text(fill_markers(page.read_text(), tables))
    (programs.ROOT / "benches" / "overheads.svg").write_text(chart.overheads(results))
    (programs.ROOT / "benches" / "scaling.svg").write_text(chart.scaling(results, rows))
    say(f"wrote {', '.join(PAGES)} and their charts")


def results_to_start_from(options: argparse.Namespace) -> Results:
    """A run of all rows starts afresh, with new cases. Any other keeps the cases that it finds."""
    is_whole = not (options.rows or options.append or options.show)
    results = Results() if is_whole else Results.load(RESULTS)
    if options.seed is not None:
        results.seed = options.seed
    if results.seed is None:
        results.seed = random.randrange(1_000_000)
    return results


def main(arguments: Sequence[str]) -> int:
    parser = make_parser()
    options = parser.parse_intermixed_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    results = results_to_start_from(options)
    all_rows = make_rows(results.seed or 0)
    try:
        rows = choose(all_rows, options.rows, options.without)
    except ValueError as error:
        parser.error(str(error))
    # As an exception, this ends the server that is running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    needed = {name for row in rows for who in row.contenders.values() for name in who.programs}
    try:
        if not options.show and not options.no_build:
            programs.build(needed)
        if options.build_only:
            return 0
        if not options.show:
            results.machine |= programs.describe_machine(needed)
            run(rows, options, results)
    except (programs.Missing, FileNotFoundError) as error:
        say(str(error))
        return 1
    except KeyboardInterrupt:
        say("stopped; the rounds that ended are kept")
        return 130
    keys = {row.key for row in rows}
    if not keys & results.samples.keys():
        say("these rows have no results yet")
        return 1
    tables = make_tables(Report(results), [row for row in all_rows if row.key in keys])
    print("\n\n".join(f"{name}:\n{table}" for name, table in tables.items() if table))
    if any(row.section == "scaling" for row in rows):
        (programs.BUILD / "scaling.svg").write_text(chart.scaling(results, all_rows))
        say("the chart of scaling is build/compare/scaling.svg")
    if options.publish:
        publish(results, all_rows)
    return 1 if keys & results.failures.keys() else 0
