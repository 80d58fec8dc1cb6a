import { chromium } from "playwright-core";
import { count } from "tidemark";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { compileJob } from "../../src/define/compile.js";
import { ObservedJob } from "../../src/observe/observed-job.js";
import { serve } from "../../src/observe/server.js";
import { newProgress } from "../../src/plan/progress.js";
import { recordPass } from "../../src/plan/record.js";
import { findProgram } from "../servers/process.js";
import { postgres } from "../support/databases.js";
import { rollup, succeeds } from "../support/world.js";
import { LEAP_DAY, open } from "./harness.js";

const executablePath = findProgram("chromium");
const DAY = 86_400_000;
const MARKUP = `<b id="bold">"it's" & more</b>`;

/** A job whose one tick has just succeeded. */
function healthyCard(name) {
  const card = new ObservedJob(name, compileJob(rollup({ name })));
  const progress = newProgress(Date.now());
  recordPass(progress, { kind: "tick", outcome: "success", at: Date.now(), rowsWritten: 1, durationMs: 5 });
  card.noteProgress(progress);
  return card;
}

describe.skipIf(!executablePath)("the status page, in Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /** Fails the test if the page breaks its own policy or loads anything but itself. */
  async function visit(url, options = {}) {
    const page = await browser.newPage(options);
    const faults: string[] = [];
    page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
    page.on("request", (request) => request.isNavigationRequest() || faults.push(request.url()));
    onTestFinished(async () => {
      await page.close();
      expect(faults).toEqual([]);
    });
    return { page, response: await page.goto(url) };
  }

  async function serveCards(cards) {
    const served = await serve({ host: "127.0.0.1", port: 0 }, cards);
    onTestFinished(() => served.close());
    return served.url;
  }

  test.skipIf(!postgres.available)("shows a daemon's jobs, why one fails, and what was repaired", async () => {
    const world = await postgres.open();
    const rowsFrom = (start, end) =>
      `SELECT generate_series(now() - interval '${start}', now() - interval '${end}', '10 min'), 1`;
    for (const table of ["api_calls", "orders", "page_views", "payments"]) {
      await world.table(table);
      await world.sql(`INSERT INTO ${table} ${rowsFrom("8 days", "0")}`);
    }
    const job = (table, retention, options = {}) =>
      rollup({ name: table, source: { table, retention }, target: `${table}_1m`, ...options });
    const jobs = [
      job("api_calls", "5d", { levels: { "1h": "api_calls_1h" }, measures: { n: count() } }),
      job("orders", "forever"),
      job("page_views", "6d"),
      job("payments", "forever", { schedule: LEAP_DAY }),
    ];
    const earlier = await world.tidemark(...jobs);
    await succeeds(earlier.run({ jobs: ["api_calls", "orders", "page_views"], now: "-2m" }));
    await succeeds(earlier.run({ jobs: ["page_views"], kind: "hourly", now: "-2m" }));
    await succeeds(earlier.run({ jobs: ["payments"], kind: "tick", now: "-2m" }));
    await world.sql(`INSERT INTO api_calls ${rowsFrom("52 hours", "49 hours")}`);
    await succeeds(earlier.run({ jobs: ["api_calls"], kind: "daily", now: "-1m" }));
    await world.sql("ALTER TABLE payments RENAME v TO amount");

    const { url } = await (await open(world.url, jobs)).start();
    const { page, response } = await visit(url, { viewport: { width: 1100, height: 400 } });
    const states = async () => {
      await page.reload();
      return [await page.locator("tbody th").allInnerTexts(), await page.locator(".state").allInnerTexts()];
    };
    await expect.poll(states, { timeout: 60_000, interval: 200 }).toEqual([
      ["payments", "api_calls", "orders", "page_views"],
      ["failing", "ok", "ok", "ok"],
    ]);
    expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; style-src 'sha256-[^']+';/);
    expect(await page.locator(".error").innerText()).toMatch(/^tick: .*"v"/);
    expect(await page.locator("tbody:has-text('payments') rect.owed").count()).toBe(1);
    if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });

    await page.getByRole("link", { name: "api_calls" }).click();
    const minutes = page.getByRole("img", { name: "Timeline of api_calls_1m" });
    const daysAgo = async (layer, attribute) =>
      Number(await minutes.locator(layer).first().getAttribute(attribute)) * 0.007;
    expect(7 - (await daysAgo(".behind", "width"))).toBeCloseTo(5, 1);
    expect(7 - (await daysAgo(".repaired", "x"))).toBeCloseTo(52 / 24, 1);
    expect(await page.getByRole("img").count()).toBe(2);
    expect(await page.getByRole("row", { name: /daily success/ }).count()).toBeGreaterThan(0);

    await page.getByRole("link", { name: "Tidemark" }).click();
    await page.getByRole("link", { name: "payments" }).click();
    expect(await page.locator("td.error").first().innerText()).toContain('"v"');
  });

  test("keeps markup in names, errors and searches as text", async () => {
    const card = new ObservedJob(`jobs/${MARKUP}.ts`, undefined);
    card.noteFailure("tick", `cannot be loaded: ${MARKUP}`);
    const url = await serveCards([card]);
    const { page } = await visit(`${url}/?q=${encodeURIComponent(MARKUP)}`);
    expect(await page.getByRole("searchbox").inputValue()).toBe(MARKUP);
    expect(await page.locator("#bold").count()).toBe(0);
    await page.getByRole("link", { name: card.name }).click();
    expect(await page.locator(".error").innerText()).toBe(`cannot be loaded: ${MARKUP}`);
    expect(await page.locator("#bold").count()).toBe(0);
    expect((await page.goto(`${url}/?job=${encodeURIComponent(MARKUP)}`)).status()).toBe(404);
    expect(await page.locator("main").innerText()).toContain(MARKUP);
  });

  test("puts the worst of 500 jobs first, filters them, and fits a phone", async () => {
    const cards = Array.from({ length: 500 }, (_, index) => healthyCard(`job_${index}`));
    cards[300].progress.watermarks.tick -= DAY;
    cards[400].noteFailure("hourly", "the database cannot be reached");
    const { page } = await visit(await serveCards(cards), { viewport: { width: 390, height: 800 } });
    const names = () => page.locator("tbody th").allTextContents();
    expect(await page.locator("nav[aria-label=State] a").allInnerTexts()).toEqual([
      "all 500",
      "failing 1",
      "stale 1",
      "ok 498",
    ]);
    expect((await names()).slice(0, 3)).toEqual(["job_400", "job_300", "job_0"]);
    expect(await page.evaluate("document.documentElement.scrollWidth")).toBe(390);
    await page.locator("nav a", { hasText: "stale 1" }).click();
    await expect.poll(names, { timeout: 30_000 }).toEqual(["job_300"]);
    await page.getByRole("searchbox").fill(" JOB_499 ");
    await page.getByRole("button", { name: "Filter" }).click();
    await expect.poll(names, { timeout: 30_000 }).toEqual(["job_499"]);
  });
});
