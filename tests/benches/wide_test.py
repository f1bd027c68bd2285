"""Each wide workload that scripts/compare lists runs on weft, and passes its own checks."""

import os
import subprocess
import tempfile
import unittest

from comparison.catalog import WIDE
from comparison.measure import parse

# TLS needs a certificate, and these others more memory or time than a test should take.
LEFT_OUT = {"tls-handshake", "tls-bulk", "timers", "bulk"}


class Workloads(unittest.TestCase):
    def test_each_gives_a_cost(self) -> None:
        for name in sorted(set(sum(WIDE.values(), ())) - LEFT_OUT):
            with self.subTest(name), tempfile.TemporaryDirectory() as directory:
                line = subprocess.check_output([os.environ["WIDE"], name, "2", "1"], text=True,
                                               cwd=directory, timeout=120)
                self.assertGreater(parse(line)["ns/op"], 0)
                self.assertEqual(os.listdir(directory), [])


if __name__ == "__main__":
    unittest.main()
