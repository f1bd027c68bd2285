"""Checks that each test that docs/guarantees.md names exists."""

import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]


def main() -> int:
    rows = re.findall(r"^\|.*", (ROOT / "docs/guarantees.md").read_text(), re.MULTILINE)
    named = set(re.findall(r"`(\w+)/(\w+)`", "\n".join(rows)))
    sources = "\n".join(path.read_text() for path in ROOT.glob("tests/*/*_test.c*"))
    missing = named - set(re.findall(r"^\w+\((\w+),\s*(\w+)", sources, re.MULTILINE))
    for suite, test in sorted(missing):
        print(f"there is no test {suite}/{test}")
    return 1 if missing or not named else 0


if __name__ == "__main__":
    sys.exit(main())
