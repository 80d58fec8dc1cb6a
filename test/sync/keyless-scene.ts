import { run } from "../support/world.js";
import { sync } from "./scene.js";

export const ALL = "ts, id, k";
export const BEFORE = ["03-09 10:00 0 old", "10:00:10 1 a", "10:00:10 1 a", "10:00:20 2 b", "10:01:10 3 c"];
export const AFTER = ["03-09 10:00 0 old", "10:00:10 1 a", "10:00:20 2 B", "10:01:10 3 c"];

const ONE_REPLICA = 'PROPERTIES ("replication_num" = "1")';
const COLUMNS = "ts DATETIME(6) NOT NULL, id BIGINT NULL, k VARCHAR(65533) NULL";

/** A table with the columns and the key that release 0.1.0 gave a target and its pending table. */
export function duplicateTable(name: string, partitioning = "", columns = COLUMNS): string {
  return `CREATE TABLE ${name} (${columns}) DUPLICATE KEY (ts) ${partitioning} DISTRIBUTED BY HASH (ts) BUCKETS 1 ${ONE_REPLICA}`;
}

export const byDay = (column = "ts") => `AUTO PARTITION BY RANGE (date_trunc(${column}, 'day')) ()`;

/** By kind of target: the DDL that makes it before the job first runs. */
export const TARGETS = {
  "a new target": undefined,
  "a DUPLICATE KEY target": duplicateTable("c", byDay()),
  "a DUPLICATE KEY target with no partitions": duplicateTable("c"),
};

export const copy = (options = {}) => sync({ columns: ["id", "k"], ...options });

/** A job whose target holds `BEFORE`, and whose source has since changed to `AFTER`. */
export async function changed(world, ddl: string | undefined, options = {}) {
  await world.table("e", { ts: "time", id: "bigint", k: "text" });
  const twice = ["10:00:10", 1, "a"];
  await world.insert("e", ["03-09 10:00", 0, "old"], twice, twice, ["10:00:20", 2, "b"], ["10:01:10", 3, "c"]);
  if (ddl) await world.sql(ddl);
  const tidemark = await world.tidemark(copy(options));
  await run(tidemark, "10:02");
  await world.sql("DELETE FROM e WHERE id IN (1, 2)");
  await world.insert("e", twice, ["10:00:20", 2, "B"]);
  return tidemark;
}
