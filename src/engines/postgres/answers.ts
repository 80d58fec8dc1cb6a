import { badUsage, hasCode } from "../../errors.js";
import { COUNT_MIN_SHAPE } from "../../measures/count-min.js";
import { parseProgress, type Progress } from "../../plan/progress.js";
import { ALL_TIME, type Span } from "../../time/span.js";
import type { Answers, Look, Question } from "../answers.js";
import type { Probe, Reader, Row } from "../reader.js";
import { type Probing, sqlAnswers } from "../sql/answer/statement.js";
import { rowCounts } from "../sql/counts.js";
import { arrivals, probeColumns, type Query, spansOfRows } from "../sql/reader.js";
import type { Bound, PostgresTable } from "./catalog.js";
import { id, literal, tableId } from "./dialect.js";
import { sqlState } from "./errors.js";
import { hashOfText } from "./measures/sparse.js";
import { CLOCK, type Driver, queryOn, type Reply, rowsOf, settings } from "./session/driver.js";
import { selectDocument } from "./state.js";
import { newlySeen, readCursor } from "./xid/cursor.js";
import { trackedOf } from "./xid/tracked.js";

/** The layouts are those of `measures/sparse.ts`. The hash of a constant is worked out once, by the planner. */
const PROBING: Probing = {
  bloom(sketch, text) {
    const hash = hashOfText(text);
    const word = `((((${hash} >> 32) & 2147483647) % -(${sketch})[1]) << 32)`;
    const bits = `(${[0, 5, 10, 15].map((shift) => `(1::bigint << ((${hash} >> ${shift}) & 31)::int)`).join(" | ")})`;
    const entry = `(${sketch})[width_bucket(${word} | ${2 ** 32 - 1}, ${sketch})]`;
    return `(${entry} >= ${word} AND (${entry} & ${bits}) = ${bits})::int`;
  },
  countMin(sketch, text) {
    const { rows, bits } = COUNT_MIN_SHAPE;
    const counts = Array.from({ length: rows }, (_, row) => {
      const cell = `((${row * 2 ** bits} + ((${hashOfText(text)} >> ${row * bits}) & ${2 ** bits - 1})) << 44)`;
      return `greatest((${sketch})[width_bucket(${cell} | ${2 ** 44 - 1}, ${sketch})] - ${cell}, 0)`;
    });
    return `least(${counts.join(", ")})`;
  },
};

/** Beyond every id that a server will give out, and within a bigint. */
const LAST_XID = 2n ** 63n - 1n;

/** A copy of progress, and the hash of its text. */
interface Known {
  readonly stamp: string;
  readonly progress: Progress | undefined;
}

/**
 * Each statement is a transaction of its own, and reads progress in the same snapshot as the tables. A longer
 * transaction would not do: a table that is rewritten after its snapshot was taken looks empty to it.
 * `bound` must have all the source's rows, and not only those behind a cursor.
 */
export function postgresAnswers(driver: Driver, bound: Bound, reader: Reader): Answers {
  const { job, zone, levels, source } = bound;
  const shared = sqlAnswers(bound, PROBING);
  const configure = (timeoutMs: number): string => `${settings(zone, timeoutMs)} SET LOCAL DateStyle = ISO;`;
  const queryWithin =
    (timeoutMs: number): Query =>
    (sql) =>
      driver.connect((connection) => queryOn(connection, timeoutMs)(`${configure(timeoutMs)} ${sql}`));

  let latest: Known = { stamp: "", progress: undefined };
  // Progress is large and seldom changes, so it is sent only when it differs from the known copy.
  const selectProgress = ({ stamp }: Known): string =>
    `SELECT coalesce(md5(text), '') AS stamp, CASE WHEN md5(text) <> '${stamp}' THEN text END AS document` +
    ` FROM (SELECT ${selectDocument(driver.state, job.name)}::text AS text OFFSET 0) stored`;
  // Unlike `selectProgress`, its text does not change with each tick, so one prepared statement lasts.
  const selectStamp = `SELECT md5(${selectDocument(driver.state, job.name)}::text) AS stamp`;
  const progressIn = (row: Row | undefined, known: Known): Progress | undefined => {
    if (row?.stamp === known.stamp) return known.progress;
    latest = { stamp: row?.stamp ?? "", progress: row?.document ? parseProgress(row.document) : undefined };
    return latest.progress;
  };
  const hidden = levels.flatMap(({ table, existing }) =>
    existing ? [`row_security_active(${literal(tableId(table))})`] : [],
  );

  /** A SELECT of the one row of `progress` and the rest of a look, and how to read that rest. */
  const lookAt = (
    progress: string,
    probes: readonly Probe[],
  ): { sql: string; read: (row: Row | undefined) => Omit<Look, "progress"> } => {
    const { columns, read } = probeColumns(bound, probes);
    const own = [`${CLOCK} AS clock`, `${hidden.join(" OR ") || "false"} AS hides_rows`, "pg_backend_pid() AS pid"];
    return {
      sql: `SELECT progress.*, ${[...own, ...columns].join(",\n  ")}\nFROM (${progress}) progress`,
      read: (row) => ({ clock: Number(row?.clock), found: read(row), hidesRows: row?.hides_rows === "t" }),
    };
  };

  // A plan that names hundreds of partitions takes megabytes of the session's memory.
  const mayPrepare = [source.table, ...levels.map(({ existing }) => existing as PostgresTable | undefined)].every(
    (table) => table?.isPlain,
  );
  // A foreign source has its own way to probe.
  const isForeign = source.table.wrappers.length > 0;

  return {
    ...shared,
    async look(probes, timeoutMs) {
      const isBatched = !isForeign || probes.every(([table]) => table !== "source");
      const known = latest;
      const { sql, read } = lookAt(selectProgress(known), isBatched ? probes : []);
      const [row] = await queryWithin(timeoutMs)(sql);
      const look = { ...read(row), progress: progressIn(row, known) };
      return isBatched ? look : { ...look, found: await reader.bounds(probes) };
    },
    async newRows(since, timeoutMs): Promise<Span[]> {
      const query = queryWithin(timeoutMs);
      if (job.track?.by !== "xid") return arrivals(bound, query, since);
      const tracked = trackedOf(bound);
      const cursor = await readCursor(query, tracked);
      // Until a tick has started it again, as after a restore, any row may be new.
      if (!cursor) return [ALL_TIME];
      const isNew = newlySeen(id(tracked.column), cursor, { xmax: LAST_XID, open: [] });
      return spansOfRows(bound, (sql) => query(`SET LOCAL enable_seqscan = off; ${sql}`), isNew);
    },
    sourceRows: (days, spans, isFiltered, timeoutMs) =>
      rowCounts(bound, queryWithin(timeoutMs), "source", days, spans, isFiltered),
    async ask(question, timeoutMs) {
      const known = latest;
      // The join adds the one row of progress, which has a `stamp`.
      const sql = `SELECT * FROM (\n${shared.statement(question)}\n) result FULL JOIN (${selectProgress(known)}) progress ON false`;
      const rows = await queryWithin(timeoutMs)(sql).catch((error: unknown) => blameValue(question, error));
      const progress = progressIn(
        rows.find(({ stamp }) => stamp !== null),
        known,
      );
      return { rows: rows.filter(({ stamp }) => stamp === null), progress };
    },
    ...(!isForeign &&
      !driver.isEmbedded && {
        askAndLook: (question, probes, timeoutMs) =>
          driver.connect(async ({ query, prepared }) => {
            const { sql, read } = lookAt(selectStamp, probes);
            // This look is only compared with an earlier one, so a table that wrongly looks empty costs just a retry.
            const statements = `${shared.statement(question)};\n${(mayPrepare && prepared?.reuse(sql)) || sql}`;
            const reply = await query(`${configure(timeoutMs)} ${statements}`, timeoutMs);
            const [row] = rowsOf(reply);
            prepared?.noteBackend(Number(row?.pid));
            const progress = row?.stamp === latest.stamp ? latest.progress : undefined;
            return { rows: rowsOf(reply.previous as Reply), look: { ...read(row), progress } };
          }),
      }),
  };
}

/** Only the server knows what each of its types takes, such as a uuid or an enum. */
function blameValue({ where }: Question, error: unknown): never {
  const isBadValue = hasCode(error, "FAILED") && /^22(P02|007|008|009)/.test(sqlState(error));
  const isQuoted = where.some(({ values }) =>
    values.some((value) => isBadValue && error.privateMessage.includes(`"${value}"`)),
  );
  if (!isQuoted) throw error;
  throw badUsage("where has a value that its column's type does not take", "Check it against that type.");
}
