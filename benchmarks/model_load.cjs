// Calls a model for some seconds, and prints the calls, their rate and their median milliseconds.
const http = require("http");
const { url, keys, inFlight, seconds, size, stream } = JSON.parse(process.argv[2]);
const messages = [{ role: "user", content: "word ".repeat(size / 5) }];
const body = Buffer.from(JSON.stringify({ model: "instant", messages, max_tokens: 200, stream }));
const agent = new http.Agent({ keepAlive: true });

const call = (key) =>
  new Promise((resolve, reject) => {
    const headers = { authorization: `Bearer ${key}`, "content-type": "application/json" };
    const answered = (response) => {
      let text = "";
      response.on("data", (part) => (text += part));
      response.on("end", () =>
        text.split("word ").length === 101 ? resolve() : reject(new Error(text)),
      );
    };
    http.request(`${url}/chat/completions`, { method: "POST", agent, headers }, answered).end(body);
  });

(async () => {
  for (let n = 0; n < 20; n++) await call(keys[0]);
  const times = [];
  const started = performance.now();
  const work = async (_, number) => {
    while (performance.now() - started < 1000 * seconds) {
      const before = performance.now();
      await call(keys[number % keys.length]);
      times.push(performance.now() - before);
    }
  };
  await Promise.all(Array.from({ length: inFlight }, work));
  const rate = (1000 * times.length) / (performance.now() - started);
  const median = times.sort((a, b) => a - b)[times.length >> 1];
  console.log(JSON.stringify({ calls: 20 + times.length, rate, median }));
})();
