import { readFileSync } from "node:fs";
import { count } from "tidemark";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { compileJob } from "../../src/define/compile.js";
import { metricGroups } from "../../src/observe/metrics.js";
import { statusPage } from "../../src/observe/page/page.js";
import { newProgress } from "../../src/plan/progress.js";
import { recordPass } from "../../src/plan/record.js";
import { statusOf } from "../../src/run/status.js";
import { ALL_TIME } from "../../src/time/span.js";
import { queue } from "../queue/support.js";
import { promtool, testRules } from "../servers/prometheus.js";
import { pushgatewayInstalled } from "../servers/pushgateway.js";
import { cli, jobFile, project } from "../support/cli.js";
import { dorisDouble, postgres, realDorisIfSet } from "../support/databases.js";
import { at, rollup, run, statusOf as statusIn, World } from "../support/world.js";
import { DAY, HOUR, MINUTE, observedAt } from "./fixtures.js";
import { oneShot, openGateway, openWorld, scrape } from "./harness.js";

test.skipIf(!promtool)("status has an alert just when the shipped rule would start to wait", () => {
  const now = 40 * DAY;
  const lastSuccess = (kind, age) => (progress) => (progress.counters[kind].lastSuccessAt = now - age);
  const paused = (age) => (progress) => {
    progress.pausedAt = progress.watermarks.tick = now - age;
    for (const kind of ["tick", "hourly", "daily"]) lastSuccess(kind, age)(progress);
    progress.audit.finishedAt = now - 33 * DAY;
  };
  const level = (changes) => (progress) => Object.assign(progress.levels.e_1m, changes);
  const fails = (progress) =>
    recordPass(progress, { kind: "daily", outcome: "failure", at: now, rowsWritten: 0, durationMs: 1, error: "no" });
  const span = [{ from: now - DAY, to: now - HOUR }];
  /** The job's retention, a change to healthy progress, and the alerts that follow. Limits are tried on both sides. */
  const cases: [string | undefined, ((progress) => unknown)[], string[]][] = [
    ["4d", [], []],
    ["4d", [fails], ["PassFailing"]],
    ["4d", [lastSuccess("tick", 7 * MINUTE)], []],
    ["4d", [lastSuccess("tick", 8 * MINUTE)], ["RollupStale"]],
    ["4d", [lastSuccess("hourly", 106 * MINUTE)], []],
    ["4d", [lastSuccess("hourly", 107 * MINUTE)], ["SweepOverdue"]],
    ["4d", [level({ anchor: now - 32 * MINUTE })], []],
    ["4d", [level({ anchor: now - 33 * MINUTE })], ["SourceStalled"]],
    ["4d", [(progress) => (progress.audit.finishedAt = now - 32 * DAY)], []],
    ["4d", [(progress) => (progress.audit.finishedAt = now - 33 * DAY)], ["AuditOverdue"]],
    ["4d", [level({ held: span, gaps: span })], ["HistoryHeld", "HistoryGap"]],
    ["4d", [(progress) => (progress.queue = { counted: 1, buried: 7, deadLetters: 7 })], ["NewDeadLetters"]],
    ["4d", [fails, level({ anchor: now - 9 * DAY }), paused(71 * HOUR)], []],
    ["4d", [paused(73 * HOUR)], ["PausedTooLong"]],
    ["4d", [paused(5 * DAY), level({ gaps: span })], ["PausedTooLong", "HistoryGap"]],
    ["30d", [paused(26 * DAY)], []],
    ["30d", [paused(28 * DAY)], ["PausedTooLong"]],
    [undefined, [paused(39 * DAY)], []],
  ];
  const input_series = [];
  const expected = cases.flatMap(([retention, changes, names], index) => {
    const observed = observedAt(now, { name: `j${index}`, source: { retention } });
    for (const change of changes) change(observed.progress);
    const { alerts } = statusOf(observed.job, observed.progress, now);
    expect([index, alerts.map(({ name }) => name.replace("Tidemark", ""))]).toEqual([index, names]);
    for (const { rollup: name, kind = "", samples } of metricGroups(observed)) {
      for (const { metric, value, outcome = "" } of samples) {
        const labels = `job="p", rollup="${name}", kind="${kind}", outcome="${outcome}"`.replace(/, \w+=""/g, "");
        // Steps of a day, so that promtool reaches `now` quickly.
        input_series.push({ series: `tidemark_${metric}{${labels}}`, values: `_x40 ${value}` });
      }
    }
    return alerts.map(({ name, kind }) => ({ name, labels: `{rollup="j${index}"${kind ? `, kind="${kind}"` : ""}}` }));
  });
  const { rules } = parse(readFileSync("grafana/prometheus/rules.yml", "utf8")).groups[0];
  const promql_expr_test = rules.map(({ alert, expr }) => ({
    expr: `group by (rollup, kind) (${expr})`,
    eval_time: "40d",
    exp_samples: expected.filter(({ name }) => name === alert).map(({ labels }) => ({ labels, value: 1 })),
  }));
  testRules([], [{ interval: "1d", input_series, promql_expr_test }]);
});

test("retries of one error keep one record for each kind, and leave the earlier passes", () => {
  const progress = newProgress(0);
  let minute = 0;
  const record = (kind, error?) => {
    const outcome = error ? "failure" : "success";
    recordPass(progress, { kind, outcome, at: ++minute * MINUTE, rowsWritten: 1, durationMs: 1, error });
  };
  record("tick", "old");
  record("tick");
  for (let round = 0; round < 30; round++) for (const kind of ["tick", "hourly"]) record(kind, "old");
  record("tick", "new");
  const { passes } = statusOf(compileJob(rollup()), progress, minute * MINUTE);
  expect(passes.map(({ kind, error, attempts, rowsWritten }) => [kind, error, attempts, rowsWritten])).toEqual([
    ["tick", "new", undefined, 1],
    ["hourly", "old", 30, 30],
    ["tick", "old", 30, 30],
    ["tick", undefined, undefined, 1],
    ["tick", "old", undefined, 1],
  ]);
  expect(passes[2]).toMatchObject({ firstAt: "1970-01-01T00:03:00.000Z", at: "1970-01-01T01:01:00.000Z" });
  expect(progress.counters.tick.failure).toBe(32);
});

for (const database of [postgres, dorisDouble]) {
  test.skipIf(!database.available)(
    `status gives the error of a job that cannot be set up, on ${database.name}`,
    async () => {
      const world = await openWorld(database);
      await world.table("taken", { ts: "time", n: "bigint", s: "bigint" }, "ts");
      await world.insert("taken", ["10:00", 1, 1]);
      const broken = [
        rollup({ name: "no_source", source: { table: "absent" }, target: "t1" }),
        rollup({ name: "no_owner", target: "taken" }),
        queue({ source: { table: "absent_queue" } }),
      ];
      const tidemark = await world.tidemark(
        rollup(),
        rollup({ name: "after_e", source: { table: "e_1m" }, target: "t2", measures: { minutes: count() } }),
        ...broken,
      );
      const tables = await world.tables();
      const { jobs } = await tidemark.status();
      expect(await world.tables()).toEqual(tables);
      expect(jobs.map(({ state }) => state)).toEqual(["new", "new", "failing", "failing", "failing"]);
      const { passes } = await tidemark.run({ jobs: broken.map(({ options }) => options.name), now: at("10:01") });
      expect(jobs.flatMap(({ alerts }) => alerts)).toEqual(
        passes.map(({ error }) => ({ name: "TidemarkPassFailing", kind: "tick", message: error })),
      );
    },
  );
}

test.skipIf(!postgres.available)("status is failing while a runner cannot create the state or the tables", async () => {
  const world = await openWorld();
  const user = `runner_${new URL(world.url).pathname.slice(1)}`;
  await world.sql(`CREATE ROLE ${user} LOGIN PASSWORD 'secret' IN ROLE pg_read_all_data`);
  const url = Object.assign(new URL(world.url), { username: user, password: "secret" }).href;
  const runner = await (await World.open("postgres", { url })).tidemark(rollup());
  const tryRun = async () => (await runner.run({ now: at("10:01") })).passes[0].error;
  expect(await tryRun()).toContain("permission denied for database");
  // So far it can only read, as a login for monitoring does.
  expect(await statusIn(runner)).toMatchObject({ state: "new", alerts: [] });
  await world.sql(`CREATE SCHEMA own AUTHORIZATION ${user}`);
  expect(await statusIn(runner)).toMatchObject({
    state: "failing",
    alerts: [{ message: expect.stringContaining("GRANT CREATE ON DATABASE") }],
  });

  await world.sql(`CREATE SCHEMA tidemark AUTHORIZATION ${user}`);
  expect((await statusIn(runner)).state).toBe("new");
  const message = await tryRun();
  expect(message).toContain("permission denied for schema public");
  const other = await world.tidemark(rollup());
  expect(await statusIn(other)).toMatchObject({ state: "failing", alerts: [{ message }] });

  await world.sql(`GRANT CREATE ON SCHEMA public TO ${user}`);
  expect(await tryRun()).toBeUndefined();
  expect((await statusIn(other)).passes.filter(({ error }) => error)).toEqual([]);
});

for (const database of [dorisDouble, ...realDorisIfSet]) {
  test.skipIf(!database.available)(
    `on ${database.name}, status has a failure to create a table, until drop`,
    async () => {
      const world = await openWorld(database);
      const [own, state] = [new URL(world.url).pathname.slice(1), world.connection.stateDatabase ?? "tidemark"];
      const user = `runner_${own}`;
      await world.sql(`CREATE USER '${user}' IDENTIFIED BY 'secret'`);
      onTestFinished(() => world.sql(`DROP USER '${user}'`));
      await world.sql(`CREATE DATABASE ${state}`);
      for (const name of [own, state]) await world.sql(`GRANT SELECT_PRIV ON ${name}.* TO '${user}'`);
      const url = Object.assign(new URL(world.url), { username: user, password: "secret" }).href;
      const runner = await (await World.open("doris", { ...world.connection, url })).tidemark(rollup());
      // So far it can only read, as a login for monitoring does.
      expect(await statusIn(runner)).toMatchObject({ state: "new", alerts: [] });
      for (const name of [own, state]) await world.sql(`GRANT LOAD_PRIV ON ${name}.* TO '${user}'`);
      expect((await statusIn(runner)).alerts).toMatchObject([
        { message: expect.stringContaining("GRANT CREATE_PRIV") },
      ]);

      await world.sql(`GRANT CREATE_PRIV ON ${state}.* TO '${user}'`);
      expect((await runner.run({ now: at("10:01") })).passes).toMatchObject([{ outcome: "failure" }]);
      const other = await world.tidemark(rollup());
      expect(await statusIn(other)).toMatchObject({
        state: "failing",
        alerts: [{ message: expect.stringContaining("denied") }],
      });
      await other.drop("e", { yes: true });
      expect((await statusIn(other)).state).toBe("new");
    },
  );
}

test.skipIf(!postgres.available || !pushgatewayInstalled)(
  "a gateway learns of a pause, and forgets an expiry that no longer holds",
  async () => {
    const [world, gateway] = await Promise.all([openWorld(), openGateway()]);
    const push = async (retention) => {
      await oneShot(world.url, [rollup({ source: { retention } })], { pushgateway: gateway.url }, (each) =>
        each.run({ kind: "tick", now: at("10:01") }),
      );
      const figures = await scrape(gateway.url);
      return [figures["paused_timestamp_seconds e"], figures["expiry_timestamp_seconds e"]];
    };
    const expiry = (Date.parse(at("10:01")) + 9000 * DAY) / 1000;
    expect(await push("9000d")).toEqual([0, expiry]);
    const { jobs } = await (await world.tidemark(rollup())).pause({ jobs: ["e"] });
    const pausedAt = Date.parse(jobs[0].pausedAt) / 1000;
    expect(await push("9000d")).toEqual([expect.closeTo(pausedAt, 2), expiry]);
    expect(await push("forever")).toEqual([expect.closeTo(pausedAt, 2), undefined]);
  },
);

test.skipIf(!postgres.available)("the status command prints a set-up error and the other alerts", async () => {
  const world = await openWorld();
  await run(await world.tidemark(rollup({ measures: { n: count() } })), "12:00");
  const folder = project({ "jobs/e.ts": jobFile(), "jobs/lost.ts": jobFile("lost").replace('= "e"', '= "absent"') });
  const { code, stdout } = await cli(folder, ["status", "--url", world.url]);
  expect(code).toBe(0);
  expect(stdout).toMatch(/^lost +failing .*^lost: the tick fails: the source table "absent" does not exist/ms);
  expect(stdout).toContain("e: Ticks find no new rows. At the last one, the newest bucket was 2h old.");
});

test("the end of the last closed period is a metric, once there is one", () => {
  const observed = observedAt(40 * DAY);
  const closed = () =>
    metricGroups(observed).flatMap(({ samples }) => samples.filter(({ metric }) => metric.startsWith("closed")));
  expect(closed()).toEqual([]);
  observed.progress.closedThrough = 31 * DAY;
  expect(closed()).toEqual([{ metric: "closed_through_timestamp_seconds", value: 31 * 86_400 }]);
});

test("a job's page names what it waits for, and only while it waits", () => {
  const now = 40 * DAY;
  const observed = observedAt(now);
  const page = () => statusPage({ jobs: [observed], isStopping: false }, new URLSearchParams("job=e"), now).body;
  expect(page()).not.toContain("Waiting for");
  const waits = [
    { job: "minutes", reason: "held", from: ALL_TIME.from, to: 2 * DAY },
    { job: "copy@dw", reason: "paused", from: 39 * DAY, to: ALL_TIME.to },
  ] as const;
  observed.noteProgress({ ...observed.progress, following: { source: undefined, links: [], waits } });
  expect(/<dt>Waiting for<\/dt><dd>(.*?)<\/dd>/.exec(page())?.[1]).toBe(
    "minutes (held): its start to 1970-01-03 00:00:00; copy (paused): 1970-02-09 00:00:00 to now",
  );
});
