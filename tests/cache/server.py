"""Starts cay-cache on 127.0.0.1, and talks to it over raw sockets."""

import os
import signal
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from dataclasses import dataclass

PROGRAM = os.environ["CAY_CACHE"]
TIMEOUT = 60


@dataclass
class Error:
    text: str


Reply = None | int | str | bytes | Error | list["Reply"]
Argument = bytes | str | int


def encode(*words: Argument) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, "wait_until timed out"
        time.sleep(0.01)


class Client:
    def __init__(self, port: int) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.markers = bytearray()  # the type marker of each value read

    def close(self) -> None:
        self.input.close()
        self.socket.close()

    def send(self, data: bytes) -> None:
        self.socket.sendall(data)

    def read(self) -> Reply:
        line = self.input.readline()
        assert line.endswith(b"\r\n"), f"not a reply: {line!r}"
        marker, rest = line[:1], line[1:-2]
        self.markers += marker
        if marker == b"_":
            return None
        if marker in b"+-":
            return rest.decode() if marker == b"+" else Error(rest.decode())
        number = int(rest)
        if marker == b":":
            return number
        if marker in b"*%":
            return [self.read() for _ in range(number * (2 if marker == b"%" else 1))]
        assert marker in b"$="
        if number < 0:
            return None
        value = self.input.read(number + 2)
        assert value[number:] == b"\r\n"
        return value[:number]

    def __call__(self, *words: Argument) -> Reply:
        self.send(encode(*words))
        return self.read()

    def pipeline(self, requests: list[bytes]) -> list[Reply]:
        self.send(b"".join(requests))
        return [self.read() for _ in requests]

    def is_at_eof(self) -> bool:
        return self.input.read() == b""

    def get_info(self) -> dict[str, str]:
        text = self("INFO")
        assert isinstance(text, bytes), text
        return dict(line.split(":", 1) for line in text.decode().splitlines() if ":" in line)

    def get_counter(self, name: str) -> int:
        """The sum over the shards."""
        lines = [value for key, value in self.get_info().items() if key[5:].isdigit()]
        return sum(int(dict(p.split("=") for p in line.split(","))[name]) for line in lines)


class ServerTest(unittest.TestCase):
    """Each server must exit with 0 on SIGINT, having printed only what the test expects."""

    def start(self, *options: Argument, prints: str = "", launcher: tuple[str, ...] = ()) -> None:
        errors = self.enterContext(tempfile.TemporaryFile("w+"))
        command = [*launcher, PROGRAM, "--port", "0", *map(str, options)]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors, text=True)
        self.enterContext(process)
        self.addCleanup(process.kill)
        assert process.stdout
        host, _, port = process.stdout.readline().split()[-1].partition(":")
        self.assertEqual(host, "127.0.0.1")
        self.process, self.port, self.errors = process, int(port), errors

        def stop() -> None:
            process.send_signal(signal.SIGINT)
            status = process.wait(TIMEOUT)
            errors.seek(0)
            printed = errors.read()
            self.assertEqual(status, 0, printed)
            self.assertRegex(printed, rf"\A(cay-cache: {prints}.*\n)+\Z" if prints else r"\A\Z")

        self.addCleanup(stop)

    def start_redis(self) -> int:
        """Starts a real Redis on 127.0.0.1 that saves nothing, and returns its port."""
        with socket.create_server(("127.0.0.1", 0)) as probe:
            port: int = probe.getsockname()[1]
        directory = self.enterContext(tempfile.TemporaryDirectory())
        command = ["redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""]
        process = self.enterContext(
            subprocess.Popen(command, stdout=subprocess.PIPE, cwd=directory, text=True))
        self.addCleanup(process.kill)
        assert process.stdout
        self.assertTrue(any("Ready to accept" in line for line in process.stdout), command)
        return port

    def connect(self, port: int | None = None) -> Client:
        client = Client(port or self.port)
        self.addCleanup(client.close)
        return client
