import { ALL_TIME, type Span, union } from "../../../time/span.js";
import { expectedRows, indent, within } from "../../sql/select.js";
import { literal } from "../dialect.js";
import { mergeStatement } from "../write/merge.js";
import type { BoundNotification, BoundQueue, BoundRollup } from "./bind.js";
import { withBlanks } from "./blank.js";
import { insertDeadLetters } from "./dead-letters.js";
import type { Stretch } from "./survey.js";

const BATCH = "tidemark_batch";

function addresses({ part, first, last }: Stretch): string {
  return [`ctid >= '${first}' AND ctid <= '${last}'`, ...part.only].join(" AND ");
}

/**
 * `FROM … WHERE …` for the rows of a stretch that meet a condition on time and the job's filter. Both are hidden from the
 * planner, which could otherwise walk an index, or try the filter on other rows and blame these for their faults.
 */
function rowsIn({ alias }: BoundQueue, stretch: Stretch, time?: string, filter?: string): string {
  const conditions = [
    addresses(stretch),
    time && `(${time}) IS TRUE`,
    filter && `CASE WHEN ${addresses(stretch)} THEN ${filter} END`,
  ];
  return `FROM ${stretch.part.from} AS ${alias}\nWHERE ${conditions.filter(Boolean).join("\n  AND ")}`;
}

function hasTimeIn({ source, time }: BoundQueue, spans: readonly Span[]): string | undefined {
  if (!time) return undefined;
  return spans.length > 0 ? within(source.dialect, time.sql, time.axis, spans) : "FALSE";
}

function countable(queue: BoundQueue, stretch: Stretch): string {
  return rowsIn(queue, stretch, hasTimeIn(queue, stretch.spans), queue.source.where);
}

function aggregated({ alias }: BoundQueue, rollup: BoundRollup, { spans }: Stretch): string {
  const [level] = rollup.levels;
  const source = { ...rollup.source, from: `${BATCH} AS ${alias}`, where: undefined };
  // With no usable time the batch is empty, and any span will do.
  const some = spans.length > 0 ? spans : [{ from: 0, to: 1 }];
  const edges = union(some.map((span) => level.calendar.widen(span)));
  const rows = expectedRows({ ...rollup, source }, { level, spans: edges });
  // An aggregate with no GROUP BY makes a row out of none.
  return level.time ? rows : `SELECT * FROM (\n${indent(rows)}\n) total WHERE EXISTS (SELECT FROM ${BATCH})`;
}

function notified({ alias, job, notify }: BoundQueue, rule: BoundNotification): string {
  const { channel, where, payload, isJson } = rule;
  const texts = `SELECT (${payload})::text AS payload FROM ${BATCH} AS ${alias} WHERE ${where}`;
  const send = (text: string, from: string): string =>
    `SELECT count(pg_notify(${literal(channel)}, ${text})) FROM (${from}) payloads`;
  if (payload === undefined) {
    // Any role may LISTEN, so by default no row is told. The blanks keep apart equal counts of two rules on one channel.
    const blanks = " ".repeat(notify.filter((each) => each.channel === channel).indexOf(rule));
    const summary = `${literal(`{"job":${JSON.stringify(job.name)},"count":`)} || count(*) || ${literal(`}${blanks}`)}`;
    return send("payload", `SELECT ${summary} AS payload FROM ${BATCH} AS ${alias} WHERE ${where} HAVING count(*) > 0`);
  }
  if (!isJson) return send("payload", texts);
  // Postgres delivers equal payloads of one transaction once. JSON may end in blanks, so a repeat's number is spelt in those.
  return send(
    "payload || translate(ltrim(repeat::bit(32)::text, '0'), '10', E' \\t')",
    `SELECT payload, row_number() OVER (PARTITION BY payload) - 1 AS repeat FROM (${texts}) texts`,
  );
}

/** Deletes a stretch, and counts in every rollup exactly the rows that the DELETE returned. */
export function drainStatement(queue: BoundQueue, stretch: Stretch): string {
  const merges = queue.rollups.map((rollup) => {
    const { layout, rows } = withBlanks(rollup.levels[0], aggregated(queue, rollup, stretch));
    return `${mergeStatement(rollup.dialect, layout, rows)}\nRETURNING 1`;
  });
  const written = merges.map((_, index) => `(SELECT count(*) FROM tidemark_merged_${index})`);
  const columns = [
    `(SELECT count(*) FROM ${BATCH}) AS counted`,
    `${written.join(" + ")} AS written`,
    ...queue.notify.map((rule) => `(${notified(queue, rule)})`),
  ];
  return [
    `WITH ${BATCH} AS (\n${indent(`DELETE ${countable(queue, stretch)}\nRETURNING *`)}`,
    ...merges.map((merge, index) => `), tidemark_merged_${index} AS (\n${indent(merge)}`),
    `)\nSELECT ${columns.join(",\n  ")}`,
  ].join("\n");
}

/** Works out all that the job's own SQL says of a stretch, and touches no target. */
export function computeStatement(queue: BoundQueue, stretch: Stretch): string {
  const columns = [
    ...queue.rollups.map(
      (rollup) => `SELECT count(computed::text) FROM (${aggregated(queue, rollup, stretch)}) computed`,
    ),
    ...queue.notify.map(
      ({ payload = "*", where }) => `SELECT count(${payload}) FROM ${BATCH} AS ${queue.alias} WHERE ${where}`,
    ),
  ];
  const batch = `WITH ${BATCH} AS MATERIALIZED (SELECT * ${countable(queue, stretch)})`;
  return `${batch} SELECT ${columns.map((column) => `(${column})`).join(", ")}`;
}

function bury({ deadLetters }: BoundQueue, rows: string, error: string): string {
  const kept = insertDeadLetters(deadLetters, BATCH, error);
  return `WITH ${BATCH} AS (DELETE ${rows} RETURNING *), tidemark_kept AS (${kept}) SELECT count(*) AS n FROM tidemark_kept`;
}

/** Moves a whole stretch to the dead letters. */
export function buryStatement(queue: BoundQueue, stretch: Stretch, error: string): string {
  return bury(queue, rowsIn(queue, stretch), error);
}

/** Moves the rows of a stretch that have no usable time to the dead letters, all at once. */
export function buryTimelessStatement(queue: BoundQueue, stretch: Stretch): string {
  const rows = rowsIn(queue, stretch, `(${hasTimeIn(queue, [ALL_TIME])}) IS NOT TRUE`, queue.source.where);
  return bury(queue, rows, timelessError(queue));
}

export function timelessError({ time }: BoundQueue): string {
  return `it has no usable time: "${time?.name}" is NULL, or outside the years 1000 to 9997`;
}
