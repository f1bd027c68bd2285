"""examples/gateway, between real clients and real servers: Redis, PostgreSQL and nginx."""

import http.client
import os
import signal
import socket
import ssl
import time
import unittest
from pathlib import Path

import databases
from driver import PATIENCE, Case, Server, main, program, run

# Makes wrk print a line after each hundred replies.
WRK_SCRIPT = """
local left = 100
function response()
    left = left - 1
    if left == 0 then left = 100 print("round") io.flush() end
end
"""


def redis(*words: str) -> None:
    run("redis-cli", "-h", "127.0.0.1", "-p", os.environ["REDIS_PORT"], *words)


def sql(statement: str) -> None:
    """Debian's psql would bring a service along, so this speaks the protocol itself."""
    def sized(body: bytes) -> bytes:
        return (len(body) + 4).to_bytes(4, "big") + body

    with socket.create_connection(("127.0.0.1", int(os.environ["PGPORT"])), PATIENCE) as server:
        server.sendall(sized(b"\0\3\0\0user\0postgres\0\0") + b"Q" +
                       sized(statement.encode() + b"\0") + b"X" + sized(b""))
        reply = b"".join(iter(lambda: server.recv(1 << 16), b""))
    assert b"SERROR" not in reply and b"SFATAL" not in reply, reply


def setUpModule() -> None:
    environment = databases.own_environment() | unittest.enterModuleContext(databases.databases())
    os.environ.clear()
    os.environ.update(environment, REDIS_HOST="127.0.0.1", PGSSLMODE="disable")
    sql("CREATE TABLE users (id int, name text); INSERT INTO users VALUES (7, E'Ada\\r\\nL')")
    redis("MSET", "session:secret", "7", "session:orphan", "8", "session:garbled", "x")


class Gateway(Case):
    def setUp(self) -> None:
        super().setUp()
        self.site = self.nginx('location /hello { return 200 "$http_x_user $request_uri"; }')
        self.settings = self.directory / "settings"
        self.write_settings()

    def write_settings(self, port: int = 0, timeout_ms: int = PATIENCE * 1000,
                       rate: int = 1_000_000) -> None:
        self.settings.write_text(f"upstream http://127.0.0.1:{port or self.site.port}\r\n"
                                 f"timeout_ms  {timeout_ms}\r\nrequests_per_second {rate}\r\n")

    def gateway(self) -> Server:
        return self.serve(*self.certificate(), self.settings)

    def client(self, server: Server) -> http.client.HTTPSConnection:
        trust = ssl.create_default_context(cafile=self.certificate()[0])
        client = http.client.HTTPSConnection("127.0.0.1", server.port, timeout=PATIENCE,
                                             context=trust)
        self.addCleanup(client.close)
        return client

    def get(self, client: http.client.HTTPSConnection, path: str = "/hello",
            token: str = "secret") -> tuple[int, str]:
        client.request("GET", path, headers={"authorization": f"Bearer {token}"})
        reply = client.getresponse()
        return reply.status, reply.read().decode()

    def reload(self, server: Server) -> str:
        assert server.process.stdout
        server.terminate(signal.SIGHUP)
        return server.process.stdout.readline().decode().strip()

    def test_a_request_goes_through_all_three_and_a_stranger_gets_no_further(self) -> None:
        client = self.client(self.gateway())
        self.assertEqual(self.get(client, "/hello?a=1"), (200, "Ada%0D%0AL /hello?a=1"))
        self.assertEqual(self.get(client, "/missing")[0], 404)
        self.assertEqual(self.get(client, token="unknown"), (401, ""))
        self.assertEqual(self.get(client, token="orphan"), (401, ""))
        self.assertEqual(self.get(client, token="garbled"), (502, ""))
        self.assertIn("# TYPE weft_", self.get(client, "/metrics")[1])
        self.assertEqual(self.get(client, "@localhost/")[0], 400)

    def test_connections_that_the_servers_dropped_fail_no_request(self) -> None:
        client = self.client(self.gateway())
        self.assertEqual(self.get(client)[0], 200)
        redis("CLIENT", "KILL", "TYPE", "normal")
        sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()")
        self.assertEqual(self.get(client)[0], 200)

    def test_a_reload_changes_the_upstream_the_deadline_the_rate_and_the_certificate(self) -> None:
        server = self.gateway()
        client = self.client(server)
        with socket.create_server(("127.0.0.1", 0)) as silent:
            self.write_settings(silent.getsockname()[1], timeout_ms=30)
            self.assertEqual(self.reload(server), "reloaded")
            self.assertEqual(self.get(client), (504, ""))

        self.write_settings(rate=1)
        self.certificate()[0].unlink()
        self.certificate()
        self.assertEqual(self.reload(server), "reloaded")
        client = self.client(server)
        start, served = time.monotonic(), 0
        while (status := self.get(client)[0]) == 200:
            served += 1
            self.assertLessEqual(served, 1 + time.monotonic() - start)
        self.assertEqual((status, served > 0), (429, True))

    def test_bad_settings_are_named_and_change_nothing(self) -> None:
        server = self.gateway()
        self.settings.write_text("upstream http://127.0.0.1:1\ntimeout_ms soon\n")
        self.assertEqual(self.reload(server), "kept the old settings")
        self.assertIn("timeout_ms N", server.errors())
        self.assertEqual(self.get(self.client(server))[0], 200)
        refused = run(program(), "127.0.0.1:0", *self.certificate(), Path("/no/such"), status=1)
        self.assertIn("cannot load /no/such: No such file", refused.errors)

    def test_restarts_and_reloads_under_wrk_fail_no_request(self) -> None:
        script = self.directory / "count.lua"
        script.write_text(WRK_SCRIPT)
        server = self.gateway()
        wrk = self.start("wrk", "-t1", "-c8", "-d", PATIENCE, "--timeout", PATIENCE, "-s", script,
                         "-H", "Authorization: Bearer secret", f"https://{server.address}/hello")
        assert wrk.stdout
        for _ in range(2):
            self.assertIn(b"round\n", wrk.stdout)
            self.assertEqual(self.reload(server), "reloaded")
            server.restart()
        self.assertEqual(server.process.wait(PATIENCE), 0)
        self.assertIn(b"round\n", wrk.stdout)
        self.stop_wrk_without_failures(wrk)


main()
