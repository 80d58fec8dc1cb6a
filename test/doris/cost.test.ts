import { describe, expect, test } from "vitest";
import { at, expectSuccess, job, mariadbUrl, sentDuring, setUp } from "./harness.js";

const FORMAT_1_STATE = `CREATE TABLE tidemark.jobs (job_name VARCHAR(512) NOT NULL, part VARCHAR(16) NOT NULL,
  epoch_ms BIGINT NOT NULL, owner_id VARCHAR(64) NOT NULL, expires_s BIGINT NOT NULL, loads STRING NOT NULL,
  progress STRING NULL) UNIQUE KEY (job_name, part) DISTRIBUTED BY HASH (job_name) BUCKETS 1
  PROPERTIES ("enable_unique_key_merge_on_write" = "true", "function_column.sequence_col" = "epoch_ms")`;

/** The statements that read the source's and the targets' row policies, and the targets' ids. */
const WRITE_CHECKS = /^EXPLAIN ANALYZED PLAN|metadata_name_ids/;

const loadedTables = (sent) => sent.filter(({ kind }) => kind === "insert").map(({ table }) => table);

/** A job with default settings and three levels, over ten days of history, that has ticked before. */
async function steady() {
  const scene = await setUp();
  await scene.insert(
    ...Array.from({ length: 10 }, (_, day) => [`03-${String(day + 1).padStart(2, "0")} 09:00:00`, "a", 1]),
  );
  const definition = job({
    source: { table: "events", timeColumn: "ts" },
    sweeps: undefined,
    levels: { "1h": "hours", "1d": "days" },
  });
  const tidemark = await scene.open(definition);
  expectSuccess(await tidemark.run({ now: at("10:00") }));
  expectSuccess(await tidemark.run({ now: at("10:01") }));
  const tick = (time) =>
    sentDuring(scene.doris, async () => expectSuccess(await tidemark.run({ kind: "tick", now: at(time) })));
  await tick("10:02");
  return { ...scene, tidemark, tick };
}

describe.skipIf(!mariadbUrl)("what a tick of three levels costs on Doris", () => {
  test("with nothing new: at most 8 statements, and no label in the targets' database", async () => {
    const sent = await (await steady()).tick("10:03");
    expect(sent.length).toBeLessThanOrEqual(8);
    expect(sent.filter(({ sql }) => WRITE_CHECKS.test(sql))).toEqual([]);
    expect(loadedTables(sent)).toEqual(["tidemark.jobs"]);
  });

  test("with new rows: at most 13 statements, with two state loads and a data load for each level", async () => {
    const { insert, tick, expectEqualToSource } = await steady();
    await insert(["10:02:30", "b", 2], ["10:03:00", "b", 2]);
    const sent = await tick("10:03");
    expect(sent.length).toBeLessThanOrEqual(13);
    expect(sent.filter(({ sql }) => WRITE_CHECKS.test(sql))).toHaveLength(3);
    expect(loadedTables(sent)).toEqual(["tidemark.jobs", "dw.totals", "dw.hours", "dw.days", "tidemark.jobs"]);
    await expectEqualToSource("days", "day");
  });

  test("no statement reads more than two of the source's partitions", async () => {
    const { insert, tick, rows } = await steady();
    await insert(["10:02:30", "b", 2]);
    const reads = (await tick("10:03")).filter(({ sql }) => sql.includes("`events`") && !WRITE_CHECKS.test(sql));
    expect(reads).not.toEqual([]);
    for (const { sql } of reads) {
      const plan = JSON.stringify(await rows(`EXPLAIN ${sql.slice(sql.indexOf("SELECT"))}`));
      const counts = [...plan.matchAll(/partitions=(\d+)\/10 /g)].map(([, read]) => Number(read));
      expect(counts).not.toEqual([]);
      expect(Math.max(...counts)).toBeLessThanOrEqual(2);
    }
  });

  test("when nothing is due: one statement", async () => {
    const { doris, tidemark } = await steady();
    expect(await sentDuring(doris, () => tidemark.run({ now: at("10:02") }))).toHaveLength(1);
  });

  test("a re-run that finds nothing spends no label in the targets' database", async () => {
    const { doris, tidemark } = await steady();
    const sent = await sentDuring(doris, () => tidemark.rerun("totals", { from: at("03-05 00:00"), to: at("10:00") }));
    expect([...new Set(loadedTables(sent))]).toEqual(["tidemark.jobs"]);
  });
});

describe.skipIf(!mariadbUrl)("the state table", () => {
  test("spreads the jobs over partitions, so that no tablet takes every job's versions", async () => {
    const { open, rows } = await setUp();
    const jobs = Array.from({ length: 8 }, (_, index) => job({ name: `j${index}`, target: `t${index}` }));
    expectSuccess(await (await open(jobs)).run({ now: at("10:00") }));
    expect((await rows("SHOW PARTITIONS FROM tidemark.jobs")).length).toBeGreaterThan(5);
  });

  test("of format 1, which has no partitions, is used as it is", async () => {
    const { open, rows, insert, expectEqualToSource } = await setUp();
    await rows(`CREATE DATABASE tidemark; ${FORMAT_1_STATE}`);
    await insert(["10:00:10", "a", 1]);
    expectSuccess(await (await open()).run({ now: at("10:01") }));
    await insert(["10:01:10", "a", 1]);
    expect((await (await open()).run({ now: at("10:02") })).passes).toMatchObject([{ kind: "tick", rowsWritten: 1 }]);
    expect(await rows("SHOW PARTITIONS FROM tidemark.jobs")).toHaveLength(1);
    await expectEqualToSource();
  });
});
