// Starts the app on a free port, runs a command with its address in APP_URL, and stops the app.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { createServer } from "node:net";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";

const START_SECONDS = 120;

/** @returns {Promise<number>} */
async function freePort() {
  const server = createServer().listen(0, "127.0.0.1");
  await once(server, "listening");
  const { port } = /** @type {import("node:net").AddressInfo} */ (server.address());
  await once(server.close(), "close");
  return port;
}

/** @param {string} why @returns {never} */
function giveUp(why) {
  console.error(`error: ${why}`);
  process.exit(2);
}

const [program, ...args] = process.argv.slice(2);
if (!program) giveUp("give a command to run while the app is up");

const port = await freePort();
const url = `http://127.0.0.1:${port}/`;
// A process group of its own, so that the server behind `npm start` is stopped too.
const app = spawn("sh", [fileURLToPath(new URL("start-app", import.meta.url))], {
  env: { ...process.env, PORT: String(port) },
  stdio: ["ignore", 2, 2],
  detached: true,
});
process.on("exit", () => {
  try {
    if (app.pid) process.kill(-app.pid);
  } catch {
    // It has ended by itself.
  }
});
for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => process.exit(130));

const deadline = AbortSignal.timeout(START_SECONDS * 1000);
const answers = () => fetch(url, { signal: deadline, redirect: "manual" }).then(Boolean, () => false);
while (!(await answers())) {
  if (app.exitCode !== null || app.signalCode) giveUp("the app ended before it answered; see scripts/start-app");
  if (deadline.aborted) giveUp(`the app did not answer on $PORT in ${START_SECONDS}s; see scripts/start-app`);
  await sleep(100);
}

const command = spawn(program, args, { env: { ...process.env, APP_URL: url }, stdio: "inherit" });
const [code] = await once(command, "exit");
process.exit(code ?? 1);
