"""The routes, limits and options of cay-http, through curl and raw sockets."""

import random
import re
import select
import socket
import subprocess
import unittest

from http_fixture import PROGRAM, TIMEOUT, ServerTest, read_to_end, wait_until


class RouteTest(ServerTest):
    def test_index_reloads_and_survives_a_bad_version(self) -> None:
        self.start_server()
        self.assertEqual(self.get_json("/index/apple?ignored=1"), {"price": 3})
        self.assertEqual(self.get_json("/index/a%20b", "--http2"), [1, 2])
        self.assertEqual(self.run_curl("/index/pear")[0], 404)
        self.write_index({"pear": 1})
        wait_until(lambda: self.run_curl("/index/pear") == (200, b"1"))
        self.assertEqual(self.run_curl("/index/apple")[0], 404)
        (self.directory / "index.json").write_text("{broken")
        wait_until(lambda: "index.json" in self.log_path.read_text())
        self.assertEqual(self.get_json("/index/pear"), 1)

    def test_sessions_are_separate_and_validate_their_input(self) -> None:
        self.start_server()
        self.assertEqual(self.get_json("/sessions/a", "-d", '{"add":2}'),
                         {"total": 2, "updates": 1})
        chunked = ["-H", "Transfer-Encoding: chunked", "-d", '{"add":3}']
        self.assertEqual(self.get_json("/sessions/a", *chunked), {"total": 5, "updates": 2})
        self.assertEqual(self.get_json("/sessions/b"), {"total": 0, "updates": 0})
        for body in "", "{", '{"add":"1"}', '{"add":9223372036854775807}':
            self.assertEqual(self.run_curl("/sessions/a", "-d", body)[0], 400)
        self.assertEqual(self.get_json("/sessions/a"), {"total": 5, "updates": 2})
        self.assertEqual(self.get_metric("http_sessions"), 2)
        self.assertEqual(self.get_metric('http_responses_total{code="4xx"}'), 4)

    def test_an_idle_session_ends(self) -> None:
        self.start_server("--session-timeout=0.02")
        self.get_json("/sessions/a", "-d", '{"add":2}')
        wait_until(lambda: self.get_metric("http_sessions") == 0)
        self.assertEqual(self.get_json("/sessions/a"), {"total": 0, "updates": 0})

    def test_notes_outlast_the_process(self) -> None:
        self.start_server()
        self.assertEqual(self.run_curl("/notes/k")[0], 404)
        self.assertEqual(self.run_curl("/notes/k", "-XPUT", "-d", "{")[0], 400)
        self.assertEqual(self.get_json("/notes/k'", "-XPUT", "-d", '{"a": "é"}'), {"a": "é"})
        self.stop_server()
        self.start_server()
        self.assertEqual(self.get_json("/notes/k'"), {"a": "é"})

    def test_static_files_stay_in_their_directory(self) -> None:
        contents = random.Random(1).randbytes(5_000_000)
        (self.directory / "public/large.bin").write_bytes(contents)
        (self.directory / "public/index.html").write_text("<p>")
        (self.directory / "public/empty").touch()
        (self.directory / "public/link").symlink_to("../index.json")
        self.start_server()
        self.assertEqual(self.run_curl("/static/large.bin"), (200, contents))
        self.assertEqual(self.run_curl("/static/empty"), (200, b""))
        self.assertIn(b"text/html", self.run_curl("/static/", "-i")[1])
        self.assertIn(b"Content-Length: 5000000", self.run_curl("/static/large.bin", "-I")[1])
        absolute = f"{self.directory}/index.json"
        for path in "../index.json", "%2e%2e%2findex.json", "link", absolute, ".":
            self.assertEqual(self.run_curl("/static/" + path)[0], 404, path)

    def test_bad_requests_get_their_status(self) -> None:
        self.start_server()
        (self.directory / "large").write_bytes(b" " * (2 << 20))
        cases = {"/metrics/x": 404, "/debug/fail-database -XPOST": 404, "/index/a -XDELETE": 405,
                 "/index/%00": 400, "/index/%zz": 400, "/index/a -XNONSENSE": 400,
                 "/index/a -HX:" + "x" * 20_000: 431, "/notes/k -Tlarge": 413,
                 "/notes/k -Tlarge -HTransfer-Encoding:chunked": 413}
        for arguments, status in cases.items():
            self.assertEqual(self.run_curl(*arguments.split())[0], status, arguments[:50])

    def test_a_half_closed_pipeline_is_answered_in_order(self) -> None:
        self.start_server()
        update = b'POST /sessions/p HTTP/1.1\r\nContent-Length: 9\r\n\r\n{"add":1}'
        lookup = b" /index/apple HTTP/1.1\r\n\r\n"
        requests = (update + b"HEAD" + lookup + b"GET" + lookup) * 50
        client, rng = self.open_socket(), random.Random(2)
        while requests:
            requests = requests[client.send(requests[:rng.randint(1, 40)]):]
        client.shutdown(socket.SHUT_WR)
        responses = read_to_end(client)
        self.assertEqual(responses.count(b"HTTP/1.1 200"), 150)
        self.assertEqual([int(n) for n in re.findall(rb'"(?:total|price)":(\d+)', responses)],
                         [n for total in range(1, 51) for n in (total, 3)])

    def test_a_client_that_expects_continue_gets_it(self) -> None:
        self.start_server()
        client = self.open_socket()
        client.sendall(b"PUT /notes/k HTTP/1.1\r\nExpect: 100-continue\r\nConnection: close\r\n"
                       b"Content-Length: 1\r\n\r\n")
        self.assertEqual(client.recv(100), b"HTTP/1.1 100 Continue\r\n\r\n")
        client.sendall(b"7")
        self.assertTrue(read_to_end(client).endswith(b"\r\n\r\n7"))

    def test_a_slow_client_is_disconnected(self) -> None:
        self.start_server("--request-timeout=0.1")
        client = self.open_socket()
        client.sendall(b"GET /index/apple HTTP/1.1\r\nX: ")
        for _ in range(3000):
            if select.select([client], [], [], 0.01)[0]:
                break
            client.sendall(b"x")
        else:
            self.fail("a header that arrives one byte at a time was never timed out")
        wait_until(lambda: self.get_metric("http_connections") == 1)

    def test_tls(self) -> None:
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:P-256", "-nodes", "-subj", "/CN=test", "-addext",
                        "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"],
                       cwd=self.directory, check=True, capture_output=True)
        contents = random.Random(3).randbytes(3_000_000)
        (self.directory / "public/file").write_bytes(contents)
        self.start_server("--certificate=cert.pem", "--key=key.pem")
        for version in "1.2", "1.3":
            options = ["--cacert", "cert.pem", "--tls-max", version]
            self.assertEqual(self.get_json("/index/apple", *options), {"price": 3})
            self.assertEqual(self.run_curl("/static/file", *options), (200, contents))
        self.assertEqual(self.run_curl("/index/apple")[0], 0)

    def test_bad_options_are_named(self) -> None:
        for option in ["--index=missing.json", "--listen=nowhere", "--certificate=missing.pem",
                       "--database=no/such.db", "--request-timeout=soon"]:
            result = subprocess.run([PROGRAM, "--listen=127.0.0.1:0", option], cwd=self.directory,
                                    capture_output=True, text=True, timeout=TIMEOUT)
            self.assertIn(result.returncode, (1, 2), result.stderr)
            self.assertIn(option.split("=")[1], result.stderr)


if __name__ == "__main__":
    unittest.main()
