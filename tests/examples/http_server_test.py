"""examples/http_server against curl, openssl, wrk, promtool and plain sockets."""

import http.client
import os
import re
import resource
import select
import signal
import socket
import ssl

from driver import PATIENCE, Case, Server, main, program, read_to_end, run

HELLO = "Hello, world!\n"
GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
LAST_GET = b"GET / HTTP/1.1\r\nHost: a\r\nConnection: close\r\n\r\n"
POST = b"POST /count HTTP/1.1\r\nHost: a\r\n"
MIB = 1 << 20

WRK_SCRIPT = """
local replies = 0
function response()
    replies = replies + 1
    if replies % {connections} == 0 then print("round") io.flush() end
end
"""


def statuses(replies: bytes) -> list[int]:
    return [int(status) for status in re.findall(rb"^HTTP/1\.1 (\d+) ", replies, re.MULTILINE)]


def read_reply(peer: socket.socket) -> str:
    with http.client.HTTPResponse(peer) as reply:
        reply.begin()
        return reply.read().decode()


class Http(Case):
    def exchange(self, server: Server, request: bytes) -> bytes:
        """All that the server says to `request` before it closes."""
        with self.connect(server.port) as peer:
            peer.sendall(request)
            return read_to_end(peer)

    def serve_tls(self, *arguments: str | int) -> Server:
        certificate, key = self.certificate()
        return self.serve("--certificate", certificate, "--key", key, *arguments)

    def test_curl_gets_its_pages_over_one_connection(self) -> None:
        url = f"http://{self.serve().address}"
        said = run("curl", "-sS", "-w", "%{http_code} %{num_connects}\n", f"{url}/", f"{url}/?a=b",
                   f"{url}/none").text
        self.assertEqual(said, f"{HELLO}200 1\n{HELLO}200 0\nNo such page.\n404 0\n")
        self.assertEqual(run("curl", "-sS", "--http2", url, url).text, HELLO * 2)
        for header in ("Expect: 100-continue", "Transfer-Encoding: chunked"):
            said = run("curl", "-sS", "--expect100-timeout", 2 * PATIENCE, "-H", header,
                       "--data-binary", "@-", f"{url}/count", feed=bytes(MIB)).text
            self.assertEqual(said, f"{MIB}\n")

    def test_a_unix_socket_serves_too(self) -> None:
        path = self.directory / "socket"
        self.serve(address=f"unix:{path}")
        self.assertEqual(run("curl", "-sS", "--unix-socket", path, "http://localhost/").text, HELLO)

    def test_pipelined_requests_are_answered_in_order(self) -> None:
        posts = b"".join(POST + b"Content-Length: %d\r\n\r\n" % n + bytes(n) for n in range(300))
        replies = self.exchange(self.serve(), posts + LAST_GET + GET)
        self.assertEqual([int(n) for n in re.findall(rb"\r\n\r\n(\d+)\n", replies)],
                         list(range(300)))
        self.assertEqual(statuses(replies), [200] * 301)

    def test_a_request_may_come_byte_by_byte(self) -> None:
        peer = self.connect(self.serve().port)
        for byte in b"POST /count?x HTTP/1.1\nhOsT:a\nContent-Length: 2\n\nab":
            peer.sendall(bytes([byte]))
        self.assertEqual(read_reply(peer), "2\n")

    def test_each_request_gets_its_status(self) -> None:
        server = self.serve()
        chunked = POST + b"Transfer-Encoding: chunked\r\n"
        for request, expected in [
            (b"GET / HTTP/1.0\r\n\r\n" + GET, [200]),
            (b"GET / HTTP/1.0\r\nConnection: keep-alive\r\n\r\n" + LAST_GET, [200, 200]),
            (b"GET http://a/ HTTP/1.0\r\n\r\n", [200]),
            (b"GET /?" + b"q" * 4000 + b" HTTP/1.0\r\n\r\n", [200]),
            (b"GET /" + b"p" * 4000 + b" HTTP/1.0\r\n\r\n", [404]),
            (b"DELETE / HTTP/1.0\r\n\r\n", [405]),
            (b"GET / HTTP/1.1\r\n\r\n", [400]),
            (b"GET / HTTP/2.0\r\n\r\n", [505]),
            (GET + b"nonsense\r\n", [200, 400]),
            (chunked + b"Content-Length: 1\r\n\r\n", [400]),
            # These requests never end, so only a refusal at the limit answers them.
            (b"GET / HTTP/1.1\r\nCookie: " + b"c" * 8192, [431]),
            (b"GET /" + b"p" * MIB, [431]),
            (POST + b"Content-Length: %d\r\n\r\n" % (MIB + 1), [413]),
            (chunked + b"\r\nfffffff\r\n" + bytes(MIB + 1), [413]),
        ]:
            with self.subTest(request=request[:80]):
                self.assertEqual(statuses(self.exchange(server, request)), expected)
        head = self.exchange(server, b"HEAD / HTTP/1.0\r\n\r\n")
        self.assertRegex(head, rb"(?s)Date: .* GMT\r\n.*Content-Length: 14\r\n.*\r\n\r\n\Z")
        self.assertEqual(server.errors().count("failed"), 0)

    def test_a_head_must_come_in_time_however_it_trickles(self) -> None:
        server = self.serve("--header-timeout", 250)
        # The time counts from the accept, and the first bytes must be there by then.
        server.process.send_signal(signal.SIGSTOP)
        silent = self.connect(server.port)
        slow = self.connect(server.port)
        slow.sendall(b"GET / HTTP/1.1\r\nCookie: ")
        server.process.send_signal(signal.SIGCONT)
        while not select.select([slow], [], [], 0.02)[0]:
            slow.sendall(b"c")
        self.assertEqual(statuses(read_to_end(slow)), [408])
        self.assertEqual(read_to_end(silent), b"")

    def test_an_idle_connection_is_closed(self) -> None:
        self.assertEqual(statuses(self.exchange(self.serve("--idle-timeout", 250), GET)), [200])

    def test_sigterm_drops_the_idle_and_serves_the_busy(self) -> None:
        server = self.serve()
        idle, busy = self.connect(server.port), self.connect(server.port)
        idle.sendall(GET)
        busy.sendall(GET + GET[:10])
        self.assertEqual([read_reply(idle), read_reply(busy)], [HELLO, HELLO])
        server.terminate()
        self.assertEqual(read_to_end(idle), b"")
        busy.sendall(GET[10:])
        self.assertEqual(statuses(read_to_end(busy)), [200])
        busy.close()
        server.wait()

    def test_sigterm_answers_requests_that_are_on_their_way(self) -> None:
        server = self.serve()
        server.process.send_signal(signal.SIGSTOP)
        peers = [self.connect(server.port) for _ in range(50)]
        for peer in peers:
            peer.sendall(GET)
        server.terminate()
        server.process.send_signal(signal.SIGCONT)
        for peer in peers:
            self.assertEqual(read_reply(peer), HELLO)
            peer.close()
        server.wait()

    def test_promtool_accepts_the_metrics(self) -> None:
        text = run("curl", "-sSf", f"http://{self.serve().address}/metrics").output
        self.assertRegex(text, rb"(?m)^weft_\w+ \d")
        run("promtool", "check", "metrics", feed=text)

    def test_tls_with_curl_and_openssl(self) -> None:
        server = self.serve_tls()
        certificate, _ = self.certificate()
        url = f"https://localhost:{server.port}/"
        self.assertEqual(run("curl", "-sS", "--cacert", certificate, url, url).text, HELLO * 2)
        run("curl", "-sS", f"http://{server.address}/", status=None)
        session = self.directory / "session"
        for version in ("-tls1_2", "-tls1_3"):
            for option, outcome in (("-sess_out", "New"), ("-sess_in", "Reused")):
                said = run("openssl", "s_client", "-connect", server.address, version, "-ign_eof",
                           "-CAfile", certificate, "-verify_return_error", "-alpn", "h2,http/1.1",
                           option, session, feed=GET + LAST_GET).output.decode(errors="replace")
                self.assertEqual(said.count(HELLO), 2)
                self.assertIn("ALPN protocol: http/1.1", said)
                self.assertIn(f"\n{outcome}, TLS", said)

    def test_tls_ends_with_its_closing_alert(self) -> None:
        server = self.serve_tls()
        context = ssl.create_default_context(cafile=self.certificate()[0])
        context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
        with context.wrap_socket(self.connect(server.port), server_hostname="localhost",
                                 suppress_ragged_eofs=False) as peer:
            peer.sendall(GET * 500 + LAST_GET)
            self.assertEqual(statuses(read_to_end(peer)), [200] * 501)

    def test_a_handshake_must_come_in_time(self) -> None:
        self.assertEqual(self.exchange(self.serve_tls("--header-timeout", 50), b"\x16\x03"), b"")

    def test_bad_arguments_are_named(self) -> None:
        self.assertIn("usage", run(program(), "127.0.0.1:0", "--idle-timeout", 0, status=2).errors)
        self.assertIn("127.0.0.1:http", run(program(), "127.0.0.1:http", status=1).errors)
        missing = self.directory / "missing.pem"
        errors = run(program(), "127.0.0.1:0", "--certificate", missing, status=1).errors
        self.assertIn("missing.pem: No such file", errors)

    def test_restarts_under_wrk_fail_no_request(self) -> None:
        script = self.directory / "count.lua"
        script.write_text(WRK_SCRIPT.format(connections=500))
        for connection in ("keep-alive", "close"):
            with self.subTest(connection):
                server = self.serve()
                wrk = self.start("wrk", "-t1", "-c50", "-d", PATIENCE, "--timeout", PATIENCE, "-s",
                                 script, "-H", f"Connection: {connection}",
                                 f"http://{server.address}/")
                assert wrk.stdout
                for _ in range(3):
                    self.assertIn(b"round\n", wrk.stdout)
                    server.restart()
                self.assertEqual(server.process.wait(PATIENCE), 0)
                self.stop_wrk_without_failures(wrk)
                self.assertEqual(statuses(self.exchange(server, LAST_GET)), [200])
                server.stop()

    def test_a_restart_that_fails_leaves_the_server_and_its_socket_file(self) -> None:
        path = self.directory / "socket"
        certificate, key = self.certificate()
        server = self.serve("--certificate", certificate, "--key", key, address=f"unix:{path}")
        ask = ("curl", "-sS", "--cacert", certificate, "--unix-socket", path, "https://localhost/")
        away = key.rename(self.directory / "away")
        server.terminate(signal.SIGUSR2)
        while "ended before it was ready" not in server.errors():
            self.assertEqual(run(*ask).text, HELLO)
        away.rename(key)
        server.restart()
        self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertEqual(run(*ask).text, HELLO)
        server.stop()
        self.assertFalse(path.exists())

    def test_wrk_sees_no_errors(self) -> None:
        is_variant = {"WEFT_IO", "WEFT_KERNEL"} & os.environ.keys()
        connections = 1000 if is_variant else 10000
        if resource.getrlimit(resource.RLIMIT_NOFILE)[0] < connections + 100:
            self.skipTest("the limit on descriptors is too low")
        server = self.serve("--header-timeout", 1000 * PATIENCE)
        script = self.directory / "count.lua"
        script.write_text(WRK_SCRIPT.format(connections=connections))
        wrk = self.start("wrk", "-t1", "-c", connections, "-d", PATIENCE, "--timeout", PATIENCE,
                         "-s", script, f"http://{server.address}/")
        assert wrk.stdout
        # A slow machine may need any time to connect, so the run ends by count.
        rounds_with_all = 0
        for line in wrk.stdout:
            is_full = len(os.listdir(f"/proc/{server.process.pid}/fd")) > connections
            rounds_with_all += is_full and line == b"round\n"
            if rounds_with_all == 2:
                break
        self.assertEqual(rounds_with_all, 2)
        self.stop_wrk_without_failures(wrk)


main()
