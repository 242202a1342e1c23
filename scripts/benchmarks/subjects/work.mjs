// Usage: node work.mjs PORT ITERATIONS. Each request does a fixed amount of arithmetic.
import { createServer } from "node:http";

const [port, iterations] = process.argv.slice(2).map(Number);

/** @param {number} count @returns {number} */
function work(count) {
  let state = 1;
  for (let step = 0; step < count; step++) state = (Math.imul(state, 1103515245) + 12345) | 0;
  return state;
}

createServer((_, reply) => reply.end(String(work(iterations)))).listen(port, "127.0.0.1");
