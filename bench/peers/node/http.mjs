// The index, session and static routes of cay-http, on node:http.
// Usage: node-http INDEX_FILE STATIC_DIRECTORY. With CHURN_MIB set, a worker churns that much heap.
import { once } from "node:events";
import { readFile, readFileSync } from "node:fs";
import { createServer } from "node:http";
import { join, normalize } from "node:path";
import { Worker, isMainThread, parentPort } from "node:worker_threads";

// Nodes of 64 bytes, as in bench/http/churn.c.
function createList() {
  let first = null;
  for (let i = 0; i < 1024; i++) first = { next: first, a: 0, b: 0, c: 0, d: 0 };
  return first;
}

function startChurn() {
  const lists = Array.from({ length: Number(process.env.CHURN_MIB) * 16 }, createList);
  setInterval(() => {
    for (let i = 0; i < 16; i++) lists[Math.floor(Math.random() * lists.length)] = createList();
  }, 10);
  parentPort.postMessage("filled");
}

function respond(response, status, body, type = "application/json") {
  response.writeHead(status, { "Content-Type": type, "Content-Length": Buffer.byteLength(body) });
  response.end(body);
}

const sessions = new Map();

function useSession(request, response) {
  let session = sessions.get(request.url);
  if (!session) sessions.set(request.url, (session = { total: 0, updates: 0 }));
  if (request.method !== "POST") return respond(response, 200, JSON.stringify(session));
  let body = "";
  request.on("data", (chunk) => (body += chunk));
  request.on("end", () => {
    try {
      session.total += JSON.parse(body).add;
    } catch {
      return respond(response, 400, "{}");
    }
    session.updates++;
    respond(response, 200, JSON.stringify(session));
  });
}

async function startServer(indexFile, staticDirectory) {
  const entries = Object.entries(JSON.parse(readFileSync(indexFile, "utf8")));
  const index = new Map(entries.map(([key, value]) => [key, JSON.stringify(value)]));
  if (process.env.CHURN_MIB) {
    const resourceLimits = { maxOldGenerationSizeMb: 4 * Number(process.env.CHURN_MIB) + 1024 };
    await once(new Worker(import.meta.filename, { resourceLimits }), "message");
  }
  const server = createServer({ keepAliveTimeout: 60_000 }, (request, response) => {
    const { url } = request;
    if (url.startsWith("/sessions/")) return useSession(request, response);
    if (url.startsWith("/static/")) {
      const path = join(staticDirectory, normalize(url.slice("/static".length)));
      return readFile(path, (error, contents) =>
        error ? respond(response, 404, "{}") : respond(response, 200, contents, "text/plain"));
    }
    const body = url.startsWith("/index/") && index.get(url.slice("/index/".length));
    respond(response, body ? 200 : 404, body || "{}");
  });
  server.listen({ host: "127.0.0.1", port: 0, backlog: 4096 }, () =>
    console.log(`listening on http://127.0.0.1:${server.address().port}`));
}

if (isMainThread) await startServer(...process.argv.slice(2));
else startChurn();
