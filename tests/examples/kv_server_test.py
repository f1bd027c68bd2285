"""examples/kv_server, with redis-cli, redis-benchmark and plain sockets."""

import random
import socket
import time

from driver import Argument, Case, main, read_to_end, run

MIB = 1 << 20


def bulk(word: bytes) -> bytes:
    return b"$%d\r\n%s\r\n" % (len(word), word)


def array(*words: bytes) -> bytes:
    return b"*%d\r\n" % len(words) + b"".join(map(bulk, words))


def confirmation(change: bytes, channel: bytes, count: int) -> bytes:
    return b"*3\r\n" + bulk(change) + bulk(channel) + b":%d\r\n" % count


class KvCase(Case):
    def setUp(self) -> None:
        super().setUp()
        self.server = self.serve()
        self.target: list[Argument] = ["-h", "127.0.0.1", "-p", self.server.port]

    def cli(self, *words: Argument) -> str:
        return run("redis-cli", *self.target, "--no-raw", *words, status=None).text.strip()

    def client(self) -> socket.socket:
        return self.connect(self.server.port)

    def expect(self, peer: socket.socket, request: bytes, reply: bytes) -> None:
        peer.sendall(request)
        with peer.makefile("rb", 0) as reader:
            found = b""
            while len(found) < len(reply) and (more := reader.read(len(reply) - len(found))):
                found += more
        self.assertEqual(found, reply)

    def replies(self, requests: bytes) -> bytes:
        peer = self.client()
        peer.sendall(requests)
        peer.shutdown(socket.SHUT_WR)
        return read_to_end(peer)


class Commands(KvCase):
    def test_each_through_redis_cli(self) -> None:
        for command, reply in [
            ("PING", "PONG"),
            ("get name", "(nil)"),
            ("Set name weft", "OK"),
            ("GET name", '"weft"'),
            ("INCR name", "(error) ERR value is not an integer or out of range"),
            ("INCR count", "(integer) 1"),
            ("SET count -9223372036854775808", "OK"),
            ("INCR count", "(integer) -9223372036854775807"),
            ("SET count 9223372036854775807", "OK"),
            ("INCR count", "(error) ERR increment would overflow"),
            ("DEL name count missing name", "(integer) 2"),
            ("SET name weft EX 0", "(error) ERR invalid expire time in 'set' command"),
            ("GET name", "(nil)"),
            ("GET", "(error) ERR wrong number of arguments for 'GET'"),
            ("GETS name", "(error) ERR unknown command 'GETS'"),
        ]:
            self.assertEqual(self.cli(*command.split()), reply, command)

    def test_keys_expire_unless_set_again(self) -> None:
        self.assertEqual(
            self.replies(b"SET brief 1 PX 1\nSET saved 1 px 1\nSET saved 2\nSET long 3 EX 600\n"
                         b"SET endless 4 EX 9223372036854775807\nSET count 1 PX 1\nINCR count\n")
            .count(b"+OK"), 6)
        time.sleep(0.002)
        self.assertEqual(self.replies(b"GET brief\nGET saved\nGET long\nGET endless\nDEL brief\n"),
                         b"$-1\r\n" + bulk(b"2") + bulk(b"3") + bulk(b"4") + b":0\r\n")
        self.assertIn(self.cli("GET", "count"), ("(nil)", '"1"'))  # It expired after, or before.

    def test_random_commands_agree_with_a_dictionary(self) -> None:
        rng = random.Random(1)
        model: dict[bytes, bytes] = {}
        peer = self.client()
        for _ in range(100):
            requests = replies = b""
            for _ in range(200):
                key = b"\0\r\n%d" % rng.randrange(5000)
                kind = rng.randrange(5)
                if kind < 2:
                    model[key] = rng.randbytes(rng.randrange(40))
                    requests += array(b"SET", key, model[key])
                    replies += b"+OK\r\n"
                elif kind < 4:
                    requests += array(b"GET", key)
                    replies += bulk(model[key]) if key in model else b"$-1\r\n"
                else:
                    requests += array(b"DEL", key)
                    replies += b":%d\r\n" % (model.pop(key, None) is not None)
            self.expect(peer, requests, replies)

    def test_redis_benchmark_loses_no_increment(self) -> None:
        for depth, count in ((16, 32_000), (1, 2_000)):
            self.cli("DEL", "counter:__rand_int__")
            report = run("redis-benchmark", *self.target, "-P", depth, "-n", count, "-q",
                         "-t", "ping,set,get,incr")
            self.assertEqual(report.text.count("requests per second"), 5)
            self.assertEqual(self.cli("GET", "counter:__rand_int__"), f'"{count}"')


class Protocol(KvCase):
    def test_lines_as_people_type_them(self) -> None:
        self.assertEqual(
            self.replies(b'\r\n  sEt \t"a key"  "x\\ty\\x21\\""  \r\n\nget \'a key\'\necho ""\n'
                         b"quit\r\nping\r\n"),
            b"+OK\r\n" + bulk(b'x\ty!"') + bulk(b"") + b"+OK\r\n")

    def test_a_request_may_come_a_byte_at_a_time(self) -> None:
        peer = self.client()
        for byte in array(b"ECHO", b"one\r\n") + b"ECHO two\r\n":
            peer.sendall(bytes([byte]))
        self.expect(peer, b"", bulk(b"one\r\n") + bulk(b"two"))

    def test_a_name_cannot_forge_a_reply(self) -> None:
        self.assertEqual(self.replies(array(b"x\r\n+OK")), b"-ERR unknown command 'x??+OK'\r\n")

    def test_http_is_not_taken_for_commands(self) -> None:
        self.replies(b"POST / HTTP/1.1\r\nHost: localhost\r\n\r\nSET forged 1\r\n")
        self.assertEqual(self.cli("GET", "forged"), "(nil)")

    def test_the_largest_requests_are_served(self) -> None:
        value = random.Random(2).randbytes(16 * MIB - len(array(b"SET", b"k", b"")) - 7)
        request = array(b"SET", b"k", value)
        self.assertEqual(len(request), 16 * MIB)
        self.assertTrue(self.replies(request + b"GET k\n") == b"+OK\r\n" + bulk(value))
        self.assertEqual(self.replies(array(b"DEL", *[b"k"] * 1023)), b":1\r\n")
        self.assertEqual(self.replies(b"PING".ljust(65535) + b"\n"), b"+PONG\r\n")

    def test_clients_that_never_read_cannot_fill_the_memory(self) -> None:
        value = bytes(15 * MIB)
        self.assertEqual(self.replies(array(b"SET", b"k", value)), b"+OK\r\n")
        hogs = [self.client() for _ in range(20)]
        for hog in hogs:
            hog.sendall(b"GET k\n")
        starts = [hog.recv(4) for hog in hogs]
        self.assertEqual(starts.count(b"$157"), 256 // 15)
        self.assertEqual(starts.count(b"-OOM"), len(hogs) - 256 // 15)
        self.assertIn(b"-OOM", self.replies(array(b"SET", b"k", value)))
        self.assertEqual(self.cli("PING"), "PONG")

    def test_a_bad_request_is_refused_without_waiting_for_the_rest(self) -> None:
        for request, reason in [
            (b"*1025\r\n", b"1024 words"),
            (b"DEL" + b" k" * 1024 + b"\n", b"1024 words"),
            (b"*1\r\n$16777216\r\n", b"16 MiB"),
            (b"*1\r\n$16777216\r\n" + bytes(MIB), b"16 MiB"),
            (b"*1\r\n$" + b"9" * 30, b"16 MiB"),
            (b"x" * 65536, b"64 KiB"),
            (b"*1\r\n$-1\r\n", b"digits"),
            (b"*1\r\n:1\r\n", b"'$'"),
            (b"*1\r\n$1\r\nxy", b"CRLF"),
            (b'GET "key\n', b"quote"),
        ]:
            with self.client() as peer:
                self.expect(peer, b"PING\n" + request, b"+PONG\r\n-ERR Protocol error: ")
                self.assertIn(reason, read_to_end(peer))

    def test_a_drain_finishes_requests_and_drops_idle_clients(self) -> None:
        idle, subscriber, busy = self.client(), self.client(), self.client()
        self.expect(idle, b"PING\n", b"+PONG\r\n")
        self.expect(subscriber, b"SUBSCRIBE news\n", confirmation(b"subscribe", b"news", 1))
        self.expect(busy, b"PING\nECHO ha", b"+PONG\r\n")
        self.server.terminate()
        self.assertEqual(read_to_end(idle), b"")
        self.assertEqual(read_to_end(subscriber), b"")
        busy.sendall(b"lf\n")
        self.assertEqual(read_to_end(busy), bulk(b"half"))
        self.server.wait()


class Channels(KvCase):
    def test_redis_cli_subscribes_and_publishes(self) -> None:
        listener = self.start("redis-cli", *self.target, "SUBSCRIBE", "news").stdout
        assert listener
        self.assertEqual([listener.readline() for _ in range(3)],
                         [b"subscribe\n", b"news\n", b"1\n"])
        self.assertEqual(self.cli("PUBLISH", "other", "unheard"), "(integer) 0")
        self.assertEqual(self.cli("PUBLISH", "news", "hello"), "(integer) 1")
        self.assertEqual([listener.readline() for _ in range(3)],
                         [b"message\n", b"news\n", b"hello\n"])

    def test_a_subscriber_comes_and_goes(self) -> None:
        peer = self.client()
        self.expect(peer, b"SUBSCRIBE a b a\nGET k\nPING\n",
                    confirmation(b"subscribe", b"a", 1) + confirmation(b"subscribe", b"b", 2)
                    + confirmation(b"subscribe", b"a", 2)
                    + b"-ERR a subscriber cannot use 'GET'\r\n" + array(b"pong", b""))
        numbers = [b"%d" % number for number in range(1000)]
        self.assertEqual(self.replies(b"".join(b"PUBLISH a %s\n" % each for each in numbers)),
                         b":1\r\n" * 1000)
        self.expect(peer, b"UNSUBSCRIBE a\nUNSUBSCRIBE\nPUBLISH a late\n",
                    b"".join(array(b"message", b"a", each) for each in numbers)
                    + confirmation(b"unsubscribe", b"a", 1) + confirmation(b"unsubscribe", b"b", 0)
                    + b":0\r\n")

    def test_a_subscriber_that_stalls_for_a_while_misses_nothing(self) -> None:
        peer = self.client()
        self.expect(peer, b"SUBSCRIBE news\n", confirmation(b"subscribe", b"news", 1))
        rng = random.Random(3)
        payloads = [rng.randbytes(rng.randrange(8000)) for _ in range(2000)]
        requests = b"".join(array(b"PUBLISH", b"news", each) for each in payloads)
        self.assertEqual(self.replies(requests), b":1\r\n" * len(payloads))
        for payload in payloads:
            self.expect(peer, b"", array(b"message", b"news", payload))

    def test_a_slow_subscriber_is_evicted_and_holds_nobody_up(self) -> None:
        slow, quick, publisher = self.client(), self.client(), self.client()
        for peer in (slow, quick):
            self.expect(peer, b"SUBSCRIBE news\n", confirmation(b"subscribe", b"news", 1))
        payload = bytes(256 * 1024)
        for _ in range(128):
            self.expect(publisher, array(b"PUBLISH", b"news", payload), b":2\r\n")
            self.expect(quick, b"", array(b"message", b"news", payload))
        self.assertRaises(ConnectionResetError, read_to_end, slow)


main()
