import { describe, expect, test } from "vitest";
import { carryOver, readRebuilds } from "../../src/engines/doris/schema/rebuild.js";
import { ADOPTED, EVENTS, job, mariadbUrl, setUp } from "../doris/harness.js";
import { apply, refusal } from "./support.js";

async function withTarget(table = ADOPTED) {
  const scene = await setUp({ tables: [EVENTS, table] });
  await scene.insert(["09:58", "a", 1], ["09:59", "b", 2]);
  await apply(await scene.open());
  return { ...scene, coarser: (connection?) => scene.open(job({ grain: "5m" }), connection) };
}

describe.skipIf(!mariadbUrl)("a rebuild on the Doris double", () => {
  test("carries over comments, properties, buckets and other columns", async () => {
    const { rows, coarser } = await withTarget(
      ADOPTED.replace("s BIGINT NULL", 's BIGINT NULL COMMENT "the sum", note INT NULL DEFAULT "7"')
        .replace("AUTO PARTITION", `COMMENT "it's ours" AUTO PARTITION`)
        .replace("BUCKETS 1", 'BUCKETS 2 PROPERTIES ("replication_num" = "2")'),
    );
    await apply(await coarser());
    const [[, ddl]] = await rows("SHOW CREATE TABLE totals");
    for (const part of ["tidemark_epoch", "the sum", String.raw`it\'s ours`, "BUCKETS 2", "default: 2"])
      expect(ddl).toContain(part);
    expect(await rows("SELECT k, note FROM totals ORDER BY k")).toEqual([
      ["a", "7"],
      ["b", "7"],
    ]);
  });

  test("is refused under a row policy, and for a user who could not see one", async () => {
    const { doris, rows, coarser } = await withTarget();
    await rows("CREATE USER 'runner' IDENTIFIED BY 'secret'");
    for (const database of ["dw", "tidemark"])
      await rows(`GRANT SELECT_PRIV, LOAD_PRIV, CREATE_PRIV, ALTER_PRIV ON ${database}.* TO 'runner'`);
    const url = Object.assign(new URL(doris.url), { username: "runner", password: "secret" }).href;
    expect(await refusal((await coarser({ url })).apply())).toContain("ADMIN_PRIV");
    doris.switches.rowPolicies.push({ name: "own", database: "dw", table: "totals" });
    expect(await refusal((await coarser()).apply())).toContain("row policy own");
    expect(await rows("SHOW TABLES")).toEqual([["events"], ["totals"]]);
  });
});

test.skipIf(!mariadbUrl)(
  "adoption saves no rows of any level if one has a row policy, which would not guard them",
  async () => {
    const { doris, rows, open } = await setUp({ tables: [EVENTS, ADOPTED, ADOPTED.replace("totals", "hours")] });
    for (const table of ["totals", "hours"])
      await rows(`INSERT INTO ${table} VALUES ('2025-03-10 09:00:00', 'a', 7, 7)`);
    doris.switches.rowPolicies.push({ name: "own", database: "dw", table: "hours" });
    const tidemark = await open(job({ levels: { "1h": "hours" } }));
    expect(await refusal(tidemark.plan())).toContain("has the row policy own");
    expect(await refusal(tidemark.apply({ adopt: true }))).toContain("has the row policy own");
    expect(await rows("SHOW TABLES")).toEqual([["events"], ["hours"], ["totals"]]);
  },
);

describe("a target with what the double lacks", () => {
  const INDEX = 'INDEX by_k (`k`) USING NGRAM_BF PROPERTIES("gram_size" = "3", "bf_size" = "256")';
  const SHOWN = [
    "CREATE TABLE `t` (\n  `ts` datetime NOT NULL,\n  `k` varchar(16) NULL,",
    `  ${INDEX} COMMENT 'it's why'`,
    ') ENGINE=OLAP\nUNIQUE KEY(`ts`, `k`)\nDISTRIBUTED BY HASH(`ts`) BUCKETS 1\nPROPERTIES (\n"compression" = "ZSTD"\n);',
  ].join("\n");

  async function rebuildWith(keys, rollups: string[] = []) {
    const replies = {
      "SHOW CREATE": [{ "Create Table": SHOWN }],
      DESC: ["t", "", ...rollups].map((IndexName) => ({ IndexName })),
    };
    const client: any = {
      rows: async (sql) => Object.entries(replies).find(([start]) => sql.startsWith(start))?.[1] ?? [],
    };
    const catalog: any = { exactly: async ({ name }) => (name === "t" ? {} : undefined) };
    const [target, table] = ["t", "t__new"].map((name) => ({ schema: "dw", name }));
    const layout: any = { name: "t", target, table, keys: keys.map((name) => ({ name })), values: [] };
    return (await readRebuilds(client, catalog, [layout]))[0];
  }

  test("gives its indexes to the new table", async () => {
    const create =
      "CREATE TABLE IF NOT EXISTS `dw`.`t__new` (\n  `k` VARCHAR(16) NULL\n)\nDISTRIBUTED BY RANDOM BUCKETS 4";
    expect(carryOver(create, await rebuildWith(["ts", "k"]))).toContain(`NULL,\n  ${INDEX} COMMENT 'it\\'s why'\n)`);
  });

  test("cannot be rebuilt without an indexed column, or with a rollup", async () => {
    expect((await rebuildWith(["ts"], ["by_day"])).obstacles).toEqual([
      "it has the rollup or materialized view by_day",
      'its index by_k uses the column "k", which goes',
    ]);
  });
});
