// The declarations mention Node's own types, which a project with no `types` setting would not load.
/// <reference types="node" preserve="true" />
import type { Config } from "../define/config.js";
import type { JobDefinition } from "../define/definition.js";
import type { RollupDefinition } from "../define/rollup.js";
import type { QueryResult } from "../engines/engine.js";
import type { Param } from "../engines/statement.js";
import type { Kind } from "../plan/progress.js";
import type * as read from "../read/types.js";
import type { Finding } from "../run/doctor.js";
import type { Orphan } from "../run/drop/orphans.js";
import type { EraseReport } from "../run/erase/report.js";
import type { PauseReport } from "../run/pause.js";
import type { ApplyReport, JobError, LevelReport, PassReport, PlanReport } from "../run/report.js";
import type { JobStatus } from "../run/status.js";

/** ISO 8601, where no offset means the job's zone, or relative, such as `"now-2h"` or `"yesterday"`. */
export type Time = string | Date;

/** Values of key columns. `null` picks the group whose value is NULL. */
export type Keys = Readonly<Record<string, string | number | bigint | boolean | null>>;

export interface TidemarkOptions extends Omit<Config, "jobs"> {
  readonly jobs: readonly JobDefinition[];
}

interface JobsOptions {
  /** By name. Default: all. */
  readonly jobs?: readonly string[] | undefined;
}

interface NowOptions {
  /** Plan as of this earlier moment. */
  readonly now?: Time | undefined;
}

export interface PlanOptions extends JobsOptions, NowOptions {}

export interface StatusOptions extends JobsOptions {}

export interface StartOptions extends JobsOptions {}

export interface PauseOptions {
  /** By name. At least one. */
  readonly jobs: readonly string[];
}

export interface EraseOptions extends JobsOptions {
  /** Rows that have all of these values are erased. */
  readonly keys: Keys;
  /** Without it, nothing is changed, and the result says what would be. */
  readonly yes?: boolean | undefined;
}

export interface DropOptions {
  /** Also drop its targets, views and dead letters. */
  readonly tables?: boolean | undefined;
  /** Without it, nothing is changed, and the result says what would be. */
  readonly yes?: boolean | undefined;
  /** Where its progress is. Default: the job's connection, or whichever has it. */
  readonly connection?: string | undefined;
}

export interface SqlOptions {
  /** A name from the config. Default: `"default"`. */
  readonly connection?: string | undefined;
  /** The values of `$1`, `$2` and so on. Doris and MySQL also take `?`. */
  readonly params?: readonly Param[] | undefined;
}

export interface RunOptions extends JobsOptions, NowOptions {
  /** Just this kind, due or not. */
  readonly kind?: Kind | undefined;
  /** Start no new chunk after this long, such as `"50s"`. What is left stays owed. */
  readonly maxDuration?: string | undefined;
}

export interface RerunOptions extends NowOptions {
  readonly from: Time;
  /** Not included. */
  readonly to: Time;
  /** Only rows with these values. */
  readonly keys?: Keys | undefined;
  /** Also replace buckets that have expired or are held, whose source rows may be gone. */
  readonly force?: boolean | undefined;
  /** Report each level's rows before and after, and write nothing. */
  readonly dryRun?: boolean | undefined;
}

export interface CancelOptions {
  /** Forget what an unfinished re-run still owes. */
  readonly cancel: true;
}

export interface VerifyOptions extends JobsOptions, NowOptions {
  readonly from?: Time | undefined;
  readonly to?: Time | undefined;
  readonly keys?: Keys | undefined;
  /** How many differing rows to return per level, up to 1,000. */
  readonly show?: number | undefined;
  readonly repair?: boolean | undefined;
}

export interface ApplyOptions extends JobsOptions, NowOptions {
  /** Take targets that have rows or another owner, and views that the job did not create. Rows at risk are saved. */
  readonly adopt?: boolean | undefined;
  /** Take an adopted target's history as right, or the old values of an edited dimension or measure. Implies `adopt`. */
  readonly trustHistory?: boolean | undefined;
  /** Rebuild a table even if it has history that can be neither computed again nor carried over. */
  readonly dropHistory?: boolean | undefined;
}

export interface DoctorOptions extends JobsOptions {
  /** Also try each assumption about Doris, in a scratch database that is then dropped. */
  readonly deep?: boolean | undefined;
}

export interface DoctorResult {
  readonly findings: readonly Finding[];
}

/** Present when some jobs failed. The others went ahead. */
export interface WithErrors {
  readonly errors?: readonly JobError[];
}

export interface RunResult {
  readonly passes: readonly PassReport[];
}

export interface PlanResult extends WithErrors {
  readonly jobs: readonly PlanReport[];
}

export interface ApplyResult extends WithErrors {
  /** `passes` holds the backfill of a table that was built anew. */
  readonly jobs: readonly (ApplyReport & RunResult)[];
}

export interface VerifyResult extends WithErrors {
  readonly levels: readonly LevelReport[];
}

export interface StatusResult extends WithErrors {
  readonly jobs: readonly JobStatus[];
  /** Jobs that have progress and no definition here. Only looked for when no job is named. */
  readonly orphans?: readonly Orphan[];
}

export interface PauseResult extends WithErrors {
  readonly jobs: readonly PauseReport[];
}

export interface EraseResult extends WithErrors {
  /** In the order in which they were erased. */
  readonly jobs: readonly EraseReport[];
  /** Nothing was changed. */
  readonly dryRun?: true;
  /** Their tables were not searched. Only looked for when no job is named. */
  readonly orphans?: readonly Orphan[];
}

export interface DropResult {
  readonly job: string;
  readonly connection: string;
  /** Nothing was changed. */
  readonly dryRun?: true;
  /** Whether it had any. */
  readonly progress: boolean;
  readonly tables: readonly {
    readonly table: string;
    readonly role: "target" | "rebuild" | "view" | "dead letters" | "old" | "saved";
    /** Only the job's rows go from a dead-letter table that others use too. */
    readonly action: "drop" | "delete its rows" | "keep";
    /** Why it is kept in spite of `tables`. */
    readonly reason?: string;
  }[];
  /** The statements that take its tracking off the source. */
  readonly tracking: readonly string[];
  /** Its groups on the Pushgateway. */
  readonly metricGroups: number;
  readonly notes: readonly string[];
}

export interface StartResult extends WithErrors {
  /** The jobs that are now on schedule. */
  readonly jobs: readonly string[];
  /** Where the status page, `/metrics` and `/healthz` are served. Null when they are not. */
  readonly url: string | null;
}

/** Each method returns what its command prints as JSON. Bad usage throws; a job's failure is part of the result. */
export interface Tidemark {
  /** What `apply` and `run` would do. Writes nothing. */
  plan(options?: PlanOptions): Promise<PlanResult>;
  /** Creates what is missing, and follows changed definitions. */
  apply(options?: ApplyOptions): Promise<ApplyResult>;
  /** Does all that is due, backfill included. */
  run(options?: RunOptions): Promise<RunResult>;
  /** Replaces a span, and the levels above it. */
  rerun(job: string, options: RerunOptions | CancelOptions): Promise<RunResult>;
  /** Compares every level with its input. */
  verify(options?: VerifyOptions): Promise<VerifyResult>;
  status(options?: StatusOptions): Promise<StatusResult>;
  /** Stops every runner's scheduled passes of these jobs. It returns once the chunks under way are done. */
  pause(options: PauseOptions): Promise<PauseResult>;
  /** Ends a pause. The next pass catches up. */
  resume(options: PauseOptions): Promise<PauseResult>;
  /** Removes a key, such as a tenant, from every table of these jobs. */
  erase(options: EraseOptions): Promise<EraseResult>;
  /** Removes a job's progress, metrics and tracking. The job need not be among `jobs`. A refusal is thrown. */
  drop(job: string, options?: DropOptions): Promise<DropResult>;
  /** Checks servers and jobs. Without `deep` it writes nothing. */
  doctor(options?: DoctorOptions): Promise<DoctorResult>;
  /** Runs jobs on schedule until `close`. Returns once it has started. */
  start(options?: StartOptions): Promise<StartResult>;
  /** Reads a rollup at any step, in any zone. The answer is whole, or the call throws. A definition types the rows. */
  query<Job extends RollupDefinition | string, const Options extends read.QueryOptionsOf<Job> = {}>(
    job: Job,
    options?: Options & NoInfer<read.KnownNames<Job, Options>>,
  ): Promise<read.QueryResult<read.QueryRow<Job, Options>>>;
  /** Runs one statement. Values come back as text. */
  sql(statement: string, options?: SqlOptions): Promise<QueryResult>;
  /** Calls `listener` after each pass in this process. Its errors become warnings. Returns a function that removes it. */
  on(event: "pass", listener: (pass: PassReport) => unknown): () => void;
  /** Lets running passes finish their chunk, pushes the last metrics, then disconnects. */
  close(): Promise<void>;
}
