"""The parts of scripts/compare that decide what is run and what is claimed."""

import re
import tempfile
import unittest
from functools import partial
from pathlib import Path
from xml.etree import ElementTree

from comparison import chart
from comparison.catalog import make_rows, make_tables
from comparison.cli import PAGES, choose
from comparison.compute import scaling_rows, worker_counts
from comparison.measure import Failed, parse
from comparison.programs import ROOT
from comparison.report import Report, fill_markers
from comparison.results import Results, Sample
from comparison.rows import Contender, Row
from comparison.schedule import Run
from comparison.summary import SUMMARIES, make_summaries

ROWS = make_rows(1)


def tables_of(results: Results) -> dict[str, str]:
    report = Report(results)
    return make_tables(report, ROWS) | make_summaries(report, ROWS)


def results_of(rows: dict[str, dict[str, list[float]]]) -> Results:
    return Results({row: {who: [{"ns/op": value} for value in values]
                          for who, values in contenders.items()}
                    for row, contenders in rows.items()})


def cells(table: str) -> list[list[str]]:
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


class Choosing(unittest.TestCase):
    def keys(self, *patterns: str) -> list[str]:
        return [row.key for row in choose(ROWS, patterns, [])]

    def test_by_section_row_case_and_pattern(self) -> None:
        self.assertEqual(self.keys("servers"), ["http/1", "kv/1", "kv/16"])
        self.assertEqual(self.keys(" Mutex"), ["mutex/1", "mutex/2"])
        self.assertEqual(self.keys("ring/growth", "tree/2"), ["tree/2", "ring/growth"])
        self.assertEqual(self.keys("echo-100/64"), ["echo-100/64/1", "echo-100/64/2"])
        self.assertEqual(self.keys("echo-100?/64/1"), ["echo-1000/64/1"])
        self.assertEqual(len(set(self.keys())), len(ROWS))

    def test_without(self) -> None:
        self.assertEqual(list(choose(ROWS, ["tree/1"], ["GO"])[0].contenders),
                         ["weft", "Tokio"])

    def test_unknown_names_are_refused(self) -> None:
        self.assertRaisesRegex(ValueError, "'trees'", choose, ROWS, ["trees"], [])
        self.assertRaisesRegex(ValueError, "'rust'", choose, ROWS, [], ["rust"])

    def test_a_seed_gives_its_own_cases(self) -> None:
        first, again, other = ([row.key for row in make_rows(seed) if row.is_drawn]
                               for seed in (5, 5, 6))
        self.assertEqual(first, again)
        self.assertFalse(set(first) & set(other))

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
        Run(results).all([row], 3, 60)
        self.assertEqual("".join(order), "abcbcaab")
        self.assertEqual([results.median("r/1", who) for who in "abc"], [6, 4, None])
        self.assertEqual(results.failures, {"r/1": {"c": "wrong result"}})

    def test_the_cases_of_a_row_are_interleaved_too(self) -> None:
        lines: list[str] = []
        cases = [Row("sync", "mutex", case, {"weft": Contender((), lambda: {"ns/op": 1.0})})
                 for case in "12"]
        Run(Results(), lines.append).all(cases, 2, 60)
        self.assertEqual([line.split()[2].rstrip(",") for line in lines],
                         ["mutex/1", "mutex/2", "mutex/2", "mutex/1"])

    def test_rounds_but_the_first_end_in_time(self) -> None:
        spent: list[int] = []

        def take(seconds: int) -> Sample:
            spent.append(seconds)
            return {"ns/op": 1.0}

        rows = [Row("s", str(cost), "1", {"weft": Contender((), partial(take, cost))})
                for cost in (10, 1)]
        for seconds, expected in ((0, [10, 1]), (25, [10, 1, 1, 1, 1, 1]),
                                  (34, [10, 1, 10, 10, 1, 1])):
            spent.clear()
            Run(Results(), clock=lambda: sum(spent)).all(rows, 5, seconds)
            self.assertEqual(spent, expected)

    def test_only_a_doubted_row_is_run_again_and_its_first_rounds_go(self) -> None:
        contenders = {who: Contender((), lambda: {"ns/op": 7.0}) for who in ("weft", "Go")}
        rows = [Row("s", name, "1", contenders, again_below=0.85) for name in "ab"]
        results = results_of({"a/1": {"weft": [100], "Go": [80]},
                              "b/1": {"weft": [100], "Go": [90]}})
        Run(results).doubted_again(rows)
        self.assertEqual([results.values(row.key, "weft") for row in rows], [[7] * 5, [100]])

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
        return cells(tables_of(results)["misses"])

    def test_the_lead_is_of_medians_and_over_the_better_peer(self) -> None:
        results = results_of({"spawn/1": {"weft": [50, 900, 40], "Tokio": [400], "Go": [100]}})
        self.assertEqual(cells(tables_of(results)["overheads"])[0][:7],
                         ["`spawn`", "1", "ns", "50.0", "400", "100", "2.00x"])
        self.assertEqual(self.misses(results), [])

    def test_each_kind_of_miss_is_listed(self) -> None:
        results = results_of({
            "tree/1": {"weft": [60], "Tokio": [100], "Go": [900]},
            "tree/2": {"weft": [40], "Tokio": [100], "Go": [900]},
            "parked/2": {"weft": [104], "Tokio": [192], "Go": [2700]},
            "sockets/1": {"weft": [100], "Tokio": [120], "Go": [50]},
            "start-stop/1": {"weft": [300], "Tokio": [100]},
            "kv/16": {"weft": [100], "redis-server": [90]},
            "cond/2": {"weft": [100], "Go": [80]},
            "ring/growth": {"2 workers": [10], "10x size": [100], "8 workers": [20]},
        })
        self.assertEqual([miss[1:] for miss in self.misses(results)], [
            ["0.90x", "at least 1.00x"], ["1.67x", "at least 2.00x"], ["1.50x", "at least 1.70x"],
            ["104", "at most 96.0"], ["0.80x", "at least 1.00x"], ["10.00x", "at most 1.50x"],
        ])

    def test_echo_is_held_to_epoll_and_libuv_and_one_starved_round_counts(self) -> None:
        results = Results()
        for who, cpu, p99, starved in [("epoll", 104, 50, 9), ("libuv", 100, 10, 0),
                                       ("weft", 111, 16, 0),
                                       ("weft", 111, 16, 0), ("weft", 111, 16, 3)]:
            for key in ("echo-1/64/1", "echo-1000/64/1"):
                results.add(key, who, {"server-ns/req": cpu, "p50-us": 10, "p99-us": p99,
                                       "rss-KiB": 1, "starved": starved})
        self.assertEqual([miss[1] for miss in self.misses(results)],
                         ["1.07x", "1.11x", "1.07x", "1.11x", "3", "1.60x", "3"])

    def test_serving_is_held_to_two_slices_and_a_quarter_of_a_slow_peer(self) -> None:
        for peer, target in ((9000, "4.0"), (12_000, "3.0"), (40_000, "4.0")):
            results = results_of({"serve/0/0": {"weft": [1000]},
                                  "serve/1500000/16": {"Tokio": [peer], "Go": [99_000]}})
            results.add("serve/1500000/16", "weft", {"p99-us": 5000, "ns/round": 1,
                                                     "compute-cores": 1.5, "client-cores": 0.1})
            self.assertEqual([miss[1:] for miss in self.misses(results)],
                             [["5.0", f"at most {target}"], ["20.0%", "at most 10.0%"]])

    def test_drawn_cases_are_held_to_their_geometric_mean(self) -> None:
        keys = [row.key for row in ROWS if row.is_drawn and row.section == "flow"]
        results = results_of({key: {"weft": [100], "Tokio": [200], "Go": [go]}
                              for key, go in zip(keys, (90, 100))})
        self.assertEqual([miss[1:] for miss in self.misses(results)], [["0.95x", "at least 1.00x"]])
        self.assertIn(f"the worst 0.90x, on `{keys[0]}`", tables_of(results)["flow"])

    def test_no_lead_is_claimed_over_a_peer_that_failed(self) -> None:
        results = results_of({"mutex/1": {"weft": [30], "Tokio": [120], "Go": [35]}})
        results.fail("mutex/1", "Go", "wrong result")
        self.assertEqual(cells(tables_of(results)["overheads"])[0][5:7], ["failed", ""])
        self.assertEqual(self.misses(results), [["`mutex/1` on Go", "failed", "to run"]])


class Publishing(unittest.TestCase):
    def full_results(self, rows: list[Row]) -> Results:
        units = ("ns", "p50-us", "p99-us", "p50-ms", "max-ms", "server-ns/req", "rss-KiB", "req/s",
                 "starved", "unanswered", "compute-cores", "client-cores", "ns/round", "calls/req",
                 "most/least", "under-way", "overload-p99-us")
        return Results({row.key: {who: [dict.fromkeys(units, 1.0)] for who in row.contenders}
                        for row in rows})

    def test_every_table_has_a_marker_and_fills(self) -> None:
        tables, markers = tables_of(self.full_results(ROWS)), set()
        for page in ((ROOT / name).read_text() for name in PAGES):
            markers |= set(re.findall(r"<!-- compare: (\S+) -->", page))
            filled = fill_markers(page, tables)
            self.assertNotIn("Not measured", filled)
            self.assertEqual(fill_markers(filled, tables), filled)
            self.assertEqual(re.findall("(?m)^#.*", filled), re.findall("(?m)^#.*", page))
        self.assertEqual(markers, set(tables))
        for name, (_, lines) in SUMMARIES.items():
            self.assertEqual([line[0] for line in cells(tables[name]) if line[1]],
                             [line.words for line in lines])

    def test_a_contender_that_fails_leaves_every_table_standing(self) -> None:
        for failing in ("weft", "Go", "epoll"):
            results = self.full_results(ROWS)
            for row in ROWS:
                if failing in row.contenders:
                    results.fail(row.key, failing, "wrong result")
            self.assertIn(f"on {failing}", tables_of(results)["misses"])
            ElementTree.fromstring(chart.scaling(results, ROWS))

    def test_the_summary_names_the_worst_miss(self) -> None:
        results = results_of({f"{name}/1": {"weft": [cost], "Tokio": [100], "Go": [100]}
                              for name, cost in (("spawn", 60), ("tree", 200), ("yield", 10))})
        self.assertEqual(cells(tables_of(results)["worst"]),
                         [["overheads", "1 of 3", "`tree/1`: lead", "0.50x", "at least 2.00x"]])

    def test_the_bars_of_the_chart_are_in_proportion(self) -> None:
        results = results_of({"yield/2": {"weft": [10], "Tokio": [20], "Go": [40]}})
        boxes = ElementTree.fromstring(chart.overheads(results)).findall("{*}rect")
        widths = [float(box.attrib["width"]) for box in boxes[-3:]]
        self.assertEqual([width / widths[0] for width in widths], [1, 2, 4])

    def test_scaling_follows_the_machine(self) -> None:
        self.assertEqual([worker_counts(n) for n in (1, 2, 12)], [[1], [1, 2], [1, 2, 4, 8, 12]])
        results = results_of({f"scale-fib/{n}": {"weft": [96 / n]} for n in worker_counts(96)})
        drawing = ElementTree.fromstring(chart.scaling(results, list(scaling_rows(96))))
        lines = drawing.findall("{*}polyline")
        _, ideal, *_, weft = (line.attrib["points"].split() for line in lines)
        self.assertEqual((len(weft), weft[-1]), (8, ideal[-1]))


if __name__ == "__main__":
    unittest.main()
