import { HOUR, MINUTE } from "../../../time/duration.js";
import { UTC } from "../../../time/zone.js";
import { DorisCatalog } from "../catalog.js";
import { id } from "../dialect.js";
import { COLUMN_EXISTS, NO_DATABASE, NO_TABLE } from "../errors.js";
import { RANGE } from "../reader.js";
import { METADATA } from "../session/client.js";
import { parseDateTime } from "../types.js";
import { partitionsRead } from "./job.js";
import { type Assumption, expectRefusal, expectSame, type Sandbox } from "./sandbox.js";

/** A table with a partition for each of three days. */
async function threeDays(sandbox: Sandbox): Promise<string> {
  const { path } = await sandbox.table({
    columns: ["ts DATETIME NOT NULL", "seq BIGINT NOT NULL"],
    key: ["ts"],
    hashed: ["ts"],
    partitioning: "AUTO PARTITION BY RANGE (date_trunc(ts, 'day')) ()",
  });
  await sandbox.load(path, `(ts, seq) VALUES ${[1, 2, 3].map((day) => `('2025-03-0${day} 10:00:00', 1)`).join(", ")}`);
  return path;
}

export const TABLE_ASSUMPTIONS: Readonly<Record<string, Assumption>> = {
  catalog: {
    claim: "the catalog shows a table's model, key, types, defaults and sequence column",
    otherwise: "Targets would be refused, or written without their fence.",
    async test(sandbox) {
      const { name } = await sandbox.table();
      const table = await new DorisCatalog(sandbox.client).table({ schema: sandbox.database, name });
      expectSame("the key", [table?.model, table?.key, table?.sequence], ["UNIQUE", ["id", "k"], "seq"]);
      expectSame(
        "the columns",
        table?.columns.map((column) => `${column.type} ${column.nullable} ${column.default}`),
        ["BIGINT false null", "VARCHAR(64) true null", "BIGINT false 7", "BIGINT false null"],
      );
    },
  },
  types: {
    claim: "a reply with no rows has its query's types",
    otherwise: "Expressions and queries would get columns of the wrong type: read the DDL in plan first.",
    async test(sandbox) {
      const { path } = await sandbox.table();
      const types = ["INT", "BIGINT", "LARGEINT", "DOUBLE", "DECIMAL(12, 4)", "DATE", "DATETIME(3)", "STRING"];
      const casts = types.map((type, index) => `CAST(k AS ${type}) AS c${index}`);
      const columns = await new DorisCatalog(sandbox.client).describe(`SELECT ${casts.join(", ")} FROM ${path}`, UTC);
      const found = columns.map(({ type }) => type);
      expectSame("it", found, types);
    },
  },
  clock: {
    claim: "now() follows the session's zone, and agrees with unix_timestamp()",
    otherwise: "Spans and leases would be out by the zone's offset.",
    async test({ client }) {
      for (const [zone, offset] of Object.entries({ UTC: 0, "Asia/Kolkata": 5.5 * HOUR, "-03:00": -3 * HOUR })) {
        const [row] = await client.rows("SELECT now(3) AS wall, unix_timestamp() AS epoch_s", { ...METADATA, zone });
        const found = parseDateTime(row?.wall) - Number(row?.epoch_s) * 1000;
        expectSame(`the offset of ${zone} in minutes`, Math.round(found / MINUTE), offset / MINUTE);
      }
    },
  },
  "constant-group": {
    claim: "GROUP BY on a constant gives no row for no input",
    otherwise: "Add HAVING count(*) > 0 to each job's own query, or an empty bucket gets a row of zeros.",
    isMinor: true,
    async test(sandbox) {
      const { path } = await sandbox.table();
      await sandbox.load(path, "(id, k, v, seq) VALUES (1, 'a', 1, 1)");
      expectSame("it", await sandbox.read(`SELECT 'x' AS t, count(*) AS n FROM ${path} WHERE v > 1 GROUP BY 1`), []);
    },
  },
  pruning: {
    claim: "constant bounds prune partitions",
    otherwise: "Ticks would be right, but slow.",
    isMinor: true,
    async test(sandbox) {
      const [from, to] = ["09", "11"].map((hour) => `CAST('2025-03-02 ${hour}:00:00' AS DATETIME)`);
      const select = `SELECT ts FROM ${await threeDays(sandbox)} WHERE ts >= ${from} AND ts < ${to}`;
      expectSame("EXPLAIN", await partitionsRead((sql) => sandbox.client.rows(sql), select), [{ read: 1, total: 3 }]);
    },
  },
  versions: {
    claim: "a partition shows its range, and its id or version changes with its rows",
    otherwise: 'Sweeps could skip changed rows: run "tidemark verify --repair" every day.',
    async test(sandbox) {
      const path = await threeDays(sandbox);
      const stamp = async (): Promise<string | undefined> => {
        const rows = await sandbox.client.rows(`SHOW PARTITIONS FROM ${path}`);
        const row = rows.find((each) => RANGE.exec(each.Range ?? "")?.[1]?.startsWith("2025-03-02"));
        return row?.PartitionKey === "ts" ? `${row.PartitionId}:${row.VisibleVersion}` : undefined;
      };
      const seen = [await stamp()];
      expectSame("looking for the partition", seen[0] !== undefined, true);
      const insert = (): Promise<unknown> => sandbox.load(path, "(ts, seq) VALUES ('2025-03-02 11:00:00', 1)");
      const changes = {
        INSERT: insert,
        DELETE: () => sandbox.client.send(`DELETE FROM ${path} WHERE ts = '2025-03-02 11:00:00'`),
        // Refilled, so that it is back at a version that it had before.
        TRUNCATE: () => sandbox.client.send(`TRUNCATE TABLE ${path}`).then(insert),
      };
      for (const [name, change] of Object.entries(changes)) {
        await change();
        const next = await stamp();
        expectSame(`asking whether ${name} left an old id and version`, seen.includes(next), false);
        seen.push(next);
      }
    },
  },
  alter: {
    claim: "a new column can be written at once, and two tables can be exchanged",
    otherwise: "After changing a job's definition, name a new target in place of running apply.",
    async test(sandbox) {
      const [first, second] = [await sandbox.table(), await sandbox.table()];
      const add = `ALTER TABLE ${second.path} ADD COLUMN extra BIGINT NULL`;
      await sandbox.client.send(add);
      await sandbox.load(second.path, "(id, k, v, seq, extra) VALUES (1, 'a', 1, 1, 9)");
      await expectRefusal("adding it again", sandbox.client.send(add), COLUMN_EXISTS);
      await sandbox.client.send(
        `ALTER TABLE ${first.path} REPLACE WITH TABLE ${id(second.name)} PROPERTIES ("swap" = "true")`,
      );
      expectSame("the new table", await sandbox.read(`SELECT extra FROM ${first.path}`), ["9"]);
      expectSame("the old table", await sandbox.read(`SELECT id FROM ${second.path}`), []);
    },
  },
  errors: {
    claim: "a missing table and a missing database can be told by their errors",
    otherwise: "The state table would not be created, so no job could start.",
    async test(sandbox) {
      const read = (path: string): Promise<unknown> => sandbox.client.rows(`SELECT 1 AS one FROM ${path}`);
      await expectRefusal("a missing table", read(sandbox.path("absent")), NO_TABLE);
      await expectRefusal("a missing database", read(`${id(`${sandbox.database}_absent`)}.absent`), NO_DATABASE);
    },
  },
};
