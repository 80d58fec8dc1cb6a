import { createTidemark, defineSync, sql } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { ADOPTED, at, EVENTS, expectSuccess, job, mariadbUrl, running, STATE_LOAD, setUp } from "../doris/harness.js";

const now = at("10:02");
const ROW = "INSERT INTO totals VALUES ('2025-03-10 10:00:00', 'a', 1, 1)";

async function refusalOf(tidemark) {
  const { errors } = await tidemark.apply({ now, adopt: true });
  expect(errors).toEqual([expect.objectContaining({ errorCode: "BAD_JOB" })]);
  return errors[0].error;
}

describe.skipIf(!mariadbUrl)("set-up on Doris", () => {
  test("refuses a target that a CREATE JOB writes, even an empty one, until that is paused", async () => {
    const old = { name: "old", status: "RUNNING", sql: "INSERT INTO totals SELECT 1" };
    const { open, rows } = await setUp({ tables: [EVENTS, ADOPTED], insertJobs: [old] });
    const tidemark = await open();
    expect((await tidemark.run({ now })).passes[0].error).toContain("PAUSE JOB WHERE jobname = 'old'; Then try again");
    await rows(ROW);
    expect((await tidemark.plan({ now })).jobs[0].notes).toContainEqual(expect.stringContaining("PAUSE JOB"));
    expect(await refusalOf(tidemark)).toContain("PAUSE JOB");
    expect(await rows("SHOW TABLES")).toEqual([["events"], ["totals"]]);
    old.status = "PAUSED";
    expect((await tidemark.apply({ now, adopt: true })).errors).toBeUndefined();
  });

  test("finds a job by its loads for a user who may not list jobs, until its next run is overdue", async () => {
    const grants = { ann: { DatabasePrivs: "internal.dw: Select_priv,Load_priv" } };
    const { doris, open, rows } = await setUp({ tables: [EVENTS, ADOPTED], grants, users: { root: "", ann: "" } });
    await rows(ROW.replace("VALUES", "WITH LABEL `77_1` VALUES"));
    doris.clock.advance(300_000);
    await rows(ROW.replace("VALUES", "WITH LABEL `77_2` VALUES"));
    const tidemark = await open(job(), { url: doris.url.replace("root", "ann") });
    expect(await refusalOf(tidemark)).toContain("the CREATE JOB with the id 77 seems to write to totals");
    doris.clock.advance(340_000);
    // What is left in the way is the row to save.
    expect(await refusalOf(tidemark)).toContain("whether it has a row policy");
    await rows("TRUNCATE TABLE totals");
    const { jobs } = await tidemark.apply({ now, adopt: true });
    expect(jobs[0].notes).toContainEqual(expect.stringContaining("may not see"));
  });

  test("refuses an epoch source's old target on a server that is not in UTC", async () => {
    const epochs =
      "CREATE TABLE events (ts BIGINT, k VARCHAR(16), v BIGINT) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1";
    const { open, rows } = await setUp({ tables: [epochs, ADOPTED], timeZone: "Asia/Shanghai" });
    await rows(ROW);
    const source = { table: "events", timeColumn: "ts", timeUnit: "s" };
    expect(await refusalOf(await open(job({ source })))).toMatch(/in Asia\/Shanghai.*Name a new target/);
    expectSuccess(await (await open(job({ source, target: "fresh" }))).run({ now }));
  });

  test.each(["events", "shown"])("refuses partitions that expire sooner than the job knows, in %s", async (table) => {
    const dynamic =
      '"dynamic_partition.enable" = "true", "dynamic_partition.time_unit" = "DAY", "dynamic_partition.start" = "-10"';
    const tables = [`${EVENTS} PROPERTIES (${dynamic})`, "CREATE VIEW shown AS SELECT ts, k, v FROM events"];
    const { open } = await setUp({ tables });
    const keeping = (retention) => open(job({ source: { table, timeColumn: "ts", retention } }));
    for (const retention of [undefined, "11d", "forever"]) {
      expect((await (await keeping(retention)).run({ now })).passes[0].error).toContain('source.retention to "10d"');
    }
    expectSuccess(await (await keeping("10d")).run({ now }));
  });

  test("refuses a source that is the target by another front end", async () => {
    const { doris, rows } = await setUp({ tables: [ADOPTED], frontEnds: 2 });
    await rows(ROW);
    const connections = { default: doris.url, other: `doris://root@${doris.frontEnds[1].host}/dw` };
    const copy = defineSync({
      name: "copy",
      source: { table: "totals", timeColumn: "ts", connection: "other", where: sql`n > 1` },
      target: { table: "totals", connection: "default" },
      keyColumns: ["ts", "k"],
    });
    const tidemark = await createTidemark({ connections, jobs: [copy] });
    onTestFinished(() => tidemark.close());
    expect(await refusalOf(tidemark)).toContain("is the source itself");
  });

  test("keeps one job name in two databases apart", async () => {
    const { doris, open, rows } = await running();
    await rows(`CREATE DATABASE prod; ${EVENTS.replace("events", "prod.events")}`);
    await rows("INSERT INTO prod.events VALUES ('2025-03-09 08:00:00', 'p', 5)");
    expectSuccess(await (await open(job(), { url: doris.url.replace(/dw$/, "prod") })).run({ now: at("10:01") }));
    expect(await rows("SELECT k, s FROM prod.totals")).toEqual([["p", "5"]]);
  });

  test.each([1, 2, 3])("finishes a rename that failed at its write %i", async (failing) => {
    const { doris, open, tick, expectEqualToSource } = await running();
    let writes = 0;
    let isDown = true;
    doris.onStatement((statement) =>
      isDown && STATE_LOAD(statement) && ++writes >= failing ? { fail: "exceed limit usage" } : undefined,
    );
    const renamed = await open(job({ name: "renamed" }));
    expect((await renamed.apply({ now, adopt: true })).errors).toHaveLength(1);
    isDown = false;
    expect((await renamed.apply({ now, adopt: true })).jobs).toMatchObject([{ adoptions: [] }]);
    expectSuccess(await renamed.run({ now }));
    await expectEqualToSource();
    expect((await renamed.status()).jobs[0].passes.at(-1).at).toBe("2025-03-10T10:01:00.000Z");
    expect((await tick("10:03")).error).toContain('belongs to the job "renamed"');
  });
});
