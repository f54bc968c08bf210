"""cay-words against `tr | sort | uniq -c`."""

import os
import pty
import random
import shutil
import signal
import subprocess
import tempfile
import unittest
from pathlib import Path

from programs import program, run

RANGE_BYTES = 1 << 20
READ_BYTES = 64 << 10
REFERENCE = r"""tr -cs 'A-Za-z0-9_\200-\377' '\n' | grep -a . | sort | uniq -c |
                sort -k1,1nr -k2 | sed 's/^ *//'"""


def reference(*contents: bytes) -> bytes:
    return subprocess.run(REFERENCE, shell=True, input=b"\n".join(contents),
                          stdout=subprocess.PIPE, env={**os.environ, "LC_ALL": "C"}).stdout


def numbered_words(count: int) -> bytes:
    return b" ".join(b"a_long_prefix_%d" % (i * i % 150001) for i in range(count))


class Words(unittest.TestCase):
    def setUp(self) -> None:
        self.root = Path(tempfile.mkdtemp())

    def tearDown(self) -> None:
        subprocess.run(["rm", "-rf", self.root], check=True)

    def write(self, *contents: bytes) -> None:
        for index, content in enumerate(contents):
            (self.root / f"file{index}").write_bytes(content)

    def assert_output(self, expected: bytes, *arguments: str | Path, debug: str = "") -> None:
        result = run("cay-words", *arguments, debug=debug)
        self.assertEqual(result.returncode, 0, result.stderr)
        self.assertTrue(result.stdout == expected, f"{result.stdout[:200]!r} {expected[:200]!r}")

    def assert_counts(self, *contents: bytes, debug: str = "") -> None:
        self.write(*contents)
        self.assert_output(reference(*contents), "--top=0", "--workers=3", self.root, debug=debug)

    def test_order_and_word_characters(self) -> None:
        self.write("b a B\0a_1 é-é\r\nb@[`{/:\x7f".encode(), b"", b"a")
        self.assert_output("2 a\n2 b\n2 é\n1 B\n1 a_1\n".encode(), self.root)

    def test_nothing_to_count(self) -> None:
        self.assert_output(b"", self.root)
        self.assert_counts(b"", b" \n\0")

    def test_real_headers(self) -> None:
        headers = [path for path in Path("/usr/include/linux").rglob("*")
                   if path.is_file() and not path.is_symlink()]
        expected = reference(*(path.read_bytes() for path in headers))
        self.assert_output(expected, "--top", "0", "/usr/include/linux")
        self.assert_output(b"".join(expected.splitlines(keepends=True)[:20]), "/usr/include/linux")

    def test_random_bytes(self) -> None:
        generator = random.Random(1)
        self.assert_counts(generator.randbytes(RANGE_BYTES + 999),
                           *map(generator.randbytes, range(200)))

    def test_debug_modes(self) -> None:
        self.assert_counts(numbered_words(40000), debug="verify")
        self.assert_counts(numbered_words(100), b"one two two", debug="stress")

    def test_words_at_read_and_range_boundaries(self) -> None:
        self.assert_counts(*(b" " * (boundary + shift) + b"abc" + tail
                             for boundary in (64, READ_BYTES, RANGE_BYTES) for shift in range(-4, 2)
                             for tail in (b"", b" d")))

    def test_huge_words(self) -> None:
        huge = b"x" * (2 * RANGE_BYTES + 5)
        self.assert_counts(huge, b"y " + huge + b" y", b"z" * RANGE_BYTES,
                           b"z" * READ_BYTES + b" " + b"z" * RANGE_BYTES)

    def test_top_across_many_runs_and_maps(self) -> None:
        content = numbered_words(120000)
        self.write(content)
        lines = reference(content).splitlines(keepends=True)
        for top in (1, 1024, 3000, 10 ** 12):
            self.assert_output(b"".join(lines[:top]), "--top", str(top), self.root)

    def test_links_are_followed_only_as_paths(self) -> None:
        tree = self.root / "tree"
        tree.mkdir()
        self.write(b"outside")
        (tree / "real").write_bytes(b"inside")
        for name, target in (("file", "../file0"), ("loop", "."), ("dangling", "nowhere")):
            (tree / name).symlink_to(target)
        os.mkfifo(tree / "fifo")
        self.assert_output(b"1 inside\n", tree)
        self.assert_output(b"1 inside\n1 outside\n", tree / "loop", tree / "file")

    def test_tree_deeper_than_a_path_can_name(self) -> None:
        directory = os.open(self.root, os.O_RDONLY)
        for _ in range(300):
            os.mkdir("d" * 40, dir_fd=directory)
            with open(os.open("f", os.O_CREAT | os.O_WRONLY, dir_fd=directory), "wb") as file:
                file.write(b"deep")
            parent, directory = directory, os.open("d" * 40, os.O_RDONLY, dir_fd=directory)
            os.close(parent)
        os.close(directory)
        self.assert_output(b"300 deep\n", self.root)

    def test_file_whose_size_is_unknown(self) -> None:
        expected = reference(Path("/proc/version").read_bytes())
        self.assert_output(expected, "--top=0", "/proc/version")

    def test_bad_paths_are_named_and_the_rest_counted(self) -> None:
        self.write(b"word")
        os.mkfifo(self.root / "fifo")
        result = run("cay-words", self.root / "no\033such", self.root / "fifo", "/dev/zero", "",
                     self.root / "file0")
        self.assertEqual((result.returncode, result.stdout), (1, b"1 word\n"))
        for named in (rb"no\x1bsuch: No such", b"fifo: Not a regular", b"/dev/zero: Not a regular"):
            self.assertIn(named, result.stderr)

    def test_unreadable_paths_are_named_once(self) -> None:
        self.write(b"open", b"secret " * RANGE_BYTES)
        (self.root / "file1").chmod(0)
        (self.root / "locked").mkdir(0)
        # The superuser reads everything, so it runs a copy as the user who owns nothing.
        with tempfile.TemporaryDirectory() as place:
            for directory in (place, str(self.root)):
                os.chmod(directory, 0o755)
            result = subprocess.run([shutil.copy(program("cay-words"), place), self.root],
                                    capture_output=True, user=65534 if os.geteuid() == 0 else None)
        (self.root / "locked").rmdir()
        self.assertEqual((result.returncode, result.stdout), (1, b"1 open\n"))
        for name in (b"file1", b"locked"):
            self.assertEqual(result.stderr.count(name + b": Permission denied"), 1)

    def test_output_errors(self) -> None:
        self.write(b"word")
        reader, writer = os.pipe()
        os.close(reader)
        with open("/dev/full", "wb") as full, open(writer, "wb") as broken:
            no_space, no_reader = (
                subprocess.run([program("cay-words"), self.root], stdout=to, stderr=subprocess.PIPE)
                for to in (full, broken))
        self.assertEqual(no_space.returncode, 1)
        self.assertIn(b"standard output: No space left", no_space.stderr)
        self.assertEqual((no_reader.returncode, no_reader.stderr), (-signal.SIGPIPE, b""))

    def test_bad_options_are_named(self) -> None:
        for option in ("--top=-1", "--top=x", "--top=", "--workers=0", "--workers=9999", "--tip"):
            result = run("cay-words", option, self.root)
            self.assertEqual((result.returncode, result.stdout), (2, b""))
            self.assertIn(option.split("=")[0].encode(), result.stderr.splitlines()[0])

    def test_summary(self) -> None:
        self.write(b"one two two")
        report = run("cay-words", "--workers=2", self.root).stderr.decode()
        self.assertRegex(report, r"\A3 words, 2 distinct, in 1 file\nthroughput: .*\nlatest tick")
        for isolate in ("walker", "worker 1", "worker 2", "main"):
            self.assertRegex(report, rf"\n{isolate}: \d+ young and \d+ old .*longest pause \d")

    def test_progress_bar_on_a_terminal(self) -> None:
        with open(self.root / "sparse", "wb") as sparse:
            sparse.truncate(1 << 36)
        screen, terminal = pty.openpty()
        with subprocess.Popen([program("cay-words"), self.root], stderr=terminal) as process:
            os.close(terminal)
            shown = b""
            try:
                while b" MiB" not in shown:
                    shown += os.read(screen, 4096)
            finally:
                process.kill()
                os.close(screen)
        self.assertRegex(shown, rb"\A\r\[[# ]{30}\] \d+ of \d+ MiB")


if __name__ == "__main__":
    unittest.main()
