// Profiles itself with Pyroscope's SDK, until its input ends: `pyroscope.js URL`.
import { stat } from "node:fs/promises";
import { setImmediate, setTimeout } from "node:timers/promises";
import Pyroscope from "@pyroscope/nodejs";

Pyroscope.init({
  serverAddress: process.argv[2],
  appName: "node.shop",
  tags: { region: "eu", hostname: "web9" },
  flushIntervalMs: 300,
  wall: { samplingDurationMs: 300, collectCpuTime: true },
  heap: { samplingIntervalBytes: 16384 },
});
Pyroscope.start();

function hoard() {
  return Array.from({ length: 100 }, () => new Array(10000).fill(0.5));
}

function spin(ms) {
  const end = Date.now() + ms;
  while (Date.now() < end) {
    // It only takes time.
  }
}

const kept = hoard();
process.stdin.resume();
for (let round = 0; round < 10 || !process.stdin.readableEnded; round++) {
  Pyroscope.wrapWithLabels({ route: "cart" }, () => spin(100));
  await setTimeout(20);
}
// The SDK's timer queues a round that throws if stop() gets in before it. After I/O, an immediate
// runs behind any such round.
await stat(".");
await setImmediate();
await Pyroscope.stop();
process.stdout.write(`${kept.length * 10000 * 8}\n`);
