"""The commands of cay-cache, through Redis's own tools and against a model."""

import random
import subprocess
import unittest

from server import PROGRAM, TIMEOUT, Argument, Error, Reply, ServerTest, encode, wait_until

NOT_AN_INTEGER = "ERR value is not an integer or out of range"

SESSION = [
    ("ping", "PONG"),
    ("PiNg hello", '"hello"'),
    ('ECHO "a b\\x00"', '"a b\\x00"'),
    ("GET k", "(nil)"),
    ("SET k v", "OK"),
    ('SET "" ""', "OK"),
    ('GET ""', '""'),
    ("MGET k none k", '1) "v"\n2) (nil)\n3) "v"'),
    ("EXISTS k k none", "(integer) 2"),
    ("TTL k", "(integer) -1"),
    ("TTL none", "(integer) -2"),
    ("EXPIRE none 5", "(integer) 0"),
    ("EXPIRE k -1", "(integer) 1"),
    ("GET k", "(nil)"),
    ("INCR n", "(integer) 1"),
    ("SET n -9223372036854775808", "OK"),
    ("INCR n", "(integer) -9223372036854775807"),
    ("SET n 9223372036854775806", "OK"),
    ("INCR n", "(integer) 9223372036854775807"),
    ("INCR n", "(error) ERR increment or decrement would overflow"),
    ("SET n 01", "OK"),
    ("INCR n", f"(error) {NOT_AN_INTEGER}"),
    ("SET k v EX soon", f"(error) {NOT_AN_INTEGER}"),
    ("SET k v EX 0", "(error) ERR invalid expire time in 'set' command"),
    ("EXPIRE n 9223372036854775807", "(error) ERR invalid expire time in 'expire' command"),
    ("SET k v EX", "(error) ERR syntax error"),
    ("SET k v EX 1 PX 1", "(error) ERR syntax error"),
    ("GET", "(error) ERR wrong number of arguments for 'get' command"),
    ('"LPUSH\\r\\n+OK" k', "(error) ERR unknown command 'LPUSH??+OK'"),
    ("DEBUG FAIL 0", "(error) ERR DEBUG needs the option --debug-command"),
    ("DBSIZE", "(integer) 2"),
    ("DEL n n none", "(integer) 1"),
    ("FLUSHALL", "OK"),
    ("DBSIZE", "(integer) 0"),
]


def random_request(rng: random.Random, model: dict[str, bytes]) -> tuple[list[Argument], Reply]:
    """Returns a request and its reply, and applies it to the model."""
    keys = [f"k{rng.randrange(40)}" for _ in range(rng.randint(1, 6))]
    key = keys[0]
    match rng.choices(["SET", "GET", "MGET", "INCR", "DEL", "EXISTS", "DBSIZE", "ECHO"])[0]:
        case "SET":
            model[key] = b"x" * 70000 if rng.random() < 0.02 else b"%d" % rng.randint(-20, 200)
            return ["SET", key, model[key]], "OK"
        case "GET":
            return ["GET", key], model.get(key)
        case "MGET":
            return ["MGET", *keys], [model.get(k) for k in keys]
        case "INCR" if model.get(key, b"").startswith(b"x"):
            return ["INCR", key], Error(NOT_AN_INTEGER)
        case "INCR":
            model[key] = b"%d" % (int(model.get(key, b"0")) + 1)
            return ["INCR", key], int(model[key])
        case "DEL":
            return ["DEL", *keys[:2]], sum(model.pop(k, None) is not None for k in keys[:2])
        case "EXISTS":
            return ["EXISTS", *keys], sum(k in model for k in keys)
        case "DBSIZE":
            return ["DBSIZE"], len(model)
    return ["ECHO", key], key.encode()


class Commands(ServerTest):
    def run_tool(self, name: str, *arguments: str, stdin: str = "") -> str:
        command = [name, "-h", "127.0.0.1", "-p", str(self.port), *arguments]
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, check=True, timeout=TIMEOUT
        ).stdout

    def test_redis_cli(self) -> None:
        for shards in 1, 4:
            self.start("--shards", shards)
            typed = "".join(f"{request}\n" for request, _ in SESSION)
            printed = self.run_tool("redis-cli", "--no-raw", stdin=typed)
            self.assertEqual(printed, "".join(f"{reply}\n" for _, reply in SESSION))
            piped = self.run_tool("redis-cli", "--pipe", stdin="SET a 1\r\nSET b 2\r\n")
            self.assertIn("errors: 0, replies: 2", piped)
            self.assertIn("db0:keys=2", self.run_tool("redis-cli", "INFO"))

    def test_redis_benchmark(self) -> None:
        self.start("--shards", 3)
        for depth in "1", "16":
            table = self.run_tool(
                "redis-benchmark", "-t", "ping,set,get,incr", "-n", "1600", "-P", depth, "--csv"
            )
            for test in "PING_INLINE", "PING_MBULK", "SET", "GET", "INCR":
                self.assertIn(f'"{test}",', table)
        self.assertEqual(self.connect()("GET", "counter:__rand_int__"), b"3200")

    def test_pipelines_keep_their_order_across_shards(self) -> None:
        for shards in 1, 5:
            self.start("--shards", shards)
            client, rng = self.connect(), random.Random(shards)
            model: dict[str, bytes] = {}
            for depth in [1, 2, 30, 1500] * 2:
                pairs = [random_request(rng, model) for _ in range(depth)]
                replies = client.pipeline([encode(*words) for words, _ in pairs])
                for (words, expected), actual in zip(pairs, replies):
                    self.assertEqual(actual, expected, words[:2])

    def test_inline_requests_and_split_input(self) -> None:
        self.start("--shards", 2)
        client = self.connect()
        for byte in b"\r\n*0\r\n set 'a\\'b' \"x\\ty\" \n" + encode("GET", "a'b"):
            client.send(bytes([byte]))
        self.assertEqual([client.read(), client.read()], ["OK", b"x\ty"])

    def test_times_to_live(self) -> None:
        self.start("--shards", 2)
        client = self.connect()
        for words in "SET n 9 ex 1000", "INCR n", "INCR n":
            client(*words.split())
            self.assertIn(client("TTL", "n"), range(900, 1001))
        self.assertEqual(client("EXPIRE", "n", 5000), 1)
        self.assertIn(client("TTL", "n"), range(4900, 5001))
        client("SET", "n", 1)
        self.assertEqual(client("TTL", "n"), -1)
        for words in "SETEX n 1000 v", "PSETEX n 1000000 v", "PEXPIRE n 1000000", "GETEX n EX 1000":
            client("PERSIST", "n")
            client(*words.split())
            self.assertIn(client("PTTL", "n"), range(900000, 1000001))
        client("SET", "brief", 1, "PX", 1)
        wait_until(lambda: client("GET", "brief") is None)

    def test_expired_keys_are_removed_without_a_lookup(self) -> None:
        self.start("--shards", 2)
        client = self.connect()
        # In batches, since a key that has expired before its shard stores it is not counted.
        for first in range(0, 2000, 20):
            client.pipeline([encode("SET", i, i, "PX", 1000 if i % 2 else 10**9)
                             for i in range(first, first + 20)])
        wait_until(lambda: client("DBSIZE") == 1000)
        self.assertEqual(client.get_counter("expired"), 1000)

    def test_appends_do_not_copy_the_value_each_time(self) -> None:
        """Copying would allocate 100 GB, and so run thousands of collections."""
        self.start("--shards", 1)
        client = self.connect()
        replies = client.pipeline([encode("APPEND", "log", "x" * 500)] * 20000)
        self.assertEqual(replies[-1], 10**7)
        self.assertLess(client.get_counter("pauses"), 500)

    def test_bad_options_are_named(self) -> None:
        self.start()
        for options, status, named in [
            (["--port", "65536"], 2, "--port"),
            (["--shards", "0"], 2, "--shards"),
            (["--memory", "1", "--shards", "2"], 2, "--memory"),
            (["stray"], 2, "stray"),
            (["--bind", "127.0.0.1.1"], 1, "127.0.0.1.1"),
            (["--port", str(self.port)], 1, "already in use"),
        ]:
            command = [PROGRAM, "--port", "0", *options]
            result = subprocess.run(command, capture_output=True, text=True, timeout=TIMEOUT)
            self.assertEqual(result.returncode, status)
            self.assertIn(named, result.stderr.splitlines()[0])


if __name__ == "__main__":
    unittest.main()
