"""The command line, and the interleaved run."""

import argparse
import resource
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import groupby

from . import chart, programs
from .catalog import ROWS, Row
from .measure import Failed
from .results import Results
from .tables import fill_markers, make_tables

RESULTS = programs.BUILD / "results.json"
DOCS = programs.ROOT / "docs"


def say(message: str) -> None:
    print(f"compare: {message}", file=sys.stderr)


def list_sections() -> str:
    sections: dict[str, dict[str, None]] = {}
    for row in ROWS:
        sections.setdefault(row.section, {})[row.name] = None
    sections["scaling"] = {"weft alone, at ten times the size and on 8 and 64 workers": None}
    return "\n".join(f"  {section:12} {' '.join(names)}" for section, names in sections.items())


def parse_arguments(arguments: Sequence[str]) -> tuple[argparse.Namespace, list[Row]]:
    parser = argparse.ArgumentParser(
        prog="scripts/compare", formatter_class=argparse.RawDescriptionHelpFormatter,
        description="Builds weft and its peers, runs them interleaved, and prints medians and\n"
                    "ratios. What misses its target is in bold. Results are kept in\n"
                    "build/compare/results.json, where a row that is run again replaces itself.",
        epilog=f"sections, and their rows:\n{list_sections()}")
    parser.add_argument("rows", nargs="*", metavar="ROW",
                        help="a section, a row, or one case: sync, mutex, mutex/2, ring/scaling, "
                             "echo-100/64, 'wide-*' (default: all)")
    parser.add_argument("--rounds", type=int, default=5, metavar="N",
                        help="rounds of the quick rows; slower ones take a share (default: 5)")
    parser.add_argument("--without", action="append", default=[], metavar="NAME",
                        help="leave a contender out, such as go or tokio; may be repeated")
    parser.add_argument("--append", action="store_true", help="add to the rows' earlier rounds")
    steps = parser.add_mutually_exclusive_group()
    steps.add_argument("--build-only", action="store_true", help="build, and run nothing")
    steps.add_argument("--no-build", action="store_true", help="run what is built already")
    steps.add_argument("--show", action="store_true", help="print the kept results; run nothing")
    parser.add_argument("--publish", action="store_true",
                        help="write all kept results to docs/performance.md and its chart")
    options = parser.parse_intermixed_args(arguments)
    if options.rounds < 1:
        parser.error("--rounds must be 1 or more")
    try:
        return options, choose(options.rows, options.without)
    except ValueError as error:
        parser.error(str(error))


def matches(row: Row, pattern: str) -> bool:
    own_names = [row.section] if row.section == "scaling" else [row.section, row.name]
    names = [row.key] if "/" in pattern else own_names
    return any(fnmatchcase(name, pattern.strip().lower()) for name in names)


def choose(patterns: Sequence[str], without: Sequence[str]) -> list[Row]:
    for pattern in patterns:
        if not any(matches(row, pattern) for row in ROWS):
            raise ValueError(f"no section or row is named {pattern!r}; --help lists them")
    left_out = {name.strip().lower() for name in without}
    known = {who.lower() for row in ROWS for who in row.contenders}
    if unknown := sorted(left_out - known):
        raise ValueError(f"no contender is named {unknown[0]!r}: {', '.join(sorted(known))}")
    return [
        replace(row, contenders={who: contender for who, contender in row.contenders.items()
                                 if who.lower() not in left_out})
        for row in ROWS if not patterns or any(matches(row, pattern) for pattern in patterns)
    ]


def run_cases(rows: Sequence[Row], rounds: int, results: Results,
              progress: Callable[[str], None]) -> None:
    """Each round runs every contender of every case once, starting one further on, so that drift
    hits all. The cases of a row are compared too, as 2 workers are with 1."""
    entries = [(row, who) for row in rows for who in row.contenders]
    for turn in range(rounds * len(entries)):
        number, place = divmod(turn, len(entries))
        row, who = entries[(number + place) % len(entries)]
        if results.failed(row.key, who):
            continue
        progress(f"{row.key}, round {number + 1} of {rounds}: {who}")
        try:
            results.add(row.key, who, row.contenders[who].measure())
        except (Failed, OSError) as error:
            results.fail(row.key, who, str(error))


def show_progress(line: str) -> None:
    if sys.stderr.isatty():
        print(f"\r\033[K{line}", end="", file=sys.stderr, flush=True)


def run(rows: list[Row], options: argparse.Namespace, results: Results) -> None:
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for _, group in groupby(rows, lambda row: (row.section, row.name)):
        cases = list(group)
        if not options.append:
            for row in cases:
                results.forget(row.key)
        run_cases(cases, cases[0].rounds(options.rounds), results, show_progress)
        show_progress("")
        for row in cases:
            for who, reason in results.failures.get(row.key, {}).items():
                say(f"{row.key} failed on {who}: {reason}")
        results.save(RESULTS)


def publish(results: Results) -> None:
    page = DOCS / "performance.md"
    page.write_text(fill_markers(page.read_text(), make_tables(results, ROWS)))
    (DOCS / "performance.svg").write_text(chart.draw(results))
    say("wrote docs/performance.md and docs/performance.svg")


def main(arguments: Sequence[str]) -> int:
    options, rows = parse_arguments(arguments)
    # As an exception, this ends the server that is running.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    needed = {name for row in rows for who in row.contenders.values() for name in who.programs}
    results = Results.load(RESULTS)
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
        say("stopped; the rows that ended are kept")
        return 130
    keys = {row.key for row in rows}
    if not keys & results.samples.keys():
        say("these rows have no results yet")
        return 1
    tables = make_tables(results, [row for row in ROWS if row.key in keys])
    print("\n\n".join(f"{name}:\n{table}" for name, table in tables.items() if table))
    if options.publish:
        publish(results)
    return 1 if keys & results.failures.keys() else 0
