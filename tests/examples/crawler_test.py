"""examples/crawler on a small site that nginx serves."""

from driver import PATIENCE, Argument, Case, main, program, run

DIRECTIVES = """
location = /moved { return 301 /target.html; }
location = /loop { return 302 /loop; }
location = /slow.html { limit_rate 1; }
"""

# Every path that can be reached from the front page, but the slow one.
PAGES = {"/": 200, "/a.html": 200, "/dir/b.html": 200, "/dir/two%20words.html": 200, "/moved": 301,
         "/target.html": 200, "/loop": 302, "/missing.html": 404, "/notes.txt": 200,
         "/empty.html": 200}
UNHURRIED = ("--timeout", 1000 * PATIENCE)


class Crawler(Case):
    def setUp(self) -> None:
        super().setUp()
        self.site = self.nginx(DIRECTIVES)
        self.http = f"http://127.0.0.1:{self.site.port}"
        self.https = f"https://127.0.0.1:{self.site.tls_port}"
        other_host = f"http://localhost:{self.site.port}/unseen.html"
        (self.site.root / "dir").mkdir()
        self.write("index.html", "a.html", " a.html#top\n", "#", "/moved", "missing.html", "loop",
                   "notes.txt", "mailto:me", other_host)
        self.write("a.html", "/", "./dir/../dir/b.html", "empty.html")
        self.write("dir/b.html", "../a.html", "two words.html", "two%20words.html")
        self.write("dir/two words.html", "b.html")
        self.write("target.html", "b.html", before='<base href="/dir/">')
        self.write("notes.txt", "unseen.html")
        self.write("slow.html", before=" " * 10000)
        self.write("empty.html")

    def write(self, name: str, *links: str, before: str = "") -> None:
        anchors = "".join(f'<p><A HREF="{link}">link' for link in links)
        (self.site.root / name).write_text(before + anchors)

    def crawl(self, *arguments: Argument, status: int = 0) -> list[str]:
        return sorted(run(program(), *UNHURRIED, *arguments, status=status).text.splitlines())

    def expected(self, origin: str) -> list[str]:
        return sorted(f"{status} {origin}{path}" for path, status in PAGES.items())

    def test_each_page_is_fetched_once(self) -> None:
        for workers, fetches in ((1, 1), (8, 4), (32, 1)):
            self.assertEqual(self.crawl(self.http, "--workers", workers, "--fetches", fetches),
                             self.expected(self.http))

    def test_https_is_verified(self) -> None:
        self.assertEqual(self.crawl(self.https, "--trust", self.site.certificate),
                         self.expected(self.https))
        self.assertRegex("\n".join(self.crawl(self.https, status=1)), r"\Afailed .*certificate.*\Z")

    def test_the_page_limit_holds(self) -> None:
        lines = self.crawl(self.http, "--pages", 3)
        self.assertEqual(len(set(lines)), 3)
        self.assertLess(set(lines), set(self.expected(self.http)))

    def test_a_slow_page_times_out(self) -> None:
        self.assertEqual(self.crawl(f"{self.http}/slow.html", "--timeout", 100, status=1),
                         [f"failed {self.http}/slow.html: Connection timed out"])

    def test_a_slow_page_holds_up_no_other_and_sigterm_stops_it(self) -> None:
        self.write("entry.html", "slow.html", "/")
        crawler = self.start(program(), f"{self.http}/entry.html", *UNHURRIED, "--fetches", 2)
        assert crawler.stdout
        lines = [crawler.stdout.readline().decode().strip() for _ in range(1 + len(PAGES))]
        self.assertEqual(sorted(lines[1:]), self.expected(self.http))
        crawler.terminate()
        self.assertEqual(crawler.wait(PATIENCE), 0)
        self.assertEqual(crawler.stdout.read(), b"")

    def test_a_huge_page_is_refused(self) -> None:
        (self.site.root / "huge.html").write_bytes(bytes((4 << 20) + 1))
        self.assertEqual(self.crawl(f"{self.http}/huge.html", status=1),
                         [f"failed {self.http}/huge.html: File too large"])

    def test_only_web_addresses_are_taken(self) -> None:
        errors = run(program(), f"file://{self.site.root}/index.html", status=2).errors
        self.assertIn("not an http or https URL", errors)


main()
