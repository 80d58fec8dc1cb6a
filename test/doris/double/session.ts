import type { Catalog } from "./catalog.js";
import type { Clock } from "./clock.js";
import { refuse } from "./errors.js";
import type { Fault, Hook, Received } from "./faults.js";
import type { Labels } from "./labels.js";
import type { Account } from "./privileges.js";
import type { Storage } from "./storage.js";
import type { Switches } from "./switches.js";
import { zoneName } from "./values.js";
import type { Reply } from "./wire.js";

/** The state that all front ends share. */
export interface Cluster {
  switches: Switches;
  clock: Clock;
  catalog: Catalog;
  storage: Storage;
  labels: Labels;
  accounts: Map<string, Account>;
  /** Those that are connected or still run a statement. */
  sessions: Set<Session>;
  hooks: Set<Hook>;
  log: Received[];
  /** Committed loads, by `database.table`. */
  loads: Map<string, number>;
  /** Runs changes to MariaDB and the catalog one at a time. */
  exclusively: <T>(work: () => Promise<T>) => Promise<T>;
  stopped: AbortSignal;
}

/** A parsed statement. */
export interface Statement {
  kind: string;
  path?: string[];
  label?: string;
  run: (execution: Execution) => Reply | void | Promise<Reply | void>;
}

export interface Execution {
  session: Session;
  cluster: Cluster;
  /** Aborted by a timeout or a KILL. */
  signal: AbortSignal;
  fault: Fault;
  /** Call this between reading and committing. It lets the faults of that moment act. */
  running: () => Promise<void>;
  /** The same for the moment "swap". */
  swapping: () => Promise<void>;
}

const VERSION_CACHE = "cloud_partition_version_cache_ttl_ms";
const FLAG = /^(true|false)$/;
const COUNT = /^\d+$/;
const ANY = /^/;

/** The default, and the values accepted. The double refuses values whose effect it does not implement. */
const VARIABLES: Record<string, [string, RegExp]> = {
  query_timeout: ["300", COUNT],
  insert_timeout: ["14400", COUNT],
  insert_visible_timeout_ms: ["10000", COUNT],
  enable_insert_strict: ["true", FLAG],
  enable_strict_consistency_dml: ["true", FLAG],
  disable_streaming_preaggregations: ["false", FLAG],
  delete_without_partition: ["false", FLAG],
  enable_unicode_name_support: ["false", FLAG],
  enable_runtime_filter_prune: ["true", FLAG],
  exec_mem_limit: ["2147483648", COUNT],
  workload_group: ["", ANY],
  enable_sql_cache: ["false", FLAG],
  enable_strong_consistency_read: ["false", FLAG],
  enable_unique_key_partial_update: ["false", /^false$/],
  enable_materialized_view_rewrite: ["true", FLAG],
  enable_dml_materialized_view_rewrite: ["true", FLAG],
  skip_delete_sign: ["false", /^false$/],
  skip_bad_tablet: ["false", /^false$/],
  skip_missing_version: ["false", /^false$/],
  sql_select_limit: ["9223372036854775807", COUNT],
  group_commit: ["off_mode", /^off_mode$/],
  session_context: ["", ANY],
  sql_mode: ["", /^$/],
};

const OPTIONAL_VARIABLES: typeof VARIABLES = {
  enable_insert_value_auto_cast: ["true", FLAG],
  cloud_partition_version_cache_ttl_ms: ["0", COUNT],
  enable_strict_cast: ["false", FLAG],
  // Only StarRocks has it.
  pipeline_dop: ["0", COUNT],
};

export class Session {
  readonly cluster: Cluster;
  readonly id: number;
  readonly frontEnd: number;
  readonly user: string;
  database: string | undefined;
  connected = true;
  /** When the current statement began. */
  now = 0;
  current?: { queryId: string; received: Received; cancel: (reason: string) => void };
  computeGroup: string | undefined;
  /** What the current statement's hints have set. */
  readonly hinted = new Map<string, string>();
  private readonly assigned = new Map<string, string>();

  constructor(cluster: Cluster, id: number, frontEnd: number, user: string) {
    this.cluster = cluster;
    this.id = id;
    this.frontEnd = frontEnd;
    this.user = user;
  }

  /** The variables that depend on a switch. */
  private switched(): Map<string, [string, RegExp?]> {
    const { optionalVariables, timeZone, versionComment } = this.cluster.switches;
    return new Map<string, [string, RegExp?]>([
      ...Object.entries(OPTIONAL_VARIABLES).filter(([name]) => optionalVariables.includes(name)),
      ["time_zone", [timeZone, ANY]],
      ["system_time_zone", [timeZone]],
      ["version_comment", [versionComment]],
      ["lower_case_table_names", ["0"]],
    ]);
  }

  private definition(name: string): [string, RegExp?] {
    const key = name.toLowerCase();
    if (Object.hasOwn(VARIABLES, key)) return VARIABLES[key];
    return this.switched().get(key) ?? refuse(`Unknown system variable '${name}'`, 1193);
  }

  variables(): string[] {
    return [...Object.keys(VARIABLES), ...this.switched().keys()].sort();
  }

  get(name: string): string {
    const key = name.toLowerCase();
    // A follower has the master run its INSERT, and does not pass this one on.
    const isLost = key === "disable_streaming_preaggregations" && this.current?.received.kind === "insert";
    const own = this.hinted.get(key) ?? (isLost ? undefined : this.assigned.get(key));
    return own ?? this.cluster.switches.globals[key] ?? this.defaultOf(name);
  }

  defaultOf(name: string): string {
    const isCached = name === VERSION_CACHE && this.cluster.switches.cachesVersionsPerSession;
    return isCached ? "9223372036854775807" : this.definition(name)[0];
  }

  set(name: string, text: string, scope: "session" | "statement" = "session"): void {
    const accepted = this.definition(name)[1] ?? refuse(`Variable '${name}' is a read only variable`, 1238);
    const value = accepted.test("0")
      ? text
      : text
          .toLowerCase()
          .replace(/^(1|on)$/, "true")
          .replace(/^(0|off)$/, "false");
    if (!accepted.test(value)) refuse(`Variable '${name}' can't be set to the value of '${text}'`, 1231);
    const key = name.toLowerCase();
    if (key === "time_zone" && !zoneName(value)) refuse(`Unknown or incorrect time zone: '${value}'`, 1298);
    const { switches } = this.cluster;
    if (key === VERSION_CACHE && !switches.cachesVersionsPerSession)
      switches.globals = { ...switches.globals, [key]: value };
    else (scope === "session" ? this.assigned : this.hinted).set(key, value);
  }

  /** Whether the client or a global value has turned this flag off. */
  turnedOff(name: string): boolean {
    return (this.assigned.get(name) ?? this.cluster.switches.globals[name]) === "false";
  }

  get zone(): string {
    return zoneName(this.get("time_zone")) ?? "UTC";
  }
}
