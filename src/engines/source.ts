import type { Zone } from "../time/zone.js";
import type { Checked } from "./findings.js";
import type { ProbeReader } from "./probe.js";
import type { Catalog, ColumnType, SourceDialect, TableInfo, Watch } from "./sql/dialect.js";
import type { Portable, Value } from "./portable.js";

/** The settings of a job's statements at its source. */
export interface Reading {
  readonly zone: Zone;
  readonly timeout: number;
  /** A stream of rows fails at its end if this finds a change. */
  readonly watch?: Watch;
}

/** Takes one batch. Reading waits for its promise, and a rejection ends the stream. */
export type Sink<Batch> = (batch: Batch) => Promise<void>;
export type RowSink = Sink<Value[][]>;

/**
 * A database as the source of a job whose targets are in another. Nothing is ever written to it. `Bound` is
 * `BoundTables`, which refers to this interface in turn. Its `dialect` is the target's.
 */
export interface SourceOf<Bound> {
  readonly dialect: SourceDialect;
  readonly catalog: Catalog<TableInfo>;
  /** A target with the same type system takes its values untranslated. */
  readonly typeSystem: string;
  /** A job's tables, as this database can read them. */
  readonly adapt?: ((bound: Bound) => Bound) | undefined;
  portable(type: ColumnType): Portable;
  /** An expression whose text is the value's portable form. */
  spell(expression: string, type: ColumnType): string;
  /** If different texts can be equal in this column of a SELECT, gives an expression that keeps them apart. */
  folding(
    select: string,
    column: ColumnType & { readonly name: string },
    reading: Reading,
  ): Promise<string | undefined>;
  reader(
    bound: Bound,
    reading: Reading,
  ): Pick<ProbeReader, "probe" | "rowCounts" | "uncounted" | "arrivals" | "partitions">;
  /** The doctor's checks of a job's source. */
  examine(bound: Bound): Promise<Checked[]>;
  /** Streams a SELECT's rows, and throws unless the last has arrived. */
  rows(select: string, reading: Reading, sink: RowSink): Promise<void>;
  /** The same in the text format of Postgres's COPY, cut anywhere. */
  readonly copy?: ((select: string, reading: Reading, sink: Sink<Buffer>) => Promise<void>) | undefined;
}

/** About how much text a batch of rows holds. */
export const BATCH_CHARACTERS = 500_000;

/** Counts a little for each value too, so that a batch of NULLs is bounded. */
export function sizeOf(row: readonly Value[]): number {
  return row.reduce((sum, value) => sum + 8 + (value?.length ?? 0), 0);
}

export async function inBatches(rows: AsyncIterable<Value[]>, sink: RowSink): Promise<void> {
  let batch: Value[][] = [];
  let size = 0;
  for await (const row of rows) {
    batch.push(row);
    size += sizeOf(row);
    if (size < BATCH_CHARACTERS) continue;
    await sink(batch);
    [batch, size] = [[], 0];
  }
  if (batch.length > 0) await sink(batch);
}
