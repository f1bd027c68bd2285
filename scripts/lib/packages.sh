# shellcheck shell=bash
# Everything that the scripts need from the system, under Debian's names.
#
# Each line is a group, a package, and what shows that it is there on any system: a command, or
# after "pc:" a pkg-config module. "-" is for what only Debian's package database can show.
PACKAGES='
build    gcc                     cc
build    libc6-dev               -
build    cmake                   cmake
build    ninja-build             ninja
build    pkg-config              pkg-config
build    liburing-dev            pc:liburing

test     g++                     c++
test     libcriterion-dev        pc:criterion
test     libssl-dev              pc:openssl
test     libhttp-parser-dev      -
test     libcurl4-openssl-dev    pc:libcurl
test     libxml2-dev             pc:libxml-2.0
test     curl                    curl
test     openssl                 openssl
test     nginx                   -
test     wrk                     wrk
test     redis-tools             redis-benchmark
test     prometheus              promtool
test     python3                 python3
test     binutils                readelf
test     gdb                     gdb
test     linux-perf              perf
test     valgrind                valgrind

clang    clang                   clang
clang    libclang-rt-dev         -
clang    lld                     ld.lld
clang    llvm                    llvm-cov

lint     git                     git
lint     clang-format            clang-format
lint     clang-tidy              clang-tidy
lint     shellcheck              shellcheck
lint     flake8                  flake8
lint     mypy                    mypy

docs     doxygen                 doxygen

install  git                     git
install  dpkg-dev                dpkg-shlibdeps
install  file                    file

compare  python3                 python3
compare  util-linux              taskset
compare  openssl                 openssl
compare  libssl-dev              pc:openssl
compare  libhttp-parser-dev      -

tokio    cargo                   cargo
tokio    librust-tokio-dev       -
tokio    librust-tokio-openssl-dev  -
tokio    librust-async-channel-dev  -

aarch64  g++-aarch64-linux-gnu   aarch64-linux-gnu-g++
aarch64  qemu-user               qemu-aarch64
'
# shellcheck disable=SC2034 # read by scripts/aarch64-sysroot
AARCH64_LIBRARIES=(libc6-dev libstdc++6 liburing-dev libcriterion-dev libssl-dev)

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Usage: is_present PACKAGE PROOF
is_present() {
    case $2 in
    -) ! has_apt || [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ ^installed ]] ;;
    pc:*) pkg-config --exists "${2#pc:}" 2>/dev/null ;;
    *) command -v "$2" >/dev/null ;;
    esac
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Usage: need_packages GROUP...
# Installs what is missing on Debian and Ubuntu. Elsewhere it names that and stops.
need_packages() {
    local group package proof missing=()
    while read -r group package proof; do
        [[ -n $group && " $* " == *" $group "* && " ${missing[*]} " != *" $package "* ]] || continue
        is_present "$package" "$proof" || missing+=("$package")
    done <<<"$PACKAGES"
    ((${#missing[@]})) || return 0

    has_apt || die "please install these, given here under Debian's names: ${missing[*]}"
    ((EUID == 0)) || command -v sudo >/dev/null ||
        die "please run this as root first: apt-get install ${missing[*]}"

    say "installing ${missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    # One broken source fails the update, and may have nothing to do with these packages.
    as_root "${apt[@]}" update >&2 || true
    as_root "${apt[@]}" install -y --no-install-recommends "${missing[@]}" >&2 ||
        die "could not install ${missing[*]}"
}
