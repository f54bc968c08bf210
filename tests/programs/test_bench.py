"""cay-bench gives the checks that docs/workloads.md defines, and compare.py holds peers to them."""

import json
import subprocess
import sys
import tempfile
import unittest
from collections.abc import Callable
from pathlib import Path

from programs import BUILD, SANITIZER, run

COMPARE = Path(__file__).parents[2] / "bench" / "compare.py"
SEED = 2463534242


def triangle(n: int) -> int:
    return n * (n - 1) // 2


def nodes(depth: int) -> int:
    return (2 << depth) - 1


def make_rand(state: int = SEED) -> Callable[[], int]:
    def rand() -> int:
        nonlocal state
        state ^= state << 13 & 0xFFFFFFFF
        state ^= state >> 17
        state ^= state << 5 & 0xFFFFFFFF
        return state

    return rand


def big_check(n: int) -> int:
    generators = [make_rand(SEED + index) for index in range(120)]
    return sum(seq + rand() % 120 for rand in generators for seq in range(1, n + 1))


def sessions_check(n: int) -> int:
    rand = make_rand()
    sessions: list[list[int]] = [[] for _ in range(n)]
    for seq in range(8 * n):
        sessions[rand() % n].append(seq)
    return sum(16 + sum(seqs[-4:]) for seqs in sessions)


def lookup_check(n: int) -> int:
    generators = [make_rand(SEED + index) for index in range(8)]
    return 5 * sum(rand() % n for rand in generators for _ in range(n // 10))


def cache_check(n: int) -> int:
    rand = make_rand()

    def chain() -> int:
        return sum(16 + r % 113 + (r >> 8) % 256 for r in [rand() for _ in range(1 + rand() % 4)])

    slots, check = [chain() for _ in range(n)], 0
    for _ in range(10 * n):
        k = rand() % n
        if rand() % 2:
            slots[k] = chain()
        else:
            check += slots[k]
    return check


# Each workload's N, check and own figures.
EXPECTED = {
    "trees": (12, nodes(13) + nodes(12) + sum(nodes(d) << 16 - d for d in range(4, 13, 2)), ""),
    "window": (3000, sum(i % 256 for i in range(27000, 30000)), "max_ms"),
    "cache": (10000, cache_check(10000), "max_ms"),
    "neighbour": (3000, cache_check(3000), "max_ms stalled_ms frames"),
    "pingpong": (1000, triangle(1001) + 16 * 1000, ""),
    "stream": (30000, triangle(30000) + 16 * 30000, ""),
    "graph": (2000, 20 * (triangle(2000) + 64 * 2000), "send_max_ms"),
    "spawn": (100, triangle(100), ""),
    "swarm": (50, triangle(50), "kib_per_isolate"),
    "pingpong --threads": (1000, triangle(1001) + 16 * 1000, ""),
    "spawn --threads": (100, triangle(100), ""),
    "swarm --threads": (50, triangle(50), "kib_per_isolate"),
    "ring": (2345, 345 + 16, ""),
    "skynet": (1234, triangle(1234), ""),
    "big": (20, big_check(20), ""),
    "sessions": (500, sessions_check(500), "kib_per_isolate"),
    "crowded-neighbour": (3000, cache_check(3000), "p99_late_ms max_late_ms"),
    "timers": (700, triangle(700), "kib_per_isolate inspect_ms"),
    "state": (200, 500 * triangle(21), "kib_per_isolate call_us hop_us busy_kib_per_isolate"),
    "connections": (20, 10000, "kib_per_isolate echo_us"),
    "lookup": (3000, lookup_check(3000), "publish_ms"),
    "fanin": (16000, 8 * triangle(2000) + 16 * 16000, ""),
    "offload": (1000, triangle(1000) + triangle(21) + 16 * 1021, "round_trip_us"),
}


class Workloads(unittest.TestCase):
    def test_checks(self) -> None:
        for workload, (n, check, figures) in EXPECTED.items():
            with self.subTest(workload):
                result = run("cay-bench", *workload.split(), str(n))
                self.assertEqual((result.returncode, result.stderr), (0, b""))
                report = json.loads(result.stdout)
                self.assertEqual(list(report),
                                 ["workload", "n", "check", "seconds", *figures.split()])
                self.assertEqual(list(report.values())[:3], [workload.split()[0], n, check])

    def test_programs_agree_with_themselves_under_verification(self) -> None:
        for workload, n in (("splay", "2000"), ("interpreter", "2"), ("rewire", "2000")):
            with self.subTest(workload):
                plain, verified = (json.loads(run("cay-bench", workload, n, debug=debug).stdout)
                                   for debug in ("", "verify"))
                self.assertEqual(plain["check"], verified["check"])

    def test_bad_arguments_are_named(self) -> None:
        for arguments in ("forest", "trees 0", "trees 99", "trees 4x", "stream 1500", "trees 4 x",
                          "features nothing", "trees --fast", "--threads ring",
                          "features --fast", "stress --seed 1x", "stress --fast", "stress now"):
            result = run("cay-bench", *arguments.split())
            self.assertEqual((result.returncode, result.stdout), (2, b""))
            self.assertIn(f"'{arguments.split()[-1]}'".encode(), result.stderr)

    @unittest.skipIf(SANITIZER == "thread", "TSan cannot see the locks inside GLib")
    def test_every_feature_runs(self) -> None:
        result = run("cay-bench", "features", "--quick", "--json")
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        rows = [json.loads(line) for line in result.stdout.splitlines()]
        self.assertIn("map-get-string", {row["feature"] for row in rows})
        self.assertTrue(all(row["cay_ns"] > 0 for row in rows))


@unittest.skipIf(SANITIZER, "the peers are not built with sanitizers")
class Comparison(unittest.TestCase):
    def compare(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run([sys.executable, COMPARE, "--build", BUILD, "--runs=1", *arguments],
                              capture_output=True, text=True)

    def test_peers_in_c_agree(self) -> None:
        for n, workloads, peers in (
            ("10", "trees interpreter", "boehm,mimalloc"),
            ("2000", "window cache neighbour splay rewire", "boehm,mimalloc"),
            ("100", "spawn swarm pingpong", "cay-threads"),
            ("2000", "pingpong stream graph fanin offload", "zeromq,libuv"),
        ):
            result = self.compare("-n", n, "--peers", peers, *workloads.split())
            self.assertEqual(result.returncode, 0, result.stdout + result.stderr)
            for name in workloads.split() + peers.split(","):
                self.assertIn(name, result.stdout)

    def test_a_wrong_check_fails(self) -> None:
        with tempfile.TemporaryDirectory() as peers:
            report = json.dumps({"workload": "trees", "n": 4, "check": 1, "seconds": 1})
            Path(peers, "go").write_text(f"#!/bin/sh\necho '{report}'\n")
            Path(peers, "go").chmod(0o755)
            result = self.compare("-n4", "--peers=go,dart", "--peers-dir", peers, "trees")
        self.assertEqual(result.returncode, 1)
        self.assertIn("FAILED: trees on go gave the check 1", result.stdout)
        self.assertIn("Skipped: dart", result.stdout)


if __name__ == "__main__":
    unittest.main()
