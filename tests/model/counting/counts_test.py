"""What the library does for each unit of work stays flat up to 128 workers."""

import functools
import os
import unittest

from comparison.counts import BACKLOGS, WORKLOADS, count, growths, most_steps

# Any change to the library shifts the schedule, and with it a count by up to a half. So the tests
# allow twice the target's growth, which is still a quarter of that in proportion to the workers.
MOST_GROWTH = 4
# Their hottest line moves for most units, as benches/scaling.md says. Its share must not grow.
HAVE_A_HOT_LINE = ("fan-out", "accepts")

run = functools.cache(functools.partial(count, os.environ["COUNTS"]))


class Machine(unittest.TestCase):
    def test_a_run_repeats(self) -> None:
        for workload in ("tree", "requests"):
            self.assertEqual(run(workload, 8), count(os.environ["COUNTS"], workload, 8))

    def test_a_planted_counter_is_found_and_named(self) -> None:
        few, many = run("pipelines", 8, "planted"), run("pipelines", 128, "planted")
        self.assertIn("hottest", growths(few, many, MOST_GROWTH))
        self.assertIn("`work`, model/counting/workloads.c", many.name(many.lines[0][1]))
        self.assertEqual(run("unrelated", 8, "planted").of["shared-lines"], 1)


class Library(unittest.TestCase):
    def test_counts_stay_flat(self) -> None:
        for workload in WORKLOADS:
            with self.subTest(workload):
                few, many = run(workload, 8), run(workload, 128)
                grown = growths(few, many, MOST_GROWTH)
                if workload in HAVE_A_HOT_LINE:
                    self.assertLess(many.hottest_share, few.hottest_share + 0.05)
                    grown.discard("hottest")
                self.assertEqual(grown, set(), (few.of, many.of))

    def test_unrelated_tasks_write_no_line_in_common(self) -> None:
        for workers in (8, 128):
            self.assertEqual(run("unrelated", workers).of["shared-lines"], 0)

    def test_a_backlog_reaches_all_workers_in_few_steps(self) -> None:
        for workload in BACKLOGS:
            for workers in (8, 128):
                with self.subTest(workload, workers=workers):
                    self.assertLessEqual(run(workload, workers).of["steps"], most_steps(workers))


if __name__ == "__main__":
    unittest.main()
