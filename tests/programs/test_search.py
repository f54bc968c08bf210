"""cay-search and cay-bench-qt on an X server of their own, with real key presses."""

import json
import re
import subprocess
import unittest

from programs import program
from x_server import XServerTest

LINE_COUNT = 20_000


def make_line(number: int) -> str:
    return f"line {number} " + ("has a Needle" if number % 7 == 0 else "is hay")


class Search(XServerTest):
    title_prefix = "cay-search:"

    def start_search(self, text: str, line_count: int) -> "subprocess.Popen[str]":
        path = self.directory / "document.txt"
        path.write_text(text)
        search = self.start_process(program("cay-search"), path)
        self.wait_for_title(f": {line_count} lines$")
        self.focus_window()
        return search

    def assert_quits(self, search: "subprocess.Popen[str]") -> None:
        self.run_xdotool("key", "ctrl+q")
        self.assertEqual(search.wait(60), 0)

    def test_typing_finds_lines(self) -> None:
        text = "\n".join(map(make_line, range(1, LINE_COUNT + 1)))
        search = self.start_search(text, LINE_COUNT)
        self.press_keys("n e e d l e", f': {LINE_COUNT // 7} lines with "needle", from line 7$')
        self.press_keys("x", ': 0 lines with "needlex"$')
        self.press_keys("ctrl+a 1 9 9 9 9", ': 1 lines with "19999", from line 19999$')
        self.press_keys("ctrl+a BackSpace", f": {LINE_COUNT} lines$")
        self.assert_quits(search)

    def test_escape_cancels(self) -> None:
        search = self.start_search(("a" * 500 + "\n") * LINE_COUNT, LINE_COUNT)

        def is_cancelled() -> bool:
            """A search may finish before the second key arrives, so this is retried."""
            self.run_xdotool("key", "--delay", "0", "a", "Escape")
            return bool(re.search(r"cancelled at \d+%$", self.get_title()))

        self.wait_until(is_cancelled, "a cancelled search")
        self.press_keys("ctrl+a a", f': {LINE_COUNT} lines with "a", from line 1$')
        self.assert_quits(search)

    def test_empty_file(self) -> None:
        search = self.start_search("", 0)
        self.press_keys("a", ': 0 lines with "a"$')
        self.assert_quits(search)

    def test_missing_file(self) -> None:
        search = self.start_process(program("cay-search"), self.directory / "missing")
        self.wait_for_title("missing: No such file or directory$")
        self.focus_window()
        self.assert_quits(search)

    def test_both_engines_count_the_same(self) -> None:
        path = self.directory / "document.txt"
        path.write_text("\n".join(map(make_line, range(1, LINE_COUNT + 1))))
        for engine in "cay", "qtconcurrent":
            bench = self.start_process(program("cay-bench-qt"), engine, path, "2", "need", "hay")
            report = json.loads(bench.communicate(timeout=60)[0])
            self.assertEqual((bench.returncode, report["matches"]), (0, LINE_COUNT))
            self.assertGreater(report["ticks"], 0)


if __name__ == "__main__":
    unittest.main()
