"""cay-frames on an X server of its own, with real key presses."""

import struct
import time
import unittest

from programs import program
from x_server import XServerTest

PICTURE_ROW, TILE_ROW, LATE = (22, 190, 456), (508, 189, 456), 0xF0855C


class Frames(XServerTest):
    title_prefix = "cay-frames:"

    def read_pixels(self, x: int, y: int, count: int) -> list[int]:
        """The screen is an XWD file: a header, a table of colours, and the rows."""
        data = (self.directory / "Xvfb_screen0").read_bytes()
        header = struct.unpack_from(">25I", data)
        start = header[0] + 12 * header[19] + y * header[12] + 4 * x
        return [pixel & 0xFFFFFF for pixel in struct.unpack_from(f"<{count}I", data, start)]

    def test_keys_and_drawing(self) -> None:
        frames = self.start_process(program("cay-frames"))
        self.wait_for_title(r"4000 widgets, [1-9]\d* pictures, on workers$")
        self.focus_window()
        self.wait_until(lambda: len(set(self.read_pixels(*PICTURE_ROW))) > 50,
                        "the picture on the screen")
        tiles = self.read_pixels(*TILE_ROW)
        self.wait_until(lambda: self.read_pixels(*TILE_ROW) != tiles, "tiles that move")

        self.press_keys("Up", "8000 widgets")
        self.press_keys("Down Down", "2000 widgets")
        self.press_keys("space", "paused$")
        time.sleep(0.1)
        tiles = self.read_pixels(*TILE_ROW)
        picture = self.read_pixels(*PICTURE_ROW)
        self.run_xdotool("key", "--delay", "0", "Right", "Right", "Right", "Left")
        self.wait_until(lambda: self.read_pixels(*PICTURE_ROW) != picture, "another view")
        self.assertEqual(self.read_pixels(*TILE_ROW), tiles)

        self.press_keys("space w", "on the UI thread$")
        self.wait_until(lambda: LATE in self.read_pixels(22, 400, 942), "a late frame in the plot")
        self.run_xdotool("key", "q")
        self.assertEqual(frames.wait(60), 0)
        assert frames.stdout
        self.assertRegex(frames.stdout.read(), r" [1-9]\d* jobs cancelled.* [1-9]\d* collections")


if __name__ == "__main__":
    unittest.main()
