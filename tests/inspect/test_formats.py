"""Traces, snapshots and listings have the structure that their viewers rely on."""

import json
import os
import random
import subprocess
import sys
import tempfile
import unittest
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

FIXTURE, BENCH = sys.argv[1:3]
RAW_NAME = b'"a\\b"</script><b>&\n\xc3\xa9\xf0\x9f\x8c\xb4\xff\xed\xa0\x80\xe2\x82'
NAME = RAW_NAME.decode(errors="replace")

Event = dict[str, Any]


def parse(text: bytes) -> Any:
    assert b"<" not in text
    return json.loads(text.decode("ascii"))


class Case(unittest.TestCase):
    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.file = Path(directory.name) / "output"

    def start(self, *command: str | bytes | Path, trace: str | Path = "") -> Any:
        return subprocess.Popen(command, env={**os.environ, "CAY_TRACE": str(trace)},
                                stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                stderr=subprocess.PIPE)

    def finish(self, process: Any, stdin: bytes = b"") -> bytes:
        output, errors = process.communicate(stdin)
        self.assertEqual((process.returncode, errors), (0, b""))
        return bytes(output)


class Text(Case):
    def test_any_bytes_match_a_utf8_decoder(self) -> None:
        chance = random.Random(1)
        awkward = b'\0\x1f"\\<a\x7f\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5\xff'
        lines = [bytes(chance.choices(awkward, k=chance.randrange(9))) for _ in range(20000)]
        output = self.finish(self.start(FIXTURE, "quote", ""), b"\n".join(lines) + b"\n")
        self.assertEqual([parse(line) for line in output.splitlines()],
                         [line.decode(errors="replace") for line in lines])

    def test_listing(self) -> None:
        main, other = parse(self.finish(self.start(FIXTURE, "list", RAW_NAME)))
        self.assertEqual((main["name"], other["name"]), ("main", NAME))
        self.assertEqual((main["activity"], main["waiting_messages"]), ("running", 1))
        self.assertEqual([port["port"] for port in main["ports"]], [main["inbox"]])
        self.assertEqual(len(other["heap"]["pause_histogram"]), 24)


class Trace(Case):
    def read_events(self, path: Path | None = None) -> list[Event]:
        events = list(parse((path or self.file).read_bytes())["traceEvents"])
        self.check_nesting(events)
        return events

    def check_nesting(self, events: list[Event]) -> None:
        """A viewer cannot draw two slices of one track that overlap in part."""
        open_ends: dict[int, list[int]] = defaultdict(list)
        for start, minus_length, track in sorted(
                (round(e["ts"] * 1000), -round(e["dur"] * 1000), e["tid"])
                for e in events if e["ph"] == "X"):
            ends = open_ends[track]
            while ends and ends[-1] <= start:
                ends.pop()
            if ends:
                self.assertLessEqual(start - minus_length, ends[-1])
            ends.append(start - minus_length)

    def get_track_names(self, events: list[Event]) -> dict[int, str]:
        return {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}

    def count_flows(self, events: list[Event]) -> Counter[tuple[str, str]]:
        """Counts them by the names of their ends, each of which must lie in a slice."""
        tracks = self.get_track_names(events)
        slices = {(e["tid"], e["ts"], e["name"]) for e in events if e["ph"] == "X"}
        starts: dict[str, Event] = {}
        found: Counter[tuple[str, str]] = Counter()
        for event in events:
            if event["ph"] == "s":
                self.assertIs(starts.setdefault(event["id"], event), event)
            if event["ph"] != "f":
                continue
            self.assertIn(event["id"], starts, "DevTools needs the start earlier in the file")
            start, end = starts.pop(event["id"]), event
            self.assertLessEqual(start["ts"], end["ts"])
            self.assertIn((start["tid"], start["ts"], "send"), slices)
            self.assertIn((end["tid"], end["ts"], "receive"), slices)
            found[tracks[start["tid"]], tracks[end["tid"]]] += 1
        return found

    def test_tracks_phases_counters_and_flows(self) -> None:
        self.finish(self.start(FIXTURE, "talk", RAW_NAME, trace=self.file))
        events = self.read_events()
        self.assertEqual(self.count_flows(events), {("main", NAME): 50, (NAME, "main"): 50,
                                                    ("poster", "main"): 1, ("main", "worker"): 1})
        tracks = self.get_track_names(events)
        phases = Counter((tracks[e["tid"]], e["name"], e["args"]["cause"])
                         for e in events if e["cat"] == "collection")
        self.assertEqual(phases[NAME, "scavenge", "requested"], 50)
        for phase in "snapshot", "mark", "sweep":
            self.assertIn(("main", phase, "requested"), phases)
        sizes = [sum(e["args"].values()) for e in events if e["name"] == "heap of main 1"]
        self.assertGreater(max(sizes), 1 << 20)
        self.assertTrue(any(e["ph"] == "C" and NAME in e["name"] for e in events))

    def test_is_complete_after_each_run(self) -> None:
        process = self.start(FIXTURE, "twice", "echo", trace=self.file)
        process.stdout.readline()
        self.assertEqual(self.count_flows(self.read_events())["main", "echo"], 50)
        self.finish(process)
        self.assertEqual(self.count_flows(self.read_events())["main", "echo"], 100)

    def test_is_complete_after_exit_with_isolates_running(self) -> None:
        process = self.start(FIXTURE, "exit", "echo", trace=f"{self.file}-%p.json")
        process.communicate()
        events = self.read_events(Path(f"{self.file}-{process.pid}.json"))
        self.assertEqual(self.count_flows(events)["main", "echo"], 50)

    def test_a_stalled_file_loses_messages_and_blocks_no_isolate(self) -> None:
        os.mkfifo(self.file)
        process = self.start(FIXTURE, "flood", "", trace=self.file)
        self.assertEqual(process.stdout.readline(), b"done\n")
        process.stdin.write(b"\n")
        process.stdin.flush()
        kept = subprocess.run(["grep", "-vF", '"message"', self.file], capture_output=True).stdout
        self.finish(process)
        events = parse(kept.replace(b",\n]", b"\n]"))["traceEvents"]
        self.assertLessEqual({"events lost", "mark"}, {e["name"] for e in events})

    @unittest.skipIf(len(os.sched_getaffinity(0)) < 2, "a helper needs a core")
    def test_gc_worker_slices_name_their_isolate(self) -> None:
        self.finish(self.start(BENCH, "load", "--isolates=1", "--live=16M", "--duration=300ms",
                               "--quiet", trace=self.file))
        events = self.read_events()
        tracks = self.get_track_names(events)
        helped = {tracks[e["args"]["isolate"]] for e in events
                  if e["ph"] == "X" and tracks[e["tid"]] == "helper"}
        self.assertEqual(helped, {"isolate 1"})

    def test_a_bad_path_is_named_and_the_program_continues(self) -> None:
        for path in self.file / "missing", Path("/dev/full"):
            process = self.start(FIXTURE, "talk", "echo", trace=path)
            errors = process.communicate()[1].decode()
            self.assertEqual(process.returncode, 0)
            self.assertRegex(errors, rf"\Acay: cannot write the trace to {path}: .*\n\Z")


class Graph:
    """A snapshot's nodes by number, with their edges as (type, name or index, target)."""

    def __init__(self, path: Path) -> None:
        data = parse(path.read_bytes())
        head, nodes, edges = data["snapshot"], data["nodes"], data["edges"]
        width, kinds = len(head["meta"]["node_fields"]), head["meta"]["edge_types"][0]
        assert len(nodes) == width * head["node_count"] and len(edges) == 3 * head["edge_count"]
        assert len(set(nodes[2::width])) == head["node_count"]
        assert sum(nodes[4::width]) == head["edge_count"]
        self.names = [data["strings"][name] for name in nodes[1::width]]
        self.sizes = nodes[3::width]
        self.edges: dict[int, list[tuple[str, str | int, int]]] = defaultdict(list)
        owners = (node for node, count in enumerate(nodes[4::width]) for _ in range(count))
        for owner, kind, name, target in zip(owners, edges[::3], edges[1::3], edges[2::3]):
            assert target % width == 0 and target < len(nodes)
            label = name if kinds[kind] == "element" else data["strings"][name]
            self.edges[owner].append((kinds[kind], label, target // width))

    def follow(self, start: str, *labels: str | int) -> int:
        node = self.names.index(start)
        for label in labels:
            node, = (target for _, name, target in self.edges[node] if name == label)
        return node

    def get_texts_under(self, root: str) -> set[str]:
        return {self.names[text] for _, _, held in self.edges[self.follow(root)]
                for _, name, text in self.edges[held] if name == "text"}


class Snapshot(Case):
    def test_shows_what_retains_each_object(self) -> None:
        self.finish(self.start(FIXTURE, "snapshot", RAW_NAME, self.file))
        graph = Graph(self.file)

        def name_at(*labels: str | int) -> str:
            return str(graph.names[graph.follow("(state)", 0, *labels)])

        self.assertIn("on the stack", graph.get_texts_under("(stack)"))
        self.assertEqual(graph.get_texts_under("(root ranges)"), {"in a range"})
        self.assertEqual(graph.get_texts_under("(retained)"), {"retained"})
        self.assertEqual(graph.get_texts_under("(callback contexts)"), {"a context"})
        self.assertEqual(name_at(), "root_record")
        self.assertEqual(name_at("list", 555, "text"), "listed")
        self.assertEqual(name_at("map", "user:42", "text"), "mapped")
        self.assertEqual((name_at("odd"), name_at("odd", NAME)), (NAME, NAME))
        self.assertEqual(graph.sizes[graph.follow("root_record", "buffer", "native")], 123456)
        self.assertEqual(graph.sizes[graph.follow("root_record", "chain")], 16)
        counts = Counter(graph.names)
        self.assertEqual(counts["link_node"], 100000)
        self.assertLess(counts["garbage"], 10)

        key = graph.follow("(retained)", 0)
        value = graph.follow("(retained)", 0, "its value in a weak map")
        self.assertEqual(graph.edges[graph.follow("cay_weak")], [("weak", "target", key)])
        self.assertEqual(graph.edges[graph.follow("cay_weak_map entry")],
                         [("weak", "key", key), ("weak", "value", value)])

    def test_a_failed_write_names_the_file(self) -> None:
        for path in self.file / "missing", Path("/dev/full"):
            process = self.start(BENCH, "spawn", "1", "--snapshot", path)
            self.assertIn(f"cannot write {path}: ", process.communicate()[1].decode())
            self.assertEqual(process.returncode, 1)

    def test_each_workloads_data_is_live_in_its_snapshot(self) -> None:
        for workload, n, name, min_count in [
                ("trees", 10, "node", 2047), ("window", 500, "cay_bytes", 500),
                ("cache", 500, "cell", 500), ("neighbour", 500, "cell", 500),
                ("pingpong", 10, "endpoint", 1), ("stream", 1000, "endpoint", 1),
                ("graph", 500, "entry", 500), ("swarm", 10, "driver", 1),
                ("fanin", 80, "endpoint", 1), ("offload", 100, "job_run", 1),
                ("splay", 200, "splay_node", 200), ("interpreter", 1, "value", 1000),
                ("rewire", 300, "vertex", 300)]:
            with self.subTest(workload):
                self.finish(self.start(BENCH, workload, str(n), "--snapshot", self.file))
                self.assertGreaterEqual(Graph(self.file).names.count(name), min_count)


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1] + sys.argv[3:])
