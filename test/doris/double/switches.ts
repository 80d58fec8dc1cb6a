/** What differs between Doris releases or is unconfirmed. Code that relies on one is tested both ways. */
export const DEFAULT_SWITCHES = {
  versionComment: "Doris version doris-2.1.11-rc01-97b77e6cda",
  /** The zone of the front end's host. */
  timeZone: "UTC",
  /** Which of `OPTIONAL_VARIABLES` exist. */
  optionalVariables: [] as string[],
  /** Global values of session variables, in place of Doris's defaults. */
  globals: {} as Record<string, string>,
  /** Whether cloud_partition_version_cache_ttl_ms is on by default and a session's own, or off and shared by all. */
  cachesVersionsPerSession: false,
  /** External catalogs. Each has the one database `dw`, whose tables are made and filled as any other. */
  catalogs: [] as string[],
  computeGroups: [] as string[],
  disconnectCancelsInsert: false,
  provenEmptyInsertUsesLabel: false,
  killByTraceId: true,
  killAcrossFrontEnds: false,
  compactionChangesVersions: false,
  /** Whether the duplicate-label error goes on to name the transaction and its status. */
  labelErrorNamesTransaction: true,
  /** Whether a load that is committed but not yet visible is reported as an error. */
  committedAsError: false,
  /** Whether GROUP BY on constants alone gives a row when there is no input, as no GROUP BY would. */
  constantGroupGivesRow: false,
  /** Whether a NULL delete sign fails a strict load, as a NULL in any other NOT NULL column does, or counts as 0. */
  nullDeleteSignFails: true,
  /** Whether SHOW TRANSACTION still knows a label once its load is aborted. */
  showsAbortedLoads: true,
  /** Whether SHOW TRANSACTION is for root alone, as in 2.1. */
  showTransactionNeedsAdmin: true,
  nullKeysAreEqual: true,
  /** Which of two rows with one key and one sequence value in a single load is kept. */
  duplicateKeyWinner: "first" as "first" | "last",
  maxAutoPartitions: 2000,
  /** How many finished loads keep their labels, in each database. */
  labelsKept: 2000,
  /** How many are alive. A partition cannot have more replicas than this, and has three unless its table says otherwise. */
  backends: 3,
  /** By user: the cells of SHOW GRANTS, which are not enforced. Anyone else is an administrator. */
  grants: {} as Record<string, Record<string, string>>,
  /** What SHOW ROW POLICY lists. One that has a `user` is enforced for that user. */
  rowPolicies: [] as { name: string; database: string; table: string; user?: string; using?: string }[],
  /** Whether EXPLAIN ANALYZED PLAN takes the right to read its tables. In 2.1 a later phase checks that. */
  analyzedPlanChecksRights: false,
  /** What jobs("type" = "insert") lists. They never run. */
  insertJobs: [] as { name: string; status: string; sql: string }[],
};

export type Switches = typeof DEFAULT_SWITCHES;
