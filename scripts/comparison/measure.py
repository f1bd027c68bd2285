"""One measurement of one program. All load goes to loopback, to a server that is started here."""

import ctypes
import functools
import http.client
import os
import re
import select
import socket
import subprocess
import tempfile
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from .programs import PEERS, path_of
from .results import Sample

LOOPBACK = "127.0.0.1"
TIME_LIMIT = 60


class Failed(Exception):
    """A program gave a wrong result, or none."""


@dataclass(frozen=True)
class Command:
    """In the arguments, {port} stands for the server's port."""

    program: str
    arguments: Sequence[object] = ()
    setting: str | None = None  # NAME=value
    launcher: str | None = None  # a program that runs the rest

    def words(self, cores: Sequence[int] = (), port: int = 0) -> list[str]:
        pin = ["taskset", "-c", ",".join(map(str, cores))] if cores else []
        launcher = [path_of(self.launcher)] if self.launcher else []
        arguments = [str(argument).replace("{port}", str(port)) for argument in self.arguments]
        return [*pin, *launcher, path_of(self.program), *arguments]

    def environment(self) -> dict[str, str]:
        """With weft's default settings, whatever the caller's shell has."""
        kept = {name: value for name, value in os.environ.items() if not name.startswith("WEFT_")}
        name, _, value = (self.setting or "").partition("=")
        return kept | {name: value} if name else kept


def server_cores(count: int = 1) -> list[int]:
    return sorted(os.sched_getaffinity(0))[:count]


def load_core() -> list[int]:
    if len(os.sched_getaffinity(0)) < 2:
        raise Failed("a server and its load need a core each")
    return [max(os.sched_getaffinity(0))]


def output_of(command: Command, cores: Sequence[int] = (), port: int = 0) -> str:
    try:
        done = subprocess.run(command.words(cores, port), env=command.environment(), cwd=PEERS,
                              capture_output=True, text=True, timeout=TIME_LIMIT)
    except subprocess.TimeoutExpired:
        raise Failed(f"{command.program} took over {TIME_LIMIT} s") from None
    if done.returncode:
        raise Failed(done.stderr.strip()[:300] or f"{command.program} ended with {done.returncode}")
    return done.stdout


def parse(line: str) -> Sample:
    """Reads "name value unit value unit ..."."""
    words = line.split()[1:]
    if not words or len(words) % 2 or not all(re.fullmatch(r"\d+(\.\d+)?", w) for w in words[::2]):
        raise Failed(f"unreadable result: {line!r}")
    return {unit: float(value) for value, unit in zip(words[::2], words[1::2])}


def self_timed(command: Command) -> Sample:
    return parse(output_of(command))


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])


def is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except (OSError, OverflowError):
        return False
    return True


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


@contextmanager
def serving(command: Command, cores: Sequence[int] = (),
            port: int = 0) -> Iterator[tuple[int, int]]:
    """Gives the server's port and process id, once it listens."""
    port = port or free_port()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(
        command.words(cores, port), env=command.environment(), cwd=PEERS, stdout=log, stderr=log
    ) as server:

        def check_alive() -> None:
            if server.poll() is not None:
                log.seek(0)
                raise Failed(f"{command.program} ended with {server.returncode}: {log.read(300)}")

        try:
            deadline = time.monotonic() + 10
            while not is_listening(port):
                check_alive()
                if time.monotonic() > deadline:
                    raise Failed(f"{command.program} never listened")
                time.sleep(0.005)
            yield port, server.pid
            check_alive()
        finally:
            server.kill()


def under_load(server: Command, load: Command) -> Sample:
    """The two share two cores, however many the machine has."""
    with serving(server, server_cores(2)) as (port, _):
        return parse(output_of(load, server_cores(2), port))


def beside_overload(server: Command, overload: Command, checks: Command, next_port: bool) -> Sample:
    """The result of `checks`, which go to the server's port or the next."""
    cores, port = server_cores(2), free_port()
    while not is_free(port + 1):
        port = free_port()
    with serving(server, cores, port), ThreadPoolExecutor(1) as thread:
        flood = thread.submit(output_of, overload, cores, port)
        sample = parse(output_of(checks, cores, port + next_port))
        return sample | {"overload-p99-us": parse(flood.result())["p99-us"]}


def echo_load(connections: int, size: int, pid: int) -> Command:
    """Long enough for a few turns of each connection, in the warm-up too."""
    seconds, warm_up = (0.3, 0.1) if connections > 1000 else (0.1, 0.02)
    return Command("echo-load", ["{port}", connections, size, seconds, pid, warm_up])


def echo(server: Command, workers: int, connections: int, size: int) -> Sample:
    with serving(server, server_cores(workers)) as (port, pid):
        return parse(output_of(echo_load(connections, size, pid), load_core(), port))


def calls(server: Command) -> Sample:
    """Counting the calls needs privilege. Without it, the sample has no count."""
    with serving(server, server_cores()) as (port, pid):
        load = echo_load(100, 64, pid)
        count = ["stat", "-x,", "--log-fd", "1", "-e", "raw_syscalls:sys_enter", "-p", pid, "--"]
        try:
            output_of(Command("perf", [*count, "true"]))
        except Failed:
            return parse(output_of(load, load_core(), port))
        line, counted = output_of(Command("perf", [*count, *load.words(port=port)]),
                                  load_core()).splitlines()[:2]
        sample = parse(line)
        return sample | {"calls/req": int(counted.partition(",")[0]) / sample["requests"]}


def cpu_per_request(pid: int, load: Callable[[], int]) -> Sample:
    clock = ctypes.c_int()
    if ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock)):
        raise Failed("the server is gone")
    cpu, start = time.clock_gettime_ns(clock.value), time.monotonic()
    requests = load()
    return {
        "server-ns/req": (time.clock_gettime_ns(clock.value) - cpu) / requests,
        "req/s": requests / (time.monotonic() - start),
    }


def wrk(port: int) -> int:
    report = output_of(Command("wrk", ["-t1", "-c100", "-d1s", f"http://{LOOPBACK}:{port}/"]),
                       load_core())
    requests = re.search(r"([1-9]\d*) requests in", report)
    if not requests or "Socket errors" in report or "Non-2xx" in report:
        raise Failed(f"wrk saw errors: {report}")
    return int(requests[1])


def fetch(port: int) -> tuple[str, str]:
    connection = http.client.HTTPConnection(LOOPBACK, port, timeout=10)
    connection.request("GET", "/")
    reply = connection.getresponse()
    content = reply.getheader("Content-Type", ""), reply.read().decode()
    connection.close()
    return content


HTTP_SERVER = Command("http_server", [LOOPBACK + ":{port}"])


@functools.cache
def fixed_reply() -> tuple[str, str]:
    with serving(HTTP_SERVER) as (port, _):
        return fetch(port)


def nginx(port: int) -> Command:
    """One process, with no log, that gives http_server's reply."""
    content_type, body = (text.replace('"', '\\"') for text in fixed_reply())
    paths = " ".join(
        f"{name}_temp_path nginx;" for name in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    (PEERS / "nginx.conf").write_text(f"""
        daemon off; master_process off; pid nginx.pid;
        events {{ worker_connections 1024; }}
        http {{
            access_log off; server_tokens off; keepalive_requests 1000000000; {paths}
            default_type "{content_type}";
            server {{ listen {LOOPBACK}:{port}; return 200 "{body}"; }}
        }}""")
    return Command("nginx", ["-e", "stderr", "-p", PEERS, "-c", "nginx.conf"])


def http_load(program: str) -> Sample:
    port = free_port()
    server = nginx(port) if program == "nginx" else HTTP_SERVER
    expected = fixed_reply()
    with serving(server, server_cores(), port) as (port, pid):
        if fetch(port) != expected:
            raise Failed(f"{program} gives another reply than http_server")
        return cpu_per_request(pid, lambda: wrk(port))


def redis_benchmark(port: int, pipeline: int) -> int:
    each = 40_000 if pipeline == 1 else 320_000
    load = Command("redis-benchmark", ["-h", LOOPBACK, "-p", port, "-t", "set,get", "-r", 10_000,
                                       "-n", each, "-P", pipeline, "-q"])
    if output_of(load, load_core()).count("requests per second") != 2:
        raise Failed("redis-benchmark did not finish")
    return 2 * each


def kv_load(server: Command, pipeline: int) -> Sample:
    with serving(server, server_cores()) as (port, pid):
        return cpu_per_request(pid, lambda: redis_benchmark(port, pipeline))


def beside_hogs(server: Command, command: bytes, hogs: int, repeat_ms: int) -> Sample:
    """Echo latency, while other connections make their handlers block.

    A probe goes out each millisecond whether or not the last came back. Otherwise a frozen server
    would spoil one sample, and leave the p99 alone.
    """
    probes = 600
    with serving(server, server_cores(2)) as (port, _), ExitStack() as sockets:

        def connect() -> socket.socket:
            connection = sockets.enter_context(socket.create_connection((LOOPBACK, port), 10))
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            connection.sendall(b".")
            connection.recv(1)
            return connection

        blockers, clients = [connect() for _ in range(hogs)], [connect() for _ in range(16)]
        sent_at: dict[socket.socket, deque[float]] = {client: deque() for client in clients}
        delays: list[float] = []
        sent, start = 0, time.monotonic()
        while len(delays) < probes:
            wait = start + sent / 1000 - time.monotonic() if sent < probes else TIME_LIMIT
            ready = select.select(clients, [], [], max(wait, 0))[0]
            for client in ready:
                if not (replies := client.recv(probes)):
                    raise Failed("the server closed a connection")
                delays += [time.monotonic() - sent_at[client].popleft() for _ in replies]
            if not ready and sent == probes:
                raise Failed("the server stopped answering")
            if wait <= 0:
                for number, blocker in enumerate(blockers):
                    if sent % repeat_ms == number:
                        blocker.sendall(command)
                client = clients[sent % len(clients)]
                sent_at[client].append(time.monotonic())
                client.sendall(b".")
                sent += 1
    delays.sort()
    return {"p99-ms": delays[probes * 99 // 100] * 1e3, "p50-ms": delays[probes // 2] * 1e3,
            "max-ms": delays[-1] * 1e3}
