# shellcheck shell=bash
# Everything that the scripts need from the system, under Debian's names.
#
# Each line is a group, a package, and what shows that it is there on any system: a command, or
# after "pc:" a pkg-config module. "-" is for what only Debian's package database can show.
# "server:" is a command whose package would start a service, so it is only unpacked, into
# build/tools. "a|b" is for a name that differs between releases.
PACKAGES='
build    gcc                     cc
build    libc6-dev               -
build    cmake                   cmake
build    ninja-build             ninja
build    pkg-config              pkg-config
build    liburing-dev            pc:liburing
build    libdw-dev               pc:libdw

test     g++                     c++
test     libcriterion-dev        pc:criterion
test     libssl-dev              pc:openssl
test     libhttp-parser-dev      -
test     libcurl4-openssl-dev    pc:libcurl
test     zlib1g-dev              pc:zlib
test     libxml2-dev             pc:libxml-2.0
test     curl                    curl
test     openssl                 openssl
test     nginx                   server:nginx
test     wrk                     wrk
test     redis-tools             redis-benchmark
test     redis-server            server:redis-server
test     libhiredis-dev          pc:hiredis
test     libpq-dev               pc:libpq
test     postgresql-15|postgresql-14|postgresql-16|postgresql-17|postgresql-18  server:postgres
test     promtool|prometheus     server:promtool
test     python3                 python3
test     binutils                readelf
test     gdb                     gdb
test     linux-perf|linux-tools-generic  perf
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

tbb      g++                     c++
tbb      libtbb-dev              pc:tbb

libuv    libuv1-dev              pc:libuv

perf     linux-perf|linux-tools-generic  perf

http     nginx                   server:nginx
http     wrk                     wrk

redis    redis-tools             redis-benchmark
redis    redis-server            server:redis-server

aarch64  g++-aarch64-linux-gnu   aarch64-linux-gnu-g++
aarch64  qemu-user               qemu-aarch64

old-kernel  qemu-system-x86      qemu-system-x86_64
old-kernel  busybox-static       busybox
old-kernel  e2fsprogs            -
'
# shellcheck disable=SC2034 # read by scripts/aarch64-sysroot
AARCH64_LIBRARIES=(libc6-dev libstdc++6 liburing-dev libdw-dev libcriterion-dev libssl-dev)

has_apt() {
    command -v apt-get >/dev/null && command -v dpkg-query >/dev/null
}

# Usage: is_present PACKAGE PROOF
is_present() {
    case $2 in
    -) ! has_apt || [[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) =~ ^installed ]] ;;
    pc:*) pkg-config --exists "${2#pc:}" 2>/dev/null ;;
    server:*) PATH=$PATH:/usr/sbin:$ROOT/build/tools command -v "${2#server:}" >/dev/null ;;
    *) command -v "$2" >/dev/null ;;
    esac
}

as_root() {
    if ((EUID == 0)); then "$@"; else sudo "$@"; fi
}

# Usage: name_here NAME[|NAME...]
name_here() {
    local name
    for name in ${1//|/ }; do
        [[ -z $(apt-cache show "$name" 2>/dev/null) ]] || break
    done
    echo "$name"
}

# Usage: download_package PACKAGE DIRECTORY
download_package() {
    (cd "$2" && apt-get -qq -o APT::Sandbox::User="$(id -un)" download "$1") >&2
}

# Usage: unpack_command PACKAGE COMMAND
# Prints the libraries that the package needs.
unpack_command() {
    local work file tools=$ROOT/build/tools
    set -e # which a command substitution turns off
    say "unpacking $2 from $1 into build/tools"
    mkdir -p "$tools"
    work=$(mktemp -d "$tools/.XXXXXX")
    download_package "$1" "$work"
    dpkg-deb -x "$work"/*.deb "$work"
    # LLVM serves only PostgreSQL's compiler for queries, and JavaScript only Prometheus's pages.
    dpkg-deb -f "$work"/*.deb Depends | tr , '\n' |
        awk '$1 ~ /^lib/ && $1 !~ /llvm|^libjs-/ { print $1 }'
    file=$(cd "$work" && find usr -path "*bin/$2" -print -quit)
    if [[ -L $work/$file ]]; then
        # It is another name for a program of another package.
        ln -sf "/usr/bin/$(readlink "$work/$file")" "$tools/$2"
    elif [[ $file == usr/lib/* ]]; then
        # It finds its other files from where it is.
        find "$work/usr" \( -name 'llvmjit*' -o -name bitcode -o -name locale \) -prune -exec rm -r {} +
        rm -rf "$tools/$2.tree"
        mv "$work/usr" "$tools/$2.tree"
        ln -sf "$2.tree/${file#usr/}" "$tools/$2"
    else
        mv "$work/$file" "$tools/"
    fi
    rm -rf "$work"
}

# Names the cause in one line where weft cannot be built, before anything is installed.
check_host() {
    if [[ $(ldd --version 2>&1) == *musl* ]]; then
        die "weft needs glibc, and this system has musl"
    fi
    local version
    version=$(pkg-config --modversion liburing 2>/dev/null) || version=
    if [[ -z $version ]] && has_apt; then
        version=$(LC_ALL=C apt-cache policy liburing-dev 2>/dev/null | sed -n 's/^ *Candidate: \([0-9.]*\).*/\1/p')
    fi
    if [[ -n $version ]] && ! printf '2.3\n%s\n' "$version" | sort -V -C; then
        die "weft needs liburing 2.3, as in Debian 12 and Ubuntu 24.04 or later, and this system has $version"
    fi
}

# Usage: need_packages GROUP...
# Installs what is missing on Debian and Ubuntu. Elsewhere it names that and stops.
need_packages() {
    local group package proof libraries library install=()
    check_host
    local -A missing=()
    while read -r group package proof; do
        [[ -n $group && " $* " == *" $group "* ]] || continue
        is_present "$package" "$proof" || missing[$package]=$proof
    done <<<"$PACKAGES"
    ((${#missing[@]})) || return 0

    has_apt || die "please install these, given here under Debian's names: ${!missing[*]}"
    ((EUID == 0)) || command -v sudo >/dev/null ||
        die "there is no sudo; please run this once as root, or install: ${!missing[*]}"

    say "missing: ${!missing[*]}"
    local apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    # One broken source fails the update, and may have nothing to do with these packages.
    as_root "${apt[@]}" update >&2 || true
    for package in "${!missing[@]}"; do
        proof=${missing[$package]}
        package=$(name_here "$package")
        if [[ $proof == server:* ]]; then
            libraries=$(unpack_command "$package" "${proof#server:}")
            for library in $libraries; do is_present "$library" - || install+=("$library"); done
        else
            install+=("$package")
        fi
    done
    ((${#install[@]})) || return 0

    say "installing ${install[*]}"
    as_root "${apt[@]}" install -y --no-install-recommends "${install[@]}" >&2 ||
        die "could not install ${install[*]}"
}
