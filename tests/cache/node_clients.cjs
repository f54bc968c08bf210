// Uses a server through node-redis or ioredis with default options, and prints the results as JSON.
// Usage: node node_clients.cjs redis|ioredis PORT
const [library, port] = process.argv.slice(2);
const host = "127.0.0.1";
const PIPELINE_PAIRS = 10000;
const value = "v".repeat(1000);
const results = [];

async function record(promise) {
  results.push(await promise.catch((error) => ({ error: error.message })));
}

async function useNodeRedis() {
  const client = await require("redis").createClient({ socket: { host, port }, name: "app" }).connect();
  for (const call of [
    () => client.ping(),
    () => client.clientGetName(),
    () => client.get("missing"),
    () => client.set("k", "héllo", { expiration: { type: "EX", value: 1000 }, condition: "NX" }),
    () => client.set("k", "other", { condition: "NX" }),
    () => client.set("k", "next", { GET: true, expiration: "KEEPTTL" }),
    () => client.ttl("k").then((seconds) => seconds > 900),
    () => client.persist("k"),
    () => client.expireAt("k", 4102444800),
    () => client.expireTime("k"),
    () => client.setEx("e", 100, "x"),
    () => client.mSet({ a: "1", b: "2" }),
    () => client.mGet(["a", "missing", "b"]),
    () => client.incrBy("a", 5),
    () => client.decr("a"),
    () => client.incrByFloat("f", 1.5),
    () => client.incr("k"),
    () => client.append("b", "3"),
    () => client.getDel("b"),
    () => client.exists(["a", "b"]),
    () => client.del(["a", "e"]),
    () => client.multi().set("x", "1").incr("y").mGet(["x", "y"]).exec(),
    () => client.multi().incr("k").incr("y").exec(),
    () => client.multi().incr("y").addCommand(["GET"]).exec(),
    () => client.get("y"),
    () => client.info().then((text) => text.includes("redis_version")),
  ])
    await record(call());
  const pending = [];
  for (let i = 0; i < PIPELINE_PAIRS; i++) pending.push(client.set(`p${i}`, value), client.get(`p${i}`));
  results.push((await Promise.all(pending)).filter((reply) => reply === value).length);
  await record(client.dbSize());
  await record(client.flushDb());
  await client.close();
}

async function useIoredis() {
  const client = new (require("ioredis"))({ host, port, connectionName: "app" });
  const describe = (replies) => replies.map(([error, reply]) => error?.message ?? reply);
  for (const call of [
    () => client.ping(),
    () => client.client("GETNAME"),
    () => client.get("missing"),
    () => client.set("k", "héllo", "PX", 1000000, "NX"),
    () => client.pttl("k").then((milliseconds) => milliseconds > 900000),
    () => client.getex("k", "PERSIST"),
    () => client.ttl("k"),
    () => client.setnx("k", "other"),
    () => client.set("binary", Buffer.from([0, 255, 13, 10])),
    () => client.getBuffer("binary"),
    () => client.mset({ a: 1, b: 2 }),
    () => client.mget("a", "missing", "b"),
    () => client.decrby("a", 5),
    () => client.incr("k"),
    () => client.strlen("k"),
    () => client.unlink("a", "b"),
    () => client.multi().set("x", 1).incr("k").incr("y").mget("x", "y").exec().then(describe),
    () => client.multi().incr("y").call("GET").exec(),
    () => client.get("y"),
  ])
    await record(call());
  const pipeline = client.pipeline();
  for (let i = 0; i < PIPELINE_PAIRS; i++) pipeline.set(`p${i}`, value).get(`p${i}`);
  results.push(describe(await pipeline.exec()).filter((reply) => reply === value).length);
  await record(client.flushall());
  await record(client.quit());
}

(library === "redis" ? useNodeRedis() : useIoredis()).then(() => console.log(JSON.stringify(results)));
