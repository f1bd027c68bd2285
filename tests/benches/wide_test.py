"""The workloads that scripts/compare lists run on weft, and pass their own checks."""

import os
import subprocess
import tempfile
import unittest

from comparison.compute import FORKS
from comparison.measure import parse
from comparison.overheads import WIDE
from comparison.work import FLOWS

# TLS needs a certificate, and these others more memory or time than a test should take.
LEFT_OUT = {"tls-handshake", "tls-bulk", "timers", "bulk", "file-uncached"}


class Workloads(unittest.TestCase):
    def test_each_gives_a_cost(self) -> None:
        for name in sorted(set(sum(WIDE.values(), ())) - LEFT_OUT):
            with self.subTest(name), tempfile.TemporaryDirectory() as directory:
                line = subprocess.check_output([os.environ["WIDE"], name, "2", "1"], text=True,
                                               cwd=directory, timeout=120)
                self.assertGreater(parse(line)["ns/op"], 0)
                self.assertEqual(os.listdir(directory), [])

    def test_small_shapes_give_a_time(self) -> None:
        sizes = {"fib": 18, "skynet": 1000, "queens": 7, "product": 64, "sort": 5000}
        for name in [*FLOWS, *FORKS]:
            with self.subTest(name):
                words = [os.environ["SHAPES"], name, "3", str(sizes.get(name, 100)), "5", "10000"]
                line = subprocess.check_output(words, text=True, timeout=120)
                self.assertGreater(parse(line)["ns"], 0)

    def test_shapes_that_share_with_background_tasks_give_a_time(self) -> None:
        for name in ("share-queue", "share-stream", "share-malloc"):
            with self.subTest(name):
                words = [os.environ["SHAPES"], name, "2", "100", "2", "20"]
                line = subprocess.check_output(words, text=True, timeout=120)
                self.assertGreater(parse(line)["ns"], 0)


if __name__ == "__main__":
    unittest.main()
