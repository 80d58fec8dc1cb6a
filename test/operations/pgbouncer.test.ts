import { sql } from "tidemark";
import { describe } from "vitest";
import { query } from "../../bench/workload.js";
import { pgbouncerInstalled, startPgbouncer } from "../servers/pgbouncer.js";
import { at, rollup, run, succeeds } from "../support/world.js";
import { hasPostgres, type Rig, test } from "./rig.js";

const HISTORY = `INSERT INTO e SELECT generate_series('${at("03-08")}'::timestamptz, '${at("10:00")}', '37s'), 1`;

async function pooled(rig: Rig, poolSize: number, url = rig.url, ...settings: string[]) {
  const pgbouncer = await startPgbouncer(url, [`default_pool_size = ${poolSize}`, ...settings]);
  rig.atEnd(pgbouncer.stop);
  return pgbouncer.url;
}

describe.skipIf(!hasPostgres || !pgbouncerInstalled).concurrent("behind PgBouncer in transaction mode", () => {
  test.for([1, 3])(
    "two runners share a pool of %i, and leave nothing on its connections",
    async (size, { rig, expect }) => {
      await rig.sql(HISTORY);
      const url = await pooled(rig, size);
      const jobs = ["a", "b"].map((name) =>
        rollup({ name, target: `${name}_1m`, levels: { "1h": `${name}_1h` }, timeZone: "Asia/Tokyo" }),
      );
      const runners = [await rig.tidemark(jobs, url), await rig.tidemark(jobs, url)];
      await Promise.all(runners.map((runner) => run(runner, "10:01")));
      await rig.sql(`UPDATE e SET v = 2 WHERE ts < '${at("03-08 05:00")}'`);
      for (const [index, name] of ["a", "b"].entries()) {
        await succeeds(runners[index].rerun(name, { from: at("03-08"), to: at("03-09") }));
        expect([await rig.differences(`${name}_1m`), await rig.differences(`${name}_1h`, "hour")]).toEqual([0, 0]);
      }
      for (let each = 0; each < 4; each++) await runners[0].query("a", { from: at("03-08"), to: at("03-09") });
      const own = "database = (SELECT oid FROM pg_database WHERE datname = current_database())";
      expect(await rig.sql(`SELECT FROM pg_locks WHERE locktype = 'advisory' AND ${own}`)).toEqual([]);
      for (let each = 0; each < size; each++) {
        const changed =
          "SELECT name FROM pg_settings WHERE source = 'session' AND name <> 'application_name' AND setting <> reset_val";
        expect(await query(url, changed)).toEqual([]);
        expect(await query(url, "TABLE pg_prepared_statements")).toEqual([]);
      }
    },
  );

  test("a slow statement that fills the pool is not taken for a dead connection", async ({ rig, expect }) => {
    await rig.sql(`INSERT INTO e VALUES ('${at("10:00")}', 32)`);
    const tidemark = await rig.tidemark(
      rollup({ source: { where: sql`pg_sleep(v) IS NOT NULL` } }),
      await pooled(rig, 1),
    );
    const retries = [];
    tidemark.events.on("retry", (_, error) => retries.push(error));
    await run(tidemark, "10:01", "tick");
    expect(retries).toEqual([]);
    expect(await rig.differences()).toBe(0);
  });

  test("a server that is away counts as unreachable, though PgBouncer answers", async ({ rig, expect }) => {
    await rig.sql(`INSERT INTO e VALUES ('${at("10:00")}', 1)`);
    const proxy = await rig.proxy();
    const tidemark = await rig.tidemark(rollup(), await pooled(rig, 2, proxy.url, "query_wait_timeout = 2"));
    await run(tidemark, "10:01");
    proxy.isRefusing = true;
    proxy.cut();
    const { passes } = await tidemark.run({ now: at("10:02") });
    expect(passes).toMatchObject([{ outcome: "failure", errorCode: "UNREACHABLE" }]);
  });
});
