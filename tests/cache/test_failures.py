"""cay-cache with bad clients, too little memory, failing shards and signals."""

import select
import signal
import socket
import struct
import threading
import unittest

from server import TIMEOUT, Client, Error, Reply, ServerTest, encode, wait_until

MIB = 1 << 20

REJECTED = [
    (b"*x\r\n", "invalid array length"),
    (b"*-1\r\n", "invalid array length"),
    (b"*1\r\n:1\r\n", "expected '$'"),
    (b"*1\r\n$-1\r\n", "invalid bulk length"),
    (b"*1\r\n$" + b"9" * 30 + b"\r\n", "invalid bulk length"),
    (b"*1\r\n$1\r\nabc\r\n", "must end with CRLF"),
    (b'GET "open\r\n', "unbalanced quotes"),
    (b"*65537\r\n", "65536 arguments"),
    (b"a" * 70000, "64 KiB"),
    (encode("SET", "k", bytes(9 * MIB)), "8 MiB"),
    (encode("DEL", *[bytes(MIB)] * 9), "8 MiB"),
    (b"POST / HTTP/1.1\r\n", "not an HTTP server"),
]


def get_error_text(reply: Reply) -> str:
    assert isinstance(reply, Error), reply
    return reply.text


class Failures(ServerTest):
    def wait_for_steady_counter(self, client: Client, name: str) -> int:
        """A counter, once it has stopped rising."""
        seen = [-1]

        def is_steady() -> bool:
            seen.append(client.get_counter(name))
            return seen[-1] > 0 and seen[-10:] == seen[-1:] * 10

        wait_until(is_steady)
        return seen[-1]

    def test_bad_requests_close_only_their_connection(self) -> None:
        self.start("--shards", 2)
        other = self.connect()
        for request, cause in REJECTED:
            client = self.connect()
            client.send(b"INCR a\r\nINCR b\r\n" + request + b"FLUSHALL\r\n")
            self.assertEqual(client.read(), client.read())
            self.assertIn(cause, get_error_text(client.read()))
            self.assertTrue(client.is_at_eof())
            client.close()
        self.assertEqual(other("MGET", "a", "b"), [b"%d" % len(REJECTED)] * 2)

    def test_the_largest_requests_pass(self) -> None:
        self.start("--shards", 2)
        value = bytes(range(256)) * (8 * MIB // 256 - 1)
        self.assertEqual(self.connect()("SET", "k", value), "OK")
        for client in self.connect(), self.connect():
            self.assertTrue(client("GET", "k") == value)
        self.assertEqual(client("EXISTS", *["k"] * 65535), 65535)

    def test_a_client_that_does_not_read_is_slowed(self) -> None:
        count, value = 400, bytes(MIB // 4)
        self.start("--shards", 2)
        other = self.connect()
        other("SET", "k", value)
        # Connections are assigned round robin, so one of each pair has the key on its own shard.
        getters, mgetters = [self.connect(), self.connect()], [self.connect(), self.connect()]
        for client in getters:
            client.send(encode("GET", "k") * count)
        for client in mgetters:
            client.send(encode("MGET", *["k"] * count))
        # An MGET reads all its keys at once, but shares the value instead of copying it.
        self.assertLess(self.wait_for_steady_counter(other, "hits"), 3 * count)
        self.assertLess(other.get_counter("used_memory"), 16 * MIB)
        for client in getters:
            self.assertTrue(all(client.read() == value for _ in range(count)))
        for client in mgetters:
            self.assertTrue(client.read() == [value] * count)

    def test_a_long_pipeline_is_served_before_its_client_reads(self) -> None:
        value = bytes(1000)
        pairs = b"".join(encode("SET", i, value) + encode("GET", i) for i in range(20000))
        for shard_count in 1, 3:
            self.start("--shards", shard_count)
            client = self.connect()
            client.send(pairs)
            client.socket.shutdown(socket.SHUT_WR)
            self.assertTrue(client.input.read() == b"+OK\r\n$1000\r\n%b\r\n" % value * 20000)

    def test_a_pipeline_over_the_limit_gets_an_error_after_its_replies(self) -> None:
        self.start("--shards", 2, "--pipeline", 4)
        client, value, served = self.connect(), bytes(10000), 0
        client.send((encode("ECHO", value) + encode("INCR", "served")) * 6000)
        while not isinstance(reply := client.read(), Error):
            served += reply != value
        self.assertIn("over the limit of 4 MiB", reply.text)
        self.assertTrue(client.is_at_eof())
        self.assertIn(served, range(400, 6000))
        self.assertEqual(self.connect()("GET", "served"), b"%d" % served)

    def test_a_client_that_reads_slowly_never_reaches_the_limit(self) -> None:
        self.start("--shards", 1, "--pipeline", 1)
        client, value = self.connect(), bytes(10000)
        writer = threading.Thread(target=client.send, args=(encode("ECHO", value) * 6000,))
        writer.start()
        writer.join(0.3)
        self.assertTrue(all(client.read() == value for _ in range(6000)))
        writer.join()

    def test_clients_may_reset_or_half_close(self) -> None:
        self.start("--shards", 3)
        requests = b"".join(encode("INCR", i) for i in range(300))
        for _ in range(20):
            client = self.connect()
            client.send(requests + b"*2\r\n$3\r\nGE")
            client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        client = self.connect()
        client.send(b"".join(encode("INCR", f"last{i}") for i in range(3000)))
        client.socket.shutdown(socket.SHUT_WR)
        self.assertEqual(client.input.read(), b":1\r\n" * 3000)

    def test_it_evicts_at_its_soft_limit_and_spares_what_is_read(self) -> None:
        self.start("--shards", 2, "--memory", 4)
        client, value = self.connect(), bytes(1000)
        client("SET", "hot", "kept")
        for batch in range(400):
            writes = [encode("SET", f"{batch}:{i}", value) for i in range(50)]
            replies = client.pipeline([encode("GET", "hot"), *writes])
            self.assertEqual(replies, [b"kept"] + ["OK"] * 50)
        evicted = self.wait_for_steady_counter(client, "evicted")
        self.assertEqual(client("DBSIZE"), 20001 - evicted)
        self.assertIn(20001 - evicted, range(1500, 6000))
        self.assertIn("OOM", get_error_text(client("SET", "huge", bytes(MIB))))

    def test_a_failed_shard_restarts_and_no_client_is_dropped(self) -> None:
        self.start("--shards", 3, "--debug-command", prints="shard 1 failed")
        clients = [self.connect() for _ in range(6)]
        reads = [encode("GET", i) for i in range(200)]
        clients[0].pipeline([encode("SET", i, i) for i in range(200)])
        lost_key_count = int(clients[0].get_info()["shard1"].split(",")[0].split("=")[1])
        self.assertGreater(lost_key_count, 0)
        for client in clients:
            client.send(b"*2\r\n$4\r\nECHO\r\n$4\r\nha")
        # Each failure in a row doubles the wait, so some requests find the shard down.
        admin, rejected = self.connect(), set[int]()
        for _ in range(5):
            wait_until(lambda: admin("DEBUG", "FAIL", 1) == "OK")
            for key, reply in enumerate(admin.pipeline(reads)):
                if reply not in (None, b"%d" % key):
                    self.assertRegex(get_error_text(reply), "shard . is not available")
                    rejected.add(key)
        self.assertTrue(rejected)
        wait_until(lambda: admin("DBSIZE") == 200 - lost_key_count)
        for client in clients:
            client.send(b"lf\r\n")
            self.assertEqual(client.read(), b"half")
            self.assertEqual(client.pipeline(reads).count(None), lost_key_count)

    def test_the_only_shard_may_fail(self) -> None:
        self.start("--shards", 1, "--debug-command", prints="shard 0 failed")
        client, slow, value = self.connect(), self.connect(), bytes(MIB)
        client("SET", "k", value)
        slow.send(encode("MGET", *["k"] * 100) + b"PING\r\n")
        self.wait_for_steady_counter(client, "hits")
        self.assertEqual(client("DEBUG", "FAIL", 0), "OK")
        wait_until(lambda: client("GET", "k") is None)
        self.assertTrue(slow.read() == [value] * 100)
        self.assertEqual(slow.read(), "PONG")

    def test_clients_past_the_descriptor_limit_wait(self) -> None:
        self.start("--shards", 1, launcher=("prlimit", "--nofile=48"), prints="new clients must")
        self.assertEqual(self.connect()("PING"), "PONG")
        clients = [self.connect() for _ in range(60)]
        wait_until(self.errors.tell)
        for client in clients:
            self.assertEqual(client("PING"), "PONG")
            client.close()

    def test_a_signal_lets_replies_finish(self) -> None:
        for number in signal.SIGINT, signal.SIGTERM:
            self.start("--shards", 2)
            idle, value = self.connect(), bytes(MIB // 4)
            idle("SET", "k", value)
            busy = [self.connect(), self.connect()]
            for client in busy:
                client.send(encode("MGET", *["k"] * 60))
                select.select([client.socket], [], [], TIMEOUT)
            self.process.send_signal(number)
            self.assertTrue(idle.is_at_eof())
            complete: list[bool] = []

            def read_all(client: Client) -> None:
                complete.append(client.read() == [value] * 60 and client.is_at_eof())
                client.close()

            readers = [threading.Thread(target=read_all, args=(client,)) for client in busy]
            for reader in readers:
                reader.start()
            for reader in readers:
                reader.join()
            self.assertEqual(complete, [True, True])
            self.assertEqual(self.process.wait(TIMEOUT), 0)


if __name__ == "__main__":
    unittest.main()
