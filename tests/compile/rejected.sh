#!/usr/bin/env bash
# Checks that rejected.c compiles without warnings in the oldest and newest supported standards, and
# does not compile with any one of its mistakes defined. Usage: rejected.sh COMPILER c|c++ FLAG...
set -euo pipefail
source=$(dirname "$0")/rejected.c
language=$2
compile=("$1" "-x$language" "${@:3}" -fsyntax-only)
for standard in "${language}11" "${language/c/gnu}11" "${language}23"; do
    "${compile[@]}" "-std=$standard" -Wall -Wextra -Wshadow -pedantic -Werror "$source"
done

# A mistake whose name starts with CXX_ exists only in C++.
mistakes=$(sed -n 's/^#ifdef \(MISTAKE_[A-Z_]*\).*/\1/p' "$source")
[[ -n $mistakes ]]
status=0
for mistake in $mistakes; do
    [[ $language == c && $mistake == MISTAKE_CXX_* ]] && continue
    # Warnings are off: the mistake must be an error whatever the user's flags.
    if "${compile[@]}" "-std=${language}11" -w "-D$mistake" "$source" 2>/dev/null; then
        echo "$1 accepts $mistake"
        status=1
    fi
done
exit "$status"
