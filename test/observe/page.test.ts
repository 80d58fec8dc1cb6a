import { connect } from "node:net";
import { chromium } from "playwright-core";
import { count, sql, sum } from "tidemark";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { ObservedJob } from "../../src/observe/observed-job.js";
import { REFRESH_MS, REFRESH_TIMEOUT_MS } from "../../src/observe/page/script.js";
import { serve } from "../../src/observe/server.js";
import { recordPass } from "../../src/plan/record.js";
import { queue } from "../queue/support.js";
import { findProgram } from "../servers/process.js";
import { postgres } from "../support/databases.js";
import { rollup, succeeds } from "../support/world.js";
import { DAY, HOUR, MINUTE, observedAt } from "./fixtures.js";
import { LEAP_DAY, listen, open } from "./harness.js";

const executablePath = findProgram("chromium");
const SOON = { timeout: 60_000, interval: 200 };
const MARKUP = `<b id="bold">"it's" & more</b>`;
const LONG_NAME = "payments_by_merchant_and_state";

/** Fails for text that is off the screen, or behind a scroll bar, on a phone, a tablet or a desktop. */
async function expectToFit(page) {
  for (const width of [390, 768, 1100]) {
    await page.setViewportSize({ width, height: 400 });
    const overflowing = await page.evaluate(`[...document.querySelectorAll("html, #page *:not(svg *, input)")]
      .filter((each) => each.getBoundingClientRect().right > ${width} || each.scrollWidth > each.clientWidth + 1 && each.clientWidth > 0)
      .map((each) => each.outerHTML.slice(0, 80))`);
    expect([width, overflowing]).toEqual([width, []]);
  }
}

/** Each mark of one layer in a timeline, as the days ago that it starts and ends. */
async function marks(page, name, layer, days = 7) {
  const rects = await page
    .getByRole("img", { name: `Timeline of ${name}`, exact: true })
    .locator(`.${layer}`)
    .all();
  const daysAgo = (x) => Math.round((1000 - x) * days * 0.01) / 10;
  return Promise.all(
    rects.map(async (rect) => {
      const [x, width] = [Number(await rect.getAttribute("x")), Number(await rect.getAttribute("width"))];
      return [daysAgo(x), Math.abs(daysAgo(x + width))];
    }),
  );
}

describe.skipIf(!executablePath)("the status page, in Chromium", () => {
  let browser;
  beforeAll(async () => {
    browser = await chromium.launch({ executablePath });
  });
  afterAll(() => browser?.close());

  /** Fails the test if the page breaks its own policy or loads anything but itself. */
  async function visit(url, { hasFakeClock = false, ...options }: any = {}) {
    const page = await browser.newPage(options);
    page.setDefaultTimeout(120_000);
    if (hasFakeClock) await page.clock.install();
    const faults: string[] = [];
    page.on("console", (message) => /Content Security Policy/i.test(message.text()) && faults.push(message.text()));
    page.on(
      "request",
      (request) => request.isNavigationRequest() || request.url() === page.url() || faults.push(request.url()),
    );
    page.on("pageerror", (error) => faults.push(error.message));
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

  test.skipIf(!postgres.available)(
    "says of a daemon's jobs what status says, the worst first, at any width",
    async () => {
      const world = await postgres.open();
      const rowsFrom = (start, end) =>
        `SELECT generate_series(now() - interval '${start}', now() - interval '${end}', '10 min'), 1`;
      for (const table of ["api_calls", "orders", "page_views", "payments", "signups", "readings"]) {
        await world.table(table);
        const [start, end] = { signups: ["8 days", "3 days"], readings: ["70 min", "0"] }[table] ?? ["8 days", "0"];
        await world.sql(`INSERT INTO ${table} ${rowsFrom(start, end)}`);
      }
      await world.sql("UPDATE readings SET v = 0 WHERE ts < now() - interval '5 min'");
      const job = (table, retention?, options = {}) =>
        rollup({ name: table, source: { table, retention }, target: `${table}_1m`, ...options });
      const jobs = [
        job("api_calls", "5d", {
          target: { table: "api_calls_1m", keep: "6d" },
          levels: { "1h": "api_calls_1h" },
          measures: { n: count() },
        }),
        job("api_calls_1h", undefined, { name: "api_daily", target: "api_1d", grain: "1d", measures: { n: sum("n") } }),
        job("orders", undefined, { since: new Date(Date.now() - 30 * MINUTE) }),
        job("page_views", "6d"),
        job("payments", "forever", { name: LONG_NAME, schedule: LEAP_DAY }),
        job("refunds"),
        job("signups"),
        queue({
          name: "sensors",
          source: { table: "readings" },
          rollup: { target: "sensors_1m", measures: { s: sum(sql`10 / v`) } },
        }),
      ];
      const earlier = await world.tidemark(...jobs);
      await earlier.apply({ jobs: ["sensors"] });
      await succeeds(earlier.run({ jobs: ["api_calls", "orders", "page_views", "signups"], now: "-2m" }));
      await succeeds(earlier.run({ jobs: [LONG_NAME], kind: "tick", now: "-2m" }));
      await world.sql(`INSERT INTO api_calls ${rowsFrom("52 hours", "49 hours")}`);
      await succeeds(earlier.run({ jobs: ["api_calls"], kind: "daily", now: "-1m" }));
      await world.sql("ALTER TABLE payments RENAME v TO amount");
      await earlier.pause({ jobs: ["page_views"] });

      const { url } = await (await open(world.url, jobs)).start();
      const { page, response } = await visit(url);
      const rows = async () => {
        await page.reload();
        return page.evaluate(`[...document.querySelectorAll("tbody")].map((row) =>
        [...new Set([...row.querySelectorAll(".name, .state, .alerts b")].map((each) => each.textContent))].join(" | "))`);
      };
      const expected = [
        `${LONG_NAME} | failing | TidemarkPassFailing`,
        "refunds | failing | TidemarkPassFailing",
        "signups | ok, 1 alert | TidemarkSourceStalled",
        "sensors | ok, 1 alert | TidemarkNewDeadLetters",
        "page_views | paused",
        "api_calls | ok",
        "api_daily | ok",
        "orders | ok",
      ];
      await expect.poll(rows, SOON).toEqual(expected);
      const statusRows = async () =>
        (await earlier.status()).jobs
          .map(({ job: name, state, alerts }) => [name, state, ...new Set(alerts.map((each) => each.name))].join(" | "))
          .sort();
      await expect.poll(statusRows, SOON).toEqual(expected.map((row) => row.replace(", 1 alert", "")).sort());
      const [refunds] = (await earlier.status({ jobs: ["refunds"] })).jobs;
      const textOf = (name) => page.locator(`tbody:has(.name:text-is("${name}"))`).innerText();
      expect(await textOf("refunds")).toContain(refunds.alerts[0].message);
      expect(await textOf(LONG_NAME)).toMatch(/: .*"v"/);
      expect(await textOf("sensors")).toContain("7 rows are in ");
      expect(await textOf("api_daily")).toMatch(/api_calls_1h → api_1d\s+depends on api_calls/);
      expect(await page.locator(".advice").innerText()).toContain("restart this runner");
      expect(await page.title()).toBe("2 failing, 2 alerting - Tidemark");
      expect(response.headers()["content-security-policy"]).toMatch(/^default-src 'none'; style-src 'sha256-[^']+';/);
      expect(await marks(page, LONG_NAME, "owed")).toHaveLength(1);
      expect([await marks(page, "signups", "done"), await marks(page, "signups", "empty")]).toEqual([
        [[7, 3]],
        [[3, 0]],
      ]);
      expect([await marks(page, "orders", "done"), await marks(page, "refunds", "done")]).toEqual([[[0, 0]], []]);
      await expectToFit(page);
      if (process.env.SCREENSHOT) await page.screenshot({ path: process.env.SCREENSHOT, fullPage: true });

      await page.locator(".name", { hasText: "api_calls" }).click();
      await page.waitForURL(/job=api_calls/);
      const [[, removedTo]] = await marks(page, "api_calls_1m", "removed");
      expect(removedTo).toBeCloseTo(6, 0);
      expect(await marks(page, "api_calls_1m", "expired")).toEqual([[removedTo, 5]]);
      expect(await marks(page, "api_calls_1h", "done")).toEqual([[7, 0]]);
      const repaired = (await marks(page, "api_calls_1m", "repaired")).flat();
      expect([repaired[0], repaired.at(-1)]).toEqual([2.2, 2]);
      expect(await page.locator(".level").allInnerTexts()).toEqual([
        expect.stringMatching(/^api_calls_1m\s+1m\s+newest bucket [\d-]+ \d\d:\d\d:00\s+keeps 6d\s+removed before/),
        expect.stringMatching(/^api_calls_1h\s+1h\s+newest bucket [\d-]+ \d\d:00:00$/),
      ]);
      expect(await page.getByRole("row", { name: /daily success/ }).count()).toBeGreaterThan(0);

      await page.goto(`${url}/?job=${LONG_NAME}`);
      expect(await page.title()).toBe(`failing: ${LONG_NAME} - Tidemark`);
      expect(await page.locator("td .error").first().innerText()).toContain('"v"');
      await expectToFit(page);
    },
  );

  test("shows a long failure, holds, gaps, a pause, closed periods and what was removed", async () => {
    const now = Date.now();
    const failing = observedAt(now - 10 * MINUTE, { name: "failing" });
    for (let age = 9; age >= 0; age--) {
      const pass = { kind: "tick", outcome: "failure", rowsWritten: 0, durationMs: 1, error: "no" } as const;
      recordPass(failing.progress, { ...pass, at: now - age * MINUTE });
    }
    const billing = observedAt(now - HOUR, { name: "billing", source: { retention: "9d" }, levels: { "1d": "e_1d" } });
    const daysAgo = (from, to) => [{ from: now - from * DAY, to: now - to * DAY }];
    Object.assign(billing.progress, { pausedAt: now - HOUR, closedThrough: now - 12 * DAY });
    Object.assign(billing.progress.levels.e_1m, { removed: daysAgo(99, 21), gaps: daysAgo(9, 6), held: daysAgo(6, 3) });
    const url = await serveCards([billing, failing]);
    const { page } = await visit(`${url}/?range=365d`);
    // Ten minutes would be far less than a pixel of a year.
    expect(await marks(page, "failing", "behind", 365)).toEqual([[4.4, 0]]);
    expect(await marks(page, "failing", "done", 365)).toEqual([[30, 0]]);
    expect(await page.locator("tbody").allInnerTexts()).toEqual([
      expect.stringMatching(/tick: no 10 attempts, the first 9m.*No tick has succeeded for 10m/s),
      expect.stringMatching(/paused 1h ago.*closed through.*paused, 2 alerts.*e_1m is held.*e_1m has a gap/s),
    ]);

    await page.goto(`${url}/?job=billing&range=30d`);
    const layers = (target) =>
      Promise.all(["removed", "closed", "gap", "held"].map((layer) => marks(page, target, layer, 30)));
    expect(await layers("e_1m")).toEqual([[[30, 21]], [[21, 12]], [[9, 6]], [[6, 3]]]);
    expect(await layers("e_1d")).toEqual([[], [[30, 12]], [[9, 6]], [[6, 3]]]);
    expect(await page.locator("main").innerText()).toMatch(
      /Paused\s+1h ago\s+Resume before.*Closed through.*removed before/s,
    );
    await expectToFit(page);
  });

  test("refreshes in place, and says that it is out of date while the runner is silent", async () => {
    const card = observedAt(Date.now());
    const { port } = new URL(await serveCards([card]));
    let isSilent = false;
    // Like a process that is frozen, it takes connections and answers nothing.
    const way = await listen((socket) => {
      const upstream = connect(Number(port), "127.0.0.1").on("error", () => socket.destroy());
      socket.on("data", (data) => isSilent || upstream.write(data)).on("close", () => upstream.destroy());
      upstream.pipe(socket);
    });
    const { page } = await visit(`http://127.0.0.1:${way.port}`, { hasFakeClock: true });
    const notice = page.getByText("This page is out of date");
    await page.getByRole("searchbox").pressSequentially("hal");
    card.noteFailure("tick", "the database cannot be reached");
    await page.clock.runFor(REFRESH_MS);
    await expect.poll(() => page.title(), SOON).toBe("1 failing - Tidemark");
    expect([await page.locator(".state").innerText(), await notice.isVisible()]).toEqual(["failing", false]);
    await page.keyboard.type("f");
    expect(await page.getByRole("searchbox").inputValue()).toBe("half");

    isSilent = true;
    expect(REFRESH_MS + REFRESH_TIMEOUT_MS).toBeLessThan(MINUTE);
    await page.clock.runFor(REFRESH_MS + REFRESH_TIMEOUT_MS);
    await expect.poll(() => page.title(), SOON).toBe("out of date: 1 failing - Tidemark");
    expect(await notice.isVisible()).toBe(true);
    isSilent = false;
    await page.clock.runFor(REFRESH_MS);
    await expect.poll(() => notice.isVisible(), SOON).toBe(false);
  });

  test("says so too in a browser that runs no scripts", async () => {
    const { page } = await visit(await serveCards([observedAt(Date.now())]), { javaScriptEnabled: false });
    const notice = page.getByText("This page is out of date");
    expect([await page.locator("meta[http-equiv=refresh]").count(), await notice.isVisible()]).toEqual([1, false]);
    await page.evaluate(`document.getAnimations()[0].currentTime = ${MINUTE}`);
    expect(await notice.isVisible()).toBe(true);
  });

  test("says that the runner is stopping, while a pass is blocked", async () => {
    let isOver = false;
    const silent = await listen((socket) => isOver && socket.destroy());
    const daemon = await open(`postgres://u@127.0.0.1:${silent.port}/db`, [rollup()]);
    // First, since a pass gives up on a silent database in the end.
    const { page } = await visit("about:blank");
    await page.goto((await daemon.start()).url);
    expect(await page.getByRole("status").count()).toBe(0);
    const closed = daemon.close();
    await page.reload();
    expect(await page.title()).toMatch(/^stopping: /);
    expect(await page.getByRole("status").innerText()).toContain("This runner is stopping");
    isOver = true;
    silent.cut();
    await closed;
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
    expect(await page.locator(".advice").innerText()).toContain("restart this runner");
    expect(await page.locator("#bold").count()).toBe(0);
    expect((await page.goto(`${url}/?job=${encodeURIComponent(MARKUP)}`)).status()).toBe(404);
    expect(await page.locator("main").innerText()).toContain(MARKUP);
  });

  test("puts the worst of 500 jobs first, and filters them by table inside a tab", async () => {
    const cards = Array.from({ length: 500 }, (_, index) =>
      observedAt(Date.now(), { name: `job_${index}`, source: { table: `in_${index}` }, target: `out_${index}` }),
    );
    cards[100].progress.levels.out_100.owed.backfill = [{ from: 0, to: DAY }];
    cards[200].progress.audit.finishedAt -= 33 * DAY;
    cards[300].progress.watermarks.tick -= DAY;
    for (const index of [400, 401]) cards[index].noteFailure("hourly", "the database cannot be reached");
    const { page } = await visit(await serveCards(cards), { viewport: { width: 390, height: 800 } });
    const names = () => page.locator(".name").allTextContents();
    const tabs = () => page.locator("nav[aria-label=State] a").allInnerTexts();
    expect(await tabs()).toEqual(["all 500", "failing 2", "stale 1", "alerting 1", "catching up 1", "ok 495"]);
    expect((await names()).slice(0, 6)).toEqual(["job_400", "job_401", "job_300", "job_200", "job_100", "job_0"]);
    await page.locator("nav a", { hasText: "failing 2" }).click();
    await expect.poll(names, SOON).toEqual(["job_400", "job_401"]);
    for (const [search, found] of [
      [" OUT_40 ", ["job_400", "job_401"]],
      ["in_401", ["job_401"]],
      ["job_400", ["job_400"]],
    ]) {
      await page.getByRole("searchbox").fill(search);
      await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
      expect(await names()).toEqual(found);
    }
    expect(await page.locator("nav[aria-label=State] [aria-current]").innerText()).toBe("failing 1");
  });
});
