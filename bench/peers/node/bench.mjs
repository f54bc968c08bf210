// The workloads of docs/workloads.md in Node. Usage: node bench.mjs WORKLOAD [N]

import { once } from 'node:events';
import {
  MessageChannel, Worker, isMainThread, parentPort, receiveMessageOnPort, workerData,
} from 'node:worker_threads';

/**
 * @typedef {{check: number, seconds: number} & Record<string, number>} Result
 * @typedef {import('node:worker_threads').MessagePort} MessagePort
 * @typedef {{left: Tree | null, right: Tree | null}} Tree
 * @typedef {{next: Cell | null, bytes: Uint8Array}} Cell
 * @typedef {{id: number, score: number, name: string, tags: string[]}} Item
 */

/** @type {(start: number) => number} */
const secondsSince = (start) => (performance.now() - start) / 1000;

/**
 * A flat string: padStart alone gives a rope, which the first send would have to flatten.
 * @type {(i: number) => string}
 */
const text = (i) => Buffer.from(String(i).padStart(16, '0')).toString();

/** Times consecutive intervals and keeps the longest, in milliseconds. */
class Laps {
  #last = performance.now();
  longest = 0;

  lap() {
    const time = performance.now();
    const length = time - this.#last;
    this.#last = time;
    this.longest = Math.max(this.longest, length);
    return length;
  }
}

class Xorshift32 {
  #state = 2463534242 | 0;

  next() {
    let x = this.#state;
    x ^= x << 13;
    x ^= x >>> 17;
    x ^= x << 5;
    this.#state = x;
    return x >>> 0;
  }
}

// Heap

/** @type {(depth: number) => Tree} */
const tree = (depth) =>
  depth === 0 ? { left: null, right: null } : { left: tree(depth - 1), right: tree(depth - 1) };

/** @type {(node: Tree) => number} */
const count = (node) => (node.left === null ? 1 : 1 + count(node.left) + count(node.right));

/** @type {(n: number) => Result} */
function trees(n) {
  const start = performance.now();
  let check = count(tree(n + 1));
  const kept = tree(n);
  for (let depth = 4; depth <= n; depth += 2) {
    for (let i = 2 ** (n - depth + 4); i > 0; i--) check += count(tree(depth));
  }
  check += count(kept);
  return { check, seconds: secondsSince(start) };
}

/**
 * Uses the typed array's own fill, which skips Buffer's argument handling.
 * @type {(size: number, byte: number) => Uint8Array}
 */
const filled = (size, byte) => Uint8Array.prototype.fill.call(Buffer.allocUnsafe(size), byte);

/** @type {(n: number) => Result} */
function window(n) {
  const start = performance.now();
  const slots = new Array(n).fill(null);
  const laps = new Laps();
  for (let i = 0; i < 10 * n; i++) {
    slots[i % n] = filled(1024, i & 255);
    if (i % 100 === 99) laps.lap();
  }
  let check = 0;
  for (const bytes of slots) check += bytes[0];
  return { check, seconds: secondsSince(start), max_ms: laps.longest };
}

/** @type {(rand: Xorshift32) => Cell} */
function chain(rand) {
  let head = null;
  for (let i = 1 + (rand.next() % 4); i > 0; i--) {
    const r = rand.next();
    head = { next: head, bytes: filled(16 + (r % 113), (r >>> 8) & 255) };
  }
  return head;
}

/** @type {(n: number) => Result} */
function cache(n) {
  const start = performance.now();
  const rand = new Xorshift32();
  const slots = new Array(n).fill(null);
  const laps = new Laps();
  for (let i = 0; i < n; i++) {
    slots[i] = chain(rand);
    if (i % 100 === 99) laps.lap();
  }
  let check = 0;
  for (let i = n; i < 11 * n; i++) {
    const k = rand.next() % n;
    if (rand.next() & 1) {
      slots[k] = chain(rand);
    } else {
      for (let cell = slots[k]; cell !== null; cell = cell.next) {
        check += cell.bytes.length + cell.bytes[0];
      }
    }
    if (i % 100 === 99) laps.lap();
  }
  return { check, seconds: secondsSince(start), max_ms: laps.longest };
}

// Isolation

/** @type {(data: {n: number, port: MessagePort}) => void} */
function neighbourWorker({ n, port }) {
  port.postMessage(cache(n).check);
}

/** @type {(n: number) => Result} */
function neighbour(n) {
  const { port1: inbox, port2: port } = new MessageChannel();
  const start = performance.now();
  new Worker(import.meta.filename, {
    workerData: { role: 'neighbourWorker', n, port },
    transferList: [port],
  });
  const laps = new Laps();
  let stalled = 0;
  let frames = 0;
  let answer;
  do {
    for (let i = 0; i < 64; i++) {
      if (count(tree(10)) !== 2047) throw new Error('wrong node count');
      const length = laps.lap();
      if (length > 1) stalled += length;
      frames++;
    }
    answer = receiveMessageOnPort(inbox);
  } while (answer === undefined);
  const seconds = secondsSince(start);
  return { check: answer.message, seconds, max_ms: laps.longest, stalled_ms: stalled, frames };
}

// Messages

/**
 * Passes each message from the parent to the handler, and tells the parent it is ready.
 * @type {(handler: (message: any) => void) => void}
 */
function serve(handler) {
  parentPort.on('message', handler);
  parentPort.postMessage(null);
}

/**
 * Runs a function of this file in a new worker and waits until it is ready.
 * @type {(role: () => void) => Promise<Worker>}
 */
async function connect(role) {
  const worker = new Worker(import.meta.filename, { workerData: { role: role.name } });
  await once(worker, 'message');
  return worker;
}

function pingpongWorker() {
  serve((ping) => parentPort.postMessage({ seq: ping.seq + 1, text: ping.text }));
}

/** @type {(n: number) => Promise<Result>} */
async function pingpong(n) {
  const peer = await connect(pingpongWorker);
  const label = text(7);
  const done = Promise.withResolvers();
  let check = 0;
  let i = 0;
  peer.on('message', (answer) => {
    check += answer.seq + answer.text.length;
    if (++i < n) peer.postMessage({ seq: i, text: label });
    else done.resolve();
  });
  const start = performance.now();
  peer.postMessage({ seq: 0, text: label });
  await done.promise;
  peer.unref();
  return { check, seconds: secondsSince(start) };
}

/** Acknowledges every 1000 samples with the sum so far. */
function streamWorker() {
  let sum = 0;
  let received = 0;
  serve((first) => {
    // Draining the queue here saves an event dispatch for each sample.
    for (let sample = first; sample; sample = receiveMessageOnPort(parentPort)?.message) {
      sum += sample.seq + sample.text.length;
      if (++received % 1000 === 0) parentPort.postMessage(sum);
    }
  });
}

/** @type {(n: number) => Promise<Result>} */
async function stream(n) {
  const peer = await connect(streamWorker);
  const label = text(7);
  const done = Promise.withResolvers();
  let sent = 0;
  let acknowledged = 0;
  const sendMore = () => {
    for (const end = Math.min(n, acknowledged + 10000); sent < end; sent++) {
      peer.postMessage({ seq: sent, value: sent * 0.5, text: label });
    }
  };
  peer.on('message', (sum) => {
    acknowledged += 1000;
    if (acknowledged < n) sendMore();
    else done.resolve(sum);
  });
  const start = performance.now();
  sendMore();
  const check = await done.promise;
  peer.unref();
  return { check, seconds: secondsSince(start) };
}

function graphWorker() {
  serve((/** @type {Item[]} */ items) => {
    let sum = 0;
    for (const item of items) {
      sum += item.id + item.name.length;
      for (const tag of item.tags) sum += tag.length;
    }
    parentPort.postMessage(sum);
  });
}

/** @type {(n: number) => Promise<Result>} */
async function graph(n) {
  const peer = await connect(graphWorker);
  /** @type {Item[]} */
  const items = [];
  for (let i = 0; i < n; i++) {
    const tags = [text(3 * i), text(3 * i + 1), text(3 * i + 2)];
    items.push({ id: i, score: i * 0.5, name: text(i), tags });
  }
  let check = 0;
  let sendMax = 0;
  const start = performance.now();
  for (let round = 0; round < 20; round++) {
    const before = performance.now();
    peer.postMessage(items);
    sendMax = Math.max(sendMax, performance.now() - before);
    const [sum] = await once(peer, 'message');
    check += sum;
  }
  peer.unref();
  return { check, seconds: secondsSince(start), send_max_ms: sendMax };
}

// The workers of spawn and swarm are scripts, so that each need not load this module.

const spawnScript = `
  const { parentPort, workerData } = require('node:worker_threads');
  parentPort.postMessage(workerData);`;

/** @type {(n: number) => Promise<Result>} */
async function spawn(n) {
  let check = 0;
  const start = performance.now();
  for (let i = 0; i < n; i++) {
    const [index] = await once(new Worker(spawnScript, { eval: true, workerData: i }), 'message');
    check += index;
  }
  return { check, seconds: secondsSince(start) };
}

// A Worker object is already its port, so the first message is empty.
const swarmScript = `
  const { parentPort } = require('node:worker_threads');
  parentPort.once('message', (index) => parentPort.postMessage(index));
  parentPort.postMessage(null);`;

/** @type {(n: number) => Promise<Result>} */
async function swarm(n) {
  const rssBefore = process.memoryUsage.rss();
  const start = performance.now();
  const peers = Array.from({ length: n }, () => new Worker(swarmScript, { eval: true }));
  const collect = () => Promise.all(peers.map((peer) => once(peer, 'message')));
  await collect();
  const growth = process.memoryUsage.rss() - rssBefore;
  peers.forEach((peer, index) => peer.postMessage(index));
  const check = (await collect()).reduce((sum, [index]) => sum + index, 0);
  return { check, seconds: secondsSince(start), kib_per_isolate: growth / 1024 / n };
}

/**
 * Each workload and its default N.
 * @type {Map<string, [(n: number) => Result | Promise<Result>, number]>}
 */
const workloads = new Map([
  ['trees', [trees, 20]],
  ['window', [window, 200000]],
  ['cache', [cache, 1000000]],
  ['neighbour', [neighbour, 1000000]],
  ['pingpong', [pingpong, 200000]],
  ['stream', [stream, 5000000]],
  ['graph', [graph, 100000]],
  ['spawn', [spawn, 5000]],
  ['swarm', [swarm, 2000]],
]);

/** @type {(args: string[]) => Promise<void>} */
async function main([workload, size, ...extra]) {
  const [run, defaultN] = workloads.get(workload) ?? [];
  const n = Number(size ?? defaultN);
  const validN = Number.isInteger(n) && n > 0 && (workload !== 'stream' || n % 1000 === 0);
  if (!run || !validN || extra.length > 0) {
    console.error(`usage: bench ${[...workloads.keys()].join('|')} [N]`);
    process.exit(2);
  }
  console.log(JSON.stringify({ workload, n, ...(await run(n)) }));
}

const roles = { neighbourWorker, pingpongWorker, streamWorker, graphWorker };

if (isMainThread) await main(process.argv.slice(2));
else roles[workerData.role](workerData);
