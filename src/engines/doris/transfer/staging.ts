import { TidemarkError } from "../../../errors.js";
import type { Sink } from "../../source.js";
import { type Layout, layoutOf, slotsOf } from "../../sql/layout.js";
import type { Staging } from "../../sql/scratch.js";
import { holds, type Value } from "../../portable.js";
import { misfit, pump, readingOf, sourceSelect, transferStaging } from "../../transfer/stream.js";
import type { JobAccess } from "../access.js";
import { quote, tableId } from "../dialect.js";
import { backOff, type Label, load, VISIBILITY_WAIT_MS } from "../lease/load.js";
import type { ScratchAccess } from "../write/scratch.js";
import { portable } from "./portable.js";

/** Every load leaves a version to compact, so Stream Load gathers several batches into each. */
const STREAM_BYTES = 2 ** 23;

export function transferTo({ bound, streamLoad }: JobAccess): Staging<ScratchAccess> | undefined {
  const { remote } = bound;
  if (!remote) return undefined;
  return transferStaging(bound, remote, false, async (slice, table, columns, access) => {
    const { client, settings } = access;
    const scratch = access.nameOf("source");
    const check = checker(layoutOf(bound, slice.level));
    let [loads, sent] = [0, 0];
    const nextLabel = (): Label => ({ database: scratch.schema, label: `${scratch.name}_${loads++}` });
    const read = (sink: Sink<Value[][]>): Promise<void> =>
      remote.rows(sourceSelect(bound, remote, slice, false), readingOf(bound), sink);

    const insert: Sink<Value[][]> = async (rows) => {
      const label = nextLabel();
      const tuples = rows.map((row) => `(${row.map((value) => (value === null ? "NULL" : quote(value))).join(", ")})`);
      const sql = `INSERT INTO ${table} WITH LABEL ${label.label} (${columns.join(", ")})\nVALUES ${tuples.join(", ")}`;
      await load(client, { ...label, table }, sql, settings);
    };
    let gathered: Buffer[] = [];
    const flush = async (): Promise<void> => {
      const lines = Buffer.concat(gathered);
      gathered = [];
      if (lines.length > 0) await streamLoad?.({ ...nextLabel(), table: scratch.name }, columns, lines, settings);
    };
    const gather: Sink<Value[][]> = async (rows) => {
      const objects = rows.map((row) => Object.fromEntries(columns.map((name, index) => [name, row[index]])));
      gathered.push(Buffer.from(objects.map((object) => `${JSON.stringify(object)}\n`).join("")));
      if (gathered.reduce((size, { length }) => size + length, 0) >= STREAM_BYTES) await flush();
    };
    await pump(read, async (rows) => {
      rows.forEach(check);
      sent += rows.length;
      await (streamLoad ? gather : insert)(rows);
    });
    await flush();

    // A row that did not arrive would be deleted from the target, so count them.
    for (const start = performance.now(); sent > 0; await backOff(start)) {
      const [row] = await client.rows(`SELECT count(*) AS n FROM ${tableId(scratch)}`, settings);
      if (Number(row?.n) === sent) return;
      if (Number(row?.n) < sent && performance.now() - start < VISIBILITY_WAIT_MS) continue;
      throw new TidemarkError("TRANSIENT", `Doris shows ${row?.n} of the ${sent} rows that were sent to it`);
    }
  });
}

/** Doris would cut, round or blank a value that does not fit, so each is looked at before it is sent. */
function checker(layout: Layout): (row: readonly Value[]) => void {
  const slots = slotsOf(layout).map((slot) => ({ slot, type: portable(slot.field) }));
  return (row) => {
    for (const [index, { slot, type }] of slots.entries()) {
      const value = row[index] ?? null;
      if (value === null || holds(type, value)) continue;
      const hint = slot.field.isGuess
        ? "Cast or round it in the job, or give that column a DECIMAL that holds it."
        : "Doris has no such value. Have the job give another, or filter out such rows.";
      throw misfit(layout, slot, value, hint);
    }
  };
}
