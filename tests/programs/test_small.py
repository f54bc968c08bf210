"""The programs in examples/small."""

import unittest

from programs import run


class SmallPrograms(unittest.TestCase):
    def assert_prints(self, expected: bytes, name: str, *arguments: str, debug: str = "") -> None:
        result = run(name, *arguments, debug=debug)
        self.assertEqual((result.returncode, result.stdout, result.stderr), (0, expected, b""))

    def test_output(self) -> None:
        for debug in ("", "verify", "stress"):
            with self.subTest(debug):
                self.assert_prints(b"3 spaces\n", "cay-hello", debug=debug)
                self.assert_prints(b"heron: 1\ntern: 1\nheron: 2\n", "cay-counter", debug=debug)
                program = "30 range dup reverse append sum".split()
                self.assert_prints(b"930\n", "cay-stack", *program, debug=debug)

    def test_long_list(self) -> None:
        self.assert_prints(b"500000500000\n", "cay-stack", *"1000000 range reverse sum".split())

    def test_interpreter_errors(self) -> None:
        for words, cause in (("sum", b"empty"), ("3 sum", b"expected a list"), ("x", b"'x'")):
            result = run("cay-stack", *words.split())
            self.assertEqual((result.returncode, result.stdout), (1, b""))
            self.assertIn(cause, result.stderr)


if __name__ == "__main__":
    unittest.main()
