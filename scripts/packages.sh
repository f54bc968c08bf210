# shellcheck shell=bash disable=SC2034
# The Debian and Ubuntu packages that ./run needs, and how it gets them.

# The compiler and CMake are not among them, because Debian 12's are too old: see toolchains.sh.
build_packages=(libc6-dev binutils ninja-build pkg-config libuv1-dev libck-dev)
clang_packages=(clang-22 libclang-rt-22-dev llvm-22 clang-format-22 clang-tidy-22)
bench_packages=(python3 time libgc-dev libmimalloc-dev libzmq3-dev libglib2.0-dev)
http_packages=(libhttp-parser-dev libjansson-dev libsqlite3-dev libssl-dev curl wrk)
test_packages=(
    "${clang_packages[@]}" git shellcheck flake8 mypy
    libcmocka-dev gdb valgrind spin libsdl2-dev xvfb xauth xdotool redis-tools libnats-dev libcbor-dev
    "${http_packages[@]}"
    libssl-dev openssl qt6-base-dev qt6-qpa-plugins fonts-dejavu-core golang-go
    golang-github-{fxamacker-cbor,nats-io-go-nats,nats-io-jwt,nats-io-nkeys}-dev
)

apt_get() {
    local as_root=()
    ((EUID == 0)) || as_root=(sudo)
    "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get -qq "$@" >&2
}

# install_packages PACKAGE...: installs those that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        echo "run: this is not Debian or Ubuntu; assuming the equivalents of: $*" >&2
        return
    fi
    local package missing=()
    for package; do
        [[ $(dpkg-query -W -f='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            missing+=("$package")
    done
    ((${#missing[@]})) || return 0
    echo "run: installing ${missing[*]}" >&2
    apt_get update
    apt_get install -y --no-install-recommends "${missing[@]}"
}

# Installing a server's package would start it as a service. So these two only put a server that
# is missing in DIRECTORY, and that on PATH.

# unpack_redis DIRECTORY. Redis is one program, in redis-tools, that acts on the name it is called by.
unpack_redis() {
    mkdir -p "$1"
    PATH=$PATH:$1
    command -v redis-server >/dev/null || ln -sf "$(command -v redis-check-rdb)" "$1/redis-server"
}

# unpack_nats DIRECTORY
unpack_nats() {
    mkdir -p "$1"
    PATH=$PATH:/usr/sbin:$1/usr/sbin:$1/usr/bin
    command -v nats-server >/dev/null && return
    echo "run: unpacking nats-server into $1" >&2
    apt_get update
    (cd "$1" && apt-get -qq download nats-server && dpkg-deb -x nats-server_*.deb .)
}

# install_redis_clients DIRECTORY PACKAGE_JSON: the clients that cay-cache is tested with. Debian's
# redis-py predates RESP3.
install_redis_clients() {
    mkdir -p "$1"
    if ! cmp -s "$2" "$1/package.json"; then
        echo "run: installing node-redis and ioredis into $1" >&2
        cp "$2" "$1"
        npm install --prefix "$1" --silent --no-audit --no-fund --no-package-lock --ignore-scripts ||
            { rm "$1/package.json" && return 1; }
    fi
    if ! command -v micromamba >/dev/null; then
        echo "run: skipped the tests with redis-py: install micromamba, which fetches it" >&2
    elif [[ ! -d $1/python ]]; then
        echo "run: installing redis-py into $1" >&2
        micromamba create --yes --quiet --override-channels --channel conda-forge --no-deps \
            --prefix "$1/python" redis-py
    fi
}
