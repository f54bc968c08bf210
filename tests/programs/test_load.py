"""cay-bench load runs the load that it is given, and reports it."""

import json
import re
import tempfile
import unittest
from pathlib import Path
from typing import Any

from programs import run

QUICK = ["--live=2M", "--duration=200ms", "--quiet"]
MIB = 1 << 20


class Load(unittest.TestCase):
    def run_load(self, *options: str | Path) -> Any:
        result = run("cay-bench", "load", "--json", *QUICK, *options)
        self.assertEqual((result.returncode, result.stderr), (0, b""))
        return json.loads(result.stdout)

    def test_each_isolate_does_what_was_asked(self) -> None:
        report = self.run_load("--isolates", "3", "--sizes", "1K", "--survival", "20%")
        self.assertEqual(len(report["isolates"]), 3)
        for isolate in report["isolates"]:
            self.assertAlmostEqual(isolate["live_bytes"], 2 * MIB, delta=MIB / 10)
            self.assertAlmostEqual(isolate["bytes_per_second"],
                                   1024 * isolate["objects_per_second"],
                                   delta=1)
            pauses = isolate["pauses"]
            order = [pauses[f"{name}_ms"] for name in ("p50", "p90", "p99", "p999", "max", "total")]
            self.assertEqual(order, sorted(order))
            self.assertEqual(pauses["count"], sum(c["count"] for c in isolate["pause_causes"]))
            self.assertGreaterEqual(pauses["count"], isolate["young_collections"])
        total = report["all"]
        self.assertGreater(total["pauses"]["count"], 0)
        self.assertGreater(total["message_delays"]["count"], 0)
        self.assertLess(total["after_compaction"]["fragmentation"],
                        total["before_compaction"]["fragmentation"])

    def test_rates_are_ceilings(self) -> None:
        total = self.run_load("--isolates=1", "--allocation=1M", "--mutations=2k",
                              "--messages=0")["all"]
        self.assertTrue(0 < total["bytes_per_second"] < 1.01 * MIB)
        self.assertTrue(0 < total["mutations_per_second"] <= 2000)
        self.assertEqual(total["messages_per_second"], 0)

    def test_table_and_progress(self) -> None:
        result = run("cay-bench", "load", "--live=1M", "--allocation=1M", "--duration=1.5s")
        self.assertEqual(result.returncode, 0)
        self.assertEqual(re.findall(rb"^(?:isolate \d|all)", result.stdout, re.M),
                         [b"isolate 1", b"isolate 2", b"all"] * 3)
        self.assertIn(b"MiB in use\n", result.stderr)

    def test_the_page_stands_alone_and_a_title_stays_text(self) -> None:
        title = '</script><img src="x">\udcff'
        with tempfile.TemporaryDirectory() as directory:
            path = Path(directory) / "page.html"
            report = self.run_load("--html", path, "--title", title)
            page = path.read_text(encoding="utf-8")
        self.assertEqual(report["title"], title[:-1] + "\ufffd")
        self.assertEqual(json.loads(page.split("const report = ")[1].split("\n")[0]), report)
        self.assertEqual(page.count("</script>"), 1)
        self.assertEqual(page.count("{slices:[["), 2)
        self.assertNotRegex(page, r"<img|<link|\b(src|href)=\"|url\(")

    def test_a_wrong_flag_is_named(self) -> None:
        for wrong in ["--colour", "--live", "--live=lots", "--live=-1", "--live=nan", "--live=",
                      "--isolates=0", "--isolates=1.5", "--sizes=8", "--sizes=4K-64", "--sizes=64-",
                      "--survival=101", "--pause-aim=2", "--duration=0", "--messages=many",
                      "--limit=1M", "--json=yes", "-x", "extra"]:
            with self.subTest(wrong):
                result = run("cay-bench", "load", wrong)
                self.assertEqual((result.returncode, result.stdout), (2, b""))
                self.assertIn(wrong.split("=")[0].encode(), result.stderr)

    def test_failures_give_their_cause(self) -> None:
        for option, cause in [("--html=/dev/null/page", b"--html /dev/null/page"),
                              ("--limit=2049K", b"out of memory")]:
            result = run("cay-bench", "load", *QUICK, option)
            self.assertEqual((result.returncode, result.stdout), (1, b""))
            self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main()
