"""Measures cay-http beside Go's net/http and Node's http, on 127.0.0.1, with wrk as the client."""

import argparse
import json
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path

BENCH_DIRECTORY = Path(__file__).resolve().parent.parent
KEY_COUNTS = {"index": 10_000, "sessions": 10_000, "static": 100}
STATIC_FILE_BYTES = 4096


@dataclass
class Result:
    per_second: float
    per_cpu_second: float
    tail_ms: float
    peak_mebibytes: float
    error_count: int


def write_fixtures(directory: Path) -> None:
    index = {key: {"id": key, "name": f"item {key}", "tags": ["a", "b"]}
             for key in range(1, KEY_COUNTS["index"] + 1)}
    (directory / "index.json").write_text(json.dumps(index, separators=(",", ":")))
    (directory / "public").mkdir()
    for key in range(1, KEY_COUNTS["static"] + 1):
        (directory / "public" / str(key)).write_text("x" * STATIC_FILE_BYTES)


def get_command(options: argparse.Namespace, server: str, churn: int) -> list[str]:
    if server != "cay":
        return [str(options.peers_dir.resolve() / f"{server}-http"), "index.json", "public"]
    program = options.build.resolve() / ("bin/cay-http-churn" if churn else "bin/cay-http")
    return [str(program), "--listen=127.0.0.1:0", "--index=index.json", "--static=public"]


@contextmanager
def start_server(command: list[str], directory: Path, churn: int) -> Iterator[tuple[int, str]]:
    """Yields the server's pid and URL."""
    environment = os.environ | ({"CHURN_MIB": str(churn)} if churn else {})
    with subprocess.Popen(command, cwd=directory, env=environment, stdout=subprocess.PIPE,
                          text=True) as process:
        try:
            line = process.stdout.readline() if process.stdout else ""
            if not line.startswith("listening on"):
                raise SystemExit(f"{command[0]} did not start")
            yield process.pid, line.split()[-1]
        finally:
            process.kill()


def get_cpu_seconds(pid: int) -> float:
    """Of all its threads, in user space and in the kernel. This is clock_getcpuclockid."""
    return time.clock_gettime(~pid << 3 | 2)


def run_wrk(pid: int, url: str, route: str, connection_count: int, seconds: int) -> Result:
    started_at = get_cpu_seconds(pid)
    report = subprocess.run(
        ["wrk", "-t1", f"-c{connection_count}", f"-d{seconds}s", "--timeout=30s", "-s",
         str(BENCH_DIRECTORY / "http/requests.lua"), url, "--", route, str(KEY_COUNTS[route])],
        capture_output=True, text=True, check=True).stdout
    cpu_seconds = get_cpu_seconds(pid) - started_at
    request_count, microseconds, tail, error_count = map(float, report.split("result")[1].split())
    peak = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]
    return Result(request_count / microseconds * 1e6, request_count / cpu_seconds, tail / 1000,
                  int(peak) / 1024, int(error_count))


def measure_server(options: argparse.Namespace, directory: Path, server: str, route: str,
                   connection_count: int, churn: int) -> Result:
    """One run in a new process, after a second of warm-up."""
    with start_server(get_command(options, server, churn), directory, churn) as (pid, url):
        run_wrk(pid, url, route, 50, 1)
        return run_wrk(pid, url, route, connection_count, options.seconds)


def format_row(title: str, results: dict[str, list[Result]]) -> str:
    cells = [title]
    for field, form, best in [("per_second", ",.0f", max), ("per_cpu_second", ",.0f", max),
                              ("tail_ms", ".1f", min), ("peak_mebibytes", ".0f", min)]:
        medians = {server: statistics.median(getattr(run, field) for run in runs)
                   for server, runs in results.items()}
        cell = " / ".join(f"{median:{form}}" for median in medians.values())
        own = medians.pop("cay", None)
        cells.append(f"{cell} ({own / best(medians.values()):.2f}×)" if own and medians else cell)
    cells.append(" / ".join(str(sum(run.error_count for run in runs)) for runs in results.values()))
    return f"| {' | '.join(cells)} |"


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./run bench http", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build directory")
    parser.add_argument("--peers-dir", type=Path, metavar="DIR",
                        help="peers that are already built")
    parser.add_argument("--servers", nargs="+", default=["cay", "go", "node"],
                        choices=["cay", "go", "node"])
    parser.add_argument("--routes", nargs="+", default=list(KEY_COUNTS), choices=KEY_COUNTS)
    parser.add_argument("--connections", type=int, nargs="+", default=[50, 10_000])
    parser.add_argument("--churn", type=int, nargs="+", default=[0, 1024], metavar="MIB",
                        help="the size of a heap that the server churns meanwhile")
    parser.add_argument("--seconds", type=int, default=10, help="of each run")
    parser.add_argument("--runs", type=int, default=3, help="of each load; medians are shown")
    return parser.parse_args()


def main() -> None:
    options = parse_options()
    if not options.peers_dir:
        subprocess.run([BENCH_DIRECTORY / "peers/build", options.build / "peers"], check=True)
        options.peers_dir = options.build / "peers/bin"
    hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))
    if max(options.connections) + 100 > hard_limit:
        raise SystemExit(f"--connections exceeds the descriptor limit of {hard_limit}")
    servers = [s for s in options.servers if Path(get_command(options, s, 0)[0]).exists()]
    for server in sorted(set(options.servers) - set(servers)):
        print(f"{server} is left out: {get_command(options, server, 0)[0]} is not built")
    print(f"{' / '.join(servers)} (cay over the best peer), medians of {options.runs}\n")
    print("| load | requests per second | per CPU-second | p99.9, ms | peak RSS, MiB | errors |")
    print("| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as name:
        write_fixtures(Path(name))
        for churn, count, route in product(options.churn, options.connections, options.routes):
            results: dict[str, list[Result]] = {server: [] for server in servers}
            for _, server in product(range(options.runs), servers):
                results[server].append(
                    measure_server(options, Path(name), server, route, count, churn))
            title = f"{route}, {count:,} connections" + (f", {churn} MiB churn" if churn else "")
            print(format_row(title, results), flush=True)


if __name__ == "__main__":
    main()
