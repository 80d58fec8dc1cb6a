import { type Partition, partitionsNamed, rangeOf, rowsOf, type Table } from "./catalog.js";
import { refuse } from "./errors.js";
import { load } from "./loads.js";
import { type Row, writeSql } from "./rows.js";
import type { Execution } from "./session.js";
import { unlessAborted } from "./storage.js";
import type { Reply } from "./wire.js";

/** An overwrite creates no automatic partition. */
function checkPlaces(table: Table, partitions: Partition[], rows: Row[]): void {
  const { partitionBy } = table;
  const isPlaced = ({ values }: Row) =>
    !partitionBy ||
    partitions.some(({ range }) => range?.[0] === rangeOf(table, String(values[partitionBy.column]).slice(0, 13))?.[0]);
  if (!rows.every(isPlaced)) refuse("Insert has filtered data in strict mode");
}

/** Whether the table's loads become visible within the session's wait. */
async function awaitVisible({ cluster, session, signal }: Execution, table: Table): Promise<boolean> {
  let cancel = () => {};
  const waited = new Promise<boolean>((resolve) => {
    cancel = cluster.clock.after(Number(session.get("insert_visible_timeout_ms")), () => resolve(false));
  });
  return unlessAborted(Promise.race([table.published.then(() => true), waited]), signal).finally(cancel);
}

/**
 * INSERT OVERWRITE: one load into temporary partitions, and then a swap. `read` is unset if the planner knows that there
 * are no rows. The partitions are then emptied with no look at the label.
 */
export async function overwrite(
  execution: Execution,
  table: Table,
  names: string[] | undefined,
  label: string | undefined,
  read: (() => Promise<Row[]>) | undefined,
): Promise<Reply> {
  const { catalog, storage, switches, exclusively } = execution.cluster;
  if (table.temporary) refuse(`Not allowed running Insert Overwrite on same table: ${table.database}.${table.name}`);
  const partitions = partitionsNamed(table, names);
  table.temporary = partitions.map((old) => ({ ...old, id: catalog.nextId(), name: `iot_temp_${old.name}` }));
  try {
    let rows: Row[] = [];
    const stage = async () => {
      rows = (await read?.()) ?? [];
      checkPlaces(table, partitions, rows);
      return { sql: undefined, partitions: new Set<Partition>(), loaded: rows.length, filtered: 0 };
    };
    const reply = read ? await load(execution, table, label, stage) : {};
    const isVisible = await awaitVisible(execution, table);
    await execution.swapping();
    const insert = rows.length ? writeSql(table, rows, switches) : "DO 0";
    await exclusively(async () => {
      const steps = [`DELETE FROM ${table.storage} WHERE ${rowsOf(table, partitions)}`, isVisible ? insert : "DO 0"];
      await storage.run(`BEGIN NOT ATOMIC START TRANSACTION; ${steps.join("; ")}; COMMIT; END`);
      for (const { range } of partitions) catalog.addPartition(table, range);
    });
    if (!isVisible) table.published = table.published.then(() => exclusively(() => storage.run(insert)));
    return reply;
  } finally {
    table.temporary = undefined;
  }
}
