import { readFileSync } from "node:fs";
import { avg, count, countDistinct, last, max, sql, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import sensors from "../../jobs/sensor-statistics.js";
import { embedded, postgres } from "../support/databases.js";
import { at, rollup, run } from "../support/world.js";
import { drain, failure, queue } from "./support.js";

const cast = { measures: { n: count(), s: sum(sql`v::int`) } };

describe.each([postgres, embedded()])("a queue on $name", (database) => {
  const it = test.skipIf(!database.available);
  const open = async (columns = "ts timestamptz, v bigint", rows = "('2025-03-10 10:00:10', 1)") => {
    const world = await database.open();
    await world.sql(`CREATE TABLE q (${columns})`);
    const add = (values) => world.sql(`INSERT INTO q VALUES ${values}`);
    await add(rows);
    return { world, add };
  };

  it("gives the sensor example the statistics of a plain GROUP BY, over many batches", async () => {
    const world = await database.open();
    await world.sql(`CREATE TABLE kept AS SELECT timestamptz '2025-03-10 23:50Z' + (i * 37 % 1000) * interval '1s' AS measured_at,
      nullif(i % 3, 0) AS sensor_id, jsonb_build_object('value', nullif(i % 113, 7) / 1.0) AS content FROM generate_series(1, 1000) i`);
    await world.sql("CREATE TABLE sensor_queue AS TABLE kept");
    await drain(await world.tidemark({ ...sensors, options: { ...sensors.options, batchSize: 300 } }));
    for (const [table, unit] of Object.entries({ sensor_statistics_1m: "minute", sensor_statistics_1d: "day" })) {
      expect(
        await world.rows(table, "measured_at, sensor_id, readings, total, lowest, highest, round(mean, 9), latest"),
      ).toEqual(
        await world.query(`SELECT date_trunc('${unit}', measured_at), sensor_id, count(*), sum(v), min(v), max(v), round(avg(v), 9),
          (array_agg(v ORDER BY measured_at DESC) FILTER (WHERE v IS NOT NULL))[1]
          FROM (SELECT *, (content ->> 'value')::numeric AS v FROM kept) k GROUP BY 1, 2`),
      );
    }
    expect(await world.rows("sensor_queue", "*")).toEqual([]);
  });

  it("counts rows of any time, in a zone with daylight saving, in every partition", async () => {
    const world = await database.open();
    await world.sql("CREATE TABLE q (ts timestamptz, v bigint) PARTITION BY HASH (v)");
    for (const n of [0, 1, 2])
      await world.sql(`CREATE TABLE q${n} PARTITION OF q FOR VALUES WITH (MODULUS 3, REMAINDER ${n})`);
    await world.sql(`CREATE TABLE kept AS SELECT timestamptz '2024-10-26Z' + i * interval '7m' AS ts, i::bigint AS v FROM generate_series(1, 500) i
      UNION ALL SELECT timestamptz '1970-01-01Z' + i * interval '70d', 1 FROM generate_series(0, 250) i UNION ALL SELECT '9000-01-01Z', 2`);
    await world.sql("INSERT INTO q TABLE kept");
    const grains = { hour: "1h", day: "1d", month: "1mo" };
    const measures = { n: count(), s: sum("v") };
    const rollups = Object.entries({ ...grains, total: "all" }).map(([name, grain]) => ({
      target: `by_${name}`,
      grain,
      measures,
    }));
    await drain(await world.tidemark(queue({ rollups, timeZone: "Europe/Berlin" })));
    for (const unit of Object.keys(grains)) {
      expect(await world.rows(`by_${unit}`)).toEqual(
        await world.query(`SELECT date_trunc('${unit}', ts, 'Europe/Berlin'), count(*), sum(v) FROM kept GROUP BY 1`),
      );
    }
    expect(await world.rows("by_total", "n, s")).toEqual(await world.rows("kept", "count(*), sum(v)"));
  });

  it.each([
    ["bigint", "1741600810000", { timeUnit: "ms" }, "10:00"],
    ["timestamp", "'2025-03-30 02:30'", { timeZone: "Europe/Berlin" }, "03-30 00:00"],
    ["date", "'2025-03-10'", {}, "00:00"],
  ])("reads a time column of type %s", async (type, value, source, bucket) => {
    const { world } = await open(`ts ${type}, v bigint`, `(${value}, 1), (${value}, 2), (NULL, 4)`);
    await drain(await world.tidemark(queue({ source, rollup: { grain: type === "bigint" ? "1m" : "1d" } })));
    expect(await world.rows("q_1m")).toEqual([`${bucket} 2 3`]);
    expect(await world.rows("q_dead_letters", "data ->> 'v'")).toEqual(["4"]);
  });

  it("leaves the rows that source.where does not take, until it does", async () => {
    const { world } = await open(
      "ts timestamptz, v bigint, ready bool",
      "('2025-03-10 10:00', 1, false), (NULL, 2, NULL), ('2025-03-10 10:00', 4, true)",
    );
    const tidemark = await world.tidemark(queue({ source: { where: sql`ready` }, batchSize: 1 }));
    await drain(tidemark);
    expect([await world.rows("q_1m"), await world.rows("q", "v")]).toEqual([["10:00 1 4"], ["1", "2"]]);
    await world.sql("UPDATE q SET ready = true WHERE v = 1");
    await drain(tidemark);
    expect([await world.rows("q_1m"), await world.rows("q", "v")]).toEqual([["10:00 2 5"], ["2"]]);
  });

  it("keeps bad rows as dead letters, which the documented statements put back", async () => {
    const { world } = await open(
      "ts timestamptz, v text",
      "('2025-03-10 10:00', '1'), ('2025-03-10 10:00', 'it''s'), ('infinity', '2'), ('2025-03-10 10:00', '4'), ('2025-03-10 10:00', '9999999999')",
    );
    const tidemark = await world.tidemark(queue({ rollup: cast }));
    expect((await drain(tidemark)).notes).toEqual([expect.stringContaining("3 rows went to q_dead_letters")]);
    expect(await world.rows("q_1m")).toEqual(["10:00 2 5"]);
    expect(await world.rows("q_dead_letters", "data ->> 'v', error")).toEqual([
      expect.stringMatching(/^2 it has no usable time/),
      expect.stringMatching(/^9999999999 .*out of range/),
      expect.stringMatching(/^it's invalid input syntax/),
    ]);
    expect((await tidemark.status()).jobs[0]).toMatchObject({ state: "ok", queue: { counted: 2, deadLetters: 3 } });

    const [, putBack] = /```sql\n(WITH letters[^]*?)```/.exec(readFileSync("docs/queues.md", "utf8"));
    await world.sql(
      `UPDATE q_dead_letters SET data = '{"ts": "2025-03-10T10:00Z", "v": "8"}' WHERE error LIKE 'invalid%'`,
    );
    await world.sql(putBack.replaceAll("sensor_queue", "q"));
    await drain(tidemark);
    expect(await world.rows("q_1m")).toEqual(["10:00 3 13"]);
    expect((await tidemark.status()).jobs[0].queue).toMatchObject({ counted: 3, deadLetters: 2 });
  });

  it("counts a row that overflows one target in none", async () => {
    const { world } = await open(
      "ts timestamptz, v int",
      "('2025-03-10 10:00', 30000), ('2025-03-10 10:00', 30000), ('2025-03-10 10:00', 1)",
    );
    await world.sql("CREATE TABLE narrow (ts timestamptz PRIMARY KEY, n int, s smallint)");
    const rollups = ["q_1m", "narrow"].map((target) => ({ target, measures: { n: count(), s: sum("v") } }));
    await drain(await world.tidemark(queue({ rollups })));
    expect([await world.rows("q_1m"), await world.rows("narrow")]).toEqual([["10:00 2 30001"], ["10:00 2 30001"]]);
    expect(await world.rows("q_dead_letters", "error")).toEqual(["smallint out of range"]);
  });

  it("plans without writing, runs when due, and says why it cannot re-run or verify", async () => {
    const { world, add } = await open();
    const tidemark = await world.tidemark(queue());
    const [plan] = (await tidemark.plan()).jobs;
    expect([plan.ddl.length, plan.writes[0].sql]).toEqual([2, expect.stringContaining("DELETE FROM")]);
    expect(await world.tables()).toEqual(["q"]);
    await tidemark.apply({ now: at("10:01") });
    expect(await run(tidemark, "10:01:10")).toMatchObject([{ kind: "tick", rowsWritten: 1 }]);
    await add("('2025-03-10 10:00', 2)");
    expect(await run(tidemark, "10:01:50")).toEqual([]);
    await run(tidemark, "10:02");
    expect(await world.rows("q_1m")).toEqual(["10:00 2 3"]);
    expect((await tidemark.status()).jobs[0].levels[0].anchor).toMatch(/^2025-03-10T10:00/);
    await expect(tidemark.rerun("q", { from: at("10:00"), to: at("10:01") })).rejects.toThrow("cannot be re-run");
    await expect(tidemark.verify({ jobs: ["q"] })).rejects.toThrow("cannot be verified");
    expect(await tidemark.verify()).toEqual({ levels: [] });
  });

  it("keeps a new measure NULL in buckets that had rows, and whole in the others", async () => {
    const { world, add } = await open("ts timestamptz, k text, v bigint", "('2025-03-10 10:00', 'a', 1)");
    const before = await world.tidemark(queue({ rollup: { dimensions: ["k"] } }));
    await drain(before);
    const measures = { n: count(), s: sum("v"), rows: count(), mean: avg("v"), newest: last("v") };
    const after = await world.tidemark(queue({ rollup: { dimensions: ["k"], measures }, batchSize: 1 }));
    expect(await failure(after)).toContain("tidemark apply q");
    expect((await after.apply()).jobs[0].notes[0]).toContain("will stay NULL");
    await add(
      "('2025-03-10 10:00', 'a', 2), ('2025-03-10 10:00', 'b', 4), ('2025-03-10 10:00', 'b', 4), ('2025-03-10 09:00', 'a', 8), ('2025-03-10 09:00:01', 'a', 16)",
    );
    expect(await failure(before)).toContain("its definition has changed");
    await drain(after);
    expect(await world.rows("q_1m", "ts, k, n, s, rows, mean, newest")).toEqual([
      "09:00 a 2 24 2 12 16",
      "10:00 a 2 3 NULL NULL NULL",
      "10:00 b 2 8 NULL NULL NULL",
    ]);
  });

  it("keeps a measure NULL whose column was put back while a runner was idle", async () => {
    const { world, add } = await open();
    const idle = await world.tidemark(queue());
    await drain(idle);
    await world.sql("ALTER TABLE q_1m DROP s");
    await (await world.tidemark(queue())).apply();
    await add("('2025-03-10 10:00', 2)");
    await drain(idle);
    expect(await world.rows("q_1m")).toEqual(["10:00 2 NULL"]);
  });

  it("refuses every change that would mix two meanings in a target", async () => {
    const { world } = await open();
    const apply = async (job) => (await (await world.tidemark(job)).apply()).errors?.[0].error;
    await drain(await world.tidemark(queue()));
    expect(await apply(queue({ rollup: { dimensions: ["v"] } }))).toContain("Name a new target");
    expect(await apply(queue({ rollup: { grain: "1h", target: "public.q_1m" } }))).toContain("Name a new target");
    expect(await apply(queue({ rollup: { measures: { n: count(), s: max("v") } } }))).toContain(
      "measure s has changed",
    );
    expect(await apply(rollup({ name: "q", source: { table: "q" }, target: "q_1m" }))).toContain("a queue rollup");
    expect(await apply(queue({ rollup: { measures: { n: count() } } }))).toBeUndefined();
    expect(await apply(queue())).toContain("have missed rows");
    expect(await apply(queue({ rollup: { target: "q_by_v", dimensions: ["v"] } }))).toBeUndefined();
    expect(await apply(queue())).toContain("has missed rows");
    expect(await world.rows("q_1m")).toEqual(["10:00 1 1"]);
  });

  it("keeps two jobs from one queue or one target, in one project or two", async () => {
    const { world } = await open();
    await world.sql("CREATE TABLE other (LIKE q)");
    const sameQueue = queue({ name: "b", source: { table: "public.q" }, rollup: { target: "b_1m" } });
    const sameTarget = queue({ name: "b", source: { table: "other" } });
    await expect(world.tidemark(queue(), sameQueue)).rejects.toThrow(/the queue "q" is used more than once/);
    await expect(world.tidemark(queue(), sameTarget)).rejects.toThrow(/the target "q_1m" is used more than once/);
    await drain(await world.tidemark(queue()));
    expect(await failure(await world.tidemark(sameQueue))).toContain('the queue "q" belongs to the job "q"');
    expect(await failure(await world.tidemark(sameTarget))).toContain('the target "q_1m" belongs to the job "q"');
  });

  it("refuses what cannot be merged by name, before anything is written", async () => {
    const { world } = await open("ts timestamptz, v numeric");
    for (const odd of [countDistinct("v"), sql`${countDistinct("v")} + 1`, sql`stddev(v)`]) {
      await expect(world.tidemark(queue({ rollup: { measures: { odd } } }))).rejects.toThrow(/odd .* cannot be merged/);
    }
    await world.sql("CREATE TABLE q_1m (ts timestamptz PRIMARY KEY, mean numeric, s numeric(9, 2))");
    const refusal = async (measures) => failure(await world.tidemark(queue({ rollup: { measures } })));
    expect(await refusal({ mean: avg("v") })).toContain("the measure mean cannot be merged");
    expect(await refusal({ s: sum("v") })).toContain("would round it at every batch");
    expect([await world.tables(), await world.rows("q", "v")]).toEqual([["q", "q_1m"], ["1"]]);
  });
});
