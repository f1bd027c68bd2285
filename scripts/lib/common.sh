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

# Usage: copy_tree DIRECTORY
# Copies the sources as they are now, committed or not.
copy_tree() {
    mkdir -p "$1"
    tar -C "$ROOT" --exclude=./build --exclude=./.git -c . | tar -C "$1" -x --no-same-owner
}

# shellcheck source=scripts/lib/packages.sh
source "$ROOT/scripts/lib/packages.sh"
