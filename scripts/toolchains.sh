# shellcheck shell=bash
# Checks the toolchain's versions, and fetches what the optional test stages need. Needs packages.sh.

# is_at_least VERSION MINIMUM
is_at_least() { [[ $1 ]] && printf '%s\n' "$2" "$1" | sort --check=quiet --version-sort; }

# check_compiler COMMAND LANGUAGE VARIABLE: prints why COMMAND is not GCC 16+ or clang 22+.
check_compiler() {
    local clang_major gcc_major found
    # shellcheck disable=SC2086 # CC may hold several words
    read -r clang_major gcc_major < <(echo __clang_major__ __GNUC__ | $1 -E -P -x "$2" - 2>/dev/null) || true
    if [[ $clang_major =~ ^[0-9]+$ ]]; then
        ((clang_major < 22)) || return 0
        found="is clang $clang_major"
    elif [[ $gcc_major =~ ^[0-9]+$ ]]; then
        ((gcc_major < 16)) || return 0
        found="is GCC $gcc_major"
    else
        found="was not found"
    fi
    echo "run: Cay needs GCC 16 or clang 22, but '$1' $found. Install one, or name it in $3."
}

check_cmake() {
    local version
    version=$(cmake --version 2>/dev/null | sed -n '1s/^cmake version //p') || true
    is_at_least "$version" 4.4 ||
        echo "run: Cay needs CMake 4.4, but 'cmake' ${version:+is }${version:-was not found}."
}

check_node() {
    local version
    version=$(node --version 2>/dev/null) || true
    is_at_least "${version#v}" 26 ||
        echo "run: the tests need Node.js 26, but 'node' ${version:+is }${version:-was not found}."
}

# require_toolchain [CHECK...]: exits with every problem that it and the extra CHECKs find.
require_toolchain() {
    local problems check
    problems=$(
        check_compiler "${CC:-cc}" c CC
        check_compiler "${CXX:-c++}" c++ CXX
        for check in check_cmake "$@"; do "$check"; done
    )
    [[ $problems ]] || return 0
    echo "$problems" >&2
    exit 2
}

# use_latest_libuv DIRECTORY: installs conda-forge's libuv there, and puts it first for this shell.
use_latest_libuv() {
    command -v micromamba >/dev/null || {
        echo "run: the stage 'newest' needs micromamba, to fetch libuv from conda-forge" >&2
        exit 2
    }
    [[ -d $1/include ]] ||
        micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$1" libuv
    export PKG_CONFIG_PATH=$1/lib/pkgconfig LD_LIBRARY_PATH=$1/lib
    echo "libuv $(pkg-config --modversion libuv)"
}

# use_aarch64_libraries DIRECTORY: unpacks Debian's arm64 libraries there, with package lists of
# its own so that the system's architectures stay as they are, and points pkg-config and qemu to them.
use_aarch64_libraries() {
    install_packages qemu-user binutils-aarch64-linux-gnu libc6-dev-arm64-cross \
        libstdc++-12-dev-arm64-cross
    if [[ ! -d $1/usr ]]; then
        local package apt=(apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64
            -o "Dir::State::lists=$1/lists" -o Dir::State::status=/dev/null -o "Dir::Cache=$1")
        mkdir -p "$1/lists/partial"
        "${apt[@]}" update
        (cd "$1" && "${apt[@]}" download libuv1{,-dev} libck{0,-dev} libcmocka{0,-dev} \
            libglib2.0-{0,dev} libpcre2-{8-0,dev} libffi-dev)
        for package in "$1"/*.deb; do dpkg-deb -x "$package" "$1"; done
    fi
    local libraries=$1/usr/lib/aarch64-linux-gnu
    export PKG_CONFIG_SYSROOT_DIR=$1 PKG_CONFIG_LIBDIR=$libraries/pkgconfig
    export QEMU_LD_PREFIX=/usr/aarch64-linux-gnu QEMU_SET_ENV=LD_LIBRARY_PATH=$libraries
}
