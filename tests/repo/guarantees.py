"""Checks that tests/README.md names tests for each promise, and that each of them exists."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def main() -> int:
    page = (ROOT / "tests/README.md").read_text()
    promises = re.findall(r"^## \d.*", (ROOT / "docs/guarantees.md").read_text(), re.MULTILINE)
    untested = [promise for promise in promises if f"{promise}\n\n| What | Tests |" not in page]
    for promise in untested:
        print(f"no tests are named for: {promise}")
    rows = re.findall(r"^\|.*", page, re.MULTILINE)
    named = set(re.findall(r"`(\w+)/(\w+)`", "\n".join(rows)))
    sources = "\n".join(path.read_text() for path in ROOT.glob("tests/*/*_test.c*"))
    missing = named - set(re.findall(r"^\w+\((\w+),\s*(\w+)", sources, re.MULTILINE))
    for suite, test in sorted(missing):
        print(f"there is no test {suite}/{test}")
    return 1 if missing or untested or not promises or not named else 0


if __name__ == "__main__":
    sys.exit(main())
