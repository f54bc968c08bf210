"""Transactions and multi-key commands are atomic across shards, and their locks never stick."""

import unittest
from concurrent.futures import ThreadPoolExecutor

from server import Client, Error, ServerTest, encode, wait_until

KEYS = [f"k{i}" for i in range(12)]
MIB = 1 << 20


def encode_transaction(requests: list[bytes]) -> list[bytes]:
    return [encode("MULTI"), *requests, encode("EXEC")]


class Transactions(ServerTest):
    def assert_all_equal(self, values: object) -> None:
        assert isinstance(values, list), values
        self.assertEqual(values, values[:1] * len(KEYS))

    def test_no_client_sees_half_of_a_transaction(self) -> None:
        self.start("--shards", 4)
        round_count = 150
        increments = encode_transaction([encode("INCR", key) for key in KEYS])

        def increment_all(client: Client) -> None:
            for _ in range(round_count):
                self.assert_all_equal(client.pipeline(increments)[-1])

        def write_and_read_all(client: Client) -> None:
            other_keys = [f"other:{key}" for key in KEYS]
            for i in range(round_count):
                client("MSET", *(word for key in other_keys for word in (key, f"{id(client)}:{i}")))
                self.assert_all_equal(client("MGET", *other_keys))
                self.assert_all_equal(client("MGET", *KEYS))

        def read_one_by_one(client: Client) -> None:
            """Once one key shows a transaction, every key must."""
            counts = [int(str(client("INCRBY", key, 0))) for key in KEYS * 40]
            self.assertEqual(counts, sorted(counts))

        self.connect()("MSET", *(word for key in KEYS for word in (key, "0")))
        roles = [increment_all] * 4 + [write_and_read_all] * 3 + [read_one_by_one] * 2
        with ThreadPoolExecutor(len(roles)) as pool:
            for future in [pool.submit(role, self.connect()) for role in roles]:
                future.result()
        self.assertEqual(self.connect()("MGET", *KEYS), [b"%d" % (4 * round_count)] * len(KEYS))

    def test_a_client_that_does_not_read_holds_no_lock(self) -> None:
        self.start("--shards", 3)
        other, slow, value = self.connect(), self.connect(), bytes(MIB)
        for key in KEYS:
            other("SET", key, value)
        reads = [encode("GET", key) for key in KEYS * 3]
        slow.send(b"".join(encode_transaction([*reads, encode("SET", "done", 1)])))
        wait_until(lambda: other("GET", "done"))
        for key in KEYS:
            self.assertEqual(other("SET", key, b"x" * MIB), "OK")
        replies = [slow.read() for _ in range(len(reads) + 3)]
        self.assertTrue(replies[-1] == [value] * len(reads) + ["OK"])

    def test_disconnects_leave_transactions_whole(self) -> None:
        self.start("--shards", 4)
        requests = b"".join(encode_transaction([encode("INCR", key) for key in KEYS]) * 20)
        for i in range(40):
            client = self.connect()
            client.send(requests[:len(requests) - 7 * i])
            client.close()
            self.assert_all_equal(self.connect()("MGET", *KEYS))

    def test_locks_are_released_when_a_shard_fails(self) -> None:
        self.start("--shards", 3, "--debug-command", prints="shard . failed")
        clients = [self.connect() for _ in range(3)]
        for client in clients:
            client("HELLO", 3, "SETNAME", "app")
        # The shard fails while its transaction, or another's, holds locks on the others.
        for index in range(3):
            writes = [encode("INCR", key) for key in KEYS]
            requests = encode_transaction([encode("DEBUG", "FAIL", index), *writes])
            for client in clients:
                client.pipeline(requests)
                wait_until(lambda: isinstance(clients[0]("DBSIZE"), int))
        for client in clients:
            wait_until(lambda: client("MSET", *KEYS) == "OK")
            self.assertEqual(client("CLIENT", "GETNAME"), b"app")
            self.assertEqual((client("GET", "missing"), client.markers[-1:]), (None, b"_"))

    def test_an_oversized_transaction_is_rejected_whole(self) -> None:
        self.start("--shards", 2)
        client = self.connect()
        replies = client.pipeline(encode_transaction([encode("SET", "k", bytes(7 * MIB))] * 10))
        self.assertEqual(replies[:10], ["OK"] + ["QUEUED"] * 9)
        self.assertEqual(replies[10], Error("OOM the transaction is over the limit of 64 MiB"))
        self.assertIn("EXECABORT", str(replies[11]))
        self.assertEqual(client("DBSIZE"), 0)

    def test_values_from_other_shards_are_bounded(self) -> None:
        self.start("--shards", 8)
        client, keys = self.connect(), range(16)
        for key in keys:
            client("SETRANGE", key, 7 * MIB, "x")
        values = client("MGET", *keys)
        assert isinstance(values, list)
        errors = [value for value in values if not isinstance(value, bytes)]
        self.assertIn(len(errors), range(1, 8))
        self.assertEqual(errors[0], Error("OOM the values from other shards exceed 64 MiB"))


if __name__ == "__main__":
    unittest.main()
