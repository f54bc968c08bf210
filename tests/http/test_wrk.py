"""Under load, a reload, a failure or a shutdown of cay-http loses no other request."""

import http.client
import json
import signal
import sqlite3
import subprocess
import threading
import unittest
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from http_fixture import TIMEOUT, ServerTest, read_to_end, wait_until

SUCCESS_METRIC = 'http_responses_total{code="2xx"}'


class LoadTest(ServerTest):
    def wait_for_traffic(self) -> None:
        count = self.get_metric(SUCCESS_METRIC)
        wait_until(lambda: self.get_metric(SUCCESS_METRIC) > count + 500)

    @contextmanager
    def run_wrk(self, path: str) -> Iterator[None]:
        """Checks that each of wrk's requests succeeded."""
        command = ["wrk", "-t1", "-c32", f"-d{TIMEOUT * 4}s", f"--timeout={TIMEOUT}s",
                   self.url + path]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as wrk:
            try:
                self.wait_for_traffic()
                yield
                self.wait_for_traffic()
            finally:
                wrk.send_signal(signal.SIGINT)
            report = wrk.communicate()[0]
        self.assertIn("requests in", report)
        self.assertNotIn("Socket errors", report)
        self.assertNotIn("Non-2xx", report)

    def test_reloads(self) -> None:
        self.start_server()
        with self.run_wrk("/index/apple"):
            for version in range(10):
                self.write_index({"apple": version, **{str(key): key for key in range(2000)}})
                wait_until(lambda: self.get_json("/index/apple") == version)

    def test_failing_session(self) -> None:
        self.start_server("--debug-routes")
        self.get_json("/sessions/other", "-d", '{"add":7}')
        with self.run_wrk("/sessions/busy"):
            for _ in range(10):
                self.assertEqual(self.run_curl("/debug/fail-session/busy", "-XPOST")[0], 500)
        self.assertEqual(self.get_json("/sessions/other"), {"total": 7, "updates": 1})

    def test_database_restarts(self) -> None:
        self.start_server("--debug-routes")
        self.get_json("/notes/k", "-XPUT", "-d", "1")
        with self.run_wrk("/notes/k"):
            for _ in range(3):
                self.assertEqual(self.run_curl("/debug/fail-database", "-XPOST")[0], 500)
        self.assertEqual(self.get_metric("database_restarts_total"), 3)

    def send_until_closed(self, client_id: int, barrier: threading.Barrier) -> int:
        """Writes a note and updates a session until the server closes. Returns the last note."""
        client = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        with closing(client):
            for step in range(1, 1 << 30):
                requests = [("PUT", "notes", str(step), step),
                            ("POST", "sessions", '{"add":1}', {"total": step, "updates": step})]
                for method, route, body, expected in requests:
                    client.request(method, f"/{route}/{client_id}", body)
                    response = client.getresponse()
                    self.assertEqual((response.status, json.load(response)), (200, expected))
                    if response.will_close:
                        return step
                if step == 5:
                    barrier.wait(TIMEOUT)
        raise AssertionError("the server never closed the connection")

    def test_sigterm(self) -> None:
        contents = bytes(range(256)) * 100_000
        (self.directory / "public/large").write_bytes(contents)
        self.start_server()
        idle, uploading, downloading = (self.open_socket() for _ in range(3))
        uploading.sendall(b"PUT /notes/late HTTP/1.1\r\nContent-Length: 2\r\n\r\n4")
        downloading.sendall(b"GET /static/large HTTP/1.1\r\n\r\n")
        client_count = 8
        barrier = threading.Barrier(client_count + 1)
        with ThreadPoolExecutor(client_count) as pool:
            futures = [pool.submit(self.send_until_closed, i, barrier) for i in range(client_count)]
            barrier.wait(TIMEOUT)
            self.server.terminate()
            expected = {str(i): str(future.result()) for i, future in enumerate(futures)}
        self.assertEqual(read_to_end(idle), b"")
        uploading.sendall(b"2")
        self.assertTrue(read_to_end(uploading).endswith(b"\r\n\r\n42"))
        uploading.close()
        self.assertTrue(read_to_end(downloading).endswith(contents))
        self.assertEqual(self.server.wait(TIMEOUT), 0)
        with closing(sqlite3.connect(self.directory / "cay-http.db")) as database:
            notes = dict(database.execute("SELECT * FROM notes"))
        self.assertEqual(notes, {**expected, "late": "42"})


if __name__ == "__main__":
    unittest.main()
