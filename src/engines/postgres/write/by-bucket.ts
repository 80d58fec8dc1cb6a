// Where buckets hold many rows, it is about a quarter quicker to group each bucket by itself: no row needs its bucket
// worked out or hashed, and the groups fit the processor's cache. A poor plan would be repeated for each bucket, so the
// server is asked for its plan first.
import { type Axis, toPosition } from "../../../time/axis.js";
import { SECOND } from "../../../time/duration.js";
import { totalLength } from "../../../time/span.js";
import { strides } from "../../../time/stride.js";
import type { Slice } from "../../engine.js";
import { groupedBy } from "../../sql/answer/parts.js";
import { type Layout, layoutOf } from "../../sql/layout.js";
import type { Query } from "../../sql/reader.js";
import { aliased, computedRows, indent, select, stateFirst } from "../../sql/select.js";
import { type Bound, timeAccess } from "../catalog.js";
import { nodesIn, type PlanNode, planNodes } from "../explain.js";
import { hasOnlySmallGroups } from "./hash-size.js";

/** With fewer, starting a scan for each bucket costs more than it saves. */
const MIN_ROWS_PER_BUCKET = 300;
/** Each bucket's start, in the type of the source's time. */
const START = "tidemark_start";

function lengthOn({ dialect }: Bound, axis: Axis, ms: number): string {
  return axis.type === "epoch" ? dialect.constant(axis, ms) : `INTERVAL '${ms / SECOND} seconds'`;
}

/** The same rows as `computedRows`. Unset unless the slice is one run of evenly spaced buckets of a plain table. */
export function rowsByBucket(bound: Bound, { level, spans }: Slice): string | undefined {
  const { dialect, source, since = -Infinity } = bound;
  const [{ time }, layout, [span, otherSpan]] = [source, layoutOf(bound, level), spans];
  if (!hasOnlySmallGroups(bound) || !source.table.isPlain || layout.input || !layout.time) return undefined;
  if (!time || time.axis.type === "date" || !span || otherSpan || span.from < since) return undefined;
  const [stride, otherStride] = strides(layout.calendar, time.axis, layout.time.axis, spans);
  if (stride?.step === undefined || otherStride) return undefined;

  const { from, step } = stride;
  const to = toPosition(time.axis, span.to);
  const [first, end] = [from, to].map((position) => dialect.constant(time.axis, position));
  const last = dialect.constant(time.axis, from + Math.floor((to - 1 - from) / step) * step);
  const length = lengthOn(bound, time.axis, step);
  // Only a bitmap scan can serve an OR, and it visits each page once where an index scan visits it for each row.
  const isInBucket = `(${time.sql} = ${START} OR ${time.sql} > ${START} AND ${time.sql} < least(${START} + ${length}, ${end}))`;
  const label = dialect.bucket(START, { ...stride, step }, time.axis, layout.time.axis);
  return stateFirst(layout, (inner: Layout) => {
    const columns = aliased({ ...inner, time: undefined }, ({ field }) => field.fromRows);
    const rows = select(columns, source.from, [isInBucket, ...(source.where ? [source.where] : [])]);
    const buckets = `generate_series(${first}, ${last}, ${length}) ${START}`;
    const groups = `LATERAL (\n${indent(groupedBy(rows, inner.keys.length))}\n) groups`;
    return select([`${label} AS t`, "groups.*"], `${buckets}, ${groups}`, []);
  });
}

/** The nodes of a SELECT's plan, without the subqueries that run only once, such as the one that reads a cursor. */
async function planOf(query: Query, select: string): Promise<PlanNode[]> {
  const nodes = planNodes(await query(`EXPLAIN (FORMAT JSON) ${select}`));
  const once = new Set(nodes.filter((node) => node["Parent Relationship"] === "InitPlan").flatMap(nodesIn));
  return nodes.filter((node) => !once.has(node));
}

/** The planner chooses a plain index scan only where rows lie in about the order of their times. */
async function indexScanOf(bound: Bound, query: Query, slice: Slice): Promise<PlanNode | undefined> {
  const [scan, other] = (await planOf(query, computedRows(bound, slice))).filter((node) => node["Relation Name"]);
  return scan?.["Node Type"] === "Index Scan" && !other ? scan : undefined;
}

/** Whether `rowsByBucket` would read the same pages as the usual statement, through the same index, and nothing else. */
export async function suitsBuckets(bound: Bound, query: Query, slice: Slice): Promise<boolean> {
  const { source } = bound;
  // An index that has the time in second place would be read whole for each bucket.
  const byBucket = timeAccess(bound) === "ordered" ? rowsByBucket(bound, slice) : undefined;
  if (byBucket === undefined) return false;
  const scan = await indexScanOf({ ...bound, source: { ...source, where: undefined } }, query, slice);
  const rowsPerBucket = ((scan?.["Plan Rows"] ?? 0) * slice.level.calendar.grain.ms) / totalLength(slice.spans);
  if (rowsPerBucket < MIN_ROWS_PER_BUCKET) return false;
  const index = scan?.["Index Name"];
  if (source.where && (await indexScanOf(bound, query, slice))?.["Index Name"] !== index) return false;

  return (await planOf(query, byBucket)).every((node) => {
    // Its hash table is made for this many groups, and is cleared for each bucket.
    if (node["Node Type"] === "Aggregate") return (node["Plan Rows"] ?? 0) <= rowsPerBucket;
    if (node["Relation Name"]) return node["Node Type"] === "Bitmap Heap Scan";
    return !node["Index Name"] || (node["Index Name"] === index && node["Index Cond"]?.includes(START));
  });
}
