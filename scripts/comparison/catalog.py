"""Every row: who runs it, and how. benches/README.md describes the work."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from . import measure
from .measure import Command
from .results import Sample

WORKERS = (1, 2)
SCHEDULING = {
    "tasks": ("spawn", "tree", "yield"),
    "sync": ("pingpong", "fanin", "mutex", "timeout"),
    "waiting": ("sleep", "parked", "parked-stack"),
    "sockets": ("sockets",),
}
WIDE = {
    "wide-queues": ("ring", "many-to-many", "big-items", "select-2", "select-64", "priority-10",
                    "priority-1m"),
    "wide-sync": ("lock", "semaphore", "cond", "barrier", "future", "broadcast"),
    "wide-tasks": ("group", "cancel", "timeout-park", "timers", "thread-wake", "blocking", "uneven",
                   "start-stop"),
    "wide-io": ("conversation", "churn", "bulk", "lines", "frames", "udp", "tls-handshake",
                "tls-bulk"),
    "wide-os": ("file", "file-write", "stat", "process"),
}
# The workloads for which a peer has no call.
LACKS = {
    "Tokio": {"parked-stack", "priority-10", "priority-1m", "cond"},
    "Go": {"parked-stack", "priority-10", "priority-1m", "barrier", "thread-wake", "blocking",
           "start-stop"},
}
# Of every five rounds, how many a row takes part in. The rest take three. Slow rows would fill the
# whole run, and those that count bytes do not vary.
ROUNDS_OF_FIVE = {
    **dict.fromkeys(SCHEDULING["tasks"] + SCHEDULING["sync"], 5),
    **dict.fromkeys(("parked", "parked-stack", "timers"), 1),
}
# For each case: the command, how many connections send it, and how many milliseconds apart.
HOGS = {"hog-sleep": (b"s", 8, 1000), "hog-fsync": (b"f", 4, 100), "hog-spin": (b"c", 1, 1000)}


@dataclass(frozen=True)
class Contender:
    programs: tuple[str, ...]
    measure: Callable[[], Sample]


@dataclass(frozen=True)
class Row:
    section: str
    name: str
    case: str
    contenders: dict[str, Contender]

    @property
    def key(self) -> str:
        return f"{self.name}/{self.case}"

    def rounds(self, asked: int) -> int:
        of_five = 1 if self.section in ("scaling", "hogs") else ROUNDS_OF_FIVE.get(self.name, 3)
        return math.ceil(asked * of_five / 5)


def self_timed(program: str, *arguments: object) -> Contender:
    return Contender((program,), partial(measure.self_timed, Command(program, arguments)))


def self_timed_rows(sections: dict[str, tuple[str, ...]], programs: dict[str, str],
                    *last: object) -> Iterator[Row]:
    for section, names in sections.items():
        for name in names:
            for workers in WORKERS:
                yield Row(section, name, str(workers), {
                    who: self_timed(program, name, workers, *last)
                    for who, program in programs.items() if name not in LACKS.get(who, ())
                })


def echo_rows() -> Iterator[Row]:
    arguments = ("echo", 1, "{port}")
    servers = {
        "floor": Command("echo-floor", ["{port}"]),
        "weft": Command("peer-weft", arguments),
        "weft stack": Command("peer-weft", ("echo-stack", 1, "{port}")),
        "weft uring": Command("peer-weft", arguments, "WEFT_BACKEND=uring"),
        "weft thread": Command("peer-weft", arguments, "WEFT_IO=thread"),
        "weft epoll": Command("peer-weft", arguments, "WEFT_BACKEND=epoll"),
        "Tokio": Command("peer-tokio", arguments),
        "Go": Command("peer-go", arguments),
    }
    for connections in (1, 100, 10_000):
        for size in (64, 4096):
            yield Row(f"echo-{connections}", f"echo-{connections}", str(size), {
                who: Contender((server.program, "echo-load"),
                               partial(measure.echo, server, connections, size))
                for who, server in servers.items()
            })


def server_rows() -> Iterator[Row]:
    yield Row("servers", "http", "1", {
        who: Contender((program, "http_server", "wrk"), partial(measure.http_load, program))
        for who, program in (("weft", "http_server"), ("nginx", "nginx"))
    })
    stores = {
        "weft": Command("kv_server", [measure.LOOPBACK + ":{port}"]),
        "redis-server": Command("redis-server",
                                ["--bind", measure.LOOPBACK, "--port", "{port}", "--save", ""]),
    }
    for pipeline in (1, 16):
        yield Row("servers", "kv", str(pipeline), {
            who: Contender((store.program, "redis-benchmark"),
                           partial(measure.kv_load, store, pipeline))
            for who, store in stores.items()
        })


def scaling_rows() -> Iterator[Row]:
    for name in SCHEDULING["tasks"] + SCHEDULING["sync"]:
        yield Row("scaling", name, "scaling", {
            f"{workers} workers": self_timed("peer-weft", name, workers) for workers in (2, 8, 64)
        })
    for name in sum(WIDE.values(), ()):
        if name != "start-stop":  # It has no size, and its work is its workers.
            yield Row("scaling", name, "scaling", {
                "10x size": self_timed("wide-weft-static", name, 2, 10),
                **{f"{workers} workers": self_timed("wide-weft-static", name, workers, 1)
                   for workers in (2, 8, 64)},
            })


def hog_rows() -> Iterator[Row]:
    programs = {"weft": "wide-weft-static", "Tokio": "wide-tokio", "Go": "wide-go"}
    for name, load in HOGS.items():
        yield Row("hogs", name, "2", {
            who: Contender((program,), partial(measure.beside_hogs,
                                               Command(program, ("hog", 2, "{port}")), *load))
            for who, program in programs.items()
        })


ROWS = (
    *self_timed_rows(SCHEDULING, {"weft": "peer-weft", "Tokio": "peer-tokio", "Go": "peer-go"}),
    *echo_rows(),
    *server_rows(),
    *self_timed_rows(WIDE, {"weft": "wide-weft-static", "weft shared": "wide-weft-shared",
                            "Tokio": "wide-tokio", "Go": "wide-go"}, 1),
    *scaling_rows(),
    *hog_rows(),
)
