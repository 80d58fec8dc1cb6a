import { describe, expect, test } from "vitest";
import { dorisDouble, postgres } from "../support/databases.js";
import { mysqlSources } from "../support/extra-servers.js";
import { between, openDoris } from "../sync/scene.js";
import { brief, follow, job, troubles } from "./harness.js";

const sources = mysqlSources().filter(({ available }) => available);
const across = job({ target: { table: "e_1m", connection: "to" } });

describe.skipIf(!postgres.available || !dorisDouble.available)("doctor on a job across databases", () => {
  test.each([
    ["PostgreSQL", () => postgres.open(), dorisDouble],
    ...sources.map(({ name, open }) => [name, open, postgres]),
  ])("checks the index and the times of a source on %s", async (_, open, target) => {
    const [from, to] = [await open(), await target.open()];
    await from.sql("CREATE TABLE e (ts timestamp NULL, v bigint)");
    await from.sql("INSERT INTO e VALUES ('2025-03-10 10:00:00', 1), (NULL, 2)");
    const tidemark = await between(from, to, across);
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["warning index", "warning times"]);
    await follow(from, found[0]);
    await from.sql("DELETE FROM e WHERE ts IS NULL");
    expect(await troubles(tidemark)).toEqual([]);
  });

  test("asks no right to write of a source on Doris", async () => {
    const grants = { ann: { DatabasePrivs: "internal.dw: Select_priv" } };
    const { doris, world } = await openDoris({ users: { ann: "" }, grants });
    await world.sql("CREATE TABLE e (ts DATETIME, v BIGINT) DUPLICATE KEY (ts) DISTRIBUTED BY HASH (v) BUCKETS 1");
    const tidemark = await between({ connection: doris.url.replace("root", "ann") }, await postgres.open(), across);
    expect(await troubles(tidemark, { deep: true })).toEqual([]);
    expect(doris.log.filter(({ sql }) => /^CREATE DATABASE/i.test(sql))).toEqual([]);
  });

  test("checks a source on Doris there, and the grants at the target", async () => {
    const [from, to] = [await dorisDouble.open(), await postgres.open()];
    await from.sql("CREATE TABLE e (v BIGINT, ts DATETIME) DUPLICATE KEY (v) DISTRIBUTED BY HASH (v) BUCKETS 1");
    const url = new URL(to.url);
    url.username = url.password = `${url.pathname.slice(1)}_writer`;
    await to.sql(`CREATE USER ${url.username} PASSWORD '${url.password}'`);
    await to.sql(`CREATE SCHEMA tidemark AUTHORIZATION ${url.username}`);
    await to.sql(`REVOKE TEMPORARY ON DATABASE ${url.pathname.slice(1)} FROM PUBLIC`);
    const tidemark = await between(from, { connection: url.href }, across);
    const found = await troubles(tidemark);
    expect(brief(found)).toEqual(["error grants", "warning index"]);
    expect(found[0].message).toMatch(/CREATE ON SCHEMA "public" and TEMPORARY/);
    await follow(to, found[0]);
    expect(brief(await troubles(tidemark))).toEqual(["warning index"]);
    expect((await tidemark.run()).passes).toMatchObject([{ outcome: "success" }, { outcome: "success" }]);
  });
});
