#!/usr/bin/env bash
# The check on includes passes the project and catches each wrong direction. Usage: ROOT
set -euo pipefail
check=$1/scripts/check-includes
"$check" "$1"

tree=$(mktemp -d)
trap 'rm -rf "$tree"' EXIT
while read -r layer header; do
    mkdir "$tree/$layer"
    echo "#include $header" >"$tree/$layer/wrong.c"
    if "$check" "$tree" >/dev/null 2>&1; then
        echo "not caught: $layer/ includes $header"
        exit 1
    fi
    rm -r "${tree:?}/$layer"
done <<'END'
base "heap/object.h"
heap "ports/mailbox.h"
heap <cay/port.h>
ports "../isolate/loop.h"
isolate "runtime/spawn.h"
include <uv.h>
include "base/vector.h"
runtime "extensions/tls/context.h"
runtime <cay/cbor.h>
runtime "heap/state.h"
isolate "heap/gc/mark.h"
extensions "ports/port.h"
examples "heap/heap.h"
bench "base/hash.h"
unlisted <stdio.h>
END
