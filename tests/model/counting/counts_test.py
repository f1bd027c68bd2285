"""What the library does for each unit of work stays flat up to 128 workers."""

import functools
import os
import unittest

from comparison.counts import count, growths

run = functools.cache(functools.partial(count, os.environ["COUNTS"]))


class Machine(unittest.TestCase):
    def test_a_run_repeats(self) -> None:
        for workload in ("tree", "requests"):
            self.assertEqual(run(workload, 8), count(os.environ["COUNTS"], workload, 8))

    def test_a_planted_counter_is_found_and_named(self) -> None:
        few, many = run("tree", 8, "planted"), run("tree", 128, "planted")
        self.assertIn("hottest", growths(few, many))
        self.assertIn("`work`, model/counting/workloads.c", many.name(many.lines[0][1]))


class Library(unittest.TestCase):
    def test_counts_stay_flat(self) -> None:
        for workload in ("tree", "pipelines"):
            with self.subTest(workload):
                few, many = run(workload, 8), run(workload, 128)
                self.assertEqual(growths(few, many), set(), f"{few.of} against {many.of}")


if __name__ == "__main__":
    unittest.main()
