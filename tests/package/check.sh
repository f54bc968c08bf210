#!/usr/bin/env bash
# One check of the packaging. The check `build` makes the packages that the others use.
# Usage: check.sh CHECK ROOT BUILD_DIRECTORY [EXTENSION...]
# shellcheck disable=SC2046 # pkg-config prints several words
set -euo pipefail
root=$2 build=$3 extensions=("${@:4}")
packages=$build/tests/package/packages
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp -r "$root/tests/package/consumer" "$scratch"
cp "$root/examples/small/hello.c" "$scratch/consumer"
cd "$scratch/consumer"

if [[ $1 == build ]]; then
    rm -rf "$packages"
    cpack --config "$build/CPackConfig.cmake" -B "$packages"
    cpack --config "$build/CPackSourceConfig.cmake" -B "$packages"
    exit
fi

# The package is unpacked under another prefix than its own, so no absolute path in it can work.
dpkg-deb --extract "$packages"/*.deb "$scratch"
prefix=$scratch/usr
libraries=$(dirname "$(find "$prefix" -name libcay.a)")
export PKG_CONFIG_PATH=$libraries/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
strict=(-O2 -Wall -Wextra -Wno-unused-parameter -pedantic -Werror)
read -ra shared <<<"$(pkg-config --cflags --libs cay) -Wl,-rpath,$libraries"

fail() {
    echo "$*" >&2
    exit 1
}

# assert_output TEXT PROGRAM [ARGUMENT...]
assert_output() {
    local output
    output=$("${@:2}") || fail "$2 exited with status $?"
    [[ $output == "$1" ]] || fail "$2 printed '$output', not '$1'"
}

# list_symbols LIBRARY
list_symbols() {
    local scope=--extern-only
    [[ $1 == *.so ]] && scope=--dynamic
    nm $scope --defined-only --just-symbols "$libraries/$1" | sort
}

check_exports() {
    for library in cay "${extensions[@]/#/cay-}"; do
        list_symbols "lib$library.so" >shared.txt
        [[ -s shared.txt ]] || fail "lib$library.so exports nothing"
        if grep -v "^${library/-/_}_" shared.txt; then fail "lib$library.so exports the above"; fi
        list_symbols "lib$library.a" | diff shared.txt - || fail "lib$library.a exports other symbols"
    done
    if readelf -d "$libraries/libcay.so" | grep NEEDED |
        grep -vE '\[(lib(uv|ck|c|m|gcc_s)\.so|ld-linux)'; then
        fail "libcay.so needs the libraries above"
    fi
}

# Each header compiles alone, and each function that the headers declare is in a library.
check_headers() {
    for header in "$prefix"/include/cay/*.h; do
        echo "#include <cay/${header##*/}>" | tee -a all.c >one.c
        for compiler in "gcc -xc -std=c11" "$CLANGXX -xc++ -std=c++11"; do
            $compiler "${strict[@]}" $(pkg-config --cflags cay) -fsyntax-only one.c
        done
    done
    gcc $(pkg-config --cflags cay) -fsyntax-only -aux-info all.txt all.c
    grep -oP 'extern [^(]*\b\Kcay_\w+(?= \()' all.txt | sort -u >declared.txt
    for library in cay "${extensions[@]/#/cay-}"; do list_symbols "lib$library.so"; done | sort >defined.txt
    if comm -23 declared.txt defined.txt | grep .; then fail "the above are declared but not defined"; fi
}

# build_with_pkg_config PKG_CONFIG_OPTION...
build_with_pkg_config() {
    cc -std=c11 "${strict[@]}" hello.c -o hello $(pkg-config "$@" cay) "-Wl,-rpath,$libraries"
    assert_output "3 spaces" ./hello
    for extension in "${extensions[@]}"; do
        cc -std=c11 "${strict[@]}" "$extension.c" -o program $(pkg-config "$@" "cay-$extension") \
            "-Wl,-rpath,$libraries"
        assert_output "$extension works" ./program
    done
}

check_pkg_config() { build_with_pkg_config --cflags --libs; }

check_static_pkg_config() {
    rm "$libraries"/libcay*.so*
    build_with_pkg_config --static --cflags --libs
}

# build_consumer CMAKE_OPTION...
build_consumer() {
    cmake -GNinja -B build "-DEXTENSIONS=$(IFS=';' && echo "${extensions[*]}")" "$@"
    cmake --build build
    for suffix in "" _shared; do
        assert_output "3 spaces" "build/hello$suffix"
        for extension in "${extensions[@]}"; do assert_output "$extension works" "build/$extension$suffix"; done
    done
}

# This one uses `cmake --install`, and moves the tree afterwards.
check_find_package() {
    cmake --install "$build" --prefix "$scratch/installed" >/dev/null
    mv "$scratch/installed" "$scratch/moved"
    build_consumer "-DCMAKE_PREFIX_PATH=$scratch/moved"
}

# Where only libuv and ck are known, the core is still found, and a component says what it lacks.
check_missing_dependency() {
    mkdir modules
    for module in libuv ck; do cp "$(pkg-config --variable=pcfiledir $module)/$module.pc" modules; done
    export PKG_CONFIG_LIBDIR=$PWD/modules PKG_CONFIG_PATH=$libraries/pkgconfig
    pkg-config --static --libs cay
    local configure=(cmake -GNinja -B build "-DCMAKE_PREFIX_PATH=$prefix")
    "${configure[@]}"
    if "${configure[@]}" -DEXTENSIONS=xml &>log.txt; then fail "an unknown component was found"; fi
    grep "no component 'xml'" log.txt
    if [[ " ${extensions[*]} " == *" tls "* ]]; then
        if "${configure[@]}" -DEXTENSIONS=tls &>log.txt; then fail "tls was found without OpenSSL"; fi
        grep libssl-dev log.txt
    fi
    cmake -GNinja -S "$root" -B core -DCAY_BUILD_PROGRAMS=OFF >/dev/null
    grep "skipped libcay-tls: install libssl-dev" core/skipped-parts.txt
}

# The repository is made from the source archive, so that one build checks both.
check_fetch_content() {
    mkdir "$scratch/cay"
    tar -xf "$packages"/*.tar.gz -C "$scratch/cay" --strip-components=1
    if find "$scratch/cay" -name CMakeCache.txt -o -name .git | grep .; then
        fail "the source archive contains the above"
    fi
    local git=(git -C "$scratch/cay" -c user.name=test -c user.email=)
    "${git[@]}" init -q --initial-branch=main
    "${git[@]}" add -A
    "${git[@]}" commit -qm "The source archive"
    build_consumer "-DCAY_URL=file://$scratch/cay" -DCMAKE_BUILD_TYPE=Debug
    if find build/_deps/cay-build -type f -executable ! -name 'libcay*.so*' | grep .; then
        fail "FetchContent built the programs above"
    fi
}

check_cplusplus() {
    for compiler in "g++ -std=c++11" "$CLANGXX -std=c++23"; do
        $compiler "${strict[@]}" caller.cpp -o caller "${shared[@]}"
        assert_output "heron 42" ./caller
    done
}

build_plugin() { cc "${strict[@]}" -shared -fPIC plugin.c -o plugin.so "${shared[@]}"; }

# The host is not linked to Cay: it arrives with the plugin, in a process that has a thread.
check_dlopen() {
    build_plugin
    cc "${strict[@]}" -pthread late_host.c -o late_host
    assert_output $'moved to 4\nmoved to 4' ./late_host ./plugin.so
}

check_plugin() {
    build_plugin
    cc "${strict[@]}" host.c -o host "${shared[@]}"
    assert_output "one type" ./host ./plugin.so
}

"check_$1"
