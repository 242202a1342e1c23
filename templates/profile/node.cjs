// Loaded into each Node process and worker thread of a profiled trial. It runs V8's profiler from the moment that the
// file `start` appears beside it until `stop` does, and leaves folded stacks there.
"use strict";
const fs = require("node:fs");
const path = require("node:path");

const INTERVAL_US = 1000;
const own = path.join(__dirname, `${process.pid}-${require("node:worker_threads").threadId}`);
/** @type {import("node:inspector").Session | undefined} */
let session;

/** @param {import("node:inspector").Profiler.Profile} profile @returns {string} */
function folded({ nodes, samples = [], timeDeltas = [] }) {
  // A sample stands for the time until the next, which grows when the sampling thread is kept from its core.
  /** @type {Map<number, number>} */
  const times = new Map();
  samples.forEach((id, at) => times.set(id, (times.get(id) ?? 0) + Math.max(timeDeltas[at + 1] ?? 0, 0)));
  /** @type {Map<number, string>} */
  const callers = new Map();
  let text = "";
  for (const { id, callFrame, children = [] } of nodes) {
    const name = `${callFrame.functionName || "(anonymous)"}${callFrame.url && ` (${callFrame.url})`}`;
    const stack = callers.has(id) ? callers.get(id) + name.replace(/[;\n]/g, " ") : "";
    for (const child of children) callers.set(child, stack && `${stack};`);
    if (stack && times.has(id)) text += `${stack} ${Math.round((times.get(id) ?? 0) / INTERVAL_US)}\n`;
  }
  return text;
}

/** @returns {void} */
function look() {
  if (fs.existsSync(path.join(__dirname, "stop"))) {
    watcher.close();
    session?.post("Profiler.stop", (error, result) => {
      fs.writeFileSync(`${own}.running`, error ? "" : folded(result.profile));
      fs.renameSync(`${own}.running`, `${own}.folded`);
    });
    session?.disconnect();
  } else if (!session && fs.existsSync(path.join(__dirname, "start"))) {
    fs.writeFileSync(`${own}.running`, "");
    session = new (require("node:inspector").Session)();
    session.connect();
    session.post("Profiler.enable");
    session.post("Profiler.setSamplingInterval", { interval: INTERVAL_US });
    session.post("Profiler.start");
  }
}

// V8 often gives the time of an inlined function to its caller.
const { setFlagsFromString } = require("node:v8");
setFlagsFromString("--no-turbo-inlining");
if (parseInt(process.versions.node) > 20) setFlagsFromString("--no-maglev-inlining");

const watcher = fs.watch(__dirname, { persistent: false }, look);
look();
process.on("exit", () => fs.rmSync(`${own}.running`, { force: true }));
