import type { Zone } from "../time/zone.js";
import type { Checked } from "./findings.js";
import type { ProbeReader } from "./probe.js";
import type { Catalog, ColumnType, Dialect, TableInfo } from "./sql/dialect.js";
import type { BoundTables } from "./sql/layout.js";
import type { Portable, Value } from "./transfer/portable.js";

/** How a job's statements are run at its source. */
export interface Reading {
  readonly zone: Zone;
  readonly timeout: number;
}

/** Takes one batch. No more is read until it settles, and its failure ends the stream. */
export type Sink<Batch> = (batch: Batch) => Promise<void>;

/** A database as the source of a job whose targets are in another. Nothing is ever written to it. */
export interface Source {
  readonly dialect: Dialect;
  readonly catalog: Catalog<TableInfo>;
  /** A target with the same type system takes its values untranslated. */
  readonly typeSystem: string;
  /** A job's tables, as this database can read them. */
  readonly adapt?: ((bound: BoundTables) => BoundTables) | undefined;
  portable(type: ColumnType): Portable;
  /** An expression whose text is the value's portable form. */
  spell(expression: string, type: ColumnType): string;
  /** Whether texts that differ can be equal in this text column of a SELECT. If so, it gives a way to mend that. */
  folding(
    select: string,
    column: ColumnType & { readonly name: string },
    reading: Reading,
  ): Promise<string | undefined>;
  /** Only its answers about the source count. */
  reader(bound: BoundTables, reading: Reading): ProbeReader;
  /** The doctor's checks of a job's source. */
  examine(bound: BoundTables): Promise<Checked[]>;
  /** Streams a SELECT's rows, and throws unless the last has arrived. */
  rows(select: string, reading: Reading, sink: Sink<Value[][]>): Promise<void>;
  /** The same in the text format of Postgres's COPY, cut anywhere. */
  readonly copy?: ((select: string, reading: Reading, sink: Sink<Buffer>) => Promise<void>) | undefined;
}

/** How a target's engine takes another's types. */
export interface Importer {
  /** Unset when no type of this engine holds it whole. `isGuess` says that only some of its values fit. */
  typeFor(type: Portable): (ColumnType & { readonly isGuess?: boolean }) | undefined;
  /** It takes values as the source writes them, and so the state of sketches too. */
  readonly isNative: boolean;
}

/** About how much text a batch of rows holds. */
export const BATCH_CHARACTERS = 500_000;

/** Counts a little for each value too, so that a batch of NULLs is bounded. */
export function sizeOf(row: readonly Value[]): number {
  return row.reduce((sum, value) => sum + 8 + (value?.length ?? 0), 0);
}

export async function inBatches(rows: AsyncIterable<Value[]>, sink: Sink<Value[][]>): Promise<void> {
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
