//! Opens trace pages in headless Chromium, and uses them as a reader would.
//!
//! Run `npm --prefix cli/tests/browser install-ci-test`. `CHROMIUM` can name the browser.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, statSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, before, test } from "node:test";
import { pathToFileURL } from "node:url";

import { chromium } from "playwright-core";

const folder = mkdtempSync(join(tmpdir(), "forescan-browser-"));
const file = join(folder, "trace.html");
let [browser, program] = [];

before(async () => {
  // Asking for a test selects the features of `cargo test --workspace`, so its build serves.
  const build = ["build", "--quiet", "--locked", "--workspace", "--test=docs", "--message-format=json"];
  const messages = execFileSync("cargo", build, { encoding: "utf8", maxBuffer: Infinity });
  const built = messages.trim().split("\n").map((line) => JSON.parse(line));
  program = built.find(({ executable, target }) => executable && target.name === "forescan").executable;
  const find = 'command -v "${CHROMIUM:-chromium}" || { echo "install Chromium, or set CHROMIUM" >&2; exit 1; }';
  browser = await chromium.launch({ executablePath: execFileSync("sh", ["-c", find], { encoding: "utf8" }).trim() });
});

after(async () => {
  await browser?.close();
  rmSync(folder, { recursive: true });
});

function forescan(args, input = "") {
  execFileSync(program, args, { cwd: folder, input, stdio: ["pipe", "ignore", "pipe"] });
}

const lines = (length, line) => Array.from({ length }, (_, i) => line(i)).join("\n");

/** Runs a command with `--trace`, and lends its page to `use`. Any error or request fails the test. */
async function withPage(args, input, use) {
  forescan([...args, "--trace", file], input);
  const page = await browser.newPage({ viewport: { width: 1200, height: 1400 } });
  const [url, surprises] = [pathToFileURL(file).href, []];
  page.on("console", (message) => surprises.push(message.text()));
  page.on("pageerror", (error) => surprises.push(error.stack));
  page.on("request", (request) => request.url() === url || surprises.push(request.url()));
  await page.goto(url);
  await use(page);
  await settle(page);
  assert.doesNotMatch(await page.innerText("body"), /NaN|undefined|Infinity/);
  await page.close();
  assert.deepEqual(surprises, []);
}

const settle = (page) => page.evaluate(() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done))));
const lane = (page, name) => page.getByRole("img", { name, exact: true });
const laneNames = (page) => page.locator("canvas").evaluateAll((all) => all.map((canvas) => canvas.ariaLabel));

async function range(page) {
  await settle(page);
  return page.innerText("#range");
}

/** Points at a lane, at a fraction of its width and some pixels above its bottom, and reads the tip. */
async function hover(page, canvas, across, up = 5) {
  await settle(page);
  const box = await canvas.boundingBox();
  await page.mouse.move(box.x + across * box.width, box.y + box.height - up);
  assert.ok(await page.isVisible("#tip"));
  return page.innerText("#tip");
}

/** The share of a lane that is painted, apart from the grid. */
function painted(canvas) {
  return canvas.evaluate((canvas) => {
    const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
    return data.filter((red, i) => i % 4 === 0 && data[i + 3] > 128 && red !== 0xdf).length / (data.length / 4);
  });
}

async function hoverEverywhere(page) {
  for (const canvas of await page.locator("canvas").all()) {
    for (const across of [0.001, 0.5, 0.999]) {
      assert.doesNotMatch(await hover(page, canvas, across), /NaN|undefined|Infinity/);
    }
  }
}

// Each read takes 1.025 ms, one after another.
const FOUR_READS = [["replay", "-", "--no-prefetch"], "10\n4000000000\n30\n20\n"];

test("pointing at a read, a wait or a touch explains it", () =>
  withPage(...FOUR_READS, async (page) => {
    assert.match(await page.innerText(".headline"), /4 rows in 4.1 ms. 4 reads of 1 page each, one at a time/);
    const reads = lane(page, "Heap reads");
    assert.match(await hover(page, reads, 0.4), /heap page 4,000,000,000, issued at 1.025 ms only when the scan needed it. It took 1.03 ms/);
    assert.match(await hover(page, reads, 0.4, 25), /No read here[^]*Each bar is one read/);
    assert.match(await hover(page, lane(page, "The scan"), 0.6), /waited 1.03 ms for heap page 30\./);
    assert.match(await hover(page, lane(page, "Heap pages"), 0.991, 1), /used heap page 20 at 4.1 ms/);
    await page.mouse.move(0, 0);
    assert.ok(await page.isHidden("#tip"));
  }));

test("the wheel zooms about the pointer, and dragging, buttons and keys move the view", () =>
  withPage(...FOUR_READS, async (page) => {
    const [reads, whole] = [lane(page, "Heap reads"), await range(page)];
    await hover(page, reads, 0.9);
    await page.mouse.wheel(0, -600);
    await page.waitForFunction((whole) => document.getElementById("range").textContent !== whole, whole);
    assert.match(await range(page), /^3.2\d+ ms to 3.7\d+ ms/);
    assert.match(await hover(page, reads, 0.1), /heap page 20,/);

    await page.mouse.down();
    await page.mouse.move(1100, 200);
    await page.mouse.up();
    assert.match(await hover(page, reads, 0.1), /heap page 30,/);

    await page.click("#all");
    assert.equal(await range(page), whole);
    await page.click("#in");
    assert.match(await range(page), /^1.04 ms to 3.11 ms/);
    await page.keyboard.press("ArrowLeft");
    assert.match(await range(page), /^0.62 ms/);
    for (let i = 0; i < 30; i++) await page.keyboard.press("+");
    await hoverEverywhere(page);
    await page.keyboard.press("0");
    assert.equal(await range(page), whole);
  }));

test("reads that overlap are drawn above one another", () =>
  withPage(["replay", "scattered"], "", async (page) => {
    const reads = lane(page, "Heap reads");
    assert.ok((await painted(reads)) > 0.8);
    assert.match(await hover(page, reads, 0.5, 100), /by the look-ahead/);
    assert.match(await hover(page, lane(page, "Depth"), 0.5), /128 reads in flight, of 128 allowed/);
    assert.match(await hover(page, lane(page, "Pinned ahead"), 0.5), /1[23]\d pages pinned/);
  }));

test("the reset at an early stop is marked", () =>
  withPage(["replay", "early-stop"], "", async (page) => {
    const stops = lane(page, "Look-ahead stops");
    const across = await stops.evaluate((canvas) => {
      const { data } = canvas.getContext("2d").getImageData(0, canvas.height - 1, canvas.width, 1);
      return data.findIndex((red, i) => i % 4 === 0 && red === 0xc2) / data.length;
    });
    assert.match(await hover(page, stops, across), /the look-ahead in the heap was reset/);
  }));

test("names and values stay text, in index scans and table scans, with prefetch on and off", async () => {
  const name = `</script><img src=x onerror=console.log(1)><!-- "&amp;' \${x}`;
  forescan(["import", "db", name, "-"], "key,pad\n" + lines(20000, (i) => `k${(i * 7919) % 20000},${"x".repeat(100)}`));
  forescan(["create-index", "db", name, name, "--on", "key"]);
  const byIndex = ["--index", name, "--from", name];
  for (const [options, expected] of [
    [byIndex, "The scan, Heap reads, Index reads, Depth, Pinned ahead, Look-ahead stops, Heap pages, Index pages"],
    [[...byIndex, "--no-prefetch"], "The scan, Heap reads, Index reads, Depth, Heap pages, Index pages"],
    [[], "The scan, Heap reads, Depth, Pinned ahead, Look-ahead stops, Heap pages"],
    [["--no-prefetch"], "The scan, Heap reads, Depth, Heap pages"],
  ]) {
    await withPage(["scan", "db", name, ...options], "", async (page) => {
      const selection = options.includes("--index") ? ` --index ${name} --from ${name}` : "";
      assert.equal(await page.textContent("h1"), `Scan of ${name}${selection}`);
      assert.equal(await page.locator("img").count(), 0);
      assert.equal((await laneNames(page)).join(", "), expected);
      for (const name of await laneNames(page)) {
        assert.ok(name === "Look-ahead stops" || (await painted(lane(page, name))) > 0, `${name} is blank`);
      }
      await hoverEverywhere(page);
    });
  }
});

test("a run with no events, or with no reads, has a page too", async () => {
  for (const source of ["-", "cached"]) {
    await withPage(["replay", source], "", async (page) => {
      assert.match(await page.innerText(".headline"), /Nothing had to be read/);
      await hoverEverywhere(page);
    });
  }
});

test("the demo draws prefetch off and on under one axis", () =>
  withPage(["demo", "--dir", ".", "--latency", "200us"], "", async (page) => {
    assert.deepEqual(await page.locator("h2").allInnerTexts(), ["Prefetch off", "Prefetch on"]);
    const [off, on] = await page.locator(".headline").allInnerTexts();
    assert.match(off, /one at a time/);
    assert.match(on, /at a time on average/);
    await hoverEverywhere(page);
  }));

test("a million rows that each miss fit, and can be zoomed down to one read", () =>
  withPage(["replay", "-", "--cache", "4MiB"], lines(1e6, (i) => (i * 7919) % 1000003), async (page) => {
    assert.ok(statSync(file).size < 48e6);
    assert.match(await page.innerText(".headline"), /^1,000,000 rows in [\d.]+ s. 1,000,000 reads/);
    for (let i = 0; i < 12; i++) await page.keyboard.press("+");
    assert.match(await hover(page, lane(page, "Heap reads"), 0.5), /A read of heap page/);
  }));
