#!/usr/bin/env bash
# Checks that the errors in rejected_captures.cpp are one static assertion for each marked line.
# Usage: rejected_captures.sh COMPILER FLAG...
set -euo pipefail
source=$(dirname "$0")/rejected_captures.cpp
errors=$("$@" -std=c++23 -DMISTAKES -fsyntax-only "$source" 2>&1 | grep 'error: ' || true)
expected_count=$(grep -c '// REJECTED$' "$source")
if grep -v 'cannot go to another isolate' <<<"$errors" || (($(wc -l <<<"$errors") != expected_count)); then
    printf 'expected %d rejected captures, and got:\n%s\n' "$expected_count" "$errors"
    exit 1
fi
