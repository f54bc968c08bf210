"""Measures cay-cache beside redis-server, both on 127.0.0.1, with redis-benchmark as the client."""

import argparse
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from itertools import count, islice, product
from pathlib import Path

HOST = "127.0.0.1"
VALUE_BYTES = 32
CLIENTS = 50

# Each load's test in redis-benchmark, and its title.
LOADS = {
    "GET": ("get", "GET"),
    "SET": ("set", "SET"),
    "RESIZE": ("set", "SET of varying lengths"),
    "PING": ("ping_mbulk", "PING, beside bare libuv"),
}


@dataclass
class Server:
    name: str
    pid: int
    port: int

    def run_tool(self, name: str, *arguments: str | int, stdin: bytes = b"") -> str:
        command = [name, "-h", HOST, "-p", str(self.port), *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, check=True).stdout.decode()

    def cpu_seconds(self) -> float:
        """Of all its threads, in user space and in the kernel. This is clock_getcpuclockid."""
        return time.clock_gettime(~self.pid << 3 | 2)

    def peak_mebibytes(self) -> float:
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024


@dataclass
class Figures:
    per_second: float
    per_cpu_second: float
    tail_ms: float


@contextmanager
def start_server(name: str, command: list[str], directory: str) -> Iterator[Server]:
    with socket.create_server((HOST, 0)) as probe:
        port = probe.getsockname()[1]
    command = [*command, "--bind", HOST, "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, cwd=directory, text=True) as process:
        try:
            if not any(re.search("listening on|Ready to", line) for line in process.stdout or []):
                raise SystemExit(f"{name} did not start")
            yield Server(name, process.pid, port)
        finally:
            process.terminate()
            process.communicate()


def fill_keys(server: Server, keys: int) -> None:
    """With the keys that redis-benchmark asks for, so that every GET is a hit."""
    template = b"*3\r\n$3\r\nSET\r\n$16\r\nkey:%%012d\r\n$%d\r\n%b\r\n"
    request = template % (VALUE_BYTES, b"x" * VALUE_BYTES)
    server.run_tool("redis-cli", "--pipe", stdin=b"".join(request % i for i in range(keys)))


def measure(server: Server, load: str, run: int, depth: int, requests: int, keys: int) -> Figures:
    """cay-cache reuses an entry for a value of the same length, so RESIZE sets other lengths."""
    size = VALUE_BYTES + (1 + run % 8 if load == "RESIZE" else 0)
    before = server.cpu_seconds()
    report = server.run_tool("redis-benchmark", "-t", LOADS[load][0], "-P", depth, "-n", requests,
                             "-r", keys, "-d", size, "-c", CLIENTS)
    cpu = server.cpu_seconds() - before
    if load != "PING" and int(server.run_tool("redis-cli", "DBSIZE")) != keys:
        raise SystemExit(f"{server.name} does not hold {keys} keys")
    rate = re.findall(r"throughput summary: ([\d.]+)", report)[0]
    percentiles = re.findall(r"([\d.]+)% <= ([\d.]+) milliseconds", report)
    tail = min(float(ms) for share, ms in percentiles if float(share) >= 99.9)
    return Figures(float(rate), requests / cpu, tail)


def format_row(load: str, cay: list[Figures], peer: list[Figures]) -> str:
    cells = [load]
    for field, form in ("per_second", ",.0f"), ("per_cpu_second", ",.0f"), ("tail_ms", ".2f"):
        a, b = (statistics.median(getattr(run, field) for run in runs) for runs in (cay, peer))
        cells.append(f"{a:{form}} / {b:{form}} ({a / b:.2f}×)")
    return f"| {' | '.join(cells)} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench cache-server", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build directory")
    parser.add_argument("--shards", type=int, default=1)
    parser.add_argument("--keys", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5, help="of each load; medians are shown")
    parser.add_argument("--requests", type=int, default=200_000,
                        help="in a run; a pipelined run has eight times as many")
    parser.add_argument("--pipeline", type=int, nargs="+", default=[1, 16], metavar="DEPTH")
    parser.add_argument("--loads", nargs="+", default=list(LOADS), choices=LOADS)
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    commands = {
        "cay-cache": [str(options.build.resolve() / "bin/cay-cache"), f"--shards={options.shards}"],
        "redis-server": ["redis-server", "--save", ""],
        "libuv": [str(options.build.resolve() / "peers/c/libuv_pong")],
    }
    with ExitStack() as stack:
        directory = stack.enter_context(tempfile.TemporaryDirectory())
        cay, redis, libuv = (stack.enter_context(start_server(name, command, directory))
                             for name, command in commands.items())
        for server in cay, redis:
            fill_keys(server, options.keys)
        filled = f"{cay.peak_mebibytes():.0f} MiB / {redis.peak_mebibytes():.0f} MiB"
        print(f"cay-cache --shards {options.shards} / redis-server: {options.keys:,} keys, "
              f"{VALUE_BYTES}-byte values, {CLIENTS} clients, medians of {options.runs}\n")
        print("| load | requests per second | per CPU-second | p99.9, ms |\n" + "| --- " * 4 + "|")
        numbers = count()
        for load, depth in product(options.loads, options.pipeline):
            requests = options.requests * (8 if depth > 1 else 1)
            servers = cay, libuv if load == "PING" else redis
            runs = [[measure(s, load, run, depth, requests, options.keys) for s in servers]
                    for run in islice(numbers, options.runs)]
            title = LOADS[load][1] + (f", pipelined by {depth}" if depth > 1 else "")
            print(format_row(title, [run[0] for run in runs], [run[1] for run in runs]), flush=True)
        print(f"\nPeak RSS: {filled} once filled, and "
              f"{cay.peak_mebibytes():.0f} MiB / {redis.peak_mebibytes():.0f} MiB at the end")


if __name__ == "__main__":
    main()
