"""Builds the programs that the chosen rows need, and describes the machine."""

import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build" / "compare"
PEERS = BUILD / "peers"  # also where the programs run, and put their scratch files
TOOLS = ROOT / "build" / "tools"

# For each program that CMake builds, its target and its directory.
TARGETS = {
    "peer-weft": ("peer-weft", "benches"),
    "shapes-weft": ("shapes-weft", "benches"),
    "clients-weft": ("clients-weft", "benches"),
    "wide-weft-static": ("wide-weft-static", "benches"),
    "wide-weft-shared": ("wide-weft-shared", "benches"),
    "http_server": ("example_http_server", "examples"),
    "kv_server": ("example_kv_server", "examples"),
}
# For each program that benches/peers/build builds, the word that asks for it.
BUILT_PEERS = {
    **dict.fromkeys(("echo-load", "echo-floor", "paced-load", "closed-load", "filtered"), "c"),
    **dict.fromkeys(("peer-tokio", "wide-tokio", "shapes-tokio"), "tokio"),
    **dict.fromkeys(("peer-go", "wide-go", "shapes-go"), "go"),
    "shapes-tbb": "tbb",
    "peer-libuv": "libuv",
}
# For each program that needs packages, their group in scripts/lib/packages.sh.
PACKAGED = {"perf": "perf", "nginx": "http", "wrk": "http", "redis-server": "redis",
            "redis-benchmark": "redis", "clients-weft": "test"}


class Missing(Exception):
    """Something could not be found or built."""


def path_of(program: str) -> str:
    if program in TARGETS:
        return str(BUILD / TARGETS[program][1] / program)
    if program in BUILT_PEERS:
        return str(PEERS / program)
    found = shutil.which(program) or shutil.which(program, path=f"/usr/sbin:{TOOLS}")
    if not found:
        raise Missing(f"{program} is missing: install it, or choose rows that do not need it")
    return found


def step(*command: str | Path, quiet: bool = False) -> None:
    if subprocess.run(command, stdout=subprocess.DEVNULL if quiet else sys.stderr).returncode:
        raise Missing("the build failed")


def shell(function: str, *arguments: str) -> None:
    """Calls a function that the shell scripts share."""
    common = ROOT / "scripts" / "lib" / "common.sh"
    step("bash", "-c", 'source "$1" && "${@:2}"', "compare", common, function, *arguments)


def build(programs: set[str]) -> None:
    shell("need_packages", "build", "compare", *(PACKAGED[p] for p in programs & PACKAGED.keys()))
    for program in sorted(programs):
        path_of(program)
    PEERS.mkdir(parents=True, exist_ok=True)
    if peers := sorted({BUILT_PEERS[name] for name in programs if name in BUILT_PEERS}):
        step(ROOT / "benches" / "peers" / "build", PEERS, *peers)
    if targets := sorted(TARGETS[name][0] for name in programs if name in TARGETS):
        step("cmake", "-S", ROOT, "-B", BUILD, "-G", "Ninja", "-DWEFT_BUILD_PEERS=ON", quiet=True)
        shell("build", BUILD.name, *targets)
    if not (PEERS / "cert.pem").exists():
        step("openssl", "genpkey", "-algorithm", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-out", PEERS / "key.pem")
        step("openssl", "req", "-x509", "-key", PEERS / "key.pem", "-days", "3650",
             "-subj", "/CN=localhost", "-addext", "subjectAltName=DNS:localhost",
             "-out", PEERS / "cert.pem")


def version_in(*command: str) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    found = re.search(r"\d+\.\d+\.\d+", done.stdout + done.stderr)
    return found[0] if found else "unknown"


def describe_machine(programs: set[str]) -> dict[str, str]:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    facts = {
        "CPU": f"{model[1] if model else platform.machine()}, {len(os.sched_getaffinity(0))} cores",
        "Linux": platform.release().partition("-")[0],
        "cc": version_in("cc", "--version"),
    }
    peers = {BUILT_PEERS.get(program) for program in programs}
    if "tokio" in peers:
        facts["Tokio"] = version_in("dpkg-query", "-W", "librust-tokio-dev")
    if "go" in peers:
        facts["Go"] = version_in(os.environ.get("GO", "go"), "version")
    for name, module in (("oneTBB", "tbb"), ("libuv", "libuv")):
        if module in peers:
            facts[name] = version_in("pkg-config", "--modversion", module)
    for program in sorted(programs & {"nginx", "redis-server"}):
        facts[program] = version_in(path_of(program), "-v")
    return facts
