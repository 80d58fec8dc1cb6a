import { describe, expect, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { at, rollup, run } from "../support/world.js";
import { EVERY_SECOND, LEAP_DAY, listen, open, openWorld, relay, scrape } from "./harness.js";

const SOON = { timeout: 60_000, interval: 100 };
const seconds = (time) => Date.parse(at(time)) / 1000;
const quiet = (options = {}) => rollup({ schedule: LEAP_DAY, sweeps: false, ...options });

for (const database of [postgres, dorisDouble]) {
  test.skipIf(!database.available)(
    `a runner that did none of the work serves its figures, on ${database.name}`,
    async () => {
      const world = await openWorld(database);
      await run(await world.tidemark(quiet()), "10:01");
      const { url } = await (await open(world.connection, [quiet()])).start();
      await expect
        .poll(() => scrape(url), SOON)
        .toMatchObject({
          "runs_total e tick success": 1,
          "runs_total e tick failure": 0,
          "runs_total e rerun failure": 0,
          "last_run_success e tick": 1,
          "last_success_timestamp_seconds e tick": seconds("10:01"),
          "last_success_timestamp_seconds e rerun": 0,
          "rows_written_total e tick": 1,
          "repaired_rows_total e rerun": 0,
          "anchor_timestamp_seconds e": seconds("10:00"),
          "created_timestamp_seconds e": seconds("10:01"),
          "grain_seconds e": 60,
          "owed_seconds e": 0,
        });
      expect(Object.keys(await scrape(url)).filter((name) => /hourly|daily/.test(name))).toEqual([]);
    },
  );
}

describe.skipIf(!postgres.available)("the metrics that start serves", () => {
  test("follow a re-run by another process, with no pass of their own", async () => {
    const world = await openWorld();
    const other = await world.tidemark(quiet());
    await run(other, "10:01");
    const { url } = await (await open(world.url, [quiet()])).start();
    await expect.poll(() => scrape(url), SOON).toMatchObject({ "repaired_rows_total e rerun": 0 });
    await world.insert("e", "10:00:20=2");
    await other.rerun("e", { from: at("10:00"), to: at("10:01") });
    await expect
      .poll(() => scrape(url), SOON)
      .toMatchObject({ "repaired_rows_total e rerun": 1, "runs_total e rerun success": 1 });
  });

  test("show a hold, a gap and uncounted rows, as the page does, while ticks stay fresh", async () => {
    const world = await openWorld();
    await world.insert("e", "03-12 09:00=1", [null, 1]);
    const sweeps = { hourly: false, daily: "1d" };
    await run(await world.tidemark(rollup({ sweeps })), "10:01");
    const job = rollup({ source: { retention: at("03-11") }, schedule: EVERY_SECOND, sweeps });
    await run(await world.tidemark(job), "03-13");
    await world.sql("DELETE FROM e WHERE ts IS NOT NULL");
    const { url } = await (await open(world.url, [job])).start();
    await expect
      .poll(() => scrape(url), SOON)
      .toMatchObject({
        "held_seconds e": 60,
        "gap_seconds e": seconds("03-11") - seconds("10:01"),
        "uncounted_rows e": 1,
        "last_run_success e tick": 0,
      });
    const figures = await scrape(url);
    expect(figures["last_success_timestamp_seconds e tick"]).toBeGreaterThan(seconds("03-13"));
    expect(figures["audited_timestamp_seconds e"]).toBeGreaterThanOrEqual(seconds("03-13"));
    expect(await (await fetch(`${url}/?job=e`)).text()).toMatch(/tidemark rerun e .*Held.*03-12.*Gaps.*03-11/s);
  });

  test("show a database that is down as a failure, keep the last success, and recover", async () => {
    const way = await relay((await openWorld()).url);
    const { url } = await (await open(way.url, [rollup({ schedule: EVERY_SECOND })])).start();
    const lastSuccess = async () => (await scrape(url))["last_success_timestamp_seconds e tick"];
    await expect.poll(lastSuccess, SOON).toBeGreaterThan(0);
    const before = await lastSuccess();
    way.down();
    await expect.poll(() => scrape(url), SOON).toMatchObject({ "last_run_success e tick": 0 });
    const standing = await lastSuccess();
    expect(standing).toBeGreaterThanOrEqual(before);
    expect((await fetch(`${url}/healthz`)).status).toBe(200);
    way.up();
    await expect.poll(() => scrape(url), SOON).toMatchObject({ "last_run_success e tick": 1 });
    expect(await lastSuccess()).toBeGreaterThan(standing);
  });

  test("show jobs that could not begin as failing, beside those that run", async () => {
    const world = await openWorld();
    const { url } = await (
      await open(world.url, [
        rollup(),
        rollup({ name: "no_table", target: "t1", source: { table: "absent" } }),
        rollup({ name: "no_connection", target: "t2", source: { connection: "absent" } }),
      ])
    ).start();
    await expect
      .poll(() => scrape(url), SOON)
      .toMatchObject({
        "last_run_success e tick": 1,
        "interval_seconds e tick": 60,
        "interval_seconds e hourly": 3600,
        "interval_seconds e daily": 86_400,
        "last_run_success no_table tick": 0,
        "last_run_success no_connection tick": 0,
      });
  });

  test("give a job with no time neither an anchor nor a grain", async () => {
    const world = await openWorld();
    const { url } = await (await open(world.url, [rollup({ grain: "all" })])).start();
    await expect.poll(() => scrape(url), SOON).toMatchObject({ "rows_written_total e tick": 1 });
    expect(Object.keys(await scrape(url)).filter((name) => /anchor|grain/.test(name))).toEqual([]);
  });
});

describe("the server", () => {
  /** A database that accepts connections and never answers, until the test ends. */
  async function startOnSilence(metrics = {}) {
    let isOver = false;
    const silent = await listen((socket) => isOver && socket.destroy());
    const tidemark = await open(`postgres://u@127.0.0.1:${silent.port}/db`, [rollup()], metrics);
    const close = () => {
      isOver = true;
      silent.cut();
      return tidemark.close();
    };
    return { tidemark, close };
  }

  test("answers while the database is silent, claims nothing that it does not know, and is read-only", async () => {
    const { tidemark, close } = await startOnSilence();
    const { url } = await tidemark.start();
    expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+$/);
    expect(await scrape(url)).toEqual({
      "grain_seconds e": 60,
      "interval_seconds e tick": 60,
      "interval_seconds e hourly": 3600,
      "interval_seconds e daily": 86_400,
    });
    expect(await (await fetch(`${url}/healthz/?probe=1`)).text()).toBe("ok\n");
    expect((await fetch(`${url}/metrics`, { method: "POST" })).status).toBe(405);
    expect((await fetch(`${url}/other`)).status).toBe(404);
    await expect(tidemark.start()).rejects.toThrow("already been started");
    await close();
    await expect(fetch(`${url}/healthz`)).rejects.toThrow();
  });

  test("names a port that is in use", async () => {
    const { port } = await listen();
    const { tidemark } = await startOnSilence({ listen: ` 127.0.0.1:${port} ` });
    await expect(tidemark.start()).rejects.toMatchObject({
      code: "BAD_USAGE",
      message: `cannot serve metrics on 127.0.0.1:${port}: the port is in use`,
      hint: expect.stringContaining("--listen"),
    });
  });

  test.each([
    [{ listen: ":9464" }, /metrics\.listen: ":9464" names no host.*0\.0\.0\.0:9464/],
    [{ listen: "localhost" }, /metrics\.listen: is not an address/],
    [{ listen: 70_000 }, /metrics\.listen: is not an address/],
    [{ pushgateway: "ftp://127.0.0.1" }, /metrics\.pushgateway: must be a URL/],
    [{ pushgateway: "http://user:12/secret@127.0.0.1" }, /^(?!.*secret).*Percent-encode/],
    [{ project: " " }, /metrics\.project: is empty/],
  ])("refuses %j", async (metrics, message) => {
    await expect(open(undefined, [], metrics)).rejects.toThrow(message);
  });
});
