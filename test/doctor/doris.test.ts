import { count, defineSync, sql } from "tidemark";
import { describe, expect, test } from "vitest";
import { ADOPTED, BY_DAY, EVENTS, expectSuccess, job, mariadbUrl, sentDuring, setUp } from "../doris/harness.js";
import { brief, troubles } from "./harness.js";

const SOURCE = { table: "events", timeColumn: "ts", timeZone: "UTC", retention: "forever" };
const COLUMNS = "k VARCHAR(16) NULL, ts DATETIME NULL, v BIGINT NULL";
const healthy = ({ source, ...options }: any = {}) => job({ source: { ...SOURCE, ...source }, ...options });

describe.skipIf(!mariadbUrl)("doctor on the Doris double", () => {
  test("passes a healthy job, and only reads", async () => {
    const { doris, insert, open } = await setUp();
    await insert(...["03-01", "03-02", "03-03"].map((day) => [`${day} 10:00:00`, "a", 1]));
    const tidemark = await open(healthy());
    const sent = await sentDuring(doris, async () => {
      expect(brief((await tidemark.doctor()).findings)).toEqual(
        "clock version grants target retention grants query create-job index times zone"
          .split(" ")
          .map((check) => `ok ${check}`),
      );
    });
    expect(sent.filter(({ kind }) => !/^(select|explain|set|show|describe)/.test(kind))).toEqual([]);
  });

  test("judges the release by its number", async () => {
    const { doris, open } = await setUp();
    const tidemark = await open([]);
    for (const [version, found] of Object.entries({
      "doris-2.1.6-rc04-653e315ba5": ["error version"],
      "doris-2.1.10-rc01": [],
      "doris-4.1.3 (Cloud Mode)": [],
      "doris-0.0.0-trunk": ["warning version"],
    })) {
      doris.switches.versionComment = `Doris version ${version}`;
      expect(brief(await troubles(tidemark))).toEqual(found);
    }
  });

  test("warns of a front end that is down, a skewed clock, and a pass dated ahead of the clock", async () => {
    const { doris, open } = await setUp({ frontEnds: 3 });
    const tidemark = await open(healthy(), { hosts: [doris.frontEnds[1].host] });
    doris.clock.advance(3_600_000);
    expectSuccess(await tidemark.run());
    expect(brief(await troubles(tidemark))).toEqual(["warning clock"]);
    doris.clock.advance(-3_600_000);
    await doris.frontEnds[1].stop();
    expect(brief(await troubles(tidemark))).toEqual(["warning front-ends", "warning watermark"]);
  });

  test("names the grants that are missing, at whichever level the others are held", async () => {
    const grants = {
      DatabasePrivs: "internal.dw2: Load_priv; internal.information_schema: Select_priv; internal.tidemark: Load_priv",
      TablePrivs: "internal.dw.events: Select_priv; internal.dw.totals: Load_priv",
    };
    const { doris, open } = await setUp({
      tables: [EVENTS, ADOPTED],
      users: { ann: "" },
      grants: { ann: grants },
    });
    const tidemark = await open(healthy(), { url: doris.url.replace("root", "ann") });
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["error grants", "error grants", "warning create-job"]);
    expect(found.slice(0, 2).map(({ remedy }) => remedy)).toEqual([
      "Run: CREATE DATABASE IF NOT EXISTS `tidemark`; GRANT SELECT_PRIV, CREATE_PRIV ON `tidemark`.* TO 'ann'@'%';",
      "Run: GRANT LOAD_PRIV ON `dw`.* TO 'ann'@'%'; GRANT SELECT_PRIV ON `dw`.`totals` TO 'ann'@'%';",
    ]);
    Object.assign(grants, { CatalogPrivs: "internal: Select_priv,Load_priv,Create_priv" });
    expect(brief(await troubles(tidemark))).toEqual(["warning create-job"]);
  });

  test("wants the rights to create and drop tables only of jobs that make some for a pass", async () => {
    const grants = { DatabasePrivs: "internal.dw: Select_priv,Load_priv; internal.tidemark: Select_priv,Load_priv" };
    const copy = (name, model) =>
      `CREATE TABLE ${name} (ts DATETIME(3) NOT NULL, k VARCHAR(16), v BIGINT) ${model} KEY (ts, k) ${BY_DAY}`;
    const { doris, open } = await setUp({
      tables: [EVENTS, ADOPTED, copy("keyless", "DUPLICATE"), copy("keyed", "UNIQUE")],
      users: { ann: "" },
      grants: { ann: grants },
    });
    const rows = ({ inSpan }) => sql`SELECT * FROM events WHERE ${inSpan("ts")}`;
    const query = ({ bucket, stages }) =>
      sql`SELECT ${bucket("ts")} AS ts, k, count(*) AS n, sum(v) AS s FROM ${stages.rows} GROUP BY 1, 2`;
    const jobs = [
      healthy({ stages: { rows: { query: rows } }, query, keyColumns: ["k"] }),
      defineSync({ name: "keyless", source: SOURCE, target: "keyless" }),
      defineSync({ name: "keyed", source: SOURCE, target: "keyed", keyColumns: ["ts", "k"] }),
    ];
    const tidemark = await open(jobs, { url: doris.url.replace("root", "ann") });
    const remedies = async () =>
      (await troubles(tidemark))
        .filter((each) => each.job && each.check === "grants")
        .map((each) => `${each.job} ${each.severity} ${each.remedy}`);
    expect(await remedies()).toEqual([
      "totals error Run: CREATE DATABASE IF NOT EXISTS `tidemark`; GRANT CREATE_PRIV, DROP_PRIV ON `tidemark`.* TO 'ann'@'%';",
    ]);
    Object.assign(grants, { CatalogPrivs: "internal: Create_priv,Drop_priv" });
    expect(await remedies()).toEqual([]);
  });

  test("wants pruning or a leading key on the time and arrival columns, and counts NULL times", async () => {
    const { open, rows } = await setUp({
      tables: [
        `CREATE TABLE flat (${COLUMNS}) DUPLICATE KEY (k) DISTRIBUTED BY HASH (k) BUCKETS 1`,
        `CREATE TABLE parts (k VARCHAR(16) NULL, ts DATETIME NOT NULL, v BIGINT NULL, seen DATETIME NULL) DUPLICATE KEY (k) ${BY_DAY}`,
        "CREATE VIEW shifted AS SELECT k, hours_add(ts, 1) AS ts, v FROM parts",
      ],
    });
    await rows("INSERT INTO flat VALUES ('a', NULL, 1)");
    await rows(`INSERT INTO parts (ts) VALUES ${[1, 2, 3].map((day) => `('2025-03-0${day}')`).join(", ")}`);
    const on = (table, options = {}) => healthy({ name: table, target: `${table}_1m`, source: { table }, ...options });
    const tidemark = await open([on("flat"), on("parts", { track: { by: "arrival", column: "seen" } }), on("shifted")]);
    expect((await troubles(tidemark)).map((each) => `${each.job} ${each.check}`)).toEqual([
      "flat index",
      "flat times",
      "parts arrival-index",
      "shifted index",
    ]);
  });

  test("finds a CREATE JOB that writes to the target, however it spells it, and no other", async () => {
    const insertJobs = [
      ["plain", "RUNNING", "INSERT INTO totals SELECT 1"],
      ["quoted", "RUNNING", "/* insert into other */ insert\r\ninto `internal` . `dw`.`totals`(ts) select 1"],
      ["it's paused", "PAUSED", "INSERT OVERWRITE TABLE dw.totals SELECT 1"],
      ["stopped", "STOPPED", "INSERT INTO totals SELECT 1"],
      ["reader", "RUNNING", "-- insert into totals\nINSERT INTO totals_2 SELECT * FROM totals"],
      ["elsewhere", "RUNNING", "INSERT INTO other.totals SELECT 1"],
    ].map(([name, status, text]) => ({ name, status, sql: text }));
    const { open } = await setUp({ tables: [EVENTS, ADOPTED], insertJobs });
    expect((await troubles(await open(healthy()))).map(({ severity, remedy }) => `${severity} ${remedy}`)).toEqual([
      "warning Run: DROP JOB WHERE jobname = 'it\\'s paused';",
      expect.stringMatching(/^error Run: PAUSE JOB WHERE jobname = 'plain';/),
      expect.stringMatching(/^error Run: PAUSE JOB WHERE jobname = 'quoted';/),
    ]);
  });

  test("faults an epoch source's adopted target only when it has rows and the server is not in UTC", async () => {
    const epochs =
      "CREATE TABLE events (ts BIGINT, k VARCHAR(16), v BIGINT) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (ts) BUCKETS 1";
    const { doris, open, rows } = await setUp({ tables: [epochs, ADOPTED], timeZone: "Europe/London" });
    const found = async (target = "totals") =>
      brief(await troubles(await open(healthy({ target, source: { timeUnit: "s" } }))));
    expect(await found()).toEqual([]);
    await rows("INSERT INTO totals VALUES ('2025-07-01 10:00:00', 'a', 1, 1)");
    expect(await found()).toEqual(["error target", "error target-zone"]);
    expect(await found("fresh")).toEqual([]);
    doris.switches.timeZone = "UTC";
    expect(await found()).toEqual(["error target"]);
  });

  test("holds retention against the partitions that Doris drops by itself", async () => {
    const dynamic = (start) =>
      `"dynamic_partition.enable" = "true", "dynamic_partition.time_unit" = "DAY", "dynamic_partition.start" = "${start}"`;
    const properties = { ten: dynamic(-10), never: dynamic(-(2 ** 31)), counted: '"partition.retention_count" = "3"' };
    const { open } = await setUp({
      tables: Object.entries(properties).map(
        ([name, list]) => `${EVENTS.replace("events", name)} PROPERTIES (${list})`,
      ),
    });
    const jobs = ["ten 10d", "ten 11d", "ten forever", "never forever", "counted forever"].map((text, index) => {
      const [table, retention] = text.split(" ");
      return healthy({ name: text.replace(" ", "_"), target: `t${index}`, source: { table, retention } });
    });
    expect((await troubles(await open(jobs))).map((each) => `${each.job} ${each.severity} ${each.remedy}`)).toEqual([
      'ten_11d error Set source.retention to "10d".',
      'ten_forever error Set source.retention to "10d".',
      expect.stringMatching(/^counted_forever error/),
    ]);
  });

  test("reports a target with the wrong key, and a filter that cannot be planned", async () => {
    const { open } = await setUp({ tables: [EVENTS, ADOPTED] });
    const tidemark = await open([
      healthy({ dimensions: [] }),
      healthy({ name: "typo", target: "t", source: { where: sql`nonsense = 1` }, measures: { n: count() } }),
    ]);
    expect(await troubles(tidemark)).toMatchObject([
      { job: "totals", check: "target", message: expect.stringContaining("has the key (ts, k)") },
      { job: "typo", severity: "error", message: expect.stringContaining("nonsense") },
    ]);
  });
});
