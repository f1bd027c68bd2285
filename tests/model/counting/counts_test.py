"""What the library does for each unit of work stays flat up to 128 workers."""

import functools
import os
import unittest

from comparison.counts import BACKLOGS, WORKLOADS, count, growths, most_steps

run = functools.cache(functools.partial(count, os.environ["COUNTS"]))


class Machine(unittest.TestCase):
    def test_a_run_repeats(self) -> None:
        for workload in ("tree", "requests"):
            self.assertEqual(run(workload, 8), count(os.environ["COUNTS"], workload, 8))

    def test_a_planted_counter_is_found_and_named(self) -> None:
        few, many = run("pipelines", 8, "planted"), run("pipelines", 128, "planted")
        self.assertIn("hottest", growths(few, many))
        self.assertIn("`work`, model/counting/workloads.c", many.name(many.lines[0][1]))
        self.assertEqual(run("unrelated", 8, "planted").of["shared-lines"], 1)


class Library(unittest.TestCase):
    def test_counts_stay_flat(self) -> None:
        for workload in WORKLOADS:
            with self.subTest(workload):
                few, many = run(workload, 8), run(workload, 128)
                self.assertEqual(growths(few, many), set(), (few.of, many.of))

    def test_unrelated_tasks_write_no_line_in_common(self) -> None:
        for workload in ("unrelated", "siblings"):
            for workers in (8, 128):
                with self.subTest(workload, workers=workers):
                    self.assertEqual(run(workload, workers).of["shared-lines"], 0)

    def test_a_backlog_reaches_all_workers_in_few_steps(self) -> None:
        for workload in BACKLOGS:
            for workers in (8, 128):
                with self.subTest(workload, workers=workers):
                    self.assertLessEqual(run(workload, workers).of["steps"], most_steps(workers))


if __name__ == "__main__":
    unittest.main()
