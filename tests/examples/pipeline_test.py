"""examples/pipeline, with cat, sort and cmp for its stages."""

import random
import signal

from driver import PATIENCE, Case, main, program, run


class Pipeline(Case):
    def test_far_more_than_the_pipes_hold_comes_out_sorted(self) -> None:
        lines = [f"{number:07}\n" for number in range(200_000)]
        expected, shuffled = self.directory / "sorted", self.directory / "shuffled"
        expected.write_text("".join(lines))
        random.Random(1).shuffle(lines)
        shuffled.write_text("".join(lines))
        run(program(), "cat", shuffled, "|", "sort", "|", "cat", "|", "cmp", "-", expected)
        run(program(), "cat", shuffled, "|", "cmp", "-", expected, status=1)

    def test_the_ends_are_its_own_input_and_output(self) -> None:
        self.assertEqual(run(program(), "sort", "|", "uniq", feed=b"b\na\nb\n").text, "a\nb\n")

    def test_no_shell_sees_the_arguments(self) -> None:
        self.assertEqual(run(program(), "echo", "$HOME;", "*|*").text, "$HOME; *|*\n")

    def test_a_reader_that_has_had_enough_stops_the_writers(self) -> None:
        self.assertEqual(run(program(), "yes", "|", "cat", "|", "head", "-n", 2).text, "y\ny\n")

    def test_it_exits_as_the_stage_that_failed(self) -> None:
        run(program(), "sh", "-c", "exit 3", "|", "cat", status=3)
        run(program(), "sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL)
        missing = run(program(), "sleep", 600, "|", self.directory / "missing", status=127)
        self.assertIn("missing: No such file", missing.errors)
        run(program(), "cat", "|", status=2)

    def test_a_signal_ends_every_stage(self) -> None:
        pipeline = self.start(program(), "sh", "-c", "echo up; exec sleep 600", "|", "cat")
        assert pipeline.stdout
        self.assertEqual(pipeline.stdout.readline(), b"up\n")
        pipeline.terminate()
        self.assertEqual(pipeline.wait(PATIENCE), 128 + signal.SIGTERM)
        self.assertEqual(pipeline.stdout.read(), b"")


main()
