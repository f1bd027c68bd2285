# shellcheck shell=bash
# What every script starts with. Progress goes to stderr, which leaves stdout for results.

set -euo pipefail

ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)

say() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
}

die() {
    say "$@"
    exit 1
}

# Usage: configure PRESET [CMAKE_OPTION...]
configure() {
    cmake -S "$ROOT" --preset "$1" --log-level=WARNING "${@:2}" >/dev/null
}

# Usage: build DIRECTORY_UNDER_BUILD [TARGET...]
# Away from a terminal, it prints what went wrong and not each step.
build() {
    local quiet=()
    [[ -t 2 ]] || quiet=(--quiet)
    cmake --build "$ROOT/build/$1" -- "${quiet[@]}" "${@:2}" >&2
}

# shellcheck source=scripts/lib/packages.sh
source "$ROOT/scripts/lib/packages.sh"
