import type { TableName } from "../../define/job.js";
import type { Partition } from "../../plan/open.js";
import { type Axis, fromInteger, fromPosition, holdsIntegers } from "../../time/axis.js";
import { DAY } from "../../time/duration.js";
import { ALL_TIME, type Span } from "../../time/span.js";
import type { Probe, Reader, Row } from "../engine.js";
import type { ProbeReader } from "../probe.js";
import { decodable } from "../sql/encoded-time.js";
import { layoutOf } from "../sql/layout.js";
import { type Query, sqlReader } from "../sql/reader.js";
import { within } from "../sql/select.js";
import { probedBucket } from "../sql/sync-compare.js";
import type { Bound } from "./catalog.js";
import { dorisDialect, id, tableId } from "./dialect.js";
import { parseDateTime } from "./types.js";

/** The two ends of a partition, in the text of SHOW PARTITIONS. */
export const RANGE: RegExp = /keys: \[([^\]]*)\]; \.\.types.*keys: \[([^\]]*)\]/;

/** A SELECT of the time `t` that a probe asks for. A filtered min() or max() would read every row in the span. */
function edgeSelect(bound: Bound, [table, end, span]: Probe): { axis: Axis; select: string } {
  const { table: name, time } = probed(bound, table);
  const { axis, name: timeName } = time as NonNullable<typeof time>;
  const column = id(timeName);
  const order = `ORDER BY ${column}${end === "first" ? "" : " DESC"} LIMIT 1`;
  const where = within(dorisDialect, column, axis, [span]);
  return { axis, select: `SELECT ${column} AS t FROM ${tableId(name)} WHERE ${where} ${order}` };
}

function probed(bound: Bound, table: Probe[0]): { table: TableName; time: { name: string; axis: Axis } | undefined } {
  return table === "source" ? { table: bound.source.table.name, time: bound.source.time } : layoutOf(bound, table);
}

/** For `withBounds`. Unset unless all of the job's tables are in this cluster, and have a time column. */
export function batchedProbes(bound: Bound, query: Query): Reader["bounds"] | undefined {
  if (bound.remote || !bound.source.time || !bound.levels.every(({ time }) => time)) return undefined;
  return async (probes) => {
    const found = await probeAll(bound, query, probes);
    return probes.map(([table], index) => probedBucket(bound, table, found[index]));
  };
}

/** Several probes in one statement, each of which reads only the partitions of its span. */
async function probeAll(bound: Bound, query: Query, probes: readonly Probe[]): Promise<(number | undefined)[]> {
  const edges = probes.map((probe) => edgeSelect(bound, probe));
  const selects = edges.map(
    ({ axis, select }, index) =>
      `SELECT ${index} AS probe, ${dorisDialect.position(axis, "t")} AS found FROM (${select}) edge_${index}`,
  );
  const found = new Map((await query(selects.join("\nUNION ALL\n"))).map((row) => [Number(row.probe), row.found]));
  return edges.map(({ axis }, index) => (found.has(index) ? fromPosition(axis, Number(found.get(index))) : undefined));
}

export function dorisReader(bound: Bound, query: Query): ProbeReader {
  const shared = sqlReader(bound, query);

  const probe: ProbeReader["probe"] = async (table, end, span) => {
    const { table: name, time } = probed(bound, table);
    if (!time || span.from >= span.to) return shared.probe(table, end, span);
    if (table === "source" && bound.source.table.model === "DUPLICATE" && span.to - span.from > DAY) {
      // With no filter, Doris answers from each segment's metadata.
      const extreme = `${end === "first" ? "min" : "max"}(${id(time.name)})`;
      const edge = dorisDialect.position(time.axis, decodable(time.axis, extreme));
      const [row] = await query(`SELECT ${edge} AS found FROM ${tableId(name)}`);
      const position = Number(row?.found ?? NaN);
      const found = position >= ALL_TIME.from && position < ALL_TIME.to ? fromPosition(time.axis, position) : NaN;
      if (found >= span.from && found < span.to) return found;
    }
    return (await probeAll(bound, query, [[table, end, span]]))[0];
  };

  return { ...shared, probe, partitions: () => partitions(bound, query) };
}

async function partitions({ source, levels }: Bound, query: Query): Promise<Partition[]> {
  const { table, time, where } = source;
  // A partition that is read under a new policy would be stamped as covered, and never be read again.
  await source.watch.checkPolicies?.();
  // A subquery's tables can change while the source's partitions do not.
  const fragments = [where ?? "", ...[...levels[0].keys, ...levels[0].values].map(({ field }) => field.fromRows)];
  if (!time || !table.model || fragments.some((sql) => /\bselect\b/i.test(sql))) return [];
  return (await query(`SHOW PARTITIONS FROM ${tableId(table.name)}`)).flatMap((row) => {
    const { from, to } = rangeOf(row, time);
    // A truncated partition starts again at version 1, under a new id.
    return from < to ? [{ span: { from, to }, stamp: `${row.PartitionId}:${row.VisibleVersion}` }] : [];
  });
}

/** A partition's key as a position. NaN for what cannot be read, such as MAXVALUE. */
export function positionOf(axis: Axis, key: string): number {
  return holdsIntegers(axis) ? fromInteger(axis, key) : parseDateTime(key.length > 10 ? key : `${key} 00:00:00`);
}

interface NamedAxis {
  readonly name: string;
  readonly axis: Axis;
}

/** The positions in a row of SHOW PARTITIONS. Undefined unless the table is range-partitioned on `time`. */
export function endsOf(row: Row, time: NamedAxis): [lower: number, upper: number] | undefined {
  const [, lower, upper] = RANGE.exec(row.Range ?? "") ?? [];
  if (!lower || !upper || row.PartitionKey?.toLowerCase() !== time.name.toLowerCase()) return undefined;
  return [positionOf(time.axis, lower), positionOf(time.axis, upper)];
}

/** The same as time. An end is NaN if it cannot be read, as with MAXVALUE or another key. */
export function rangeOf(row: Row, time: NamedAxis | undefined): Span {
  const ends = time && endsOf(row, time);
  return ends ? { from: timeOf(time.axis, ends[0]), to: timeOf(time.axis, ends[1]) } : { from: NaN, to: NaN };
}

function timeOf(axis: Axis, position: number): number {
  if (Number.isNaN(position)) return NaN;
  return fromPosition(axis, Math.min(Math.max(position, ALL_TIME.from), ALL_TIME.to));
}
