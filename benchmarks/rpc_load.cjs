// The module and the clients, for the hub and for its peer alike. Prints the count per second.
const { createHmac } = require("node:crypto");
const { once } = require("node:events");
const WebSocket = require("ws");

const { url, key, token, count, size, inFlight, subscribers } = JSON.parse(process.argv[2]);
const text = "x".repeat(size);

function dial(address, onCall) {
  const socket = new WebSocket(address);
  const pending = new Map();
  let ids = 0;
  const send = (message) => {
    // Joined writes keep this process from being what is measured.
    if (!socket._socket.writableCorked) {
      socket._socket.cork();
      process.nextTick(() => socket._socket.uncork());
    }
    socket.send(JSON.stringify(message));
  };
  socket.on("message", (data) => {
    const message = JSON.parse(data);
    if (message.error) throw new Error(message.error.message);
    if (message.method) return onCall(message, send);
    pending.get(message.id)(message.result);
    pending.delete(message.id);
  });
  socket.call = (method, params) =>
    new Promise((resolve) => {
      pending.set(++ids, resolve);
      send({ jsonrpc: "2.0", id: ids, method, params });
    });
  return socket;
}

async function startModule() {
  const { promise, resolve } = Promise.withResolvers();
  const socket = dial(url, ({ id, method, params }, send) =>
    method === "challenge" ? resolve(params.nonce) : send({ jsonrpc: "2.0", id, result: params }),
  );
  const nonce = await promise;
  const proof = createHmac("sha256", key).update(`${nonce}:bench`).digest("hex");
  await socket.call("auth.connect", { nonce, auth: { module: "bench", proof } });
  await socket.call("module.register", { methods: [{ name: "echo" }] });
  return socket;
}

async function startClient(onEvent) {
  const socket = dial(url.replace("/modules", ""), onEvent);
  await once(socket, "open");
  await socket.call("auth.verify", { method: "kite_token", token });
  return socket;
}

async function repeat(work) {
  let next = 0;
  const lane = async () => {
    while (next < count) await work(next++);
  };
  await Promise.all(Array.from({ length: inFlight }, lane));
}

async function calls() {
  const client = await startClient();
  return () =>
    repeat(async (n) => {
      const result = await client.call("bench.echo", { n, text });
      if (result.n !== n || result.text !== text) throw new Error("A wrong result");
    });
}

async function events(callee) {
  const everyone = [];
  for (let i = 0; i < subscribers; i++) {
    const { promise, resolve } = Promise.withResolvers();
    let heard = 0;
    const client = await startClient(({ params }) => {
      if (params.data.n !== heard++) throw new Error("An event is missing, or out of order");
      if (heard === count) resolve();
    });
    await client.call("events.subscribe", { events: ["bench.*"] });
    everyone.push(promise);
  }
  const emit = (n) => callee.call("module.emit", { event: "bench.tick", data: { n, text } });
  return () => Promise.all([repeat(emit), ...everyone]);
}

(async () => {
  const work = await (subscribers ? events : calls)(await startModule());
  const started = performance.now();
  await work();
  console.log((1000 * count * (subscribers || 1)) / (performance.now() - started));
  process.exit();
})();
