#!/usr/bin/env bash
# Checks the Spin models in this directory, or those named. Usage: check.sh [MODEL.pml...]
#
# A model must pass a complete search. Each FAULT_ name in it is a switch that plants a fault, and
# with each one defined in turn the search must find an error. A model needs at least one.
set -euo pipefail
directory=$(dirname "$(realpath "$0")")
if (($# == 0)); then set -- "$directory"/*.pml; fi
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# search MODEL OPTIMISATION [SWITCH]: writes the verifier's report to $scratch/report.
search() {
    (
        cd "$scratch"
        cp "$1" model.pml
        cp "$directory"/*.inc .
        spin ${3:+"-D$3"} -a model.pml >report || fail "$1 is not valid Promela"
        cc "$2" -w -DMEMLIM=1024 -o pan pan.c
        ./pan -a -n -m100000 -w22 >report 2>&1
    )
}

fail() {
    cat "$scratch/report"
    echo "FAILED: $1"
    exit 1
}

report_matches() { grep -Eq "$1" "$scratch/report"; }

for model in "$@"; do
    model=$(realpath "$model")
    name=$(basename "$model")
    search "$model" -O1
    report_matches 'errors: 0$' || fail "$name has an error"
    if report_matches 'Search not completed|depth too small'; then fail "$name: search cut short"; fi
    echo "$name: no error in $(awk '/states, stored/ { print $1 }' "$scratch/report") states"

    faults=$(grep -ow 'FAULT_[A-Z0-9_]\+' "$model" | sort -u) || fail "$name plants no fault"
    for fault in $faults; do
        search "$model" -O0 "$fault"
        found=$(grep -Eom1 'assertion violated.*|(invalid end state|acceptance cycle) \(at.*' \
            "$scratch/report") || fail "$name does not catch $fault"
        echo "$name with $fault: $found"
    done
done
