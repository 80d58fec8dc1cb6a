import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { fileURLToPath } from "node:url";
import { count } from "tidemark";
import { expect, test } from "vitest";
import { postgresBin } from "../servers/postgres.js";
import { dorisDouble, embedded, hasSketchExtensions, postgres } from "../support/databases.js";
import { at, refusal, rollup, run } from "../support/world.js";
import jobs, { dorisJob } from "./jobs.js";

const read = (name) => readFileSync(new URL(name, import.meta.url), "utf8");

test.skipIf(!hasSketchExtensions).each([1, 2])(
  "jobs carry on from what format %i stored, with their history",
  async (format) => {
    const db = await postgres.open();
    const dump = fileURLToPath(new URL(`format-${format}.sql`, import.meta.url));
    execFileSync(postgresBin("psql"), ["-q", "-v", "ON_ERROR_STOP=1", "-f", dump, db.url]);
    const tidemark = await db.tidemark(...jobs);
    // A restore always costs a tracked job its cursor. No definition may look changed.
    expect((await tidemark.apply({ now: at("10:02") })).jobs.map(({ changes }) => changes)).toEqual([
      [],
      [],
      [expect.stringContaining("cursor")],
      [],
    ]);
    await db.sql("INSERT INTO e VALUES ('2025-03-10 10:01Z', 'a', 16)");
    await db.sql("INSERT INTO q VALUES ('2025-03-10 09:59Z')");
    await run(tidemark, "10:03");
    expect(await db.rows("measured_1mo", "ts, odd, n, mean, newest, big, rough")).toEqual([
      "02-01 00:00 1 1 1 1 NULL 1",
      "03-01 00:00 0 4 7.5 16 28 4",
    ]);
    for (const table of ["queried_1h", "tracked_1m"]) expect(await db.rows(table, "sum(n)")).toEqual(["5"]);
    expect(await db.rows("queued_1m", "ts, n")).toEqual(["09:59 2"]);
    expect((await tidemark.status({ jobs: ["measured"] })).jobs[0].horizon).toBe(at("03-01 08:01"));
    // What an earlier release inferred counts as expired: it is neither held nor erased by the audit.
    const months = await db.rows("measured_1mo", "ts, n");
    await run(tidemark, "03-20 04:00");
    expect(await db.rows("measured_1mo", "ts, n")).toEqual(months);
    expect((await tidemark.status({ jobs: ["measured"] })).jobs).toMatchObject([
      { horizon: at("03-01 08:01"), held: [], gaps: [], auditedAt: at("03-20 04:00") },
    ]);
    // A runner of format 1 refuses any other number, so it cannot ignore an owner.
    expect(await db.query("SELECT DISTINCT document ->> 'format' FROM tidemark.progress")).toEqual(["2"]);
    expect(
      await refusal(
        await db.tidemark(rollup({ target: "queried_1h", grain: "1h", dimensions: ["k"], measures: { n: count() } })),
      ),
    ).toContain('the job "queried"');
  },
);

const folder = embedded();

test("a plain run carries on from format 1 in an embedded database, and drains its queue", async () => {
  const db = await folder.open();
  // The embedded database has neither hll nor COPY FROM stdin.
  const script = read("format-1.sql")
    .replace(/^COPY (.*) FROM stdin;\n([^]*?)^\\\.$/gm, (_, table, lines) => {
      const literal = (value) => (value === "\\N" ? "NULL" : `'${value.replaceAll("'", "''")}'`);
      const rows = lines.split("\n").slice(0, -1);
      return rows.map((row) => `INSERT INTO ${table} VALUES (${row.split("\t").map(literal).join(", ")});`).join("\n");
    })
    .replace(/^(CREATE|COMMENT ON) EXTENSION .*|^SELECT pg_catalog.set_config.*|^CREATE VIEW [^;]*;/gm, "")
    .replaceAll("public.hll", "text");
  await db.sql(`DO $block$ BEGIN EXECUTE $script$${script}$script$; END $block$`);
  await db.sql("INSERT INTO e (ts, k, v) VALUES ('2025-03-10 10:01Z', 'a', 16)");
  await db.sql("INSERT INTO q VALUES ('2025-03-10 09:59Z')");
  await run(await db.tidemark(jobs[1], jobs[3]), "10:03");
  expect([await db.rows("queried_1h", "sum(n)"), await db.rows("queued_1m", "ts, n")]).toEqual([["5"], ["09:59 2"]]);
});

test.skipIf(!dorisDouble.available)("a plain run carries on from format 1 on Doris", async () => {
  const db = await dorisDouble.open();
  for (const statement of read("format-1-doris.sql").split(";\n").slice(0, -1)) await db.sql(statement);
  await db.sql("INSERT INTO e VALUES ('2025-03-10 10:01:00', 'a', 16)");
  await run(await db.tidemark(dorisJob), "10:03");
  expect(await db.rows("e_1mo", "ts, n, s")).toEqual(["02-01 00:00 1 1", "03-01 00:00 4 30"]);
  const [{ progress }] = await db.sql("SELECT progress FROM tidemark.jobs");
  expect(JSON.parse(progress)).toMatchObject({ format: 2, tables: { e_1m: "dw.e_1m", e_3m: "dw.e_3m" } });
});
