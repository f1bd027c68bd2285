"""The parts of scripts/compare that decide what is run and what is claimed."""

import re
import tempfile
import unittest
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from comparison import chart
from comparison.catalog import ROWS, Contender, Row
from comparison.cli import choose, run_cases
from comparison.measure import Failed, parse
from comparison.programs import ROOT
from comparison.results import Results, Sample
from comparison.tables import fill_markers, make_tables


def results_of(rows: dict[str, dict[str, list[float]]]) -> Results:
    return Results({row: {who: [{"ns/op": value} for value in values]
                          for who, values in contenders.items()}
                    for row, contenders in rows.items()})


def cells(table: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


class Choosing(unittest.TestCase):
    def keys(self, *patterns: str) -> list[str]:
        return [row.key for row in choose(patterns, [])]

    def test_by_section_row_case_and_pattern(self) -> None:
        self.assertEqual(self.keys("servers"), ["http/1", "kv/1", "kv/16"])
        self.assertEqual(self.keys(" Mutex"), ["mutex/1", "mutex/2"])
        self.assertEqual(self.keys("ring/scaling", "tree/2"), ["tree/2", "ring/scaling"])
        self.assertEqual(self.keys("echo-*/64"), ["echo-1/64", "echo-100/64", "echo-10000/64"])
        self.assertEqual(len(set(self.keys())), len(ROWS))

    def test_without(self) -> None:
        self.assertEqual(list(choose(["tree/1"], ["GO"])[0].contenders), ["weft", "Tokio"])

    def test_unknown_names_are_refused(self) -> None:
        self.assertRaisesRegex(ValueError, "'trees'", choose, ["trees"], [])
        self.assertRaisesRegex(ValueError, "'rust'", choose, [], ["rust"])

    def test_every_row_is_described(self) -> None:
        manual = (ROOT / "benches" / "README.md").read_text()
        for row in ROWS:
            if not row.section.startswith(("echo", "servers")):
                self.assertIn(f"`{row.name}`", manual)


class Running(unittest.TestCase):
    def test_rounds_are_interleaved_and_a_failure_voids_its_contender(self) -> None:
        order: list[str] = []

        def measure(who: str) -> Sample:
            order.append(who)
            if order.count(who) == 2 and who == "c":
                raise Failed("wrong result")
            return {"ns/op": len(order)}

        row = Row("s", "r", "1", {who: Contender((), partial(measure, who)) for who in "abc"})
        results = Results()
        run_cases([row], 3, results, lambda line: None)
        self.assertEqual("".join(order), "abcbcaab")
        self.assertEqual([results.median("r/1", who) for who in "abc"], [6, 4, None])
        self.assertEqual(results.failures, {"r/1": {"c": "wrong result"}})

    def test_the_cases_of_a_row_are_interleaved_too(self) -> None:
        lines: list[str] = []
        cases = [Row("sync", "mutex", case, {"weft": Contender((), lambda: {"ns/op": 1.0})})
                 for case in "12"]
        run_cases(cases, 2, Results(), lines.append)
        self.assertEqual([line.partition(",")[0] for line in lines],
                         ["mutex/1", "mutex/2", "mutex/2", "mutex/1"])

    def test_parse(self) -> None:
        self.assertEqual(parse("echo 5.5 ns 7 starved\n"), {"ns": 5.5, "starved": 7})
        for line in ("", "spawn", "spawn 5", "spawn nan ns/op"):
            self.assertRaises(Failed, parse, line)

    def test_results_are_kept(self) -> None:
        results = results_of({"tree/1": {"weft": [1, 2]}})
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "results.json")
            self.assertEqual(Results.load(path), Results())
            results.save(path)
            self.assertEqual(Results.load(path), results)


class Judging(unittest.TestCase):
    def misses(self, results: Results) -> list[list[str]]:
        return cells(make_tables(results, ROWS)["misses"])

    def test_the_lead_is_of_medians_and_over_the_better_peer(self) -> None:
        results = results_of({"spawn/1": {"weft": [50, 900, 40], "Tokio": [400], "Go": [100]}})
        self.assertEqual(cells(make_tables(results, ROWS)["scheduling"])[0][:7],
                         ["`spawn`", "1", "ns", "50.0", "400", "100", "2.00x"])
        self.assertEqual(self.misses(results), [])

    def test_each_kind_of_miss_is_listed(self) -> None:
        results = results_of({
            "tree/1": {"weft": [60], "Tokio": [100], "Go": [900]},
            "tree/2": {"weft": [40], "Tokio": [100], "Go": [900]},
            "parked/1": {"weft": [104], "Tokio": [192], "Go": [2700]},
            "sockets/1": {"weft": [100], "Tokio": [120], "Go": [50]},
            "kv/16": {"weft": [100], "redis-server": [90]},
            "cond/2": {"weft": [100], "weft shared": [100], "Go": [80]},
            "ring/scaling": {"2 workers": [10], "10x size": [100], "8 workers": [20]},
        })
        self.assertEqual([miss[1:] for miss in self.misses(results)], [
            ["1.67x", "at least 2.00x"], ["1.50x", "at least 1.70x"], ["104", "at most 96.0"],
            ["1.20x", "at least 1.25x"], ["0.90x", "at least 1.00x"], ["0.80x", "at least 1.00x"],
            ["10.00x", "at most 1.50x"],
        ])

    def test_echo_is_held_to_the_floor_and_one_starved_round_counts(self) -> None:
        results = Results()
        for who, cpu, p99, starved in [("floor", 100, 50, 9), ("weft", 111, 16, 0),
                                       ("weft", 111, 16, 0), ("weft", 111, 16, 3)]:
            results.add("echo-100/64", who, {"server-ns/req": cpu, "p50-us": 10, "p99-us": p99,
                                             "rss-KiB": 1, "starved": starved})
        self.assertEqual([miss[1] for miss in self.misses(results)], ["1.11x", "1.60x", "3"])

    def test_no_lead_is_claimed_over_a_peer_that_failed(self) -> None:
        results = results_of({"mutex/1": {"weft": [30], "Tokio": [120], "Go": [35]}})
        results.fail("mutex/1", "Go", "wrong result")
        self.assertEqual(cells(make_tables(results, ROWS)["scheduling"])[0][5:7], ["failed", ""])
        self.assertEqual(self.misses(results), [["`mutex/1` on Go", "failed", "to run"]])


class Publishing(unittest.TestCase):
    RESULTS = results_of({"yield/2": {"weft": [10], "Tokio": [20], "Go": [40]}})

    def test_the_page_has_a_marker_for_each_table(self) -> None:
        page, tables = (ROOT / "docs/performance.md").read_text(), make_tables(self.RESULTS, ROWS)
        self.assertCountEqual(re.findall(r"<!-- compare: (\w+) -->", page), tables)
        filled = fill_markers(page, tables)
        self.assertIn(tables["scheduling"], filled)
        self.assertEqual(fill_markers(filled, tables), filled)
        self.assertEqual(re.findall("(?m)^#.*", filled), re.findall("(?m)^#.*", page))

    def test_the_bars_of_the_chart_are_in_proportion(self) -> None:
        boxes = ElementTree.fromstring(chart.draw(self.RESULTS)).findall("{*}rect")
        widths = [float(box.attrib["width"]) for box in boxes[-3:]]
        self.assertEqual([width / widths[0] for width in widths], [1, 2, 4])


if __name__ == "__main__":
    unittest.main()
