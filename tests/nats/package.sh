#!/usr/bin/env bash
# libcay-nats as its users get it, installed. Usage: package.sh ROOT BUILD_DIRECTORY
# shellcheck disable=SC2046 # pkg-config prints several words
set -euo pipefail
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cp "$1/examples/nats/shop.c" "$scratch"
cmake --install "$2" --prefix "$scratch/prefix" >/dev/null
cd "$scratch"
libraries=$(dirname "$(find "$PWD/prefix" -name libcay-nats.a)")
export PKG_CONFIG_PATH=$libraries/pkgconfig

# runs PROGRAM: it gets as far as the library's refusal of a URL, so no server is needed.
runs() { ("$1" buy ws://shop.test tea 2>&1 || true) | grep "neither nats:// nor tls://"; }

# The libraries export what the header declares, and nothing else.
grep -oP '\bcay_nats_\w+(?=\((const|cay_nats) )' prefix/include/cay/nats.h | sort >declared.txt
nm --dynamic --defined-only --just-symbols "$libraries/libcay-nats.so" | sort | diff declared.txt -
nm --extern-only --defined-only --just-symbols "$libraries/libcay-nats.a" | sort | diff declared.txt -

cc shop.c -o shared $(pkg-config --cflags --libs cay-nats) "-Wl,-rpath,$libraries"
runs ./shared

cat >CMakeLists.txt <<'END'
cmake_minimum_required(VERSION 3.21)
project(shop C)
find_package(cay REQUIRED COMPONENTS ${WANTED})
foreach(library ${LIBRARIES})
  add_executable(${library} shop.c)
  target_link_libraries(${library} PRIVATE cay::${library})
endforeach()
END
configure=(cmake -GNinja "-DCMAKE_PREFIX_PATH=$PWD/prefix")
"${configure[@]}" -B build -DWANTED=nats "-DLIBRARIES=nats;nats_shared"
cmake --build build
runs build/nats
runs build/nats_shared

# Where only libuv and ck are known, the core is still found, and the component says what it lacks.
mkdir few
for package in libuv ck; do cp "$(pkg-config --variable=pcfiledir $package)/$package.pc" few; done
PKG_CONFIG_LIBDIR=$PWD/few pkg-config --static --libs cay
PKG_CONFIG_LIBDIR=$PWD/few "${configure[@]}" -B core
(PKG_CONFIG_LIBDIR=$PWD/few "${configure[@]}" -B lacking -DWANTED=nats 2>&1 || true) | grep libjansson-dev

rm "$libraries"/libcay*.so*
cc shop.c -o static $(pkg-config --static --cflags --libs cay-nats)
runs ./static
