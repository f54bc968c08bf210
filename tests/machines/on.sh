#!/usr/bin/env bash
# Runs a command in a constrained environment. Usage: on.sh MACHINE COMMAND...
set -euo pipefail
machine=${1:?usage: on.sh MACHINE COMMAND...}
shift
case $machine in
one_core) set -- taskset --cpu-list "$(grep -oP 'Cpus_allowed_list:\s*\K\d+' /proc/self/status)" "$@" ;;
small_address_space) ulimit -v $((2 * 1024 * 1024)) ;;
few_descriptors) ulimit -n 64 ;;
small_stack) ulimit -s 128 ;;
valgrind)
    # Valgrind runs one thread at a time, and by default lets one that spins keep running.
    set -- valgrind --quiet --error-exitcode=99 --fair-sched=yes --leak-check=full "$@"
    ;;
*)
    echo "on.sh: there is no machine '$machine'" >&2
    exit 2
    ;;
esac
exec "$@"
