"""What the tests of the examples share.

A test file subclasses Case and ends with main(). Run it as

    python3 NAME_test.py PATH_OF_THE_EXAMPLE [UNITTEST_ARGUMENT...]

Every server listens on a loopback port that the kernel chose, and ends with its test.
"""

import os
import resource
import select
import signal
import socket
import subprocess
import sys
import tempfile
import unittest
from dataclasses import dataclass
from pathlib import Path
from typing import IO

# Seconds. Only a hang takes this long.
PATIENCE = 60

Argument = str | int | Path


def program() -> str:
    """The path of the example under test."""
    return sys.argv[1]


def run(*command: Argument, feed: bytes = b"", status: int | None = 0) -> "Outcome":
    """Runs a command to its end, and checks its exit status unless `status` is None."""
    done = subprocess.run([str(word) for word in command], input=feed, capture_output=True,
                          timeout=PATIENCE, check=False)
    outcome = Outcome(done.returncode, done.stdout, done.stderr.decode(errors="replace"))
    if status not in (None, outcome.status) or "Sanitizer" in outcome.errors:
        raise AssertionError(f"{command} ended with {outcome.status}:\n{outcome.errors}")
    return outcome


@dataclass
class Outcome:
    status: int
    output: bytes
    errors: str

    @property
    def text(self) -> str:
        return self.output.decode()


def read_to_end(peer: socket.socket) -> bytes:
    return b"".join(iter(lambda: peer.recv(1 << 16), b""))


class Server:
    """A running example. The last word of its first line is the address that it listens on."""

    def __init__(self, process: "subprocess.Popen[bytes]", errors: IO[bytes]) -> None:
        self.process = process
        self._errors = errors
        self._successors: list[int] = []
        assert process.stdout
        words = process.stdout.readline().decode().split()
        assert words, f"the server did not start:\n{self.errors()}"
        self.address = words[-1]

    @property
    def port(self) -> int:
        return int(self.address.rpartition(":")[2])

    def errors(self) -> str:
        """What it has written to standard error so far."""
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def terminate(self, number: int = signal.SIGTERM) -> None:
        if self._successors:
            signal.pidfd_send_signal(self._successors[-1], number)
        else:
            self.process.send_signal(number)

    def wait(self) -> None:
        """Checks that it exits with 0."""
        status = self.process.wait(PATIENCE)
        assert status == 0, f"the server ended with {status}:\n{self.errors()}"
        while self._successors:
            with open(self._successors.pop(), "rb") as successor:
                assert select.select([successor], [], [], PATIENCE)[0], "a successor did not end"
        assert "Sanitizer" not in self.errors(), self.errors()

    def stop(self) -> None:
        self.terminate()
        self.wait()

    def restart(self) -> None:
        """Has the latest process hand over to a new one. All write to the same two files."""
        assert self.process.stdout
        self.terminate(signal.SIGUSR2)
        assert self.process.stdout.readline().split()[-1].decode() == self.address, self.errors()
        pid = int(self.process.stdout.readline().split()[-1])
        self._successors.append(os.pidfd_open(pid))


@dataclass
class Nginx:
    """Serves the files in `root`. The certificate is its own authority."""

    root: Path
    port: int
    tls_port: int
    certificate: Path


NGINX_CONFIGURATION = """
daemon off;
{user}
pid nginx.pid;
error_log stderr crit;
events {{}}
http {{
    access_log access.log;
    client_body_temp_path temp;
    fastcgi_temp_path temp;
    proxy_temp_path temp;
    scgi_temp_path temp;
    uwsgi_temp_path temp;
    types {{ text/html html; }}
    server {{
        listen 127.0.0.1:{port};
        listen 127.0.0.1:{tls_port} ssl;
        ssl_certificate {certificate};
        ssl_certificate_key {key};
        root {root};
        {directives}
    }}
}}
"""


class Case(unittest.TestCase):
    """A test with a directory of its own. What it starts is stopped in reverse order."""

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory(prefix="weft-")
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)

    def start(self, *command: Argument, errors: IO[bytes] | None = None,
              environment: dict[str, str] | None = None,
              inherit: tuple[int, ...] = ()) -> "subprocess.Popen[bytes]":
        """Starts a process with pipes for input and output, and kills it if it is left over."""
        process = subprocess.Popen([str(word) for word in command], stdin=subprocess.PIPE,
                                   stdout=subprocess.PIPE, stderr=errors, pass_fds=inherit,
                                   env={**os.environ, **(environment or {})})
        self.addCleanup(process.__exit__, None, None, None)
        self.addCleanup(process.kill)
        return process

    def serve(self, *arguments: Argument, address: str = "127.0.0.1:0",
              launcher: tuple[Argument, ...] = ()) -> Server:
        """Starts the example. After the test it must drain on SIGTERM and exit with 0."""
        errors = tempfile.TemporaryFile()
        self.addCleanup(errors.close)
        process = self.start(*launcher, program(), address, *arguments, errors=errors)
        server = Server(process, errors)
        self.addCleanup(server.stop)
        return server

    def connect(self, port: int) -> socket.socket:
        peer = socket.create_connection(("127.0.0.1", port), PATIENCE)
        peer.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.addCleanup(peer.close)
        return peer

    def certificate(self) -> tuple[Path, Path]:
        """A self-signed certificate for localhost and 127.0.0.1, and its key."""
        certificate, key = self.directory / "certificate.pem", self.directory / "key.pem"
        if not certificate.exists():
            run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
                "-nodes", "-days", 2, "-subj", "/CN=localhost", "-out", certificate, "-keyout", key,
                "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1")
        return certificate, key

    def nginx(self, directives: str = "") -> Nginx:
        """Starts nginx on an empty root, with `directives` in its server block."""
        root = self.directory / "site"
        root.mkdir()
        certificate, key = self.certificate()
        # nginx inherits sockets that listen already, so there is no port to guess or to wait for.
        with (socket.create_server(("127.0.0.1", 0)) as plain,
              socket.create_server(("127.0.0.1", 0)) as secure):
            site = Nginx(root, plain.getsockname()[1], secure.getsockname()[1], certificate)
            configuration = self.directory / "nginx.conf"
            configuration.write_text(NGINX_CONFIGURATION.format(
                **vars(site), key=key, directives=directives,
                user="user root;" if os.geteuid() == 0 else ""))
            plain.setblocking(False)
            secure.setblocking(False)
            master = self.start("nginx", "-p", self.directory, "-c", configuration, "-e", "stderr",
                                inherit=(plain.fileno(), secure.fileno()),
                                environment={"NGINX": f"{plain.fileno()};{secure.fileno()};"})
        # Killing the master would leave its worker behind.
        self.addCleanup(master.wait, PATIENCE)
        self.addCleanup(master.terminate)
        return site

    def stop_wrk_without_failures(self, wrk: subprocess.Popen[bytes]) -> None:
        assert wrk.stdout
        wrk.send_signal(signal.SIGINT)
        said = wrk.stdout.read().decode()
        self.assertIn("requests in", said)
        self.assertNotIn("Socket errors", said)
        self.assertNotIn("Non-2xx", said)


def main() -> None:
    # Debian keeps nginx out of an ordinary user's path, and no client may leave loopback.
    os.environ["PATH"] += ":/usr/sbin"
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        del os.environ[name]
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    unittest.main("__main__", argv=[sys.argv[0], *sys.argv[2:]])
