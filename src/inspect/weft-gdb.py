"""gdb commands for programs that use weft. Load them with `source weft-gdb.py`.

They change nothing, so they work on core files too. The library says where its fields are in the
table weft__layout (inspect.c), so it needs its symbols but no debug information.
"""

import bisect
import os
import struct
from typing import Any, BinaryIO, Iterator, NamedTuple, Optional

import gdb  # type: ignore
import gdb.unwinder  # type: ignore

WORD = 8
PT_LOAD = 1
LONGEST_NAME = 128
MOST_OPS_READ = 64


class Machine(NamedTuple):
    """What a switch leaves on the stack: see switch_<processor>.S."""

    saved: list[str]
    words: int
    sp: str
    pc: str
    return_address: str


X86_64 = Machine(["r15", "r14", "r13", "r12", "rbx", "rbp", "rip"], 7, "rsp", "rip", "rip")
AARCH64 = Machine(["x29", "x30", *(f"x{n}" for n in range(19, 29))], 20, "sp", "pc", "x30")


class Task(NamedTuple):
    address: int
    name: bytes
    function: int
    state: str
    sp: Optional[int]  # if it is switched out
    thread: Optional[int]  # if it is running


def read(address: int, size: int) -> bytes:
    return bytes(gdb.selected_inferior().read_memory(address, size))


def number_at(address: int, size: int = WORD) -> int:
    return int.from_bytes(read(address, size), "little")


def string_at(address: int) -> bytes:
    text = b""
    while len(text) < LONGEST_NAME and (byte := read(address + len(text), 1)) != b"\0":
        text += byte
    return text


def quoted(name: bytes) -> str:
    """In ASCII, which any terminal and any setting of gdb can show."""
    text = name.decode("latin-1").encode("unicode_escape").decode()
    return '"' + text.replace('"', '\\"') + '"'


def symbol_at(address: int) -> str:
    words = gdb.execute(f"info symbol {address}", to_string=True)
    name: str = words.partition(" in section ")[0]
    return f"{address:#x}" if words.startswith("No symbol") else name


class Process:
    """The runtimes of the selected inferior."""

    def __init__(self) -> None:
        try:
            entry = int(gdb.parse_and_eval("&weft__layout"))
        except gdb.error:
            raise gdb.GdbError("weft is not loaded, or its symbols were stripped") from None
        self.layout: dict[str, int] = {}
        while name := number_at(entry):
            self.layout[string_at(name).decode()] = number_at(entry + WORD)
            entry += 2 * WORD

    def field(self, address: int, name: str, size: int = WORD) -> int:
        return number_at(address + self.layout[name], size)

    def chain(self, first: int, link: str) -> Iterator[int]:
        seen = set()
        while first and first not in seen:
            seen.add(first)
            yield first
            first = self.field(first, link)

    def running(self, runtime: int) -> dict[int, int]:
        """The thread of each task that is a worker's current one."""
        slots = self.field(runtime, "weft_runtime.workers")
        workers = (number_at(slots + WORD * i)
                   for i in range(self.field(runtime, "weft_runtime.slot_count", 4)))
        return {self.field(worker, "weft__worker.current"):
                self.field(worker, "weft__worker.thread_id", 4) for worker in workers}

    def calls(self, ops: int, count: int) -> str:
        stride = self.layout["op_stride"]
        kinds = (self.field(ops + i * stride, "weft__op.type")
                 for i in range(min(count, MOST_OPS_READ)))
        names = (string_at(self.field(kind, "weft__op_type.call")).decode() for kind in kinds)
        return " or ".join(dict.fromkeys(names))

    def wait_of(self, task: int, has_stack: bool) -> str:
        if not self.field(task, "weft_task.claim", 2):
            return "ready"
        ops, count = task + self.layout["weft_task.op"], 1
        if has_stack:
            ops = self.field(task, "weft_task.awaits")
            count = max(self.field(task, "weft_task.arms", 2), 1)
        elif not self.field(ops, "weft__op.type"):
            ops, count = self.field(ops, "weft__op.object"), self.field(ops, "weft__op.number")
        try:
            return "waiting in " + self.calls(ops, count)
        except gdb.MemoryError:
            return "waiting; its stack is missing (see `help weft core`)"

    def task_at(self, task: int, life: int, thread: Optional[int]) -> Task:
        place = self.field(task, "weft_task.place", 1)
        sp = None
        if place == self.layout["WEFT__UNSTARTED"]:
            state = "not started"
        elif place == self.layout["WEFT__STACKLESS"]:
            state = self.wait_of(task, False) + ", with no stack"
        elif place == self.layout["WEFT__ON_STACK"]:
            state, sp = self.wait_of(task, True), self.field(task, "weft_task.sp")
        else:
            state = f"running on LWP {thread}" if thread else "running"
        if life & self.layout["WEFT__CANCELLED"]:
            state += ", cancelled"
        name = 0
        if life & self.layout["WEFT__HAS_EXTRAS"]:
            name = self.field(self.field(task, "weft_task.extras"), "weft__extras.name")
        return Task(task, string_at(name) if name else b"", self.field(task, "weft_task.body"),
                    state, sp, thread if state.startswith("running") else None)

    def record_slabs(self, runtime: int) -> Iterator[int]:
        records = runtime + self.layout["weft_runtime.records"]
        depots = self.field(runtime, "weft_runtime.heap.depots")
        for depot in self.chain(depots, "weft__depot.next"):
            if self.field(depot, "weft__depot.pool") == records:
                yield from self.chain(self.field(depot, "weft__depot.slabs"), "weft__slab.next")

    def tasks_of(self, runtime: int) -> Iterator[Task]:
        running = self.running(runtime)
        slab_size = self.layout["WEFT__SLAB_SIZE"]
        for slab in self.record_slabs(runtime):
            memory = read(slab, slab_size)
            first = self.field(slab, "weft__slab.items") - slab
            stride = self.field(slab, "weft__slab.stride", 4)
            for at in range(first, slab_size - stride + 1, stride):
                life, = struct.unpack_from("<I", memory, at + self.layout["weft_task.life"])
                if life >= self.layout["WEFT__ONE_REF"] and not life & self.layout["WEFT__DONE"]:
                    yield self.task_at(slab + at, life, running.get(slab + at))

    def stack_in_use(self, task: Task) -> list[range]:
        """Its frames, and the stack's record, which holds the op of a wait."""
        place = self.field(task.address, "weft_task.place", 1)
        if not task.sp and place != self.layout["WEFT__RUNNING"]:
            return []
        stack = self.field(task.address, "weft_task.stack")
        return [range(task.sp or self.field(stack, "weft__stack.base"),
                      self.field(stack, "weft__stack.top")),
                range(stack, stack + self.layout["stack_record_size"])]

    def tasks(self) -> Iterator[Task]:
        for inspector in self.chain(number_at(self.layout["inspectors"]), "weft__inspector.next"):
            yield from self.tasks_of(self.field(inspector, "weft__inspector.runtime"))


def heading(task: Task) -> str:
    name = f" {quoted(task.name)}" if task.name else ""
    return f"{task.address:#x}{name} ({symbol_at(task.function)}): {task.state}"


class FrameId(NamedTuple):
    sp: Any
    pc: Any


class Detour(gdb.unwinder.Unwinder):  # type: ignore
    """Makes a parked task pass for the caller of the selected thread's innermost frame. A core file
    has no registers that could be set instead, and a live process is left as it is."""

    def __init__(self) -> None:
        super().__init__("weft")
        self.start: Optional[tuple[int, int]] = None
        self.machine = X86_64
        self.registers: dict[str, int] = {}

    def lead_to(self, sp: int) -> None:
        frame = gdb.newest_frame()
        machine = AARCH64 if "aarch64" in frame.architecture().name() else X86_64
        self.machine = machine
        self.registers = {name: number_at(sp + WORD * i) for i, name in enumerate(machine.saved)}
        self.registers[machine.sp] = sp + WORD * machine.words
        self.registers[machine.pc] = self.registers[machine.return_address]
        self.start = self.place_of(frame)
        gdb.invalidate_cached_frames()

    def close(self) -> None:
        self.start = None
        gdb.invalidate_cached_frames()

    def place_of(self, frame: Any) -> tuple[int, int]:
        return int(frame.read_register(self.machine.sp)), int(frame.read_register(self.machine.pc))

    def __call__(self, frame: Any) -> Any:
        if not self.start or self.place_of(frame) != self.start:
            return None

        def value(register: str, number: int) -> Any:
            return gdb.Value(number.to_bytes(WORD, "little"), frame.read_register(register).type)

        sp = value(self.machine.sp, self.registers[self.machine.sp] - WORD)
        info = frame.create_unwind_info(FrameId(sp, frame.read_register(self.machine.pc)))
        for register, number in self.registers.items():
            info.add_saved_register(register, value(register, number))
        return info


DETOUR = Detour()
gdb.unwinder.register_unwinder(None, DETOUR, replace=True)


def print_parked(sp: int, options: str) -> None:
    DETOUR.lead_to(sp)
    try:
        frame, own_frames = gdb.newest_frame(), 1
        while frame.type() == gdb.INLINE_FRAME:
            frame, own_frames = frame.older(), own_frames + 1
        lines = gdb.execute(f"backtrace {options}", to_string=True).splitlines()
    finally:
        DETOUR.close()
    level = -own_frames - 1
    for line in lines:
        if line.startswith("#"):
            level += 1
            line = f"#{level:<2} {line.split(None, 1)[1]}"
        if level >= 0:
            print(line)


def print_running(lwp: int, options: str) -> None:
    for thread in gdb.selected_inferior().threads():
        if thread.ptid[1] == lwp:
            gdb.execute(f"thread apply {thread.num} -q backtrace {options}")


class Weft(gdb.Command):  # type: ignore
    """Inspect the tasks of weft's runtimes."""

    def __init__(self) -> None:
        super().__init__("weft", gdb.COMMAND_STACK, prefix=True)


class Tasks(gdb.Command):  # type: ignore
    """List each task: its address, name, function and state.
Usage: weft tasks"""

    def __init__(self) -> None:
        super().__init__("weft tasks", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        for task in Process().tasks():
            print(heading(task))


class Backtrace(gdb.Command):  # type: ignore
    """Show the backtraces of tasks.
Usage: weft bt ADDRESS|NAME|all [OPTION...]
The options are those of backtrace, such as -full for local variables."""

    def __init__(self) -> None:
        super().__init__("weft bt", gdb.COMMAND_STACK)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if not argument.strip():
            raise gdb.GdbError("usage: weft bt ADDRESS|NAME|all [OPTION...]")
        wanted, *rest = gdb.string_to_argv(argument)
        options = " ".join(rest)
        tasks = [task for task in Process().tasks()
                 if wanted.lower() in ("all", f"{task.address:#x}")
                 or os.fsencode(wanted) == task.name]
        if not tasks:
            raise gdb.GdbError(f"no task is {wanted}; `weft tasks` lists them")
        for task in tasks:
            print(heading(task))
            if task.sp:
                print_parked(task.sp, options)
            elif task.thread:
                print_running(task.thread, options)


def segments_of(core: BinaryIO) -> list[tuple[int, int, int]]:
    """The address, size and place in the file of each piece of memory, by address."""
    table, count = struct.unpack("<32xQ16xH", core.read(58))
    core.seek(table)
    headers = struct.iter_unpack("<I4xQQ8xQ16x", core.read(56 * count))
    return sorted((address, size, at) for kind, at, address, size in headers if kind == PT_LOAD)


class Core(gdb.Command):  # type: ignore
    """Save a core file that has the stacks of all tasks.
Usage: weft core FILE
gcore gives up on a mapping at the first guard that Linux 6.13 or later has marked inside it."""

    def __init__(self) -> None:
        super().__init__("weft core", gdb.COMMAND_FILES, gdb.COMPLETE_FILENAME)

    def invoke(self, argument: str, from_tty: bool) -> None:
        self.dont_repeat()
        if not argument.strip():
            raise gdb.GdbError("usage: weft core FILE")
        process, path = Process(), os.path.expanduser(argument.strip())
        gdb.execute(f"generate-core-file {path}")
        with open(path, "r+b") as core:
            segments = segments_of(core)
            for stack in (part for task in process.tasks() for part in process.stack_in_use(task)):
                address, size, at = segments[bisect.bisect(segments, (stack.start + 1,)) - 1]
                if address <= stack.start and stack.stop <= address + size:
                    core.seek(at + stack.start - address)
                    core.write(read(stack.start, len(stack)))


Weft()
Tasks()
Backtrace()
Core()
