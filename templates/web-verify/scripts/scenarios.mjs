// Plays each scenario in headless Chromium, and leaves a screenshot and a video of it.

import fs from "node:fs";
import { createRequire } from "node:module";
import { tmpdir } from "node:os";
import path from "node:path";
import { pathToFileURL } from "node:url";

const FOLDER = "e2e";
/** A scenario that needs no file: the first page loads, and throws no error. */
const SMOKE = "loads";
const SIZE = { width: 960, height: 600 };
const STEP_MILLIS = 15_000;

const { APP_URL, CHROMIUM, LOOPS_EVIDENCE, PATH = "", PLAYWRIGHT_PREFIX = "." } = process.env;
const playwrightDir = path.resolve(PLAYWRIGHT_PREFIX, "node_modules/playwright-core");
const require = createRequire(import.meta.url);

/** @param {string[]} names @param {string} remedy @returns {string} */
function findProgram(names, remedy) {
  const places = names.flatMap((name) => PATH.split(path.delimiter).map((dir) => path.resolve(dir, name)));
  const found = places.find((place) => fs.existsSync(place));
  if (found) return found;
  console.error(`error: ${names[0]} was not found; ${remedy}`);
  process.exit(2);
}

/**
 * Playwright records with an ffmpeg of its own download. This puts the system's where it looks.
 * @param {string} ffmpeg @param {string} scratch
 */
function lendFfmpeg(ffmpeg, scratch) {
  /** @type {{ browsers: { name: string, revision: string }[] }} */
  const { browsers } = require(path.join(playwrightDir, "browsers.json"));
  const folder = path.join(scratch, `ffmpeg-${browsers.find(({ name }) => name === "ffmpeg")?.revision}`);
  fs.mkdirSync(folder);
  fs.symlinkSync(ffmpeg, path.join(folder, process.platform === "darwin" ? "ffmpeg-mac" : "ffmpeg-linux"));
  process.env.PLAYWRIGHT_BROWSERS_PATH = scratch;
}

/** @returns {string[]} */
function allScenarios() {
  const files = fs.existsSync(FOLDER) ? fs.readdirSync(FOLDER).sort() : [];
  const names = files.filter((file) => file.endsWith(".mjs")).map((file) => path.basename(file, ".mjs"));
  return [...new Set([SMOKE, ...names])];
}

/**
 * @param {import("playwright-core").Browser} browser @param {string} name
 * @returns {Promise<unknown[]>} what went wrong
 */
async function play(browser, name) {
  const context = await browser.newContext({
    baseURL: APP_URL,
    viewport: SIZE,
    recordVideo: { dir: scratch, size: SIZE },
  });
  const page = await context.newPage();
  /** @type {unknown[]} */
  const errors = [];
  page.on("pageerror", (error) => errors.push(error));
  page.setDefaultTimeout(STEP_MILLIS);
  try {
    const response = await page.goto("/");
    if (!response?.ok()) throw new Error(`the first page answered ${response?.status()}`);
    const file = path.resolve(FOLDER, `${name}.mjs`);
    if (name !== SMOKE || fs.existsSync(file)) await (await import(pathToFileURL(file).href)).default(page);
  } catch (error) {
    errors.push(error);
  }
  // A first page that loads shows nothing about a fix, unless it is the fix.
  const isWorthSeeing = name !== SMOKE || errors.length > 0 || name === process.env.LOOPS_KEY || names.length === 1;
  if (isWorthSeeing) {
    await page.screenshot({ path: path.join(evidence, `${name}.png`) }).catch((error) => errors.push(error));
  }
  await context.close();
  if (isWorthSeeing) await page.video()?.saveAs(path.join(evidence, `${name}.webm`));
  return errors;
}

const executablePath = findProgram(
  CHROMIUM ? [CHROMIUM] : ["chromium", "chromium-browser", "google-chrome"],
  "install Chromium, or set CHROMIUM to its path",
);
const ffmpeg = findProgram(["ffmpeg"], "install it, since it records the video");
const names = process.argv.length > 2 ? process.argv.slice(2) : allScenarios();
const evidence = LOOPS_EVIDENCE ?? fs.mkdtempSync(path.join(tmpdir(), "evidence-"));

// Chromium needs a home that it can write, and a TMPDIR short enough to hold a socket's path.
const scratch = fs.mkdtempSync(path.join(fs.existsSync("/dev/shm") ? "/dev/shm" : tmpdir(), "web-"));
process.on("exit", () => fs.rmSync(scratch, { recursive: true, force: true }));
lendFfmpeg(ffmpeg, scratch);

/** @type {typeof import("playwright-core")} */
const { chromium } = require(playwrightDir);
const browser = await chromium.launch({
  executablePath,
  args: ["--disable-gpu", "--disable-quic"],
  env: { ...process.env, HOME: scratch, XDG_CONFIG_HOME: scratch, TMPDIR: scratch },
});
let failed = 0;
for (const name of names) {
  const errors = await play(browser, name);
  console.log(`scenario ${name} ... ${errors.length > 0 ? "FAILED" : "ok"}`);
  if (errors.length === 0) continue;
  failed += 1;
  console.log(`---- ${name} ----\n${errors.map(String).join("\n").trim()}\n----`);
}
await browser.close();
console.log(`${names.length - failed} passed, ${failed} failed`);
if (!LOOPS_EVIDENCE) console.log(`The screenshots and videos are in ${evidence}`);
process.exitCode = failed > 0 ? 1 : 0;
