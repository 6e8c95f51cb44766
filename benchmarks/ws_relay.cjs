// The peer: a bare relay on `ws`. It checks no key and no role, and stores nothing.
const { WebSocketServer } = require("ws");

const subscribers = new Set();
const pending = new Map();
let callee;
let tickets = 0;

const server = new WebSocketServer({ host: "127.0.0.1", port: 0 });
server.on("listening", () => console.log(`ws://127.0.0.1:${server.address().port}/rpc/modules`));
server.on("connection", (socket, request) => {
  const send = (to, message) => to.send(JSON.stringify({ jsonrpc: "2.0", ...message }));
  if (request.url.endsWith("/modules")) {
    callee = socket;
    send(socket, { method: "challenge", params: { nonce: "" } });
  }
  socket.on("close", () => subscribers.delete(socket));
  socket.on("message", (data) => {
    const message = JSON.parse(data);
    const { id, method, params } = message;
    if (method === undefined) {
      const [caller, own] = pending.get(id);
      pending.delete(id);
      message.id = own;
      return caller.send(JSON.stringify(message));
    }
    if (method === "bench.echo") {
      pending.set((message.id = ++tickets), [socket, id]);
      return callee.send(JSON.stringify(message));
    }
    if (method === "events.subscribe") subscribers.add(socket);
    if (method === "module.emit") {
      const event = JSON.stringify({ jsonrpc: "2.0", method: `event/${params.event}`, params });
      for (const subscriber of subscribers) subscriber.send(event);
    }
    send(socket, { id, result: {} });
  });
});
