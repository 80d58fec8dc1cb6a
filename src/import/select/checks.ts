// A bucket must come out the same whenever it is computed, and from the rows of its own time.
import { BY_HAND, type Diagnostics, Untranslatable } from "../diagnostics.js";
import {
  castOperand,
  changesBetweenRuns,
  conditions,
  contains,
  type Expression,
  excerptOf,
  findAll,
  isCall,
  isColumn,
  isParameter,
  isPostgres,
  isSubquery,
  moves,
  isWindow,
  sameName,
  stringValue,
} from "../sql/expression.js";
import { fullName, mayBeSameTable, type TableName, tablesIn } from "../sql/tables.js";
import { type Token, unfilled } from "../sql/tokens.js";
import { filtersOf, timeComparisons } from "./filter.js";
import type { Layer } from "./layers.js";
import type { Time } from "./time.js";

/** Each function's remedy. Their results are sketches or summaries, which a job can neither compare nor merge. */
const SUMMARIES: readonly (readonly [RegExp, string])[] = [
  [/^(?:hll_(?:union|raw_agg)|hyperloglog|approx_count_distinct_agg)$/, "Write count(DISTINCT …)."],
  [/^(?:percentile_agg|uddsketch|tdigest|quantile_union)$/, "Remove it, and add approxQuantile() to the job file."],
  [
    /^(?:stats_agg|candlestick_agg|counter_agg|gauge_agg|state_agg|time_weight|rollup)$/,
    "Select the values that you read from it.",
  ],
];
const GAP_FILLERS = /^(?:time_bucket_gapfill|locf|interpolate|generate_series)$/i;

/** Runs before the bucket is looked for, since a series hides it. */
export function refuseGapFilling(select: readonly Token[]): void {
  const filler = select.find(({ text }, at) => GAP_FILLERS.test(text) && select[at + 1]?.text === "(");
  if (filler === undefined) return;
  const remedy = "Remove it, and fill empty buckets when you read the target.";
  throw new Untranslatable(filler.line, `gap filling with ${filler.value}()`, remedy);
}

/** A layer's expressions, each with what a message calls its place. `window` has the conditions that are dropped. */
export function expressionsOf({ scope }: Layer, window: ReadonlySet<Expression>): [Expression, place: string][] {
  const { items, where, joins, having, qualify } = scope.select;
  const kept = (clause: Expression | undefined, place: string) =>
    conditions(clause).flatMap((each): [Expression, string][] => (window.has(each) ? [] : [[each, place]]));
  return [
    ...items.map(({ expression }): [Expression, string] => [expression, "the select list"]),
    ...joins.flatMap(({ on }) => kept(on, "a join")),
    ...kept(where, "the filter"),
    ...kept(having, "HAVING"),
    ...kept(qualify, "QUALIFY"),
  ];
}

export function checkExpressions(time: Time, window: ReadonlySet<Expression>, diagnostics: Diagnostics): void {
  for (const layer of time.layers) {
    const isTime = layer.scope.sameAs(layer.item.expression);
    for (const [expression, place] of expressionsOf(layer, window)) {
      for (const part of findAll(expression, changesBetweenRuns)) {
        const remedy = isParameter(part)
          ? "Write its value in its place."
          : "Remove it: a bucket must come out the same whenever it is computed.";
        diagnostics.refuse(
          part.line,
          `${isParameter(part) ? "the parameter " : ""}${excerptOf(part)} in ${place}`,
          remedy,
        );
      }
      for (const part of findAll(expression, (each) => isWindow(each) && !each.partition?.some(isTime))) {
        const remedy = "Partition it by the bucket. For a running or moving total, apply it when you read the target.";
        diagnostics.refuse(part.line, `the window function ${excerptOf(part)}, which reaches across buckets`, remedy);
      }
    }
  }
  for (const { expression } of time.layers[0].scope.select.items) {
    const remedy = SUMMARIES.find(([names]) => expression.kind === "call" && names.test(expression.name))?.[1];
    if (remedy) diagnostics.refuse(expression.line, `${excerptOf(expression)}, whose value is a sketch`, remedy);
  }
}

/** The SQL of a layer that is copied without being parsed: its subqueries, and tables that do not have the time. */
export function unparsedParts(layer: Layer, time: Time, window: ReadonlySet<Expression>): (readonly Token[])[] {
  const { select, source } = layer.scope;
  return [
    ...select.named.filter((query) => !time.layers.some(({ named }) => named === query)).map(({ body }) => body),
    ...[select.from, ...select.joins].filter((use) => use !== source && !use.table).map(({ head }) => head),
    ...expressionsOf(layer, window).flatMap(([expression]) =>
      findAll(expression, isSubquery).map((part) => part.tokens()),
    ),
  ];
}

/** Returns the tables that the job reads beside its source. */
export function checkTables(
  time: Time,
  target: TableName,
  window: ReadonlySet<Expression>,
  diagnostics: Diagnostics,
): TableName[] {
  const isFiltered = (table: TableName) =>
    time.layers.some(({ named }) => table.database === undefined && sameName(named?.name, table.name));
  const lookups: TableName[] = [];
  const check = (table: TableName, line: number, isJoined: boolean) => {
    const isSource = mayBeSameTable(table, time.table);
    if (mayBeSameTable(table, target)) {
      diagnostics.refuse(
        line,
        `a ${isJoined ? "join to" : "subquery on"} the target ${fullName(table)}`,
        "Remove it: Tidemark finds what is new.",
      );
    } else if (isFiltered(table) || (isSource && !isJoined)) {
      diagnostics.refuse(line, `a second reading of ${fullName(table)}, which may reach across buckets`, BY_HAND);
    } else if (isSource) {
      diagnostics.note(
        `Only the side of ${fullName(table)} that has the bucket is limited in time. Each pass joins it to the whole ` +
          "table, so bound the other side by it if you can. A late row on that side waits for a sweep or the audit.",
      );
    }
    lookups.push(table);
  };
  for (const layer of time.layers) {
    const { select, source } = layer.scope;
    if (source.join === "left" || select.joins.some(({ join }) => join === "other")) {
      const { line, joinWords } = select.joins.find(({ join }) => join === "other") ?? source;
      const remedy = "Put the table that has the time first, and join the others to it with JOIN or LEFT JOIN.";
      diagnostics.refuse(line, `${joinWords[0]?.text.toUpperCase()} JOIN, which may give rows with no time`, remedy);
    }
    for (const use of [select.from, ...select.joins]) if (use !== source && use.table) check(use.table, use.line, true);
    for (const tokens of unparsedParts(layer, time, window)) {
      for (const table of tablesIn(tokens)) check(table, tokens[0]?.line ?? 1, false);
      const parameter = tokens.find(({ kind }) => kind === "parameter");
      if (parameter) diagnostics.refusals.push(unfilled(parameter));
    }
  }
  if (mayBeSameTable(time.table, target)) {
    const { line } = (time.layers.at(-1) as Layer).scope.source;
    diagnostics.refuse(
      line,
      `a job that reads its own target, ${fullName(target)}`,
      "If they are two tables, give each its database.",
    );
  }
  return lookups;
}

/** An INSERT for fixed dates fills part of its target, and a job would delete the rest. */
export function refuseFixedEnd({ layers }: Time, window: ReadonlySet<Expression>, diagnostics: Diagnostics): void {
  for (const layer of layers) {
    for (const condition of filtersOf(layer).filter((each) => !window.has(each))) {
      if (
        !timeComparisons(condition, layer).some(
          ({ operator, limit }) => !operator.startsWith(">") && !contains(limit, moves),
        )
      )
        continue;
      const remedy = "Remove it. A job owns its whole target, so it would delete the rows of every other date.";
      diagnostics.refuse(condition.line, `the fixed dates in ${excerptOf(condition)}`, remedy);
    }
  }
}

/** A job's SQL runs in the zone of its buckets, and the old SQL ran in the session's. */
export function checkZoneUse(
  time: Time,
  zone: string,
  window: ReadonlySet<Expression>,
  isZoneless: (column: Expression) => boolean,
  diagnostics: Diagnostics,
): void {
  const isMoment = (part: Expression) => isColumn(part) && !isZoneless(part);
  for (const layer of time.layers) {
    const isBucket = layer.scope.sameAs(layer.item.expression);
    const readsSessionZone = (part: Expression) => {
      if (!isPostgres(part)) return isCall(part, "from_unixtime", "unix_timestamp");
      const isCut =
        isCall(part, "date", "to_char") ||
        castOperand(part, /^(?:date|time|timestamp)$/) ||
        (isCall(part, "extract", "date_part") && part.args[0]?.name !== "epoch") ||
        (isCall(part, "date_trunc") && part.args.length === 2);
      return !!isCut && contains(part, isMoment) && !contains(part, (each) => isCall(each, "timezone"));
    };
    for (const [expression] of expressionsOf(layer, window)) {
      const parts = findAll(
        expression,
        (part) => (layer.bucket !== undefined && isBucket(part)) || readsSessionZone(part),
      );
      const literals = timeComparisons(expression, layer).filter(
        ({ side, limit }) =>
          isPostgres(side) && isMoment(side) && /^[\d-]{10}[\d :.T]*$/.test(stringValue(limit) ?? ""),
      );
      const [fault] = [
        ...parts.filter((part) => !isBucket(part)),
        ...(zone === "UTC" ? [] : literals.map(({ limit }) => limit)),
      ];
      if (fault) {
        const remedy = "Give it a zone of its own, with AT TIME ZONE or an offset.";
        diagnostics.refuse(
          fault.line,
          `${excerptOf(fault)}, which would be read in ${zone} and not in the session's zone`,
          remedy,
        );
      } else if (literals.length > 0) {
        diagnostics.note(`The time in ${excerptOf(expression)} is now read in UTC.`);
      }
    }
  }
}
