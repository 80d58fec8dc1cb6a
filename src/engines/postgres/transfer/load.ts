import { TidemarkError } from "../../../errors.js";
import { TOO_MANY_VALUES, tooManyValues } from "../../../measures/count-by.js";
import type { Slice, Source } from "../../engine.js";
import { isCalendarTime, type Value } from "../../portable.js";
import type { Sink } from "../../source.js";
import { type Layout, layoutOf, type Slot, slotsOf } from "../../sql/layout.js";
import type { Staging } from "../../sql/scratch.js";
import { movesRows } from "../../sql/sync-compare.js";
import { misfit, pump, readingOf, sourceSelect, transferStaging } from "../../transfer/stream.js";
import type { Bound } from "../catalog.js";
import { columnList, literal, tableId } from "../dialect.js";
import { hasState } from "../errors.js";
import { type Connection, keptAlive, QUICK_MS } from "../session/driver.js";
import { retyped, writtenSlots } from "../write/replace.js";

/**
 * Rows go in many short COPYs, each sent when it is whole. A server that waits inside one ignores every timeout, so a
 * paused runner or a silent source would keep the job's lock.
 */
const COPY_BYTES = 2 ** 21;
const NEWLINE = 10;
const ESCAPES: Readonly<Record<string, string>> = { "\\": "\\\\", "\n": "\\n", "\r": "\\r", "\t": "\\t" };

export function transferTo(bound: Bound): Staging<Connection> | undefined {
  const { remote } = bound;
  if (!remote) return undefined;
  return transferStaging(bound, remote, remote.typeSystem === "postgres", (slice, table, columns, connection) =>
    load(bound, remote, slice, `${table} (${columns.join(", ")})`, connection),
  );
}

/**
 * Loads a vacant span with no scratch table, where that gives what the ordinary replace would. Returns how many rows it
 * wrote, or nothing if the replace must be used.
 */
export async function loadVacant(bound: Bound, slice: Slice, connection: Connection): Promise<number | undefined> {
  const { remote } = bound;
  const layout = layoutOf(bound, slice.level);
  if (!remote || !connection.copyIn || !slice.isVacant || slice.keys) return undefined;
  if (layout.input || retyped(bound, layout).length > 0) return undefined;
  if (writtenSlots(layout).length < slotsOf(layout).length) return undefined;
  await connection.query("SAVEPOINT vacant", QUICK_MS);
  const into = `${tableId(layout.table)} (${columnList(slotsOf(layout))})`;
  const rows = await load(bound, remote, slice, into, connection).catch(async (error: unknown) => {
    // Row security rules out COPY, and a key that is held elsewhere belongs to a row that has moved here.
    if (!hasState(error, "0A000", ...(movesRows(layout) ? ["23505"] : []))) throw error;
    await connection.query("ROLLBACK TO vacant", QUICK_MS);
    return undefined;
  });
  await connection.query("RELEASE vacant", QUICK_MS);
  return rows;
}

/** `into` is a table and its columns, one for each slot. */
function load(bound: Bound, remote: Source, slice: Slice, into: string, turn: Connection): Promise<number> {
  const reading = readingOf(bound);
  const select = sourceSelect(bound, remote, slice, remote.typeSystem === "postgres");
  const adapt = remote.typeSystem === "postgres" ? undefined : adapter(layoutOf(bound, slice.level));
  return keptAlive(turn, async ({ query, copyIn }) => {
    let count = 0;
    const send = async (lines: Buffer): Promise<void> => {
      const rows = await (copyIn as NonNullable<typeof copyIn>)(`COPY ${into} FROM STDIN`, lines, reading.timeout);
      count += rows;
    };
    const { copy } = remote;
    if (copy && copyIn) {
      await pump((sink) => inWholeLines((piece) => copy(select, reading, piece), sink), send);
      return count;
    }
    await pump<Value[][]>(
      (sink) => remote.rows(select, reading, sink),
      async (batch) => {
        const rows = adapt ? batch.map(adapt) : batch;
        if (copyIn) return send(Buffer.from(rows.map(copyLine).join("")));
        const tuples = rows.map((row) => `(${row.map((value) => literal(value)).join(", ")})`);
        await query(`INSERT INTO ${into} VALUES ${tuples.join(", ")}`, reading.timeout);
        count += rows.length;
      },
    );
    return count;
  });
}

/** Gathers a COPY's bytes into batches that end with a row. No value holds a bare newline. */
async function inWholeLines(read: (sink: Sink<Buffer>) => Promise<void>, sink: Sink<Buffer>): Promise<void> {
  let pieces: Buffer[] = [];
  let size = 0;
  await read(async (piece) => {
    size += piece.length;
    const end = size < COPY_BYTES ? 0 : piece.lastIndexOf(NEWLINE) + 1;
    if (end === 0) return void pieces.push(piece);
    const batch = Buffer.concat([...pieces, piece.subarray(0, end)]);
    pieces = [piece.subarray(end)];
    size = piece.length - end;
    await sink(batch);
  });
  if (size > 0) await sink(Buffer.concat(pieces));
}

function copyLine(row: readonly Value[]): string {
  return `${row.map((value) => value?.replace(/[\\\n\r\t]/g, (letter) => ESCAPES[letter] ?? "") ?? "\\N").join("\t")}\n`;
}

/** From portable values to what Postgres reads. It refuses, by column, those that Postgres has no place for. */
function adapter(layout: Layout): (row: readonly Value[]) => Value[] {
  const slots = slotsOf(layout);
  const adapt = (value: string, slot: Slot): string => {
    const { family, builtIn } = slot.field;
    if (builtIn?.type === "countBy" && value === TOO_MANY_VALUES) {
      const { message, hint } = tooManyValues(slot.name);
      throw new TidemarkError("FAILED", `${message}, so nothing was written`, { hint });
    }
    if (family === "wall" || family === "date" || family === "instant") {
      if (isCalendarTime(value)) return family === "instant" ? `${value}+00` : value;
      throw misfit(layout, slot, value, "Have the job give NULL for it, with NULLIF, or filter out such rows.");
    }
    if (!value.includes("\0")) return value;
    throw misfit(
      layout,
      slot,
      value,
      "It holds a NUL character, which Postgres cannot store. Replace that in the job.",
    );
  };
  return (row) => row.map((value, index) => (value === null ? null : adapt(value, slots[index] as Slot)));
}
