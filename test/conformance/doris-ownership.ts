import { createTidemark, defineSync } from "tidemark";
import { expect, onTestFinished, test } from "vitest";
import { adopt, refusal, rollup, run } from "../support/world.js";

/** What only a real Doris can show about taking a table. */
export function dorisOwnership(database) {
  async function withTarget() {
    const db = await database.open();
    await db.table("e");
    await db.insert("e", "09:00=4");
    await db.table("e_1m", { ts: "time", n: "bigint", s: "bigint" }, "ts");
    return { db, name: new URL(db.url).pathname.slice(1) };
  }

  async function project(connections, job) {
    const tidemark = await createTidemark({ connections, jobs: [job] });
    onTestFinished(() => tidemark.close());
    return tidemark;
  }

  test("a target that a CREATE JOB writes is refused until the job is paused", async () => {
    const { db, name } = await withTarget();
    await db.sql(
      `CREATE JOB ${name} ON SCHEDULE EVERY 1 DAY DO INSERT INTO ${name}.e_1m SELECT ts, 1, v FROM ${name}.e`,
    );
    onTestFinished(() => db.sql(`DROP JOB WHERE jobname = '${name}'`));
    const tidemark = await db.tidemark(rollup());
    const [pause] = /PAUSE JOB [^;]*/.exec(await refusal(tidemark));
    await db.sql(pause);
    await run(tidemark, "10:00");
  });

  test("a user who may not list jobs finds one by its loads, and sees beneath a view", async () => {
    const { db, name } = await withTarget();
    const user = `owner_${name.slice(-12)}`;
    await db.sql(`CREATE USER ${user} IDENTIFIED BY '${user}'`);
    onTestFinished(() => db.sql(`DROP USER ${user}`));
    for (const each of [name, db.connection.stateDatabase]) {
      await db.sql(`CREATE DATABASE IF NOT EXISTS ${each}`);
      await db.sql(`GRANT SELECT_PRIV, LOAD_PRIV, CREATE_PRIV ON ${each}.* TO ${user}`);
    }
    const url = Object.assign(new URL(db.url), { username: user, password: user }).href;
    const tidemark = await project({ default: { ...db.connection, url } }, rollup());
    const load = (task) => db.sql(`INSERT INTO e_1m WITH LABEL \`77_${task}\` SELECT ts, 1, v FROM e`);
    await load(1);
    expect((await tidemark.plan()).jobs[0].notes).toContainEqual(expect.stringContaining("may not see"));
    await load(2);
    expect((await tidemark.apply({ adopt: true })).errors[0].error).toContain("the CREATE JOB with the id 77");
    await db.sql("CREATE VIEW shown AS SELECT ts, s AS v FROM e_1m");
    const looped = await project({ default: { ...db.connection, url } }, rollup({ source: { table: "shown" } }));
    expect(await refusal(looped)).toContain("is the source itself");
  });

  test("a source whose dynamic partitions expire is refused until retention says so", async () => {
    const db = await database.open();
    await db.sql(`CREATE TABLE e (ts DATETIME NOT NULL, v BIGINT) DUPLICATE KEY (ts) PARTITION BY RANGE (ts) ()
      DISTRIBUTED BY HASH (ts) BUCKETS 1 PROPERTIES ("replication_num" = "1", "dynamic_partition.enable" = "true",
      "dynamic_partition.time_unit" = "DAY", "dynamic_partition.start" = "-10", "dynamic_partition.end" = "1",
      "dynamic_partition.prefix" = "p")`);
    expect(await refusal(await db.tidemark(rollup()))).toContain('source.retention to "10d"');
    await adopt(await db.tidemark(rollup({ source: { retention: "10d" } })));
  });

  test("a target is refused as its own source through a view on another connection", async () => {
    const { db } = await withTarget();
    await db.sql("CREATE VIEW shown AS SELECT ts, n, s FROM e_1m WHERE n > 1");
    const connections = { default: db.connection, other: `${db.url}?ssl=false` };
    const job = defineSync({
      name: "copy",
      source: { table: "shown", timeColumn: "ts", connection: "other" },
      target: { table: "e_1m", connection: "default" },
      keyColumns: ["ts"],
    });
    expect(await refusal(await project(connections, job))).toContain("is the source itself");
  });
}
