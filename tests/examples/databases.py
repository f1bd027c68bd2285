#!/usr/bin/env python3
"""Usage: databases.py COMMAND...

Runs a command beside a Redis and a PostgreSQL of its own, on loopback. Both take clients with TLS
and without, and a server that stops is started again. The environment tells the command:

    REDIS_PORT, REDIS_TLS_PORT
    PGHOST, PGPORT, PGUSER, PGDATA       as libpq reads them
    CERTIFICATE, KEY                     of both servers, for localhost and 127.0.0.1
"""

import contextlib
import os
import pwd
import resource
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

TOOLS = Path(__file__).resolve().parents[2] / "build" / "tools"
MOST_CLIENTS = 10_000


def find(command: str) -> Path:
    found = shutil.which(command, path=f"{TOOLS}:{os.environ['PATH']}")
    assert found, f"there is no {command}; scripts/test fetches it"
    return Path(found)


def as_owner() -> dict[str, Any]:
    """Arguments of Popen. PostgreSQL refuses to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def run(directory: Path, *command: str | Path) -> None:
    done = subprocess.run(command, cwd=directory, capture_output=True, check=False, **as_owner())
    assert done.returncode == 0, f"{command} failed:\n{done.stderr.decode()}"


@contextlib.contextmanager
def reserved_port() -> Iterator[str]:
    """A port that a server can listen on, and that the kernel gives nobody else meanwhile."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind(("127.0.0.1", 0))
        yield str(holder.getsockname()[1])


class Service(threading.Thread):
    """Keeps a server running for as long as its context lasts."""

    def __init__(self, directory: Path, stop_signal: int, *command: str | Path) -> None:
        super().__init__()
        self.directory, self.stop_signal, self.command = directory, stop_signal, command
        self.lock = threading.Lock()
        self.is_stopping = False
        self.has_started = threading.Event()
        self.failure: str | None = None
        self.process = self.launch()

    def launch(self) -> "subprocess.Popen[str]":
        return subprocess.Popen(self.command, cwd=self.directory, stdin=subprocess.DEVNULL,
                                stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                                **as_owner())

    def follow(self) -> None:
        """Reads the server's log until it ends."""
        log: list[str] | None = []
        with self.process:
            for line in self.process.stdout or ():
                if "ready to accept connections" in line.lower():
                    log = None
                    self.has_started.set()
                elif log is not None:
                    log.append(line)
        self.failure = None if log is None else "".join(log)

    def run(self) -> None:
        while True:
            self.follow()
            with self.lock:
                if self.is_stopping or self.failure is not None:
                    break
                self.process = self.launch()
        self.has_started.set()

    def __enter__(self) -> None:
        self.start()
        self.has_started.wait()
        assert self.failure is None, f"{self.command[0]} did not start:\n{self.failure}"

    def __exit__(self, *_: object) -> None:
        with self.lock:
            self.is_stopping = True
            self.process.send_signal(self.stop_signal)
        self.join()


def postgres_programs(directory: Path) -> Path:
    """Where they are. Root's checkout may be closed to the user who runs them."""
    program = find("postgres").resolve()
    tree = next((parent for parent in program.parents if parent.suffix == ".tree"), None)
    if not tree or not as_owner():
        return program.parent
    shutil.copytree(tree, directory / "programs", symlinks=True)
    return directory / "programs" / program.parent.relative_to(tree)


@contextlib.contextmanager
def databases() -> Iterator[dict[str, str]]:
    """Starts both servers, and gives the environment for their clients."""
    with contextlib.ExitStack() as stack:
        directory = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="weft-")))
        if as_owner():
            shutil.chown(directory, "nobody")
        plain, secure, port = (stack.enter_context(reserved_port()) for _ in range(3))
        certificate, key, data = (str(directory / name) for name in ("cert.pem", "key.pem", "data"))
        run(directory, "openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
            "ec_paramgen_curve:P-256", "-nodes", "-days", "2", "-subj", "/CN=localhost", "-addext",
            "subjectAltName=DNS:localhost,IP:127.0.0.1", "-out", certificate, "-keyout", key)

        # A blocked client's timeout is looked at `hz` times a second.
        stack.enter_context(Service(
            directory, signal.SIGKILL, find("redis-server"), "--bind", "127.0.0.1", "--port", plain,
            "--tls-port", secure, "--tls-cert-file", certificate, "--tls-key-file", key,
            "--tls-auth-clients", "no", "--save", "", "--hz", "200",
            "--maxclients", str(MOST_CLIENTS), "--tcp-backlog", str(MOST_CLIENTS)))

        programs = postgres_programs(directory)
        run(directory, programs / "initdb", "--no-sync", "--no-locale", "--auth=trust",
            "--username=postgres", data)
        settings = {"listen_addresses": "127.0.0.1", "port": port, "unix_socket_directories": "",
                    "ssl": "on", "ssl_cert_file": certificate, "ssl_key_file": key, "fsync": "off",
                    "max_connections": "250", "shared_buffers": "16MB", "jit": "off"}
        stack.enter_context(Service(directory, signal.SIGINT, programs / "postgres", "-D", data,
                                    *(f"--{name}={value}" for name, value in settings.items())))

        yield {"REDIS_PORT": plain, "REDIS_TLS_PORT": secure, "PGHOST": "127.0.0.1", "PGPORT": port,
               "PGUSER": "postgres", "PGDATA": data, "CERTIFICATE": certificate, "KEY": key}


def own_environment() -> dict[str, str]:
    """Without what could send a client anywhere but to these servers."""
    return {name: value for name, value in os.environ.items()
            if not name.startswith("PG") and not name.lower().endswith("_proxy")}


def main() -> int:
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with databases() as environment:
        return subprocess.run(sys.argv[1:], env=own_environment() | environment,
                              check=False).returncode


if __name__ == "__main__":
    sys.exit(main())
