"""Starts cay-http on 127.0.0.1 in a temporary directory, and sends it requests."""

import json
import os
import socket
import subprocess
import tempfile
import time
import unittest
from collections.abc import Callable
from pathlib import Path

PROGRAM = os.environ["CAY_HTTP"]
TIMEOUT = 60


def wait_until(condition: Callable[[], object]) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        assert time.monotonic() < deadline, f"the condition was false for {TIMEOUT} s"
        time.sleep(0.01)


class ServerTest(unittest.TestCase):
    def setUp(self) -> None:
        self.directory = Path(self.enterContext(tempfile.TemporaryDirectory()))
        (self.directory / "public").mkdir()
        self.write_index({"apple": {"price": 3}, "a b": [1, 2]})

    def write_index(self, index: object) -> None:
        (self.directory / "index.new").write_text(json.dumps(index))
        (self.directory / "index.new").replace(self.directory / "index.json")

    def start_server(self, *options: str) -> None:
        command = [PROGRAM, "--listen=127.0.0.1:0", "--index=index.json", "--static=public",
                   *options]
        self.log_path = self.directory / "log"
        with self.log_path.open("w") as log:
            self.server = subprocess.Popen(command, cwd=self.directory, stdout=subprocess.PIPE,
                                           stderr=log, text=True)
        self.addCleanup(self.stop_server)
        assert self.server.stdout
        with self.server.stdout as output:
            line = output.readline()
        self.assertIn("listening on", line, self.log_path.read_text())
        self.url = line.split()[-1]
        self.port = int(self.url.rsplit(":", 1)[1])

    def stop_server(self) -> None:
        self.server.terminate()
        try:
            self.assertEqual(self.server.wait(TIMEOUT), 0, self.log_path.read_text())
        finally:
            self.server.kill()

    def run_curl(self, path: str, *options: str) -> tuple[int, bytes]:
        """Returns the status and the body."""
        command = ["curl", "-q", "-sS", "--noproxy", "*", "--path-as-is", "-m", str(TIMEOUT),
                   "-w", "%{http_code}", *options, self.url + path]
        output = subprocess.run(command, cwd=self.directory, capture_output=True).stdout
        return int(output[-3:]), output[:-3]

    def get_json(self, path: str, *options: str) -> object:
        status, body = self.run_curl(path, *options)
        self.assertEqual(status, 200, body)
        return json.loads(body)

    def get_metric(self, name: str) -> int:
        lines = self.run_curl("/metrics")[1].decode().splitlines()
        return int(dict(line.split() for line in lines)[name])

    def open_socket(self) -> socket.socket:
        client = self.enterContext(socket.create_connection(("127.0.0.1", self.port), TIMEOUT))
        client.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return client


def read_to_end(client: socket.socket) -> bytes:
    return b"".join(iter(lambda: client.recv(1 << 16), b""))
