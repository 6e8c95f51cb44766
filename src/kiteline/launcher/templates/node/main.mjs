// A Kiteline module for Node.js 22 or later, with no packages.
import { createHmac } from "node:crypto";
import { json } from "node:stream/consumers";

const methods = {
  greet: { role: "viewer", description: "Say hello.", run: ({ name = "world" }) => `Hello, ${name}.` },
};

const [UNAVAILABLE, REPLACED] = [-32003, 4002];
const { name, url, key } = await json(process.stdin);

function connect() {
  const socket = new WebSocket(url);
  const send = (message) => socket.send(JSON.stringify({ jsonrpc: "2.0", ...message }));

  socket.onmessage = async ({ data }) => {
    const { id, method, params, error } = JSON.parse(data);
    if (method === "challenge") {
      const { nonce } = params;
      const proof = createHmac("sha256", key).update(`${nonce}:${name}`).digest("hex");
      send({ id: "connect", method: "auth.connect", params: { nonce, auth: { module: name, proof } } });
    } else if (error) {
      console.error(error.message);
      if (id === "connect" && error.code === UNAVAILABLE) socket.close();
      else if (id === "connect" || id === "register") process.exit(1);
    } else if (id === "connect") {
      const offered = Object.entries(methods).map(([name, { run, ...facts }]) => ({ name, ...facts }));
      send({ id: "register", method: "module.register", params: { methods: offered } });
    } else if (method === "meta.ping") {
      send({ id, result: {} });
    } else if (method?.startsWith(`${name}.`)) {
      const reply = id === undefined ? () => {} : send;
      try {
        reply({ id, result: (await methods[method.slice(name.length + 1)].run(params)) ?? null });
      } catch (failure) {
        reply({ id, error: { code: 1, message: String(failure) } });
      }
    }
  };
  socket.onerror = socket.onclose = ({ code, reason }) => {
    socket.onerror = socket.onclose = null;
    if (code === REPLACED) console.error(reason);
    else setTimeout(connect, 1000);
  };
}

connect();
