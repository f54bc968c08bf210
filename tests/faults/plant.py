"""Shows that the checks can fail: plants faults, one at a time, in a copy of the source.

Each must be caught by its test program, which must pass with none planted. For most that is the
random model in tests/model.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from faults import FAULTS, Fault

ROOT = Path(__file__).resolve().parents[2]
# The model is random, and so is its thread interleaving. This is the time limit for each fault.
TIMEOUT_SECONDS = 120


def find_stale_faults() -> list[Fault]:
    """The faults whose text is not in its file exactly once."""
    return [
        fault
        for fault in FAULTS
        if not (ROOT / fault.path).is_file()
        or (ROOT / fault.path).read_text().count(fault.original) != 1
    ]


def run_or_exit(*command: str | Path) -> None:
    process = subprocess.run(command, capture_output=True, text=True, check=False)
    if process.returncode:
        sys.exit(f"{process.stdout}{process.stderr}plant.py: {command[0]} failed")


class SourceCopy:
    """A copy of the source, and its build."""

    def __init__(self, directory: Path) -> None:
        self.source = directory / "source"
        self.build = directory / "build"

        def list_ignored(parent: str, names: list[str]) -> list[str]:
            at_top = Path(parent) == ROOT
            return [name for name in names if at_top and name.startswith(("build", "."))]

        shutil.copytree(ROOT, self.source, ignore=list_ignored)
        run_or_exit("cmake", "-GNinja", "-S", self.source, "-B", self.build, "-DCAY_BUILD_TESTS=ON")

    def compile(self, program: str) -> None:
        run_or_exit("cmake", "--build", self.build, "--target", f"test_{program}")

    def run_tests(self, program: str, pattern: str, debug: str) -> str | None:
        """Runs the program's tests that match, and returns why they failed, if they did."""
        environment = {name: text for name, text in os.environ.items() if name != "CAY_DEBUG"}
        if debug:
            environment["CAY_DEBUG"] = debug
        process = subprocess.run(
            ["timeout", str(TIMEOUT_SECONDS), self.build / f"tests/test_{program}", pattern],
            cwd=self.build,
            env=environment,
            capture_output=True,
            text=True,
            errors="replace",
            check=False,
        )
        if not process.returncode:
            return None
        lines = [line for line in process.stderr.splitlines() if 'cay: isolate "' not in line]
        if not lines:
            return f"status {process.returncode}"
        return lines[0].replace(f"{self.source}/", "")

    def is_fault_caught(self, fault: Fault, timeout: float) -> bool:
        file = self.source / fault.path
        original = file.read_text()
        file.write_text(original.replace(fault.original, fault.replacement))
        self.compile(fault.program)
        start = time.monotonic()
        failure = None
        while failure is None and time.monotonic() - start < timeout:
            failure = self.run_tests(fault.program, fault.tests, fault.debug)
        file.write_text(original)
        result = "caught" if failure else "MISSED"
        print(f"{result} {fault.name} in {time.monotonic() - start:.1f} s", flush=True)
        if failure:
            print(f"    {failure}", flush=True)
        return failure is not None


def select_faults(names: list[str], quick: bool) -> list[Fault]:
    for name in set(names) - {fault.name for fault in FAULTS}:
        sys.exit(f"plant.py: there is no fault '{name}'")
    selected = [f for f in FAULTS if (f.name in names if names else f.quick or not quick)]
    if len(os.sched_getaffinity(0)) > 1:
        return selected
    for fault in selected:
        if fault.is_race:
            print(f"skipped {fault.name}: it needs two cores")
    return [fault for fault in selected if not fault.is_race]


def main() -> None:
    parser = argparse.ArgumentParser(prog="./run faults", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="FAULT", help="default: all")
    parser.add_argument("--quick", action="store_true", help="only the main faults")
    parser.add_argument("--list", action="store_true", help="name the faults and stop")
    parser.add_argument("--seconds", type=float, default=TIMEOUT_SECONDS, help="for each fault")
    options = parser.parse_args()
    if options.list:
        print("\n".join(f"{fault.name:36} {fault.path}" for fault in FAULTS))
        return
    if stale := find_stale_faults():
        sys.exit(
            "plant.py: these faults no longer apply; bring tests/faults/faults.py up to date:\n"
            + "\n".join(f"    {fault.name}, in {fault.path}: {fault.original}" for fault in stale)
        )

    selected = select_faults(options.names, options.quick)
    with tempfile.TemporaryDirectory(prefix="cay-faults-") as directory:
        copy = SourceCopy(Path(directory))
        for program, debug in sorted({(fault.program, fault.debug) for fault in selected}):
            copy.compile(program)
            if failure := copy.run_tests(program, "*", debug):
                sys.exit(f"plant.py: test_{program} fails with no fault planted: {failure}")
        missed = [f.name for f in selected if not copy.is_fault_caught(f, options.seconds)]
    if missed:
        sys.exit(f"plant.py: not caught: {' '.join(missed)}")
    print(f"all {len(selected)} faults were caught")


if __name__ == "__main__":
    main()
