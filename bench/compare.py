"""Runs the workloads on Cay and its peers, interleaved, and prints medians and ratios."""

import argparse
import json
import os
import signal
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

HEAP = ("trees", "window", "cache", "neighbour")
MESSAGES = ("pingpong", "stream", "graph")
COMMON = HEAP + MESSAGES + ("spawn", "swarm")
PROGRAMS = ("splay", "interpreter", "rewire")
CROWDS = ("crowd-pingpong", "crowd-stream")
ACTORS = ("ring", "skynet", "big", "sessions", "crowded-neighbour")
WITHOUT_PEER = ("timers", "state", "connections", "idle", "fanin", "offload")
WORKLOADS = COMMON + ACTORS + CROWDS + ("lookup",) + WITHOUT_PEER + PROGRAMS

Figures = dict[str, float]


@dataclass(frozen=True)
class Peer:
    name: str
    workloads: tuple[str, ...]
    in_c: bool = False
    # The largest N at which a workload fits in memory or ends in reasonable time.
    largest: dict[str, int] = field(default_factory=dict)


PEERS = (
    Peer("dart", COMMON + CROWDS),
    Peer("erlang", COMMON + ACTORS + ("lookup",)),
    Peer("go", COMMON + ACTORS + ("lookup",)),
    Peer("caf", ("ring", "skynet", "big")),
    Peer("ocaml", ("trees", "window", "cache")),
    Peer("node", COMMON, largest={"spawn": 200, "swarm": 100}),
    Peer("java-g1", HEAP),
    Peer("java-parallel", HEAP),
    Peer("java-zgc", HEAP),
    Peer("dotnet", HEAP),
    Peer("boehm", HEAP + PROGRAMS, in_c=True),
    Peer("mimalloc", HEAP + PROGRAMS, in_c=True),
    Peer("zeromq", MESSAGES + ("fanin",), in_c=True),
    Peer("libuv", ("offload",), in_c=True),
    Peer("cay-shared", ("trees", "pingpong", "stream", "interpreter"), in_c=True),
    Peer("cay-threads", ("pingpong", "spawn", "swarm"), in_c=True, largest={"swarm": 10000}),
    Peer("floor", ("trees", "cache", "pingpong", "spawn"), in_c=True),
)


class RunFailed(Exception):
    """A program failed, took too long, or gave another check than Cay's."""


def measure(program: Path, workload: str, n: int | None, timeout: float) -> Figures:
    """Runs a workload once. GNU time takes the peak RSS: a child of this process would inherit
    Python's own as its starting value."""
    with tempfile.NamedTemporaryFile("r") as usage:
        command = ["time", "-o", usage.name, "-f", "%M %U %S", str(program), workload]
        if n is not None:
            command.append(str(n))
        with subprocess.Popen(command, stdout=subprocess.PIPE, start_new_session=True) as process:
            try:
                output = process.communicate(timeout=timeout)[0]
            except subprocess.TimeoutExpired:
                raise RunFailed(f"took over {timeout:g} s") from None
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
        if process.returncode != 0:
            raise RunFailed(f"exited with status {process.returncode}")
        kib, user, system = map(float, usage.read().split())
    try:
        figures: Figures = json.loads(output)
    except ValueError:
        raise RunFailed(f"printed {output[:80]!r}, which is not JSON") from None
    del figures["workload"]
    if "stalled_ms" in figures:
        figures["stalled_%"] = figures["stalled_ms"] / figures["seconds"] / 10
    return {**figures, "rss_mib": kib / 1024, "cpu_s": user + system}


class Comparison:
    """All runs of one workload."""

    def __init__(self, workload: str, options: argparse.Namespace) -> None:
        self.workload = workload
        self.options = options
        self.cay: Path = options.build / "bin" / "cay-bench"
        self.runs: dict[str, list[Figures]] = {"cay": []}
        self.failures: dict[str, str] = {}
        self.checks: dict[int, float] = {}

    def measure(self, program: Path, n: int | None) -> Figures:
        return measure(program, self.workload, n, self.options.timeout)

    def record(self, name: str, program: Path, n: int | None) -> None:
        """Adds one run, whose check must be the one that Cay gives for the same N."""
        if name in self.failures:
            return
        try:
            figures = self.measure(program, n)
            n = int(figures["n"])
            if n not in self.checks:
                self.checks[n] = (figures if name == "cay" else self.measure(self.cay, n))["check"]
            if figures["check"] != self.checks[n]:
                raise RunFailed(f"gave the check {figures['check']}, and Cay {self.checks[n]}")
            self.runs.setdefault(name, []).append(figures)
        except RunFailed as failure:
            self.failures[name] = str(failure)

    def run(self, peers: list[tuple[Peer, Path]]) -> None:
        for _ in range(self.options.runs):
            self.record("cay", self.cay, self.options.n)
            if "cay" in self.failures:
                return
            n = int(self.runs["cay"][0]["n"])
            for peer, program in peers:
                # The floor's two threads only spin, so on one core each trip takes a time slice.
                spins = peer.name == "floor" and self.workload == "pingpong"
                if self.workload in peer.workloads and not (spins and self.options.one_core):
                    self.record(peer.name, program, min(n, peer.largest.get(self.workload, n)))

    def get_medians(self) -> dict[str, Figures]:
        return {
            name: {key: statistics.median(run[key] for run in runs) for key in runs[0]}
            for name, runs in self.runs.items()
            if name not in self.failures
        }

    def show(self) -> None:
        medians = self.get_medians()
        if "cay" in medians:
            cay = medians["cay"]
            print(f"\n{self.workload}, N = {cay['n']:.0f}, median of {self.options.runs}")
            print_table(self.format_rows(medians))
        for name, reason in self.failures.items():
            print(f"FAILED: {self.workload} on {name} {reason}")
        sys.stdout.flush()

    def format_rows(self, medians: dict[str, Figures]) -> list[list[str]]:
        cay = medians["cay"]
        columns = [key for key in cay if key not in ("n", "check", "seconds")]
        rows = [["", "seconds", "spread", "cay/peer", *columns]]
        for name, figures in sorted(medians.items(), key=lambda item: get_unit_time(item[1])):
            times = [run["seconds"] for run in self.runs[name]]
            ratio = get_unit_time(cay) / get_unit_time(figures)
            rows.append([
                name if figures["n"] == cay["n"] else f"{name} (N = {figures['n']:.0f})",
                format_number(figures["seconds"]),
                f"{(max(times) - min(times)) / max(figures['seconds'], 1e-6):.0%}",
                "" if name == "cay" else format_number(ratio),
                *(format_number(figures[key]) if key in figures else "" for key in columns),
            ])
        return rows


def get_unit_time(figures: Figures) -> float:
    """Seconds for each unit of N, which compares a peer that runs a smaller N."""
    return max(figures["seconds"], 1e-6) / figures["n"]


def format_number(value: float) -> str:
    return f"{value:.0f}" if value >= 100 else f"{value:.3g}"


def print_table(rows: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows)]
    for name, *cells in rows:
        aligned = (cell.rjust(width) for cell, width in zip(cells, widths[1:]))
        print("  " + "  ".join([name.ljust(widths[0]), *aligned]))


def find_peers(options: argparse.Namespace) -> list[tuple[Peer, Path]]:
    """Builds the peers whose toolchains are there, and says how to get the rest."""
    selected = [peer for peer in PEERS if options.peers is None or peer.name in options.peers]
    selected = [peer for peer in selected if set(peer.workloads) & set(options.workloads)]
    script = Path(__file__).parent / "peers" / "build"
    home = options.build / "peers"
    if not options.peers_dir and not all(peer.in_c for peer in selected):
        subprocess.run([script, home], check=True)
    others = options.peers_dir or home / "bin"
    located = [(peer, (home / "c" if peer.in_c else others) / peer.name) for peer in selected]
    missing = [peer.name for peer, program in located if not program.exists()]
    if missing:
        print(f"Skipped: {', '.join(missing)}. Put their toolchains on PATH, or fetch them all "
              f"with micromamba:\n  {script} --install {home}")
    return [(peer, program) for peer, program in located if program.exists()]


def parse_positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench", description=__doc__)
    add = parser.add_argument
    add("workloads", nargs="*", metavar="WORKLOAD", help=f"default: {' '.join(WORKLOADS)}")
    add("--runs", type=parse_positive, default=3, help="runs of each program (default: 3)")
    add("-n", "--n", type=parse_positive, help="the workloads' N (default: each one's own)")
    add("--peers", metavar="NAME,...", type=lambda text: text.split(",") if text else [],
        help=f"only these of: {' '.join(peer.name for peer in PEERS)}")
    add("--peers-dir", metavar="DIR", type=Path,
        help="where the peers that are not written in C are already built")
    add("--one-core", action="store_true", help="pin every program to one core")
    add("--timeout", type=parse_positive, default=300, help="seconds for a run (default: 300)")
    add("--json", metavar="FILE", type=Path, help="also write the medians to this file")
    add("--build", metavar="DIR", type=Path, default=Path(__file__).parent.parent / "build",
        help="the CMake build directory")
    options = parser.parse_intermixed_args()
    options.workloads = options.workloads or WORKLOADS
    for kind, given, known in (
        ("workload", options.workloads, WORKLOADS),
        ("peer", options.peers or (), tuple(peer.name for peer in PEERS)),
    ):
        for name in given:
            if name not in known:
                parser.error(f"there is no {kind} '{name}'; choose from: {' '.join(known)}")
    return options


def main() -> int:
    options = parse_options()
    peers = find_peers(options)
    if options.one_core:
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    comparisons = [Comparison(workload, options) for workload in options.workloads]
    for comparison in comparisons:
        comparison.run(peers)
        comparison.show()
    if options.json:
        medians = {comparison.workload: comparison.get_medians() for comparison in comparisons}
        options.json.write_text(json.dumps(medians, indent=2) + "\n")
    return 1 if any(comparison.failures for comparison in comparisons) else 0


if __name__ == "__main__":
    sys.exit(main())
