"""Random pipelines get the same bytes from cay-cache as from Redis, in RESP2 and RESP3."""

import random
import unittest

from server import Argument, Client, Reply, ServerTest, encode

YEAR_2100 = 4102444800

# An upper-case word after the name is literal. The others are keys of `generators` in make_command.
TEMPLATES = """
    GET key; SET key value; SET key value option; SET key value option option; SETNX key value;
    SET key value EXAT unix option; SET key value option PXAT unix_ms; SET key value EX bad_time;
    SETEX key bad_time value; PSETEX key bad_time value; GETSET key value; GETDEL key; GETEX key;
    GETEX key PERSIST; GETEX key EXAT unix; GETEX key PXAT unix_ms option; MGET key key key;
    MSET key value key value; MSET key value key; INCR key; DECR key; INCRBY key integer;
    DECRBY key integer; INCRBYFLOAT key float; APPEND key value; STRLEN key; TYPE key;
    GETRANGE key index index; SETRANGE key index value; SETRANGE key 536870912 value; DEL key;
    DEL key key; UNLINK key key; EXISTS key; EXISTS key key key; EXPIREAT key unix;
    EXPIREAT key unix condition; PEXPIREAT key unix_ms condition condition; EXPIRE key -5 condition;
    PEXPIRE key bad_time; PERSIST key; EXPIRETIME key; PEXPIRETIME key; DBSIZE; PING; PING value;
    PING value value; ECHO value; SELECT 0; SELECT -1; AUTH value; AUTH default value;
    AUTH nobody value; CLIENT SETNAME name; CLIENT GETNAME; HELLO 4; HELLO x; HELLO 3 NOPE;
    FLUSHALL NOPE; MULTI; MULTI; MULTI; EXEC; EXEC; EXEC; EXEC; EXEC; EXEC; DISCARD
"""
RARE_TEMPLATES = "GET; SETEX key 1; FLUSHDB; FLUSHALL ASYNC; RESET"


def make_command(rng: random.Random) -> list[Argument]:
    limit = 2**63
    generators: dict[str, list[Argument]] = {
        "key": ["", *(f"k{i}" for i in range(12))],
        "value": ["", "7", "-12", "1.5", "007", "ab", limit - 1, b"\0\r\n", "x" * 300, "y" * 5000],
        "option": ["NX", "xx", "GET", "KEEPTTL", "NOPE"],
        "condition": ["NX", "XX", "gt", "LT", "NOPE"],
        "unix": [YEAR_2100 + i for i in range(3)],
        "unix_ms": [YEAR_2100 * 1000 + 700 * i for i in range(3)],
        "bad_time": [0, -1, "soon", limit - 1],
        "integer": [0, 1, -3, 1000, "1.0", limit - 1, -limit],
        "float": ["0.25", "-1.5", "1e3", "inf", "nan", " 1", "x", "0"],
        "index": [0, 1, 3, 280, 6000, -1, -4, -9000, "x"],
        "name": ["", "app", "a b"],
    }
    templates = RARE_TEMPLATES if rng.random() < 0.01 else TEMPLATES
    words = rng.choice(templates.split(";")).split()
    return [rng.choice(generators.get(word, [word])) for word in words]


def run_commands(client: Client, commands: list[list[Argument]]) -> list[tuple[Reply, bytes]]:
    """Returns each reply, with the type markers in it."""
    client.send(b"".join(encode(*command) for command in commands))
    results = []
    for _ in commands:
        client.markers.clear()
        results.append((client.read(), bytes(client.markers)))
    return results


class Parity(ServerTest):
    def test_random_pipelines(self) -> None:
        redis_port = self.start_redis()
        for seed, (shard_count, protocol) in enumerate([(1, 2), (1, 3), (4, 2), (4, 3)]):
            self.start("--shards", shard_count)
            rng, client, redis = random.Random(seed), self.connect(), self.connect(redis_port)
            for depth in [1, 2, 5, 40, 400] * 6:
                for each in client, redis:
                    each("RESET")
                    each("HELLO", protocol)
                commands = [make_command(rng) for _ in range(depth)]
                expected = run_commands(redis, commands)
                for index, actual in enumerate(run_commands(client, commands)):
                    context = [str(command)[:80] for command in commands[:index + 1][-6:]]
                    self.assertEqual(actual, expected[index], f"seed {seed}, after {context}")
            redis("RESET")
            redis("FLUSHALL")

    def test_hello_changes_only_later_replies(self) -> None:
        self.start("--shards", 3)
        reads: list[list[Argument]] = [["GET", i] for i in range(10)]
        commands: list[list[Argument]] = [*reads, ["HELLO", 3, "SETNAME", "a"], *reads]
        commands += [["HELLO"], ["HELLO", 2], *reads]
        expected = run_commands(self.connect(self.start_redis()), commands)
        for (reply, markers), (expected_reply, expected_markers) in zip(
                run_commands(self.connect(), commands), expected):
            self.assertEqual(markers, expected_markers)
            if isinstance(reply, list) and isinstance(expected_reply, list):
                self.assertEqual(reply[::2], expected_reply[::2])
                self.assertEqual(reply[5], expected_reply[5], "the protocol version")


if __name__ == "__main__":
    unittest.main()
