"""examples/echo_server, and with it the start of all example servers."""

import random
import socket
from concurrent.futures import ThreadPoolExecutor

from driver import Case, main, program, read_to_end, run


class Echo(Case):
    def test_more_than_the_sockets_hold_comes_back_whole(self) -> None:
        peer = self.connect(self.serve().port)
        sent = random.Random(1).randbytes(8 << 20)
        with ThreadPoolExecutor(1) as pool:
            received = pool.submit(read_to_end, peer)
            peer.sendall(sent)
            peer.shutdown(socket.SHUT_WR)
            self.assertTrue(received.result() == sent)

    def test_sigterm_lets_an_idle_client_go(self) -> None:
        server = self.serve()
        peer = self.connect(server.port)
        peer.sendall(b"x")
        self.assertEqual(peer.recv(1), b"x")
        server.terminate()
        self.assertEqual(read_to_end(peer), b"")
        server.wait()


class Start(Case):
    def test_case_and_spaces_in_the_address_do_not_matter(self) -> None:
        self.assertRegex(self.serve(address=" LocalHost:0\r\n").address, r"^127\.0\.0\.1:\d+$")

    def test_a_malformed_address_gets_the_right_forms(self) -> None:
        for text in ("7000", "localhost", "http://localhost:7000", "::1:7000", ":70000", "--help"):
            with self.subTest(text):
                errors = run(program(), text, status=1).errors
                self.assertIn(text, errors)
                self.assertIn("HOST:PORT", errors)

    def test_a_port_that_is_taken_is_named(self) -> None:
        self.assertIn("in use", run(program(), self.serve().address, status=1).errors)


main()
