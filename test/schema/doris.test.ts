import { describe, expect, test } from "vitest";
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
