"""weft-stress as its users see it: the command line, the reports, and the host's limits."""

import contextlib
import json
import os
import pty
import resource
import subprocess
import tempfile
import unittest
from pathlib import Path

STRESS, FAULTY_STRESS = os.environ["STRESS"], os.environ["FAULTY_STRESS"]
PHASES = ["spawn", "yield", "sleep", "queue", "mutex", "tcp", "cancel", "tcp-thread", "file"]


def stress(*arguments: str, limit: tuple[int, int, int] | None = None,
           fault: str = "", tmpdir: str = "") -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        [FAULTY_STRESS if fault else STRESS, *arguments], capture_output=True, text=True,
        env={**os.environ, "FAULT": fault, "TMPDIR": tmpdir or tempfile.gettempdir()},
        timeout=120,
        preexec_fn=(lambda: resource.setrlimit(limit[0], limit[1:])) if limit else None)


class CommandLine(unittest.TestCase):
    def test_help_names_every_flag_and_phase(self) -> None:
        done = stress("--help")
        self.assertEqual((done.returncode, done.stderr), (0, ""))
        for word in ["--tasks", "--workers", "--phase", "--io", "--json", "--trace", *PHASES]:
            self.assertIn(word, done.stdout)

    def test_a_mistake_gets_one_line_that_names_it(self) -> None:
        cases = [["--tasks", bad] for bad in ("0", "-5", "ten", "1e4", "10,000", "", "9" * 30)]
        cases += [["--workers", "0"], ["--workers", "4097"], ["--phase", "nap"], ["--phase", ""],
                  ["--io", "fast"], ["--tasks"], ["--bogus"], ["--json=1"], ["-x"], ["5000"],
                  ["--trace", "/dev/null/trace.json"], ["--io", "two\nlines"]]
        for case in cases:
            with self.subTest(case):
                done = stress(*case)
                self.assertEqual((done.returncode, done.stdout), (2, ""))
                self.assertRegex(done.stderr, r"\Aweft-stress: [^\n]+\n\Z")
                self.assertIn(case[-1].replace("\n", "?"), done.stderr)

    def test_case_and_spaces_do_not_matter(self) -> None:
        done = stress("--json", "--tasks= 7\r", "--phase", "Mutex, YIELD", "--phase=tcp",
                      "--io", "Thread ")
        report = json.loads(done.stdout)
        self.assertEqual((report["ok"], report["tasks"], report["io"]), (True, 7, "thread"))
        self.assertEqual([phase["name"] for phase in report["phases"]], ["yield", "mutex", "tcp"])


class Reports(unittest.TestCase):
    def test_json(self) -> None:
        done = stress("--json", "--tasks", "40", "--workers", "3", "--io", "epoll")
        report = json.loads(done.stdout)
        self.assertEqual(done.returncode, 0)
        self.assertEqual([report[key] for key in ("ok", "tasks", "workers", "backend", "kernel")],
                         [True, 40, 3, "epoll", os.uname().release])
        self.assertEqual([phase["name"] for phase in report["phases"]], PHASES)
        for phase in report["phases"]:
            self.assertEqual((phase["ok"], phase["alive"]), (True, 40))
            self.assertGreater(phase["ops_per_second"], 0)
            self.assertTrue(0 <= phase["p50_ns"] <= phase["p99_ns"] <= phase["max_ns"] > 0)
        workers = report["per_worker"]
        self.assertEqual(sum(not worker["spare"] for worker in workers), 3)
        self.assertEqual(sum(worker["stolen"] for worker in workers), report["steals"])
        children = report["phases"][0]["operations"]
        # Each socket that is closed may linger in a task: those of two phases, and one pair.
        lingerers = sum(worker["tasks_run"] for worker in workers) - len(PHASES) * 41 - children
        self.assertIn(lingerers, range(2 * 40 + 2 + 1))

    def test_each_phase_says_who_completed_its_io(self) -> None:
        report = json.loads(stress("--json", "--tasks=40", "--workers=1",
                                   "--phase=mutex,tcp,tcp-thread,file").stdout)
        mutex, tcp, tcp_thread, file = phases = report["phases"]
        self.assertEqual((report["ok"], report["io"], mutex["io_completions"]), (True, "auto", 0))
        self.assertGreater(tcp["io_completions"], 0)
        self.assertEqual(tcp_thread["io_thread_completions"], tcp_thread["io_completions"])
        self.assertGreater(tcp_thread["io_thread_completions"], 0)
        completer = "io_thread" if report["backend"] == "io_uring" else "pool"
        self.assertGreaterEqual(file[f"{completer}_completions"], file["operations"] // 2)
        self.assertNotEqual("uncached" in file, "note" in file)
        for key in ("io_completions", "io_thread_completions"):
            self.assertGreaterEqual(report[key], sum(phase[key] for phase in phases))

    def test_tables_are_plain_away_from_a_terminal(self) -> None:
        done = stress("--tasks", "1", "--workers", "1")
        self.assertEqual(done.returncode, 0)
        for phase in PHASES:
            self.assertRegex(done.stdout, rf"(?m)^{phase} +ok ")
        for words in ("1 task on 1 worker", "p99", "stolen", "peak memory", "by the I/O thread"):
            self.assertIn(words, done.stdout)
        self.assertRegex(done.stdout, r"(?s)I/O of +workers +I/O thread.*\ntcp-thread +0 +[1-9]")
        self.assertNotIn("\033", done.stdout + done.stderr)
        self.assertNotIn("held a lock", done.stderr)

    def test_progress_goes_to_a_terminal_and_leaves_the_json_alone(self) -> None:
        screen, terminal = pty.openpty()
        with subprocess.Popen([STRESS, "--json", "--tasks", "2", "--phase", "yield"],
                              stdout=subprocess.PIPE, stderr=terminal,
                              env={**os.environ, "TERM": "xterm"}) as process:
            os.close(terminal)
            shown = b""
            with contextlib.suppress(OSError):  # A terminal ends with EIO.
                while piece := os.read(screen, 4096):
                    shown += piece
            os.close(screen)
            self.assertTrue(json.loads(process.communicate()[0])["ok"])
        self.assertRegex(shown, rb"\ryield +\[.*\] +\d+%")
        self.assertTrue(shown.endswith(b"\r\033[K"))

    def test_trace(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory, "trace.json")
            done = stress("--tasks", "4", "--phase", "queue", "--trace", str(path))
            self.assertEqual(done.returncode, 0)
            events = json.loads(path.read_text())["traceEvents"]
        self.assertIn("queue", {event["name"] for event in events})

    def test_a_report_that_cannot_be_written_is_a_failure(self) -> None:
        with open("/dev/full", "w") as full:
            done = subprocess.run([STRESS, "--tasks", "2", "--phase", "yield"], stdout=full,
                                  stderr=subprocess.PIPE, text=True)
        self.assertEqual(done.returncode, 1)
        self.assertIn("could not be written", done.stderr)


class Checks(unittest.TestCase):
    def test_each_phase_finds_a_planted_fault(self) -> None:
        for phase, fault, message in [
            ("spawn", "wrong result", "a child's result"),
            ("yield", "wrong task", "as another"),
            ("sleep", "short sleep", "short"),
            ("queue", "wrong item", "checksum"),
            ("mutex", "no lock", "the counter"),
            ("tcp", "wrong byte", "differs"),
            ("tcp", "leak", "open sockets"),
            ("cancel", "false permit", "not -ECANCELED"),
            ("tcp-thread", "wrong byte", "differs"),
            ("file", "wrong block", "differs"),
            ("file", "lost write", "differs"),
            ("file", "no request", "did not go through"),
        ]:
            with self.subTest(fault):
                done = stress("--json", "--tasks=16", "--workers=1", "--phase", phase, fault=fault)
                report = json.loads(done.stdout)
                self.assertEqual((done.returncode, report["ok"]), (1, False))
                self.assertIn(message, report["phases"][0]["error"])
                self.assertIn(message, done.stderr)

    def test_io_by_workers_fails_a_phase_of_the_io_thread(self) -> None:
        done = stress("--tasks=16", "--workers=1", "--phase=mutex,tcp-thread", fault="wrong thread")
        self.assertEqual(done.returncode, 1)
        self.assertIn("tcp-thread: the count of completions by workers", done.stderr)

    def test_the_table_shows_a_failure(self) -> None:
        done = stress("--tasks=4", "--phase=queue,mutex", fault="wrong item")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stdout, r"(?s)queue +FAILED\nmutex +ok .*FAILED: 1 of 2 phases")


class Limits(unittest.TestCase):
    TCP = ("--json", "--tasks=200", "--workers=2", "--phase=tcp")

    def test_the_soft_limit_on_descriptors_is_raised(self) -> None:
        done = stress(*self.TCP, limit=(resource.RLIMIT_NOFILE, 32, 512))
        self.assertEqual(json.loads(done.stdout)["phases"][0]["pairs"], 100)

    def test_a_low_hard_limit_is_named_with_the_pairs_that_ran(self) -> None:
        done = stress(*self.TCP, limit=(resource.RLIMIT_NOFILE, 100, 100))
        pairs = json.loads(done.stdout)["phases"][0]["pairs"]
        self.assertEqual(done.returncode, 0)
        self.assertTrue(20 <= pairs < 50)
        self.assertRegex(done.stderr, f"ran {pairs} pairs and not 100, .* descriptors is 100")

    def test_the_file_is_made_in_tmpdir_and_nothing_is_left(self) -> None:
        with tempfile.TemporaryDirectory() as directory:
            self.assertEqual(stress("--tasks=4", "--phase=file", tmpdir=directory).returncode, 0)
            self.assertEqual(os.listdir(directory), [])
        done = stress("--tasks=4", "--phase=file", tmpdir=directory)
        self.assertEqual(done.returncode, 1)
        self.assertIn(f"in {directory}: No such file or directory; set TMPDIR", done.stderr)

    @unittest.skipIf(os.environ["SANITIZED"], "a sanitizer needs all the address space")
    def test_too_few_stacks_end_the_run_with_a_message(self) -> None:
        done = stress("--workers=2", limit=(resource.RLIMIT_AS, 1 << 30, 1 << 30))
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r"spawn: this host gave stacks to only \d+ of 10000 tasks")
        self.assertLess(done.stderr.count("\n"), 50)

    def test_more_tasks_than_memory_are_refused_at_once(self) -> None:
        if os.sysconf("SC_PHYS_PAGES") >= 100_000_000:
            self.skipTest("this host has the memory")
        done = stress("--tasks=100000000")
        self.assertEqual(done.returncode, 1)
        self.assertRegex(done.stderr, r"need \d+ MiB, and this host has \d+")


if __name__ == "__main__":
    unittest.main()
