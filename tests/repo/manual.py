"""Checks the Markdown pages: each has a title, code blocks compile, and links lead somewhere.

Usage: manual.py C_COMPILER CXX_COMPILER LIBRARY...

A C or C++ block is a translation unit of its own. One with a main() is a whole program, which must
have its own includes and must link. The rest get PRELUDE. Shell and CMake blocks are parsed.
"""

import re
import subprocess
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

PRELUDE = "".join(f"#include <{name}.h>\n" for name in (
    "weft/weft", "assert", "fcntl", "inttypes", "signal", "stdio", "stdlib", "string", "unistd"))
FLAGS = [f"-I{ROOT}/include", f"-I{ROOT}/include/weft/compat", "-Wall", "-Wextra", "-Werror",
         "-Wno-unused-function", "-Wno-unused-parameter", "-Wno-missing-field-initializers"]

BLOCK = re.compile(r"^ *```(\S*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
LINK = re.compile(r"\]\((?![a-z]+:)([^)#\s]*)(?:#([^)\s]*))?\)")


def run(command: list[str], text: str = "") -> Iterator[str]:
    """Yields the command's output if it fails."""
    result = subprocess.run(command, input=text, text=True, capture_output=True, check=False)
    if result.returncode != 0:
        yield result.stdout + result.stderr


def check_block(language: str, code: str, place: str, scratch: Path) -> Iterator[str]:
    c_compiler, cxx_compiler, *libraries = sys.argv[1:]
    compilers = {"c": [c_compiler, "-xc", "-std=gnu17"],
                 "cpp": [cxx_compiler, "-xc++", "-std=gnu++20"]}
    if language in compilers:
        command = [*compilers[language], *FLAGS, "-", "-o", str(scratch)]
        if "weft/tls.h" in code and not any("weft-tls" in library for library in libraries):
            command.append("-c")
        if re.search(r"^int main\(", code, re.MULTILINE):
            tail = [] if "-c" in command else ["-xnone", *libraries]
            yield from run(command + tail, f"#line {place}\n{code}")
        else:
            yield from run(command + ["-c"], f"{PRELUDE}#line {place}\n{code}")
    elif language in ("sh", "bash"):
        yield from run(["bash", "-n"], code)
    elif language == "cmake":
        scratch.write_text(f"if(0)\n{code}endif()\n")
        yield from run(["cmake", "-P", str(scratch)])


def anchors_of(page: Path) -> set[str]:
    headings = re.findall(r"^#+ (.*)", BLOCK.sub("", page.read_text()), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def check_links(page: Path) -> Iterator[str]:
    prose = re.sub(r"`[^`]*`", "", BLOCK.sub("", page.read_text()))
    for path, anchor in LINK.findall(prose):
        target = page.parent / path if path else page
        if not target.exists():
            yield f"there is no {path}"
        elif anchor and target.suffix == ".md" and anchor not in anchors_of(target):
            yield f"{target.name} has no heading #{anchor}"


def main() -> int:
    faults, blocks = [], 0
    with tempfile.TemporaryDirectory() as directory:
        for page in sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")]):
            name, text = page.relative_to(ROOT), page.read_text()
            if not text.startswith("# "):
                faults.append(f"{name}: the first line is not a title")
            faults += [f"{name}: {fault}" for fault in check_links(page)]
            for block in BLOCK.finditer(text):
                blocks += 1
                line = text.count("\n", 0, block.start(2)) + 1
                found = check_block(block[1], textwrap.dedent(block[2]), f'{line} "{name}"',
                                    Path(directory, "block"))
                faults += [f"{name}:{line}: this block fails:\n{fault}" for fault in found]
    print("\n".join(faults) or f"{blocks} blocks checked")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main())
