"""Builds every C and C++ sample in README.md and docs/. Usage: samples.py ROOT LIBRARY_DIRECTORY

A block with a main function is a whole program, and is also run unless its fence says `c no-run`.
If the next block is fenced as `text`, that is what it must print. Any other block holds
declarations, and is compiled after <cay/cay.h> and the earlier such blocks of its page."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PRELUDE = "".join(f"#include <{name}.h>\n" for name in ("cay/cay", "stdio", "stdlib", "string"))
PACKAGES = {"<uv.h>": "libuv", "<glib": "glib-2.0", "<SDL": "sdl2"}


def build_sample(source: str, output: Path, is_program: bool, is_cpp: bool) -> None:
    root, libraries = sys.argv[1:]
    flags = [f"-lcay-{name}" for name in ("cbor", "nats", "tls") if f"<cay/{name}.h>" in source]
    for header, package in PACKAGES.items():
        if header in source:
            query = ["pkg-config", "--cflags", "--libs", package]
            flags += subprocess.check_output(query, text=True).split()
    mode = [] if is_program else ["-c", "-Wno-unused"]
    compiler = ["c++", "-std=c++23", "-xc++"] if is_cpp else ["cc", "-xc"]
    subprocess.run([*compiler, "-O2", "-Wall", "-Werror", *mode, f"-I{root}/include", "-",
                    "-o", output, f"-L{libraries}", f"-Wl,-rpath,{libraries}", *flags, "-lcay"],
                   input=source, text=True, check=True)


def check_page(page: Path, build_directory: Path) -> list[bool]:
    """Returns, for each sample, whether it was run."""
    text = page.read_text()
    blocks = list(BLOCK.finditer(text))
    declarations = PRELUDE
    was_run = []
    for block, following in zip(blocks, [*blocks[1:], None]):
        if block[1] not in ("c", "c no-run", "cpp"):
            continue
        line = text.count("\n", 0, block.start(2)) + 1
        print(f"{page}:{line}", flush=True)
        source = f'#line {line} "{page}"\n{block[2]}'
        is_program = "int main(" in source
        if not is_program:
            source = declarations = declarations + source
        build_sample(source, build_directory / "sample", is_program, block[1] == "cpp")
        was_run.append(is_program and block[1] != "c no-run")
        if was_run[-1]:
            output = subprocess.check_output("./sample", cwd=build_directory, text=True, timeout=60)
            if following and following[1] == "text" and output != following[2]:
                sys.exit(f"the sample printed {output!r}, expected {following[2]!r}")
    return was_run


def main() -> None:
    root = Path(sys.argv[1])
    with tempfile.TemporaryDirectory() as build_directory:
        if check_page(root / "README.md", Path(build_directory))[:1] != [True]:
            sys.exit("the first C block of README.md must be a whole program")
        for page in sorted(root.glob("docs/**/*.md")):
            check_page(page, Path(build_directory))


if __name__ == "__main__":
    main()
