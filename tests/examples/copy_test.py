"""examples/copy, checked with cmp."""

import os
import random
from pathlib import Path

from driver import Case, main, program, run

MIB = 1 << 20


class Copy(Case):
    def setUp(self) -> None:
        super().setUp()
        self.source, self.target = self.directory / "from", self.directory / "to"

    def check_refused(self, source: Path, target: Path, reason: str) -> None:
        before = sorted(self.directory.iterdir())
        self.assertIn(reason, run(program(), source, target, status=1).errors)
        self.assertEqual(sorted(self.directory.iterdir()), before)

    def test_every_size_arrives_whole_and_replaces_a_longer_file(self) -> None:
        for size in (9 * MIB + 7, 4 * MIB, MIB - 1, 1, 0):
            self.source.write_bytes(random.Random(size).randbytes(size))
            run(program(), self.source, self.target)
            run("cmp", self.source, self.target)
        self.assertEqual(sorted(self.directory.iterdir()), [self.source, self.target])

    def test_permissions_are_kept(self) -> None:
        self.source.touch(0o700)
        run(program(), self.source, self.target)
        self.assertEqual(self.target.stat().st_mode, self.source.stat().st_mode)

    def test_a_file_that_claims_to_be_empty(self) -> None:
        run(program(), "/proc/version", self.target)
        self.assertEqual(self.target.read_bytes(), Path("/proc/version").read_bytes())

    def test_a_file_onto_itself(self) -> None:
        self.source.write_text("kept")
        run(program(), self.source, self.source)
        self.assertEqual(self.source.read_text(), "kept")

    def test_a_failure_leaves_the_target_alone(self) -> None:
        self.target.write_text("kept")
        self.check_refused(self.source, self.target, "No such file")
        self.check_refused(self.directory, self.target, "Is a directory")
        self.source.write_bytes(bytes(3 * MIB))
        limited = run("prlimit", f"--fsize={MIB}", program(), self.source, self.target, status=1)
        self.assertIn("File too large", limited.errors)
        self.assertEqual(self.target.read_text(), "kept")
        self.assertEqual(sorted(self.directory.iterdir()), [self.source, self.target])

    def test_only_a_regular_file_is_replaced(self) -> None:
        self.source.touch()
        os.mkfifo(self.target)
        self.check_refused(self.source, self.target, "not a regular file")


main()
