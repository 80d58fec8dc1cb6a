import { count, defineQueueRollup, defineSync, max, sql, sum } from "tidemark";
import { describe, expect, test } from "vitest";
import { embedded, postgres } from "../support/databases.js";
import { rollup, run } from "../support/world.js";
import { apply, createRole, execute, readAs, refusal, withEvents } from "./support.js";

const source = { table: "e", timeColumn: "ts" };

describe.each([postgres, embedded()])("on $name", (database) => {
  const it = test.skipIf(!database.available);

  async function withDefaults() {
    const db = await withEvents(database);
    const [outsider, insider] = [await createRole(db), await createRole(db)];
    await db.sql(`ALTER DEFAULT PRIVILEGES IN SCHEMA public GRANT SELECT ON TABLES TO ${outsider}, ${insider}, PUBLIC`);
    await execute(db, `GRANT SELECT ON e TO ${insider}`, `GRANT SELECT (ts) ON e TO ${outsider}`);
    return { db, outsider, insider };
  }

  it("a copy keeps default privileges only for those who can read its source", async () => {
    const { db, outsider, insider } = await withDefaults();
    await run(await db.tidemark(defineSync({ name: "c", source, target: "c" }), rollup()), "10:00");
    expect(await readAs(db, outsider, "SELECT v FROM c")).toBe("denied");
    expect(await readAs(db, insider, "SELECT v FROM c")).toBe("1 2 4");
    expect(await readAs(db, outsider, "SELECT n FROM e_1m")).toBe("1 2");
  });

  it.each([
    ["has row security", "ALTER TABLE e ENABLE ROW LEVEL SECURITY", {}],
    ["is joined", "CREATE TABLE j AS SELECT 1 AS secret", { source: { ...source, join: sql`JOIN j ON true` } }],
    [
      "is computed from",
      "CREATE TABLE j AS SELECT 1 AS secret",
      { columns: ["v", { x: sql`(SELECT secret FROM j)` }] },
    ],
  ])("a copy is its owner's alone when the source %s", async (_, statement, options) => {
    const { db, insider } = await withDefaults();
    await db.sql(statement);
    await run(await db.tidemark(defineSync({ name: "c", source, target: "c", ...options })), "10:00");
    expect(await readAs(db, insider, "SELECT v FROM c")).toBe("denied");
  });

  it("dead letters are their owner's alone", async () => {
    const { db, outsider, insider } = await withDefaults();
    await apply(
      await db.tidemark(
        defineQueueRollup({ name: "q", source, rollups: [{ target: "q_1m", measures: { n: count() } }] }),
      ),
    );
    for (const role of [outsider, insider])
      expect(await readAs(db, role, "SELECT data::text FROM e_dead_letters")).toBe("denied");
  });

  async function withView() {
    const db = await withEvents(database);
    const job = (more = {}) => db.tidemark(rollup({ dimensions: ["tenant"], rollingViews: { "5m": "e_5m" }, ...more }));
    await run(await job(), "10:00");
    return { db, job, reader: await createRole(db) };
  }

  it("a rolling view shows only its reader's rows, also one that format 1 made", async () => {
    const { db, job, reader } = await withView();
    await execute(
      db,
      `GRANT SELECT ON e_1m, e_5m TO ${reader}`,
      "ALTER TABLE e_1m ENABLE ROW LEVEL SECURITY",
      "CREATE POLICY own ON e_1m USING (tenant = 'a')",
    );
    const seen = () => readAs(db, reader, "SELECT DISTINCT tenant FROM e_5m");
    expect(await seen()).toBe("a");
    await execute(
      db,
      "ALTER VIEW e_5m RESET (security_invoker)",
      `UPDATE tidemark.progress SET document = jsonb_set(document::jsonb, '{views,e_5m}', '"of format 1"')`,
    );
    expect(await seen()).toBe("a b");
    await run(await job(), "10:01");
    expect(await seen()).toBe("a");
  });

  it("a measure in the middle of the list is added under the user's view", async () => {
    const { db, job } = await withView();
    await db.sql("CREATE VIEW mine AS SELECT ts, tenant, s FROM e_5m");
    const next = await job({ measures: { n: count(), top: max("v"), s: sum("v") } });
    await apply(next);
    await run(next, "10:06");
    expect(await db.rows("e_5m", "ts, tenant, n, top, s")).toEqual(["09:58 a 2 2 3", "09:59 a 2 2 3", "09:59 b 1 4 4"]);
    await apply(await job({ dimensions: ["k", "tenant"], measures: { n: count(), top: max("v"), s: sum("v") } }));
    expect(await db.rows("mine WHERE tenant = 'a'", "ts, s")).toEqual(["09:58 1", "09:58 2", "09:59 1", "09:59 2"]);
  });

  it.each([
    ["measure", { measures: { n: count(), top: max("v") } }],
    ["dimension", { dimensions: ["k"] }],
  ])("dropping a %s from under the user's view is refused, with nothing changed", async (_, change) => {
    const { db, job } = await withView();
    await db.sql("CREATE VIEW mine AS SELECT * FROM e_5m");
    const state = async () => [
      await db.tables(),
      await db.rows("e_1m", "*"),
      await db.rows("tidemark.progress", "document"),
    ];
    const before = await state();
    const error = await refusal((await job(change)).apply());
    expect(error).toContain("is used by view mine");
    expect(error).not.toContain("CASCADE");
    expect(await state()).toEqual(before);
    await run(await job(), "10:01");
  });

  it("a view that must be made anew keeps its grants, options and comment", async () => {
    const { db, job, reader } = await withView();
    await execute(
      db,
      `GRANT SELECT ON e_1m, e_5m TO ${reader}`,
      "ALTER VIEW e_5m SET (security_barrier)",
      "COMMENT ON VIEW e_5m IS 'ours'",
    );
    await apply(await job({ measures: { n: count() } }));
    expect(await readAs(db, reader, "SELECT n FROM e_5m")).toBe("1 2 2");
    expect(await db.rows("pg_class WHERE relname = 'e_5m'", "relnatts, reloptions, obj_description(oid)")).toEqual([
      "3 {security_invoker=true,security_barrier=true} ours",
    ]);
  });
});
