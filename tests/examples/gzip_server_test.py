"""examples/gzip_server."""

import gzip
import random
import socket
from concurrent.futures import ThreadPoolExecutor

from driver import Case, main, read_to_end


class Gzip(Case):
    def ask(self, port: int, request: bytes) -> bytes:
        peer = self.connect(port)
        with ThreadPoolExecutor(1) as pool:
            answer = pool.submit(read_to_end, peer)
            peer.sendall(request)
            peer.shutdown(socket.SHUT_WR)
            return answer.result()

    def test_any_content_comes_back_whole(self) -> None:
        port = self.serve().port
        for content in (b"", b"a line\n" * 100_000, random.Random(1).randbytes(1 << 20)):
            self.assertTrue(gzip.decompress(self.ask(port, b"gzip\n" + content)) == content)

    def test_it_answers_in_the_middle_of_a_compression(self) -> None:
        port = self.serve().port
        content = b"a line\n" * 100_000
        upload = self.connect(port)
        upload.sendall(b"gzip\n" + content)
        self.assertEqual(self.ask(port, b" Ping \r\n"), b"pong\n")
        upload.shutdown(socket.SHUT_WR)
        self.assertTrue(gzip.decompress(read_to_end(upload)) == content)

    def test_another_first_line_gets_the_right_ones(self) -> None:
        port = self.serve().port
        for line in (b"zip\n", b"\n", b"gzip -9\n", b"x" * 1000):
            self.assertIn(b'"ping" or "gzip"', self.ask(port, line))


main()
