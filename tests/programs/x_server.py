"""A test case with an X server of its own, which it drives with xdotool."""

import os
import re
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

WIDTH, HEIGHT = 986, 636


class XServerTest(unittest.TestCase):
    title_prefix: str

    def start_process(self, *command: str | Path) -> "subprocess.Popen[str]":
        process = subprocess.Popen(command, env=self.environment, stdout=subprocess.PIPE, text=True)
        self.addCleanup(process.communicate)
        self.addCleanup(process.terminate)
        return process

    def setUp(self) -> None:
        directory = tempfile.TemporaryDirectory()
        self.addCleanup(directory.cleanup)
        self.directory = Path(directory.name)
        # The toolkits load no GL driver for the sanitizers to report on.
        self.environment = {**os.environ, "QT_QPA_PLATFORM": "xcb", "SDL_VIDEODRIVER": "x11",
                            "SDL_FRAMEBUFFER_ACCELERATION": "0", "QT_XCB_GL_INTEGRATION": "none",
                            "XDG_RUNTIME_DIR": directory.name}
        # They are kept off the desktop's buses. Their libraries never free some caches.
        for bus in "SESSION", "SYSTEM":
            self.environment[f"DBUS_{bus}_BUS_ADDRESS"] = f"unix:path={directory.name}/no-bus"
        suppressions = Path(directory.name) / "leaks"
        suppressions.write_text("leak:libdbus-1\nleak:libfontconfig\n")
        self.environment["LSAN_OPTIONS"] = f"suppressions={suppressions}"
        server = self.start_process("Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset",
                                    "-fbdir", directory.name,
                                    "-screen", "0", f"{WIDTH}x{HEIGHT}x24")
        assert server.stdout
        self.environment["DISPLAY"] = ":" + server.stdout.readline().strip()

    def run_xdotool(self, *arguments: str) -> str:
        return subprocess.run(["xdotool", *arguments], env=self.environment, capture_output=True,
                              text=True).stdout.strip()

    def wait_until(self, condition: Callable[[], object], what: str) -> None:
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, what)
            time.sleep(0.02)

    def get_title(self) -> str:
        return self.run_xdotool("search", "--name", f"^{self.title_prefix}", "getwindowname")

    def wait_for_title(self, pattern: str) -> None:
        self.wait_until(lambda: re.search(pattern, self.get_title()), pattern)

    def focus_window(self) -> None:
        self.run_xdotool("search", "--sync", "--onlyvisible", "--name", f"^{self.title_prefix}",
                         "windowfocus", "--sync")

    def press_keys(self, keys: str, expected_title: str) -> None:
        self.run_xdotool("key", *keys.split())
        self.wait_for_title(expected_title)
