"""node-redis, ioredis and redis-py get the same results from cay-cache as from Redis."""

import importlib
import json
import os
import subprocess
import sys
import unittest
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from server import TIMEOUT, ServerTest

# ./run test installs the clients here.
CLIENTS = Path(os.environ["CAY_REDIS_CLIENTS"])
PIPELINE_PAIRS = 10000
VALUE = b"v" * 1000


def run_node_client(library: str, port: int) -> list[Any]:
    script = Path(__file__).with_name("node_clients.cjs")
    environment = {**os.environ, "NODE_PATH": str(CLIENTS / "node_modules")}
    output = subprocess.check_output(["node", script, library, str(port)], env=environment,
                                     timeout=TIMEOUT)
    return list(json.loads(output))


def run_python_client(options: dict[str, int], port: int) -> list[Any]:
    redis = importlib.import_module("redis")
    client = redis.Redis("127.0.0.1", port, client_name="app", socket_timeout=TIMEOUT, **options)

    def run_long_pipeline(transaction: bool) -> Any:
        pipeline = client.pipeline(transaction=transaction)
        for i in range(PIPELINE_PAIRS):
            pipeline.set(i, VALUE).get(i)
        return pipeline.execute().count(VALUE)

    calls: list[Callable[[], Any]] = [
        client.ping,
        client.client_getname,
        lambda: client.get("missing"),
        lambda: client.set("k", "héllo", ex=1000, nx=True),
        lambda: client.set("k", "next", get=True, keepttl=True),
        lambda: client.ttl("k") > 900,
        lambda: client.pexpireat("k", 4102444800123, gt=True),
        lambda: client.pexpiretime("k"),
        lambda: client.mset({"a": 1, "b": b"\0\xff"}),
        lambda: client.mget("a", "missing", "b"),
        lambda: client.incr("a"),
        lambda: client.decr("a", 5),
        lambda: client.incrbyfloat("f", 0.25),
        lambda: client.incr("k"),
        lambda: client.getrange("k", 1, -2),
        lambda: client.delete("a", "b", "missing"),
        lambda: client.pipeline().set("x", 1).incr("y").mget("x", "y").execute(),
        lambda: client.pipeline().incr("k").incr("y").execute(),
        lambda: client.pipeline().incr("y").execute_command("STRLEN").execute(),
        lambda: client.get("y"),
        lambda: client.info()["db0"]["keys"],
        lambda: run_long_pipeline(transaction=True),
        lambda: run_long_pipeline(transaction=False),
        client.flushdb,
    ]
    results = []
    for call in calls:
        try:
            results.append(call())
        except redis.ResponseError as error:
            results.append(str(error))
    client.close()
    return results


class Clients(ServerTest):
    def assert_same_results(self, run_client: Callable[[int], list[Any]]) -> None:
        expected = run_client(self.start_redis())
        self.assertIn(PIPELINE_PAIRS, expected)
        for shard_count in 1, 3:
            self.start("--shards", shard_count)
            self.assertEqual(run_client(self.port), expected)

    @unittest.skipUnless((CLIENTS / "node_modules").is_dir(), "./run test installs node-redis")
    def test_node_redis(self) -> None:
        self.assert_same_results(partial(run_node_client, "redis"))

    @unittest.skipUnless((CLIENTS / "node_modules").is_dir(), "./run test installs ioredis")
    def test_ioredis(self) -> None:
        self.assert_same_results(partial(run_node_client, "ioredis"))

    @unittest.skipUnless((CLIENTS / "python").is_dir(), "./run test installs redis-py")
    def test_redis_py(self) -> None:
        # Version 8 defaults to RESP3, and earlier ones to RESP2.
        sys.path[:0] = [str(path.parent) for path in (CLIENTS / "python").rglob("redis/")]
        for options in {}, {"protocol": 3}:
            self.assert_same_results(partial(run_python_client, options))


if __name__ == "__main__":
    unittest.main()
