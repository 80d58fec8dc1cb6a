import pg from "pg";
import { sql } from "tidemark";
import { describe, expect, onTestFinished, test } from "vitest";
import { brief, follow, troubles } from "../doctor/harness.js";
import { pgbouncerInstalled, startPgbouncer } from "../servers/pgbouncer.js";
import { waitUntil } from "../servers/process.js";
import { postgres } from "../support/databases.js";
import { at, expectClean, run, World } from "../support/world.js";
import { COLUMNS, leaders, plainLeaders, SALES, storedLeaders } from "./jobs.js";

/** A day of sales, which backfill writes in lanes. */
async function busyDay() {
  const world = await postgres.open();
  await world.table("e", COLUMNS);
  await world.sql(
    `INSERT INTO e SELECT timestamptz '2025-03-10 10:00Z' - n * interval '20 s', n % 2, n % 5, hashint4(n) & 63
    FROM generate_series(1, 4000) n`,
  );
  return world;
}

function leftovers(world) {
  return world.query("SELECT relname FROM pg_class WHERE relname LIKE 'tidemark%'");
}

/** The first stage, changed to work out each value by `expression`. */
function valuedBy(expression) {
  const query = ({ bucket, inSpan }) =>
    sql`SELECT ${bucket("ts")} AS ts, shop, item, ${expression} AS v FROM e WHERE ${inSpan("ts")}`;
  return leaders({ stages: { sales: { query } } });
}

describe.skipIf(!postgres.available)("scratch tables on PostgreSQL", () => {
  test.skipIf(!pgbouncerInstalled)("stay apart behind PgBouncer, among lanes, two runners and verifies", async () => {
    const world = await busyDay();
    const bouncer = await startPgbouncer(world.url, ["default_pool_size = 6"]);
    onTestFinished(bouncer.stop);
    const pooled = await World.open("postgres", { url: bouncer.url });
    const [one, other] = [await pooled.tidemark(leaders()), await pooled.tidemark(leaders())];
    const results = await Promise.all([one, other].map((each) => each.run({ now: at("10:01") })));
    expect(results.flatMap(({ passes }) => passes).filter(({ outcome }) => outcome === "failure")).toEqual([]);
    await Promise.all([expectClean(one), expectClean(other), run(one, "10:02", "daily")]);
    expect(await storedLeaders(world)).toEqual(await plainLeaders(world));
    expect(await leftovers(world)).toEqual([]);
  });

  test("go with a session that dies between two steps, and the target stays as it was", async () => {
    const world = await postgres.open();
    await world.table("e", COLUMNS);
    await world.insert("e", ...SALES);
    await world.sql(
      "CREATE FUNCTION gate(bigint) RETURNS bigint AS 'SELECT pg_advisory_xact_lock_shared(7); SELECT $1' LANGUAGE sql SET lock_timeout = 0",
    );
    const ranked = {
      query: ({ stages: { sales } }) => sql`SELECT ts, shop, item, gate(v) AS v, 1 AS in_shop FROM ${sales}`,
    };
    const tidemark = await world.tidemark(leaders({ stages: { ranked } }));
    await run(tidemark, "10:02");
    const before = await storedLeaders(world);
    await world.insert("e", ["10:01:30", "c", "z", 50]);

    const keeper = new pg.Client(world.url);
    await keeper.connect();
    onTestFinished(() => keeper.end());
    await keeper.query("SELECT pg_advisory_lock(7)");
    const waiting = `FROM pg_locks WHERE objid = 7 AND NOT granted
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())`;
    const ticking = run(tidemark, "10:03", "tick");
    await waitUntil("the second stage", async () => (await world.sql(`SELECT pid ${waiting}`)).length > 0);
    await world.sql(`SELECT pg_terminate_backend(pid, 10000) ${waiting}`);
    expect(await leftovers(world)).toEqual([]);
    expect(await storedLeaders(world)).toEqual(before);
    await keeper.query("SELECT pg_advisory_unlock(7)");
    await ticking;
    expect(await storedLeaders(world)).toEqual([...before, "10:01 z 1 50"]);
  });

  test("name the stage whose rows fail, and write nothing", async () => {
    const world = await postgres.open();
    await world.table("e", COLUMNS);
    await world.insert("e", ...SALES);
    const { passes } = await (await world.tidemark(valuedBy(sql`10 / (v - 1)`))).run({ now: at("10:02") });
    expect(passes[0]).toMatchObject({ outcome: "failure", error: expect.stringMatching(/stage "sales": division/) });
    expect(await storedLeaders(world)).toEqual([]);
  });

  test("need a grant, which the doctor asks for", async () => {
    const world = await postgres.open();
    await world.table("e", COLUMNS);
    await world.insert("e", ...SALES);
    const name = new URL(world.url).pathname.slice(1);
    await world.sql(`CREATE USER ${name} PASSWORD 'secret' IN ROLE pg_read_all_data`);
    await world.sql(`REVOKE TEMPORARY ON DATABASE ${name} FROM PUBLIC`);
    for (const on of [`DATABASE ${name}`, "SCHEMA public"]) await world.sql(`GRANT CREATE ON ${on} TO ${name}`);
    const url = Object.assign(new URL(world.url), { username: name, password: "secret" }).href;
    const tidemark = await (await World.open("postgres", { url })).tidemark(
      leaders({ source: { retention: "forever" } }),
    );
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["error grants"]);
    await follow(world, found[0]);
    await run(tidemark, "10:02");
    expect(await storedLeaders(world)).toEqual(await plainLeaders(world));
  });

  test("count as part of the definition, but where they are kept does not", async () => {
    const world = await postgres.open();
    await world.table("e", COLUMNS);
    await world.insert("e", ...SALES);
    await run(await world.tidemark(leaders()), "10:02");
    const { sales } = leaders().options.stages;
    await run(await world.tidemark(leaders({ stages: { sales: { ...sales, distributeBy: "item" } } })), "10:03");
    const doubled = await world.tidemark(valuedBy(sql`v * 2`));
    const { passes } = await doubled.run({ now: at("10:04") });
    expect(passes).toMatchObject([{ outcome: "failure", error: expect.stringContaining("apply") }]);
    await doubled.apply({ now: at("10:04") });
    await run(doubled, "10:04");
    await world.sql("UPDATE e SET v = v * 2");
    expect(await storedLeaders(world)).toEqual(await plainLeaders(world));
  });
});
