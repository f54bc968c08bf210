"""cay-chat, through loopback sockets."""

import os
import socket
import subprocess
import unittest

from programs import program, run

TIMEOUT_SECONDS = 60


class Client:
    def __init__(self, port: int, first_bytes: bytes) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), TIMEOUT_SECONDS)
        self.input = self.socket.makefile("rb")
        self.socket.sendall(first_bytes)

    def count_bytes_until_close(self) -> int:
        byte_count = 0
        try:
            while chunk := self.input.read1():
                byte_count += len(chunk)
        except ConnectionResetError:
            pass
        return byte_count

    def close(self) -> None:
        self.input.close()
        self.socket.close()


class Chat(unittest.TestCase):
    def start_server(self, debug: str = "") -> None:
        self.server = subprocess.Popen(
            [program("cay-chat"), "127.0.0.1:0"], stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env={**os.environ, "CAY_DEBUG": debug} if debug else None)
        self.addCleanup(self.server.communicate)
        self.addCleanup(self.server.kill)
        self.port = int(self.read_log_line().rpartition(b":")[2])

    def read_log_line(self) -> bytes:
        assert self.server.stdout
        return self.server.stdout.readline()

    def connect(self, first_bytes: bytes) -> Client:
        client = Client(self.port, first_bytes)
        self.addCleanup(client.close)
        return client

    def join_room(self, name: bytes) -> Client:
        client = self.connect(name + b"\n")
        self.assertEqual(client.input.readline(), b"joined\n")
        return client

    def assert_clean_exit(self) -> None:
        self.assertEqual(self.server.wait(TIMEOUT_SECONDS), 0)
        assert self.server.stderr
        self.assertEqual(self.server.stderr.read(), b"")

    def test_broadcast_reaches_only_the_room(self) -> None:
        for debug in ("", "pack,verify"):
            with self.subTest(debug):
                self.start_server(debug)
                member, outsider = self.join_room(b"a"), self.join_room(b"b")
                sender = self.connect(b"a\r\none\ntw")
                self.assertEqual(member.input.readline(), b"one\n")
                sender.socket.sendall(b"o\n")
                self.assertEqual(member.input.readline(), b"two\n")
                self.assertEqual(sender.input.read(15), b"joined\none\ntwo\n")
                outsider.socket.sendall(b"three\n")
                self.assertEqual(outsider.input.readline(), b"three\n")

    def test_burst_before_a_half_close_is_broadcast_in_order(self) -> None:
        self.start_server()
        member = self.join_room(b"a")
        burst = b"".join(b"%d\n" % i for i in range(30000))  # many times an inbox's bound
        self.connect(b"a\n" + burst).socket.shutdown(socket.SHUT_WR)
        self.assertEqual(member.input.read(len(burst)), burst)

    def test_only_an_empty_room_closes(self) -> None:
        self.start_server()
        silent_member = self.join_room(b"a")
        self.join_room(b"b").close()
        log = [self.read_log_line() for _ in range(3)]
        self.assertEqual(log, [b"room a opened\n", b"room b opened\n", b"room b closed\n"])
        self.join_room(b"b")
        self.assertEqual(self.read_log_line(), b"room b opened\n")
        self.connect(b"a\nhello\n")
        self.assertEqual(silent_member.input.readline(), b"hello\n")

    def test_slow_reader_is_disconnected(self) -> None:
        self.start_server()
        slow_reader, sender = self.join_room(b"a"), self.join_room(b"a")
        batch, batch_count = (b"x" * 3999 + b"\n") * 16, 512
        for _ in range(batch_count):
            sender.socket.sendall(batch)
            self.assertEqual(sender.input.read(len(batch)), batch)
        self.assertLess(slow_reader.count_bytes_until_close(), len(batch) * batch_count // 2)

    def test_long_line_closes_the_connection(self) -> None:
        self.start_server()
        self.assertEqual(self.connect(b"x" * 4096).count_bytes_until_close(), 0)
        self.join_room(b"a")

    def test_sigterm_closes_every_connection(self) -> None:
        self.start_server()
        clients = [self.connect(b"")] + [self.join_room(b"%d" % (i % 10)) for i in range(200)]
        self.server.terminate()
        for client in reversed(clients):
            self.assertEqual(client.input.read(), b"")
            client.close()
        self.assert_clean_exit()

    def test_sigterm_with_clients_that_stay_connected(self) -> None:
        self.start_server()
        for _ in range(20):
            self.join_room(b"a")
        self.server.terminate()
        self.assert_clean_exit()

    def test_address_in_use(self) -> None:
        self.start_server()
        result = run("cay-chat", f"127.0.0.1:{self.port}")
        self.assertEqual(result.returncode, 1)
        self.assertIn(b"127.0.0.1:%d" % self.port, result.stderr)


if __name__ == "__main__":
    unittest.main()
