"""examples/proxy, between curl and nginx, and between plain sockets."""

import fcntl
import io
import os
import random
import socket
import struct
import time
from typing import cast

from driver import PATIENCE, Case, main, program, read_to_end, run

MIB = 1 << 20


def reset(peer: socket.socket) -> None:
    peer.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    peer.close()


class ToNginx(Case):
    def test_a_gibibyte_arrives_whole(self) -> None:
        # nginx makes one response of many copies of a file: a larger one would measure the disk.
        site = self.nginx("sendfile on; ssi on;")
        proxy = self.serve(f"127.0.0.1:{site.port}")
        part = random.Random(1).randbytes(4 * MIB + 1)
        (site.root / "part").write_bytes(part)
        # The variants repeat this test, and move a sixteenth as much.
        is_variant = {"WEFT_BACKEND", "WEFT_IO", "WEFT_KERNEL"} & set(os.environ)
        copies = 16 if is_variant else 256
        (site.root / "large.html").write_text('<!--# include virtual="/part" -->' * copies)
        curl = self.start("curl", "-sSf", f"http://{proxy.address}/large.html")
        assert curl.stdout
        fcntl.fcntl(curl.stdout, fcntl.F_SETPIPE_SZ, MIB)
        found = bytearray(len(part))
        for copy in range(copies):
            self.assertEqual(cast(io.BufferedReader, curl.stdout).readinto(found), len(found))
            self.assertTrue(found == part, f"copy {copy} differs")
        self.assertEqual(curl.stdout.read(), b"")
        self.assertEqual(curl.wait(PATIENCE), 0)

    def test_tls_passes_through(self) -> None:
        site = self.nginx()
        (site.root / "page").write_text("hello")
        url = f"https://{self.serve(f'127.0.0.1:{site.tls_port}').address}/page"
        self.assertEqual(run("curl", "-sSf", "--cacert", site.certificate, url, url).text,
                         "hellohello")


class BetweenSockets(Case):
    def start_proxy(self, idle: float = 300) -> None:
        self.upstream = socket.create_server(("127.0.0.1", 0))
        self.upstream.settimeout(PATIENCE)
        self.addCleanup(self.upstream.close)
        self.proxy = self.serve(f"127.0.0.1:{self.upstream.getsockname()[1]}", str(idle))

    def pair(self) -> tuple[socket.socket, socket.socket]:
        client = self.connect(self.proxy.port)
        server = self.upstream.accept()[0]
        server.settimeout(PATIENCE)
        self.addCleanup(server.close)
        return client, server

    def check_passes(self, sender: socket.socket, receiver: socket.socket) -> None:
        sender.sendall(b"x")
        self.assertEqual(receiver.recv(1), b"x")

    def test_a_malformed_upstream_is_refused_at_the_start(self) -> None:
        self.assertIn("HOST:PORT", run(program(), "127.0.0.1:0", "8080", status=2).errors)

    def test_either_side_can_close_its_half(self) -> None:
        self.start_proxy()
        for first, second in (self.pair(), self.pair()[::-1]):
            first.sendall(b"question")
            first.shutdown(socket.SHUT_WR)
            self.assertEqual(read_to_end(second), b"question")
            second.sendall(b"answer")
            second.close()
            self.assertEqual(read_to_end(first), b"answer")

    def test_a_reset_from_either_side_is_passed_on(self) -> None:
        self.start_proxy()
        for first, second in (self.pair(), self.pair()[::-1]):
            self.check_passes(first, second)
            reset(first)
            self.assertRaises(ConnectionResetError, second.recv, 1)

    def test_a_reset_during_an_upload_is_never_a_clean_end(self) -> None:
        self.start_proxy()
        for _ in range(20):
            client, server = self.pair()
            client.send(bytes(MIB), socket.MSG_DONTWAIT)
            server.recv(1)
            reset(server)
            self.assertRaises(ConnectionResetError, client.recv, 1)

    def test_an_upstream_that_refuses_resets_the_client(self) -> None:
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            proxy = self.serve(f"127.0.0.1:{deaf.getsockname()[1]}")
            with self.assertRaises(ConnectionResetError):
                self.connect(proxy.port).recv(1)
        self.assertIn("Connection refused", proxy.errors())

    def test_clients_wait_when_descriptors_are_short(self) -> None:
        self.upstream = socket.create_server(("127.0.0.1", 0), backlog=400)
        self.addCleanup(self.upstream.close)
        self.upstream.settimeout(PATIENCE)
        proxy = self.serve(f"127.0.0.1:{self.upstream.getsockname()[1]}",
                           launcher=("prlimit", "--nofile=256", "env", "WEFT_WORKERS=2"))
        clients = [self.connect(proxy.port) for _ in range(400)]
        for client in clients:
            client.shutdown(socket.SHUT_WR)
        for _ in clients:
            with self.upstream.accept()[0] as server:
                server.sendall(b"served")
        self.assertEqual([read_to_end(client) for client in clients], [b"served"] * 400)

    def test_only_silence_in_both_directions_times_out(self) -> None:
        idle = 0.3
        self.start_proxy(idle)
        last_passed = start = time.monotonic()
        client, server = self.pair()
        try:
            while (now := time.monotonic()) < start + 2 * idle:
                self.check_passes(server, client)
                last_passed = now
            self.assertRaises(ConnectionResetError, server.recv, 1)
            client.recv(1)
        except ConnectionError:  # In the loop too, if this process was kept waiting for that long.
            self.assertGreaterEqual(time.monotonic() - last_passed, idle)
        else:
            self.fail("the client was not reset")

    def test_a_connection_goes_on_while_the_proxy_drains(self) -> None:
        self.start_proxy()
        client, server = self.pair()
        self.proxy.terminate()
        for _ in range(100):
            self.check_passes(client, server)
            self.check_passes(server, client)
        client.close()
        self.assertEqual(read_to_end(server), b"")
        server.close()
        self.proxy.wait()


main()
