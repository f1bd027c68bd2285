"""Checks weft with the tools that people use on it. Usage: tools.py SUBJECT CASE"""

import json
import re
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT = Path(__file__).resolve().parents[2] / "src/inspect/weft-gdb.py"
SUBJECT = sys.argv.pop(1)
SKIPPED = 77


class Case(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.file = str(Path(directory.name) / "output")

    def attempt(self, *command: str, feed: str = "") -> "subprocess.CompletedProcess[str]":
        return subprocess.run(command, input=feed, stdout=subprocess.PIPE,
                              stderr=subprocess.STDOUT, encoding="utf-8", timeout=120)

    def output(self, *command: str, feed: str = "") -> str:
        result = self.attempt(*command, feed=feed)
        self.assertEqual(result.returncode, 0, result.stdout)
        return result.stdout


class Prometheus(Case):
    def test_promtool_accepts_the_text(self) -> None:
        text = subprocess.check_output([SUBJECT, "metrics"], text=True)
        self.assertIn('weft_worker_timers{worker="2"} 0\n', text)
        self.assertEqual(self.output("promtool", "check", "metrics", feed=text), "")


class Trace(Case):
    def test_is_json_with_lanes_slices_wakes_and_steals(self) -> None:
        self.output(SUBJECT, "trace", self.file)
        events = json.loads(Path(self.file).read_text(encoding="utf-8"))["traceEvents"]
        lanes = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
        self.assertEqual([lanes[1], lanes[2]], ["worker 0", "worker 1"])

        slices = [e for e in events if e["ph"] == "X"]
        self.assertIn('a"b\\c\n\x1b%s\ufffd\x85\xe9', [e["name"] for e in slices])
        self.assertGreaterEqual(sum(e["name"] == "tree" for e in slices), 4 + 16 + 64)
        for lane in lanes:
            turns = [e for e in slices if e["tid"] == lane]
            for turn, following in zip(turns, turns[1:]):
                self.assertLess(turn["ts"] + turn["dur"], following["ts"] + 0.0005)

        steals = [e for e in events if e["name"] == "steal"]
        self.assertTrue(steals)
        for steal in steals:
            self.assertNotEqual(steal["args"]["from worker"] + 1, steal["tid"])
            self.assertGreaterEqual(steal["args"]["tasks"], 1)

        starts, ends = ({e["id"]: e["ts"] for e in events if e["ph"] == ph} for ph in "sf")
        self.assertGreaterEqual(len(starts), 4 + 16 + 64)
        self.assertEqual(starts.keys(), ends.keys())
        self.assertTrue(all(starts[flow] <= ends[flow] for flow in starts))


class Gdb(Case):
    QUESTIONS = ["weft tasks", "weft bt holder -full", "weft bt main", "backtrace"]

    def gdb(self, commands: list[str], *target: str) -> str:
        script = [word for command in commands for word in ("-ex", command, "-ex", r"echo ---\n")]
        return self.output("gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off",
                           "-x", str(SCRIPT), *script, *target)

    def check_frames(self, backtrace: str, *expected: str) -> None:
        frames = re.findall(r"^#\d+ +(?:0x\w+ in )?(\S+)", backtrace, re.MULTILINE)
        self.assertEqual([name for name in frames if name in expected], list(expected), backtrace)
        self.assertEqual(frames[-1], "weft__context_start", backtrace)
        self.assertNotRegex(backtrace, r"\?\?|Backtrace stopped")

    def check_answers(self, output: str) -> None:
        tasks, parked, running, own = output.split("---\n")[-5:-1]
        self.assertRegex(tasks, r'"main" \(main_task\): running on LWP \d+\n')
        self.assertIn('"holder" (holder): waiting in weft_event_wait\n', tasks)
        self.assertIn('"idler" (free_argument): waiting in weft_event_wait, with no stack\n', tasks)
        self.assertIn(r'"a\"b\\c\n\x1b%s\xff\xc2\x85\xc3\xa9" (holder)', tasks)
        self.check_frames(parked, "hold_buffer", "holder")
        self.assertRegex(parked, r"ticket(@entry)?=4711")
        self.assertNotIn("stop_here", parked)
        self.check_frames(running, "stop_here", "beside_parked_tasks", "main_task")
        self.check_frames(own, "stop_here", "beside_parked_tasks", "main_task")

    def test_live_process_and_core_file(self) -> None:
        start = ["break stop_here", "run", f"weft core {self.file}"]
        self.check_answers(self.gdb(start + self.QUESTIONS, "--args", SUBJECT, "stop"))
        self.check_answers(self.gdb(self.QUESTIONS, SUBJECT, self.file))


class Perf(Case):
    def test_call_graphs_end_at_the_entry_of_a_task(self) -> None:
        record = ["perf", "record", "-N", "-e", "cpu-clock:u", "-F", "499", "-o", self.file]
        if self.attempt(*record, "true").returncode != 0:
            print("this host does not allow perf")
            sys.exit(SKIPPED)
        self.output(*record, "--call-graph", "dwarf", "--user-callchains", SUBJECT, "burn")
        samples = self.output("perf", "script", "--no-inline", "-F", "ip,sym", "-i", self.file)
        stacks = [[line.split()[-1] for line in sample.strip().splitlines()]
                  for sample in samples.split("\n\n") if " burn\n" in sample]
        self.assertTrue(stacks, samples)
        for stack in stacks:
            self.assertIn("main_task", stack)
            self.assertEqual(stack[-1], "weft__context_start", stack)


class Valgrind(Case):
    def test_finds_nothing_and_knows_the_stacks(self) -> None:
        report = self.output("valgrind", "--error-exitcode=9", "--leak-check=full",
                             "--fair-sched=yes", SUBJECT, "exercise")
        self.assertIn("ERROR SUMMARY: 0 errors", report)
        self.assertNotIn("switching stacks", report)


class Symbols(Case):
    def strip(self) -> None:
        self.output("objcopy", "--only-keep-debug", SUBJECT, f"{self.file}.debug")
        self.output("objcopy", "--strip-all", f"--add-gnu-debuglink={self.file}.debug",
                    SUBJECT, self.file)

    def test_a_stripped_program_is_named_from_its_debug_file(self) -> None:
        self.strip()
        self.assertRegex(self.output(self.file, "exercise"),
                         r"hold_buffer \(output\+0x\w+\) at subject\.c:\d+")

    def test_the_debug_file_of_another_build_is_not_used(self) -> None:
        self.strip()
        notes = self.output("readelf", "--notes", SUBJECT)
        build = bytes.fromhex(re.findall(r"Build ID: (\w+)", notes)[0])
        debug = Path(f"{self.file}.debug")
        debug.write_bytes(debug.read_bytes().replace(build, bytes(len(build))))
        dump = self.output(self.file, "exercise")
        self.assertNotIn("main_task", dump)
        self.assertRegex(dump, r"    output\+0x\w+\n")

    def test_a_program_whose_file_is_gone_keeps_its_names(self) -> None:
        script = 'cp "$0" "$1" && exec 3<"$1" && rm "$1" && exec /dev/fd/3 exercise'
        self.assertIn(" at subject.c:", self.output("sh", "-c", script, SUBJECT, self.file))


class Leaks(Case):
    def test_what_parked_tasks_hold_is_no_leak(self) -> None:
        for moved_frames in "01":
            options = f"ASAN_OPTIONS=detect_stack_use_after_return={moved_frames}"
            self.assertNotIn("Sanitizer", self.output("env", options, SUBJECT, "exit"))

    def test_a_leak_beside_them_is_found(self) -> None:
        report = self.attempt(SUBJECT, "leak").stdout
        self.assertEqual(report.count("Direct leak"), 1, report)
        self.assertIn("leak_and_exit", report)


if __name__ == "__main__":
    unittest.main()
