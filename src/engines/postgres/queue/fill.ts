// Fills a queue's new rollup from one that has been counting all along.
import { obstacleTo } from "../../../plan/carry.js";
import { tableOfLevel } from "../../../plan/ownership.js";
import type { Progress } from "../../../plan/progress.js";
import { isTimeless } from "../../../time/grain.js";
import { ALL_TIME, type Span } from "../../../time/span.js";
import type { Catalog } from "../../sql/dialect.js";
import type { Layout, OriginLayout } from "../../sql/layout.js";
import { matchOrigin } from "../../sql/origin.js";
import { type Query, sqlReader } from "../../sql/reader.js";
import type { Bound, PostgresTable } from "../catalog.js";
import { replaceStatement } from "../write/replace.js";
import { type BoundQueue, hasColumn, nameOf } from "./bind.js";
import { blankColumn } from "./blank.js";

/** From a table's first bucket to the end of its last. */
export async function extentOf(bound: Bound, query: Query, table: Layout): Promise<Span | undefined> {
  const reader = sqlReader(bound, query);
  const [first, last] = [await reader.probe(table, "first", ALL_TIME), await reader.probe(table, "last", ALL_TIME)];
  return first === undefined || last === undefined ? undefined : { from: first, to: table.calendar.next(last) };
}

/** Whether the origin has each of the level's dimensions and measures, computed in the same way, for all of its rows. */
function hasAll({ signature }: Layout, origin: OriginLayout): boolean {
  const keys = Object.values(origin.signature.parts?.keys ?? {});
  return (
    Object.values(signature.parts?.keys ?? {}).every((column) => keys.includes(column)) &&
    origin.newValues.length + origin.stateless.length === 0 &&
    Object.entries(signature.measures).every(
      ([name, hash]) => origin.signature.measures[name] === hash && !hasColumn(origin, blankColumn(name)),
    )
  );
}

/** Gives each rollup whose table is missing an `origin`, if a stored one fits. The coarsest is best: it is pruned last. */
export async function withOrigins(
  queue: BoundQueue,
  catalog: Catalog<PostgresTable>,
  query: Query,
  stored: Progress | undefined,
): Promise<BoundQueue> {
  const rollups: Bound[] = [];
  for (const rollup of queue.rollups) {
    const [layout] = rollup.levels;
    const fitting: Bound[] = [];
    for (const [name, state] of layout.existing ? [] : Object.entries(stored?.levels ?? {})) {
      const table = await catalog.table(tableOfLevel(name));
      const sibling = queue.rollups.find(({ levels }) => nameOf(levels[0].table) === name)?.levels[0];
      const parts = state.signature.parts ?? sibling?.signature.parts;
      const isOnSameTime =
        parts?.timeColumn === layout.signature.parts?.timeColumn || isTimeless(layout.calendar.grain);
      if (!table || !isOnSameTime) continue;
      const origin = matchOrigin(layout, {
        name,
        signature: { ...state.signature, parts },
        table,
        parts,
        isFiner: true,
        isDrained: true,
      });
      const bound: Bound = { ...rollup, levels: [{ ...layout, origin }] };
      const extent = hasAll(layout, origin) && (await extentOf(bound, query, origin));
      if (extent && !obstacleTo(layout, origin, [extent])) fitting.push(bound);
    }
    const size = ({ levels: [{ origin }] }: Bound): number => Math.min(origin?.calendar.grain.ms ?? 0, ALL_TIME.to);
    rollups.push(fitting.toSorted((a, b) => size(b) - size(a))[0] ?? rollup);
  }
  return { ...queue, rollups };
}

/** The rollup's table must be empty. */
export async function fill(rollup: Bound, query: Query): Promise<void> {
  const [level] = rollup.levels;
  const extent = level.origin && (await extentOf(rollup, query, level.origin));
  if (!extent) return;
  await query(
    replaceStatement(rollup, { level, spans: [level.calendar.widen(extent)], isCarried: true, isVacant: true }),
  );
}
