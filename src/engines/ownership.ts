import type { Job, TableName } from "../define/job.js";
import type { Progress } from "../plan/progress.js";
import type { Slice } from "./reader.js";

/** A name as the database resolves it, with its schema. `kind` is unset when nothing has that name yet. */
export interface Located {
  readonly table: TableName;
  readonly kind: "table" | "view" | undefined;
}

/** A table or view that a job writes, or the queue that it deletes from. */
export interface Claim {
  readonly role: "target" | "view" | "queue" | "dead-letter table";
  /** As progress and messages spell it. */
  readonly name: string;
  /** As the database resolves it. */
  readonly table: TableName;
  readonly exists: boolean;
}

/** Where a table's rows come from. If two connections give the same `id` for a name, they read the same rows. */
export interface Place {
  readonly id: string;
  /** Tells apart two primaries that were cloned from one. Unset on a standby, which may follow either. */
  readonly instance?: string | undefined;
}

/** Whether a table is the one that was recorded under its name. Format 1 recorded none. */
export type Identity = "same" | "other" | "unrecorded";

export interface NewIdentity {
  readonly table: TableName;
  /** It did not exist before this set-up. If it still does not, nothing is recorded. */
  readonly isCreated: boolean;
}

/** Progress by job key. `elsewhere` marks a job of another state schema, whose key here is `job (schema)`. */
export type ProgressByJob = ReadonlyMap<string, Progress & { readonly elsewhere?: OtherEnvironment }>;

export interface OtherEnvironment {
  readonly job: string;
  readonly stateSchema: string;
  /** The state schema of the connection that asks. */
  readonly ours: string;
}

/** What a database can tell about tables and their owners. It is asked at set-up, never by a steady tick. */
export interface Owners {
  locate(table: TableName): Promise<Located>;
  /** The schema that a table is in, or would be created in. */
  schemaOf(table: TableName): Promise<string>;
  /** Every schema that has a table of exactly this name. */
  schemasWith(name: string): Promise<string[]>;
  hasRows(table: TableName): Promise<boolean>;
  /**
   * By `schema.table`, for those that exist. An engine that has this also gives `recordIdentities`, and keeps the record
   * right through a swap. If it can tell at no cost, it fails a turn with `BAD_JOB` rather than write to an "other" table.
   */
  identify(tables: readonly TableName[], stored: Progress | undefined): Promise<Map<string, Identity>>;
  /** The tables that share rows with this one, as its parents or its partitions. */
  relativesOf(table: TableName): Promise<TableName[]>;
  /** Those of these names that exist, and all that the views among them read. */
  withBaseTables(tables: readonly TableName[]): Promise<TableName[]>;
  viewQuery(view: TableName): Promise<string>;
  placeOf(table: TableName): Promise<Place | undefined>;
  /**
   * All progress that names one of these tables, and perhaps some that does not. With `taking`, the tables that a job
   * is about to write, it has the jobs of other state schemas too.
   */
  progressNaming(tables: readonly TableName[], taking?: readonly TableName[]): Promise<ProgressByJob>;
  /** Moves progress, and all else that is stored under its key, to a key that has none. */
  rename(from: string, to: string, waitMs: number): Promise<void>;
  countRows(table: TableName, timeout: number): Promise<number>;
  /** Refuses a table if a copy of its rows might be read by someone who cannot read them now. */
  checkCopyable?(table: TableName): Promise<void>;
  /** Creates an empty table with another's columns, and with as few grants as the database allows. */
  createCopy(table: TableName, copy: TableName): Promise<void>;
  copyRows(table: TableName, copy: TableName, timeout: number): Promise<void>;
  readonly maxNameBytes: number;
  /** Refuses a table whose rows cannot be deleted without changing rows that no saved copy would hold. */
  checkAdoptable?(table: TableName): Promise<void>;
  /** Refuses an existing table as a dead-letter table if anybody but its owner may read it. */
  checkPrivate?(table: TableName): Promise<void>;
  /** Refuses a source that would lose rows without the job knowing. */
  checkSource?(job: Job, table: TableName): Promise<void>;
  readonly foreignTables?: ForeignTables;
}

/** Finds out whether a foreign table leads back to a target, by the locks that reading it takes. */
export interface ForeignTables {
  /** Runs `work` while a read of this table holds its locks on other servers. Does nothing if it reads none. */
  whileReading(table: TableName, work: (clients: readonly string[]) => Promise<void>): Promise<void>;
  /** The transactions that hold a lock on a table, with their clients' names. */
  readersOf(table: TableName): Promise<{ readonly transaction: string; readonly client: string }[]>;
}

/** What a job needs to take tables that it has not written before. */
export interface Adoption {
  /** How many stored rows a replace of the slice would change or delete. */
  countChanging(slice: Slice): Promise<number>;
  /** Adds those rows to a table made by `createCopy`. */
  copyChanging(slice: Slice, copy: TableName): Promise<void>;
  /** Refuses one of these levels if something else still writes it, or its rows mean something else. Returns notes. */
  check?(levels: readonly string[]): Promise<string[]>;
}

/** What a turn offers for taking tables. */
export interface Claiming {
  /** How the engine keeps two jobs from taking one table. */
  readonly exclusion: TableLocks | Reservations;
  /** Called after a set-up's DDL, with the progress that the turn is about to save. */
  recordIdentities(tables: readonly NewIdentity[], progress: Progress): Promise<void>;
}

export interface TableLocks {
  /** Gives what `Owners.progressNaming` would. Until the turn ends, no other job can take `written` or write `read`. */
  lockTables(written: readonly TableName[], read: readonly TableName[]): Promise<ProgressByJob>;
}

export interface Reservations {
  /** Saves progress at once, where other jobs can read it, and keeps the job's lock. */
  reserve(progress: Progress): Promise<void>;
}

/** Past this, it is cheaper to read all progress than to search each document for every name. */
const MAX_SEARCHED_NAMES = 50;

/** Texts of which a progress document holds at least one if it names one of the tables. Unset to read all. */
export function searchTerms(tables: readonly TableName[]): string[] | undefined {
  const terms = [...new Set(tables.map(({ name }) => `${JSON.stringify(name).slice(1, -1)}"`))];
  return terms.length > MAX_SEARCHED_NAMES ? undefined : terms;
}
