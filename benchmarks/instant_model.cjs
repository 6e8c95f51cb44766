// A provider of chat completions that answers at once. It prints its URL.
const head = { id: "chat-1", created: 1, model: "instant" };
const usage = { prompt_tokens: 20, completion_tokens: 100, total_tokens: 120 };
const message = { role: "assistant", content: "word ".repeat(100) };
const choices = [{ index: 0, message, finish_reason: "stop" }];
const whole = JSON.stringify({ ...head, object: "chat.completion", choices, usage });
const event = (fields) =>
  `data: ${JSON.stringify({ ...head, object: "chat.completion.chunk", ...fields })}\n\n`;
const word = event({ choices: [{ index: 0, delta: { content: "word " } }] });
const stop = event({ choices: [{ index: 0, delta: {}, finish_reason: "stop" }] });

const server = require("http").createServer((request, response) => {
  if (request.method !== "POST") return response.writeHead(404).end();
  const parts = [];
  request.on("data", (part) => parts.push(part));
  request.on("end", () => {
    const { stream } = JSON.parse(Buffer.concat(parts));
    response.setHeader("content-type", stream ? "text/event-stream" : "application/json");
    if (!stream) return response.end(whole);
    for (let n = 0; n < 100; n++) response.write(word);
    response.end(`${stop}${event({ choices: [], usage })}data: [DONE]\n\n`);
  });
});
server.keepAliveTimeout = 0;
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}/v1`));
