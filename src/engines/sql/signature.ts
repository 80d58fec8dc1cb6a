import { canonical } from "../../define/canonical.js";
import type { Job, Target } from "../../define/job.js";
import { hash } from "../../hash.js";
import { signedType } from "../../plan/definition.js";
import type { Signature } from "../../plan/progress.js";
import { MINUTE } from "../../time/duration.js";
import { isTimeless } from "../../time/grain.js";
import type { BoundSource } from "./source.js";

/**
 * Hashes what the user wrote, never the SQL made from it, so that an upgrade does not look like a changed definition.
 * Stored progress holds these hashes: what goes into them must not change.
 */
export function signatureOf(job: Job, target: Target, { zone, time, table }: BoundSource): Signature {
  const { shape, source, since } = job;
  const columnZone = time && "zone" in time.axis ? time.axis.zone : undefined;
  // Every zone's offset is a multiple of 15 minutes, and a local column's buckets are read off its own clock.
  const isZoned = !isTimeless(target.grain) && (15 * MINUTE) % target.grain.ms !== 0 && columnZone?.name !== zone.name;
  const keys =
    shape.type !== "measures"
      ? shape.keyColumns.map((name) => [canonical(name)])
      : (target.dimensions ?? shape.dimensions).map(({ name, column }) => [
          canonical(name ?? column),
          canonical(column),
        ]);
  const measures = (shape.type === "measures" ? shape.measures : []).map((measure) => {
    const { name, column, parameter, where } = measure;
    return [name, `${signedType(job, measure)}:${hash([canonical(column), parameter, canonical(where)])}`];
  });
  if (shape.type === "sync") {
    for (const { name, column } of shape.columns ?? table.columns.map((each) => ({ ...each, column: each.name }))) {
      measures.push([canonical(name ?? column) as string, `column:${hash([canonical(column)])}`]);
    }
  }
  return {
    key: hash([
      target.grain.name,
      target.timeAs,
      canonical(target.timeColumn ?? source.timeColumn),
      isZoned ? [zone.name.toLowerCase(), columnZone?.name.toLowerCase()] : null,
      keys.map((key) => JSON.stringify(key)).sort(),
      ...(shape.type === "sync" ? [shape.type] : []),
      ...(target.grain.weekStart ? [target.grain.weekStart] : []),
    ]),
    rows: hash([
      [source.table.schema, source.table.name, source.timeColumn, source.where, source.join].map(canonical),
      source.timeUnit,
      since && [since.type, since.ms],
      shape.type === "query" ? canonical(shape.query) : null,
      // Where a stage's rows are kept decides nothing about them.
      ...(shape.type === "query" ? shape.stages.map(({ name, query }) => [name, canonical(query)]) : []),
      ...(job.track?.by === "xid" ? [["xid", canonical(job.track.column)]] : []),
      ...(table.name.catalog === undefined ? [] : [["catalog", canonical(table.name.catalog)]]),
      ...(source.dedupe ? [["dedupe", source.dedupe.key.map((column) => String(canonical(column))).sort()]] : []),
    ]),
    measures: Object.fromEntries(measures),
    ...(readsZone(job) && { zone: zone.name.toLowerCase() }),
  };
}

function readsZone({ shape, source, since }: Job): boolean {
  if (shape.type === "query" || since) return true;
  const parts =
    shape.type === "sync"
      ? (shape.columns ?? []).map(({ column }) => column)
      : [
          ...shape.dimensions.map(({ column }) => column),
          ...shape.measures.flatMap(({ column, where, by }) => [column, where, by]),
        ];
  return [source.where, source.join, ...(source.dedupe?.key ?? []), ...parts].some((part) => typeof part === "object");
}
