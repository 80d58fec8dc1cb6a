// Most ticks find only new rows, all of them recent. One statement checks that this is so, and merges them with a
// single reading. If it is not so, the statement writes nothing, and the tick goes step by step.
import { widenAll } from "../../../plan/owed.js";
import { SECOND } from "../../../time/duration.js";
import { ALL_TIME } from "../../../time/span.js";
import type { AdvancedAtOnce, AtOnce } from "../../engine.js";
import type { BoundTables } from "../../sql/layout.js";
import { probeColumns } from "../../sql/reader.js";
import { within } from "../../sql/select.js";
import type { TimeColumn } from "../../sql/source.js";
import { id, literal } from "../dialect.js";
import { queryOn, statementTimeout } from "../session/driver.js";
import type { JobLock } from "../write/lock.js";
import { newlySeen, type Snapshot } from "./cursor.js";
import { gains, keepBlank, mergeParts, readMerged } from "./merge.js";
import type { Tracked } from "./tracked.js";
import { selectUnlogged } from "./unlogged.js";

/** Counting the rows first would read them twice, so time bounds the batch. A larger one is then merged in steps. */
const MAX_MS = 5 * SECOND;
/** A setting, local to the transaction, that the scan turns on when it meets a row that may not be merged. */
const HAS_STRAYS = "tidemark.has_strays";

/** `hasLog` says that the log of changes is not empty. */
export async function mergeAtOnce(
  bound: BoundTables,
  tracked: Tracked,
  lock: JobLock,
  last: Snapshot,
  next: Snapshot,
  { spans, blankBefore, required, others }: AtOnce,
): Promise<AdvancedAtOnce & { readonly hasLog: boolean }> {
  const { dialect, job, source, levels } = bound;
  const { name, axis } = source.time as TimeColumn;
  const probes = probeColumns(bound, [...required, ...others]);
  const log = `SELECT FROM ${tracked.state.sql}.touched WHERE stream = ${literal(tracked.stream)}`;
  const checks = [
    ...probes.columns,
    `EXISTS (${log}) AS has_log`,
    `EXISTS (${log} AND ${newlySeen("xid", last, next)}) OR ${selectUnlogged(tracked, last)} IS NOT NULL AS is_touched`,
  ];
  const isClear = ["NOT is_touched", ...required.map((_, index) => `found_${index} IS NOT NULL`)].join(" AND ");
  const marksStrays = ` AND CASE WHEN ${within(dialect, id(name), axis, spans)} THEN true
    WHEN ${within(dialect, id(name), axis, [ALL_TIME])} THEN set_config('${HAS_STRAYS}', 'on', true) IS NULL END`;
  // The count makes the scan end before the setting is read.
  const hasNoStrays = `SELECT count(*) >= 0 AND current_setting('${HAS_STRAYS}', true) IS DISTINCT FROM 'on' FROM gains`;
  const { item, columns } = mergeParts(bound, "SELECT * FROM gains WHERE (SELECT may_merge FROM verdict)");
  const query = queryOn(lock.connection, job.timeout);
  const [row] = await query(
    // The planner's settings are those of `Advancer`'s steps. `gains` comes first, so no name here hides one of the job's.
    `${statementTimeout(Math.min(MAX_MS, job.timeout))} SET LOCAL enable_seqscan = off; SET LOCAL enable_sort = off;
    WITH gains AS MATERIALIZED (${gains(bound, tracked, { last, next, spans }, marksStrays)}),
    checks AS MATERIALIZED (SELECT ${checks.join(",\n      ")}),
    verdict AS MATERIALIZED (SELECT CASE WHEN ${isClear} THEN (${hasNoStrays}) ELSE false END AS may_merge FROM checks),
    ${item}
    SELECT * FROM checks, verdict, (SELECT ${columns.join(", ")} FROM merged) written`,
  );
  lock.later(statementTimeout(job.timeout));
  const answers = probes.read(row);
  const hasLog = row?.has_log === "t";
  if (row?.may_merge !== "t") return { answers, hasLog };
  const merged = readMerged(bound, row, spans);
  await keepBlank(bound, query, widenAll(levels[0], merged.merged), blankBefore);
  return { answers, hasLog, advanced: { ...merged, touched: [], isBehind: false } };
}
