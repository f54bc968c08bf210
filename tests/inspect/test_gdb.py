"""The printers and the isolate list in batch gdb, on a live process and on its core file.

Usage: test_gdb.py SCRIPT DEBUGGEE"""

import re
import resource
import subprocess
import sys
import tempfile
import unittest
from pathlib import Path

SCRIPT, DEBUGGEE = sys.argv[1:3]
MAX_CORE_BYTES = 512 << 20
STRING = r'"a \"b\"\n"'
FIELDS = 'name = "first", weight = -7, ratio = 0.25, owner = no port, pair = <4 raw bytes>}'
LIST = f"cay_list of 2 = {{1, {STRING}}}"

# In the expected output, ADDRESS is any hexadecimal number and N any decimal one.
EXPECTED = {
    "values.string": f"ADDRESS {STRING}",
    "values.untyped": f"ADDRESS {STRING}",
    "values.integer": "ADDRESS <cay value 42>",
    "values.c_pointer": "(void *) ADDRESS <values+1>",
    "values.record": f"ADDRESS {'node {next = ' * 3}node ADDRESS{f', {FIELDS}' * 3}",
    "values.record->pair": "{0, 9}",
    "values.frozen": f"ADDRESS frozen node {{next = NULL, {FIELDS}",
    "values.bytes": r'ADDRESS cay_bytes of 2 = "x\x01"',
    "values.array": "ADDRESS cay_array of 5 = {-3, 1.5, 1e+300, true, NULL}",
    "values.list": f"ADDRESS {LIST}",
    "*values.list": f"ADDRESS {LIST}",
    "values.long_list": "ADDRESS cay_list of 1000 = {%s}" % ", ".join(map(str, range(1000))),
    "values.map": f'ADDRESS cay_map of 1 = {{["key"] = {LIST}}}',
    "values.weak": f"ADDRESS cay_weak to {STRING}",
    "values.weak_map": f"ADDRESS cay_weak_map of 1 = {{[{STRING}] = 2}}",
    "values.buffer": 'ADDRESS cay_buffer of 4 = "data"',
    "values.resource": "ADDRESS cay_resource 0x1000, destroyed by close_native",
    "values.builder": 'ADDRESS cay_builder of 3 = "12!"',
    "values.numbers": "ADDRESS cay_i16_array of 2 = {-1, 2}",
    "values.inbox": 'inbox ADDRESS of "waiter" (2 queued, N bytes of 8388608)',
    "values.closed_port": "port ADDRESS (closed)",
}
EXPECTED_ISOLATES = """\
"main": running in start_program
  inbox ADDRESS: 0 queued, 0 bytes of 8388608, no handler
"waiter": blocked in wait_for_ever
  inbox ADDRESS: 2 queued, N bytes of 8388608, no handler
  port ADDRESS: 0 queued, 0 bytes of 8388608, no handler
"server": resting, lightweight
  inbox ADDRESS: 0 queued, 0 bytes of 8388608, handler handle_message
"""


def make_pattern(expected: str) -> str:
    return re.sub(r"\bN\b", r"\\d+", re.escape(expected).replace("ADDRESS", "0x[0-9a-f]+"))


def run_gdb(setup: list[str], *files: str | Path) -> str:
    commands = [f"source {SCRIPT}", "set print elements unlimited", *setup,
                *(f"print {expression}" for expression in [*EXPECTED, "values.large_map"]),
                "info cay-isolates"]
    options = [word for command in commands for word in ("-ex", command)]
    return subprocess.run(["gdb", "-nx", "-batch", "-iex", "set debuginfod enabled off", *options,
                           *files], stdout=subprocess.PIPE, text=True).stdout


class Gdb(unittest.TestCase):
    def check_output(self, output: str) -> None:
        *printed, large_map = re.findall(r"^\$\d+ = (.*)$", output, re.MULTILINE)
        self.assertEqual(len(printed), len(EXPECTED), output)
        for (expression, expected), actual in zip(EXPECTED.items(), printed):
            with self.subTest(expression):
                self.assertRegex(actual, rf"^(\(.*\) )?{make_pattern(expected)}$")
        entries = re.findall(r"\[(\d+)\] = (-?\d+)", large_map)
        self.assertCountEqual(entries, [(str(i), str(-i)) for i in range(1000)])
        # The two ports of "waiter" are listed in the order of their slots.
        listing = output[output.index('"main":'):].splitlines()
        listing[3:5] = sorted(listing[3:5])
        self.assertRegex("\n".join(listing) + "\n", make_pattern(EXPECTED_ISOLATES))

    def test_live_process_and_core_file(self) -> None:
        # Reserved address space must stay out of the core file, which is cut off at this size.
        resource.setrlimit(resource.RLIMIT_FSIZE, (MAX_CORE_BYTES, MAX_CORE_BYTES))
        with tempfile.TemporaryDirectory() as directory:
            core = Path(directory, "core")
            self.check_output(run_gdb(["break stop_here", "run", f"gcore {core}"], DEBUGGEE))
            self.check_output(run_gdb([], DEBUGGEE, core))


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1])
