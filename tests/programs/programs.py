"""Runs the built programs."""

import os
import subprocess
from pathlib import Path

BUILD = Path(os.environ["CAY_BUILD"]).resolve()
SANITIZER = os.environ.get("CAY_SANITIZE", "")

Result = subprocess.CompletedProcess[bytes]


def program(name: str) -> Path:
    return BUILD / "bin" / name


def run(name: str, *arguments: str | Path, debug: str = "") -> Result:
    """`debug` is the value for CAY_DEBUG."""
    environment = {**os.environ, "CAY_DEBUG": debug} if debug else None
    return subprocess.run([program(name), *arguments], capture_output=True, env=environment)
