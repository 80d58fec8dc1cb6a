import { randomBytes } from "node:crypto";
import { countDistinct } from "tidemark";
import { describe, expect, test } from "vitest";
import { connect, drain, failure, queue } from "../queue/support.js";
import { postgres } from "../support/databases.js";
import { adopt, at, rollup, run, World } from "../support/world.js";

async function open(script) {
  const db = await postgres.open();
  await (await connect(db.url)).query(`CREATE TABLE e (ts timestamptz, k text, v bigint);
    INSERT INTO e VALUES ('2025-03-10 09:59Z', 'a', 4); ${script}`);
  return db;
}

describe.skipIf(!postgres.available)("what the user created", () => {
  test("keeps its unique constraint when a value is too long, and the printed statements mend that", async () => {
    const db = await open(
      "CREATE TABLE e_1m (ts timestamptz, k text, n bigint, s numeric, UNIQUE NULLS NOT DISTINCT (ts, k))",
    );
    const tidemark = await db.tidemark(rollup({ dimensions: ["k"] }));
    await run(tidemark, "10:00");
    await db.sql(`INSERT INTO e VALUES ('2025-03-10 10:00Z', '${randomBytes(3000).toString("base64")}', 8)`);
    const [{ error }] = (await tidemark.run({ now: at("10:01") })).passes;
    expect(error).toContain("dimension k is too long");
    await db.sql("INSERT INTO e_1m TABLE e_1m ON CONFLICT (ts, k) DO NOTHING");
    await (await connect(db.url)).query(/CREATE UNIQUE INDEX.*;/.exec(error)[0]);
    await run(tidemark, "10:02");
    expect(await db.rows("e_1m", "length(k), s")).toEqual(["1 4", "4000 8"]);
  });

  test("keeps the values of a column that is named like a set of format 1", async () => {
    const db = await open(`CREATE TABLE e_1m (ts timestamptz PRIMARY KEY, n bigint, n__set jsonb);
      INSERT INTO e_1m VALUES ('2025-03-10 09:59Z', 1, '["mine"]')`);
    const job = rollup({ measures: { n: countDistinct("k") }, levels: { "1h": "e_1h" } });
    await adopt(await db.tidemark(job));
    await run(await db.tidemark(job), "10:01");
    expect([await db.rows("e_1m", "n__set"), await db.rows("e_1h", "n")]).toEqual([['["mine"]'], ["1"]]);
  });

  test("holds dead letters only once it is private and adopted, and may then be shared", async () => {
    const db = await open(`CREATE TABLE q AS SELECT NULL::timestamptz AS ts, v FROM e; CREATE TABLE r (LIKE q);
      CREATE TABLE q_dead_letters (id serial, job text, failed_at timestamptz, error text, data json);
      GRANT SELECT (data) ON q_dead_letters TO pg_monitor`);
    const tidemark = await db.tidemark(queue());
    expect((await tidemark.apply({ adopt: true })).errors[0].error).toContain("would show raw rows to pg_monitor");
    await db.sql("REVOKE SELECT ON q_dead_letters FROM pg_monitor");
    expect(await failure(tidemark)).toMatch(/was not created by a queue job.*--adopt/);
    expect(await db.rows("q", "v")).toEqual(["4"]);
    await adopt(tidemark);
    await drain(tidemark);
    const other = { name: "r", source: { table: "r" }, rollup: { target: "r_1m" }, deadLetters: "q_dead_letters" };
    await drain(await db.tidemark(queue(other)));
    expect(await db.rows("q_dead_letters", "job")).toEqual(["q"]);
  });

  test("is the view that is replaced, when it is adopted from later on the search path", async () => {
    const db = await open("CREATE SCHEMA first; CREATE VIEW e_5m AS SELECT v FROM e");
    const url = `${db.url}?options=${encodeURIComponent("-c search_path=first,public")}`;
    const tidemark = await (await World.open("postgres", { url })).tidemark(rollup({ rollingViews: { "5m": "e_5m" } }));
    await adopt(tidemark);
    await run(tidemark, "10:00");
    expect(await db.rows("pg_views WHERE viewname = 'e_5m'", "schemaname")).toEqual(["public"]);
    expect(await db.rows("public.e_5m", "max(s)")).toEqual(["4"]);
  });
});
