import { fromPosition } from "../../../time/axis.js";
import type { Replaced, Row, Slice } from "../../engine.js";
import { quoteTable } from "../../sql/dialect.js";
import { type BoundTables, keyOf, layoutOf } from "../../sql/layout.js";
import { expectedRows, indent, pairedRows, storedFilter } from "../../sql/select.js";
import { isKeyless, movesRows } from "../../sql/sync-compare.js";
import { id, keyTerms } from "../dialect.js";
import { conflictTarget } from "../schema/long-keys.js";
import { insertInto, replaceKeyless, writtenSlots } from "./sync.js";

/**
 * One statement that makes a slice equal to its query, touches only rows that differ, and returns a row for `replaced`.
 * Changes find their rows through the key's index or a hash, never by a join that stale statistics could make quadratic.
 */
export function replaceStatement(bound: BoundTables, slice: Slice): string {
  const { dialect } = bound;
  const layout = layoutOf(bound, slice.level);
  const table = quoteTable(dialect, layout.table);
  const key = keyOf(layout);
  const returning = `RETURNING ${layout.time ? id(layout.time.name) : "1"} AS t`;
  const newest = layout.time ? `, ${dialect.position(layout.time.axis, "max(t)")} AS newest` : "";
  // Even in a vacant span, a row may be one that the target holds at another time.
  if (slice.isVacant && !movesRows(layout)) {
    return `WITH written AS (\n${indent(`${insertInto(bound, layout, expectedRows(bound, slice))}\n${returning}`)}\n)\nSELECT count(*) AS n${newest} FROM written`;
  }
  if (isKeyless(layout)) return replaceKeyless(bound, slice);
  const aliases = key.map(({ alias }) => alias);
  const paired = `(\n${indent(pairedRows(bound, slice))}\n) paired`;
  // A key that a query returns twice is passed on twice, which the upsert refuses.
  const changed =
    bound.job.shape.type !== "measures"
      ? `SELECT * FROM (SELECT *, count(*) OVER (PARTITION BY ${aliases.join(", ")}) AS copies FROM ${paired}) counted\nWHERE differs = 1 OR copies > 1`
      : `SELECT * FROM ${paired}\nWHERE differs = 1`;
  const terms = (column: (slot: (typeof key)[number]) => string): string =>
    key.flatMap((slot) => keyTerms(dialect.cast(column(slot), slot), slot)).join(", ");
  const gone = "FROM changed WHERE in_expected = 0";
  const removed = [
    `DELETE FROM ${table}`,
    `WHERE ${[...storedFilter(bound, slice), `EXISTS (SELECT ${gone})`].join(" AND ")}`,
    `  AND ((${terms(({ name }) => id(name))}) IN (SELECT ${terms(({ alias }) => alias)} ${gone})) IS TRUE`,
    "RETURNING 1",
  ];
  const assignments = writtenSlots(layout)
    .filter((slot) => layout.values.includes(slot))
    .map(({ name }) => `${id(name)} = excluded.${id(name)}`);
  const written = [
    insertInto(
      bound,
      layout,
      `SELECT ${[...aliases, ...layout.values.map(({ alias }) => `e_${alias}`)].join(", ")} FROM changed WHERE in_expected = 1`,
    ),
    `ON CONFLICT (${conflictTarget(layout)})`,
    assignments.length > 0 ? `DO UPDATE SET ${assignments.join(", ")}` : "DO NOTHING",
    returning,
  ];
  return [
    `WITH changed AS (\n${indent(changed)}`,
    `), removed AS (\n${indent(removed.join("\n"))}`,
    `), written AS (\n${indent(written.join("\n"))}`,
    ")",
    `SELECT (SELECT count(*) FROM removed) + count(*) AS n${newest} FROM written`,
  ].join("\n");
}

export function replaced(bound: BoundTables, { level }: Slice, row: Row | undefined): Replaced {
  const { time } = layoutOf(bound, level);
  const newest = time && row?.newest ? fromPosition(time.axis, Number(row.newest)) : undefined;
  // A sync's rows keep their own times.
  const isCopy = newest !== undefined && bound.job.shape.type === "sync";
  return { rows: Number(row?.n), newest: isCopy ? level.calendar.floor(newest) : newest };
}
